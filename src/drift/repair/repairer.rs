//! Reads, checks and backs up a tool's state while a run holds the stack.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::error::Error;

use futures::future::LocalBoxFuture;

use super::backup::Backups;
use super::error::{RepairError, SubmitError};
use super::lock_owner;
use crate::api::{Action, Deploy};
use crate::drift::assessment::Trust;
use crate::drift::check::{self, Check, CheckError, CheckInput, StateChecker};
use crate::ledger::{DeadRun, LedgerView};
use crate::tools::driver::{DriverError, Shell, StateExport};
use crate::tools::{ToolCommand, release_store, release_tool};

/// What a repair needs from the process that holds the stack, besides running commands.
pub trait Host: Shell {
    /// The id of a live process on this machine that is doing `operation` to the state.
    fn process_doing(&self, operation: &str) -> Option<i32>;

    /// Sends a request to the server, and waits until it is in effect.
    fn submit(&self, action: Action) -> LocalBoxFuture<'_, Result<(), SubmitError>>;
}

/// Is told what happens, as it happens.
pub trait Reporter {
    /// One or two whole sentences.
    fn say(&self, text: &str);
    fn status(&self, check: &Check);
    /// Tells of a step if it takes long. The step lasts until the result is dropped.
    fn working(&self, step: &str) -> Box<dyn Any>;
}

pub struct StateRepairer<'a> {
    pub checker: StateChecker<'a>,
    pub tool: &'a ToolCommand,
    /// What `--provider` names.
    pub providers: &'a [String],
    pub backups: Backups,
    pub host: &'a dyn Host,
    pub reporter: &'a dyn Reporter,
    /// Whether a lock has been lifted since the last repair. A killed tool can leave things beside
    /// its lock that are no lag, and still need cleaning up.
    pub has_unlocked: Cell<bool>,
    /// This run, once its own tool has failed.
    pub failed_run: OnceCell<DeadRun>,
}

/// Whether a state is still locked.
#[derive(Clone, Copy, PartialEq)]
pub enum Locks {
    None,
    Held,
}

/// How much of a lagging state may be repaired.
#[derive(Clone, Copy, PartialEq)]
pub enum RepairMode {
    /// Nothing, because someone holds the state's lock.
    Locked,
    /// Nothing, because no repair was asked for.
    ReportOnly,
    /// Everything, or nothing if there is break-glass drift.
    AllOrNothing,
    ExceptBreakGlass,
    RevertBreakGlass,
}

impl RepairMode {
    /// The mode after a deploy or a rollback. Break-glass fixes stay, since whoever gave
    /// `--revert-break-glass` had not seen one that was made in the meantime.
    pub fn after_a_change(may_repair: bool, locks: Locks) -> Self {
        match locks {
            Locks::Held => Self::Locked,
            Locks::None if may_repair => Self::ExceptBreakGlass,
            Locks::None => Self::ReportOnly,
        }
    }
}

impl StateRepairer<'_> {
    /// The runs that expired, and this one if its tool has failed.
    pub(super) fn dead_runs(&self, ledger: &LedgerView) -> Vec<DeadRun> {
        ledger.summary.dead.iter().chain(self.failed_run.get()).cloned().collect()
    }

    /// Reads the ledger, and then the state.
    pub async fn read(&self) -> Result<CheckInput, RepairError> {
        self.host.ensure_uninterrupted()?;
        let _working = self.reporter.working("reading the ledger and the state");
        let ledger = self.checker.ledger().await?;
        let state = if self.tool.state_is_in_the_cluster() {
            Some(match self.tool.release() {
                Some(address) => release_store::state(self.checker.api, &address).await?,
                None => self.all_releases(&ledger).await?,
            })
        } else {
            self.tool.fetch_state(self.host)?
        };
        if let Some(export) = &state {
            export.state.check(self.checker.stack).map_err(DriverError::from)?;
        }
        Ok(CheckInput { ledger, state })
    }

    pub(super) async fn all_releases(
        &self,
        ledger: &LedgerView,
    ) -> Result<StateExport, CheckError> {
        let all = check::state_of_releases(self.checker.api, self.checker.stack, ledger).await?;
        Ok(all.unwrap_or_else(|| StateExport::empty(release_tool::NAME)))
    }

    /// Checks the state, or only the one release if the command names one.
    pub(super) async fn assess(&self, input: CheckInput) -> Result<Check, CheckError> {
        let _working = self.reporter.working("comparing the state with the cluster");
        let is_from_the_cluster = self.tool.state_is_in_the_cluster();
        let trust = if is_from_the_cluster { Trust::All } else { Trust::Fetched(self.providers) };
        let release = self.tool.release();
        StateChecker { release: release.as_deref(), ..self.checker }.check(input, trust).await
    }

    /// Checks the state once the tool has said which of the objects that no state names are its own.
    pub(super) async fn assess_with_claims(&self, input: CheckInput) -> Result<Check, RepairError> {
        let mut check = self.assess(input).await?;
        let parts = self.tool.driver.as_ref().zip(check.state.as_mut());
        let unclaimed = &check.assessment.unclaimed;
        let Some((driver, export)) = parts.filter(|_| !unclaimed.is_empty()) else {
            return Ok(check);
        };
        let count = export.state.resources.len();
        let killed: Vec<_> =
            self.dead_runs(&check.ledger).iter().flat_map(lock_owner::killed).collect();
        driver.claim(self.host, export, unclaimed, &killed)?;
        if export.state.resources.len() == count {
            return Ok(check);
        }
        Ok(self.assess(CheckInput { ledger: check.ledger, state: check.state }).await?)
    }

    fn copy_of(&self, export: &StateExport) -> Result<Vec<u8>, RepairError> {
        Ok(match &self.tool.driver {
            Some(driver) => driver.backup(self.host, export)?,
            None => export.text.clone().into_bytes(),
        })
    }

    pub(super) fn back_up(&self, export: &StateExport) -> Result<(), RepairError> {
        if !export.text.is_empty() {
            let kept = self.backups.keep_before_repair(&self.copy_of(export)?);
            let path = kept.map_err(RepairError::Backup)?;
            self.reporter.say(&format!("Backed the state up to {}.", path.display()));
        }
        Ok(())
    }

    /// Keeps a copy that helps a later `rollback`. A failure here does not stop the deploy.
    pub fn keep_for_rollback(&self, deploy: Deploy, export: &StateExport) {
        let keep = || -> Result<_, Box<dyn Error>> {
            Ok(self.backups.keep_before_deploy(deploy, &self.copy_of(export)?)?)
        };
        if let Err(cause) = keep() {
            self.reporter.say(&format!("No copy of the state is kept for a rollback: {cause}"));
        }
    }
}
