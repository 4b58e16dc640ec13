//! The watcher compares the ledger with what really happens. It runs on the leader only.
//!
//! Its rules do no I/O: `settle` says which intent a transition commits, `observation` what else a
//! version of an object means, and `tracker` applies both. `orders` and `access` say what a
//! request adds. `session` feeds them from the API server, and `supervisor` starts it afresh.
//! `retire` sees to the ledgers of deleted stacks.

mod access;
mod draft;
mod feeds;
mod observation;
mod orders;
mod scan;
mod session;
mod settle;
mod supervisor;
mod tracker;

#[cfg(test)]
pub use self::draft::Draft;
#[cfg(test)]
pub use self::settle::Live;
#[cfg(test)]
pub use self::settle::Overdue;
#[cfg(test)]
pub use self::settle::on_timeout;
pub use self::supervisor::{Report, Watcher};
#[cfg(test)]
pub use self::tracker::How;
#[cfg(test)]
pub use self::tracker::Scene;
#[cfg(test)]
pub use self::tracker::Tracker;
#[cfg(test)]
pub use self::tracker::vanished;
