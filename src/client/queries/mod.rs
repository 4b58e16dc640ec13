//! Read-only queries about a stack and its ledger. They need no running server.

mod deploys;
mod follow;
mod ledgers;
mod overview;
mod read;
mod suggestions;

pub use self::deploys::{DeploySummary, deploys};
pub use self::follow::Follower;
pub use self::ledgers::{LedgerReader, ledgers};
pub use self::overview::{StackOverview, overview};
pub use self::read::{QueryError, sets, stack, stacks};
pub use self::suggestions::{ReadySuggestion, Suggestion, suggestions};
