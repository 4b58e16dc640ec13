//! Requests to the server.
//!
//! The CLI never writes a ledger. It creates a `StackRequest` or a `BreakGlass`, and waits until
//! the server has put its answer in the object's status.

mod actions;
mod error;
mod requester;
mod run_lock;
mod snapshots;

pub use self::actions::{ask, submit};
pub use self::error::RequestError;
pub use self::requester::{Requester, who_am_i};
pub use self::run_lock::{RunLock, WaitPolicy};
pub use self::snapshots::snapshots;
