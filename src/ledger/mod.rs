//! The ledger: an append-only list of records for each stack, kept in ConfigMaps.
//!
//! From the bottom up:
//!
//! - `record` defines what is stored. `view` folds the records into the current state, and
//!   `history` folds them into the entries that `driftgate log` shows. All three are pure.
//! - `part` defines the layout: a small head, immutable segments, and checkpoint shards.
//!   `submission` decides which changes a head accepts.
//! - `reader`, `journal`, `seal` and `retention` are the protocol. They do I/O only through a
//!   [`Storage`] and use no clock or task, so the simulation can run the same code.
//! - `config_maps` implements that storage, `writer` batches a replica's appends, and `service`
//!   provides the handles that the rest of the server uses.
//!
//! `docs/ledger-format.md` describes the format for other programs.

mod budget;
mod config_maps;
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
mod verify;
mod view;
mod writer;

pub use self::budget::WriteBudget;
pub use self::config_maps::ConfigMaps;
pub use self::history::{Entry, EntryOperation, History};
pub use self::journal::{Journal, QuotaHeadroom};
pub use self::key::DigestKey;
#[cfg(test)]
pub use self::part::Part;
pub use self::part::{Damage, Head, PartName};
pub use self::reader::Cursor;
pub use self::record::{
    Acknowledgement, Baseline, Evidence, Gap, GapCause, Grant, Intent, Item, ObjectRecord,
    ObjectStatus, Outcome, Record, Run, RunEvent, Settlement, ToolEnd, ToolProcess, Write,
};
pub use self::retention::expire;
#[cfg(test)]
pub use self::retention::{compact, sweep};
pub use self::run_lease::{LeaseStatus, RunLease};
#[cfg(test)]
pub use self::seal::seal;
pub use self::service::{Ledger, Ledgers};
pub use self::storage::{LedgerError, Storage};
pub use self::submission::{Edit, Fence, Submission};
pub use self::verify::{Report, verify};
pub use self::view::{DeadRun, LedgerView, OpenRun, Summary};

#[cfg(test)]
pub mod tests;
