//! The ledger: an append-only list of records for each stack, kept in ConfigMaps.
//!
//! From the bottom up:
//!
//! - `record` is what is stored; `state` and `history` fold it, into what is true now and into the
//!   entries that people read. All three are pure.
//! - `part` is the layout: a small head, immutable segments, and checkpoint shards. `submission`
//!   is what a head accepts.
//! - `reader`, `journal`, `seal` and `retention` are the protocol. They do I/O only through a
//!   [`Shelf`] and use no clock or task, so the simulation runs this very code.
//! - `store` is the shelf of ConfigMaps, `writer` batches a replica's appends onto it, and `service`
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
mod seal;
mod service;
mod shelf;
mod state;
mod store;
mod submission;
mod verify;
mod writer;

pub use self::{
    budget::Budget,
    history::{Entry, EntryOperation, History},
    journal::{Journal, Room},
    key::DigestKey,
    part::{Damage, Head, PartName},
    reader::{Cursor, Item},
    record::{
        Acknowledgement, Baseline, Evidence, Gap, GapCause, Grant, Intent, Outcome, Record, Run,
        RunEvent, Settlement, Standing, ToolEnd, ToolProcess, Tracking, Write,
    },
    retention::expire,
    service::{Ledger, Ledgers},
    shelf::{LedgerError, Shelf},
    state::{DeadRun, OpenRun, State, Summary},
    store::ConfigMaps,
    submission::{Edit, Fence, Submission},
    verify::{Report, verify},
};
#[cfg(test)]
pub use self::{part::Part, retention::compact, retention::sweep, seal::seal};

#[cfg(test)]
pub mod tests;
