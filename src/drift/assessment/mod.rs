//! A tool's state against the ledger and the cluster. Nothing here does I/O.
//!
//! The cluster says *what* differs, and the ledger *who* changed it and whether that counts. Where
//! the state cannot be read, being encrypted, the ledger says both.

mod absence;
mod assess;
mod compare;
mod conflict;
mod evidence;
mod hooks;
mod live;
mod orphans;
mod providers;
mod releases;
mod report;
mod result;
mod stale;
mod unacknowledged;

pub use self::assess::assess;
pub use self::conflict::Conflict;
pub use self::evidence::Evidence;
pub use self::live::{Live, Presence};
pub use self::providers::{ProviderError, Trust};
pub use self::report::{Cause, Finding, Notice, NoticeKind};
pub use self::result::Assessment;
pub use self::stale::workloads_to_check;

#[cfg(test)]
mod tests;
