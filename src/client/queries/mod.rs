//! Read-only queries about a stack and its ledger. They need no running server.

mod follow;
mod read;
mod suggestions;

pub use self::follow::Follower;
pub use self::read::{history, ledger_error, stack, verify};
pub use self::suggestions::{Suggestion, suggest};
