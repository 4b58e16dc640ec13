//! What the watcher decides, as functions that do no I/O. The simulation runs this very code.
//!
//! `settle` says which intent a new version of an object commits, `observation` says what else that
//! version means, and `tracker` applies both. `requests` and `access` say what a request adds to
//! the ledger.

pub mod access;
mod observation;
pub mod requests;
mod settle;
mod staged;
mod tracker;

pub use self::observation::{Inputs, SeenAs};
pub use self::settle::{LiveObject, Overdue, on_timeout};
pub use self::staged::StagedRecords;
pub use self::tracker::{Tracker, vanished};
