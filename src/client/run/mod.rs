//! Runs a tool as one deploy: checks its state before and after, repairs it, and rolls back.
//!
//! `deploy` has the order of events. `repairer` looks after the state, through the `tool`'s driver,
//! and `process` after every command that is started.

mod backup;
mod deploy;
mod locks;
mod origin;
mod process;
mod repairer;
mod shell;
mod tool;

use std::io;

pub use self::backup::{Backups, write_privately};
pub use self::deploy::{Deployment, RunOptions};
pub use self::origin::Origin;
pub use self::process::{Interrupts, Supervisor, code_of, watchdog};
pub use self::repairer::StateRepairer;
pub use self::tool::{Toolkit, snapshot};
use crate::client::requests::RequestError;
use crate::drift::check::{Check, CheckError};
use crate::rollback::{Outcome, Plan, RollbackError};
use crate::tools::driver::DriverError;
use crate::tools::state::StateError;

/// The exit code for a state that lags or is locked.
pub const LAGGING: u8 = 2;

/// Is told what happens, as it happens.
pub trait Reporter {
    /// One or two whole sentences.
    fn say(&self, text: &str);
    fn status(&self, check: &Check);
    fn plan(&self, plan: &Plan);
    fn outcome(&self, outcome: &Outcome);
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Driver(#[from] DriverError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Rollback(#[from] RollbackError),
    #[error(transparent)]
    StateChecker(#[from] CheckError),
    #[error("failed to back the state up, so it was left as it is: {0}; see --backup-dir")]
    Backup(io::Error),
    /// A whole sentence, which says what to do instead.
    #[error("{0}")]
    Unable(String),
}

impl From<StateError> for RunError {
    fn from(error: StateError) -> Self {
        Self::Driver(error.into())
    }
}
