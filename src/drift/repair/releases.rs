//! Releases under a run: corrects their records, and undoes the run's own failed upgrade.

use std::collections::BTreeMap;

use super::error::{Obstacle, RepairError, how_to_free};
use super::record::{record, repair_release};
use super::repairer::StateRepairer;
use crate::api::Via;
use crate::drift::check::Check;
use crate::ledger::LedgerView;
use crate::tools::driver::{DriverError, StateExport};
use crate::tools::release_store::UndoError;
use crate::tools::releases::{FailedUpgrade, NotUndone, ReleaseRevision, ReleaseStatus};
use crate::tools::state::{Lag, LagKind, ToolState};
use crate::tools::{self, release_store, release_tool};

impl StateRepairer<'_> {
    /// Corrects the records of the releases that `lags` are of. Returns a line for each write.
    pub(super) async fn record_releases(
        &self,
        ledger: &LedgerView,
        state: &ToolState,
        lags: &[Lag],
    ) -> Result<Vec<String>, RepairError> {
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        for lag in lags {
            if let Some(release) = release_tool::lagging_release(state, lag) {
                releases.entry(release).or_default().push(lag);
            }
        }
        let mut steps = Vec::new();
        for (mut release, lags) in releases {
            self.host.ensure_uninterrupted()?;
            if lags.iter().any(|lag| release_tool::is_held(lag)) {
                self.ensure_abandoned(state, &release).await?;
            }
            steps.extend(if state.is_releases() {
                record(self.checker, &mut release, &lags).await?
            } else {
                repair_release(self.checker, ledger, &release).await?.steps
            });
        }
        Ok(steps)
    }

    /// Fails unless a stuck revision may be marked as failed.
    async fn ensure_abandoned(
        &self,
        state: &ToolState,
        lagging: &ReleaseRevision,
    ) -> Result<(), RepairError> {
        let latest = release_store::status(self.checker.api, &lagging.address()).await?;
        let is_abandoned = |latest: ReleaseStatus| {
            if let Some(command) = self.tool.release_command() {
                // A dead run's locks have been lifted, so this one was taken since.
                return !command.is_blocked_by(&latest.status);
            }
            // The tool works on a release of its state only while it holds that state's lock, which
            // nobody does. An operation that anything else has begun may still be going.
            !state.is_releases()
                && latest.status_writers.iter().any(|name| tools::is_tool(self.checker.stack, name))
        };
        if latest.is_some_and(is_abandoned) {
            return Ok(());
        }
        let stack = self.checker.stack.name.clone();
        Err(Obstacle::ReleaseInUse { stack, release: lagging.clone() }.into())
    }

    /// Tells the user how to free each release that is stuck.
    pub(super) fn explain_stuck_releases(&self, Check { state, assessment, .. }: &Check) {
        let held = assessment.lags.iter().filter(|lag| release_tool::is_held(lag));
        let state = state.as_ref().map(|it| &it.state).filter(|it| it.is_releases());
        for release in held.filter_map(|lag| release_tool::lagging_release(state?, lag)) {
            self.reporter.say(&how_to_free(&self.checker.stack.name, &release));
        }
    }

    /// If the run's own upgrade has failed, has the tool go back to what was live when the run
    /// began, which `earlier` holds. Whatever is not undone is left for the repair to record.
    pub async fn undo_failed_upgrade(
        &self,
        earlier: Option<&StateExport>,
        run: &str,
    ) -> Result<(), RepairError> {
        let history = |it: &StateExport| it.state.resources.first().map(release_tool::history);
        let earlier = earlier.filter(|it| history(it).is_some_and(|it| it.deployed.is_some()));
        let command = self.tool.release_command().filter(|it| it.deploys());
        let (Some(command), Some(earlier), Some(address)) = (command, earlier, self.tool.release())
        else {
            return Ok(());
        };
        let Check { state, assessment, .. } = self.assess(self.read().await?).await?;
        let Some(state) = state.filter(|it| history(it).is_some_and(|it| it.status == "failed"))
        else {
            return Ok(());
        };
        let lagging = |lag| release_tool::lagging_release(&state.state, lag);
        let Some(lagging) = assessment.lags.iter().find_map(lagging) else { return Ok(()) };

        let foreign = assessment.findings.iter().find(|finding| {
            finding.kind == LagKind::Drifted
                || finding.entries.iter().any(|it| it.via != Via::Deploy)
        });
        let upgrade = FailedUpgrade {
            latest: lagging.clone(),
            run,
            before: &earlier.state,
            after: &state.state,
            lags: &assessment.lags,
        };
        let prepared = match foreign {
            Some(finding) => Err(NotUndone::OtherWriter(finding.object.clone().into()).into()),
            None => release_store::prepare_undo(self.checker.api, self.host, upgrade).await,
        };
        let rollback = match prepared {
            Ok(revision) => command.rollback(&lagging.namespace, &lagging.name, revision),
            Err(UndoError::Declined(why)) => {
                self.reporter
                    .say(&format!("The failed upgrade of {address} is not undone: {why}."));
                return Ok(());
            }
            Err(UndoError::Release(error)) => return Err(error.into()),
            Err(UndoError::Driver(error)) => return Err(error.into()),
        };
        match self.host.read(&rollback) {
            Ok(_) => self.reporter.say(&format!("Undid the failed upgrade: {rollback}")),
            Err(error @ DriverError::Failed { .. }) => {
                self.reporter.say(&format!("The failed upgrade is not wholly undone: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
