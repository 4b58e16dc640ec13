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

use std::io;

pub use self::backup::{Backups, write_privately};
pub use self::deploy::{Deployment, RunOptions};
pub use self::origin::Origin;
pub use self::process::{Interrupts, Supervisor, code_of, watchdog};
pub use self::repairer::StateRepairer;
use crate::api::{Deploy, Stack};
use crate::client::requests::{self, RequestError};
use crate::drift::check::{Check, CheckError};
use crate::k8s::Api;
use crate::rollback::{self, Outcome, Plan, RollbackError};
use crate::tools::CommandError;
use crate::tools::driver::DriverError;
use crate::tools::releases::ReleaseError;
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
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("failed to back the state up, so it was left as it is: {0}; see --backup-dir")]
    Backup(io::Error),
}

impl From<StateError> for RunError {
    fn from(error: StateError) -> Self {
        Self::Driver(error.into())
    }
}

impl From<ReleaseError> for RunError {
    fn from(error: ReleaseError) -> Self {
        Self::StateChecker(error.into())
    }
}

/// Plans a rollback with the snapshots that the server hands to a deployer.
pub async fn plan_rollback(
    api: &Api,
    stack: &Stack,
    deploy: Deploy,
    options: &rollback::Options,
) -> Result<Plan, RollbackError> {
    let snapshots = requests::images(api, &stack.ledger_namespace, &stack.name, deploy);
    rollback::plan(api, stack, deploy, options, snapshots).await
}
