//! The ledger: an append-only list of records for each stack, kept in ConfigMaps.
//!
//! From the bottom up:
//!
//! - `record` and `audit` define what is stored. `view` folds the records into the current state,
//!   `history` into the entries that `driftgate log` shows, and `events` into all that happened. These
//!   are pure.
//! - `part` defines the layout: a small head, immutable segments, and checkpoint shards.
//!   `submission` decides which changes a head accepts.
//! - `reader`, `timeline`, `journal`, `seal` and `retention` are the protocol. They do I/O only through a
//!   [`Storage`] and use no clock or task, so the simulation can run the same code.
//! - `config_maps` implements that storage, `writer` batches a replica's appends, and `service`
//!   provides the handles that the rest of the server uses.
//!
//! `docs/ledger-format.md` describes the format for other programs.

mod audit;
mod budget;
mod cache;
mod config_maps;
mod damage;
mod deploy_event;
mod events;
mod history;
mod journal;
mod key;
mod part;
mod reader;
mod record;
mod retention;
mod run_lease;
mod seal;
mod service;
mod storage;
mod submission;
mod timeline;
mod verify;
mod view;
mod writer;

pub use self::audit::{Creation, Refusals, RefusedWrite, ReleaseEnd, SpecEdit, Switch};
pub use self::budget::WriteBudget;
pub use self::cache::SegmentCache;
pub use self::config_maps::ConfigMaps;
pub use self::damage::Damage;
pub use self::deploy_event::DeployEvent;
pub use self::events::{Event, EventKind, EventLog, Fact};
pub use self::history::{Entry, EntryOperation, History};
pub use self::journal::{Journal, QuotaHeadroom};
pub use self::key::DigestKey;
pub use self::part::{Head, Part, PartName};
pub use self::reader::{Cursor, HistoryReader, Place};
pub use self::record::{
    Acknowledgement, Baseline, Evidence, Gap, GapCause, Grant, Intent, Item, ObjectRecord,
    ObjectStatus, Outcome, Record, Run, RunEvent, Settlement, ToolEnd, ToolProcess, Write,
    truncate_changes,
};
pub use self::retention::{Keep, expire};
#[cfg(test)]
pub use self::retention::{compact, sweep};
pub use self::run_lease::{LeaseStatus, RunLease};
#[cfg(test)]
pub use self::seal::seal;
pub use self::service::{Ledger, Ledgers};
pub use self::storage::{LedgerError, Storage};
pub use self::submission::{Edit, Fence, RunState, Submission};
pub use self::timeline::{Timeline, Window};
pub use self::verify::{Report, verify};
pub use self::view::{DeadRun, LedgerView, OpenRun, Summary};

#[cfg(test)]
pub mod tests;
