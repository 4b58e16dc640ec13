//! Brings a tool's state back in step with the cluster.
//!
//! [`StateRepairer`] does it unattended, while a run holds the stack. `manual` works out the same
//! repairs for a person to apply, and `advice` words the commands for them. Both write through
//! `fields` and `record`.

pub mod advice;
mod backup;
mod error;
mod fields;
mod lock_owner;
pub mod manual;
mod reconcile;
mod record;
mod releases;
mod repairer;
mod rounds;
mod unlock;

pub use self::backup::Backups;
pub use self::error::{RepairError, SubmitError};
pub use self::lock_owner::HEARTBEAT;
pub use self::record::record_on_request;
pub use self::repairer::{Host, Locks, RepairMode, Reporter, StateRepairer};
