//! The ledger: an append-only list of records for each stack, kept in ConfigMaps.
//!
//! From the bottom up:
//!
//! - `record` is what is stored; `view` and `history` fold it, into what is true now and into the
//!   entries that people read. All three are pure.
//! - `part` is the layout: a small head, immutable segments, and checkpoint shards. `submission`
//!   is what a head accepts.
//! - `reader`, `journal`, `seal` and `retention` are the protocol. They do I/O only through a
//!   [`Storage`] and use no clock or task, so the simulation runs this very code.
//! - `store` is the storage of ConfigMaps, `writer` batches a replica's appends onto it, and `service`
//!   is what the rest of the server holds.
//!
//! `docs/ledger-format.md` describes the format for other programs.

mod budget;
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
mod store;
mod submission;
mod verify;
mod view;
mod writer;

pub use self::budget::Budget;
pub use self::history::{Entry, EntryOperation, History};
pub use self::journal::{Journal, Room};
pub use self::key::DigestKey;
#[cfg(test)]
pub use self::part::Part;
pub use self::part::{Damage, Head, PartName};
pub use self::reader::{Cursor, Item};
pub use self::record::{
    Acknowledgement, Baseline, Evidence, Gap, GapCause, Grant, Intent, Outcome, Record, Run,
    RunEvent, Settlement, Standing, ToolEnd, ToolProcess, Tracking, Write,
};
#[cfg(test)]
pub use self::retention::compact;
pub use self::retention::expire;
#[cfg(test)]
pub use self::retention::sweep;
pub use self::run_lease::{LeaseStatus, RunLease};
#[cfg(test)]
pub use self::seal::seal;
pub use self::service::{Ledger, Ledgers};
pub use self::storage::{LedgerError, Storage};
pub use self::store::ConfigMaps;
pub use self::submission::{Edit, Fence, Submission};
pub use self::verify::{Report, verify};
pub use self::view::{DeadRun, LedgerView, OpenRun, Summary};

#[cfg(test)]
pub mod tests;
