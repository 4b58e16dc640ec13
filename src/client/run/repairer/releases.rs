//! Helm's releases under a run: correcting their records, and undoing the run's own failed upgrade.

use std::collections::BTreeMap;

use super::StateRepairer;
use crate::api::Via;
use crate::client::run::RunError;
use crate::drift::check::{
    Check, {self},
};
use crate::ledger::LedgerView;
use crate::object::shell_word;
use crate::tools::driver::{DriverError, Shell as _, StateExport};
use crate::tools::helm::secret::{
    Record, {self},
};
use crate::tools::helm::{
    History, Lagging, Undo, {self},
};
use crate::tools::state::{Lag, LagKind, ToolState};
use crate::tools::{self};

impl StateRepairer<'_> {
    /// Corrects the records of the releases that `lags` are of. Returns a line for each write.
    pub(super) async fn record_releases(
        &self,
        ledger: &LedgerView,
        state: &ToolState,
        lags: &[Lag],
    ) -> Result<Vec<String>, RunError> {
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        for lag in lags {
            if let Some(release) = Lagging::of(state, lag) {
                releases.entry(release).or_default().push(lag);
            }
        }
        let (storage, mut steps) = (self.storage(), Vec::new());
        let checker = self.checker(&storage, ledger, None);
        for (mut release, lags) in releases {
            self.shell().ensure_uninterrupted()?;
            if lags.iter().any(|lag| helm::is_held(lag)) {
                self.ensure_abandoned(state, &release).await?;
            }
            steps.extend(if state.backend().is_releases {
                checker.record(&mut release, &lags).await?
            } else {
                checker.repair_release(&release).await?.steps
            });
        }
        Ok(steps)
    }

    /// Fails unless a stuck revision may be marked as failed.
    async fn ensure_abandoned(&self, state: &ToolState, lagging: &Lagging) -> Result<(), RunError> {
        let release = check::release(self.api, &lagging.address()).await?;
        let is_abandoned = |latest: Record<'_>| {
            if let Some(helm) = &self.toolkit.helm {
                // A dead run's locks have been lifted, so this one was taken since.
                return !helm.heeds(latest.status());
            }
            // The tool works on a release of its state only while it holds that state's lock, which
            // nobody does. What Helm itself has begun may still be going.
            let mut writers = latest.writers().filter(|(_, has_set_status)| *has_set_status);
            !state.backend().is_releases
                && writers.any(|(name, _)| tools::is_tool(self.stack, name))
        };
        if release.latest().is_some_and(is_abandoned) {
            return Ok(());
        }
        Err(DriverError::Unable(format!(
            "something other than this run's tool is at work on release {lagging}, or was when it \
             died. {}",
            self.if_it_is_gone(lagging)
        ))
        .into())
    }

    /// Helm has no command that frees a release.
    pub(super) fn name_the_way_out(&self, Check { state, assessment, .. }: &Check) {
        let held = assessment.lags.iter().filter(|lag| helm::is_held(lag));
        let state = state.as_ref().map(|it| &it.state).filter(|it| it.backend().is_releases);
        for release in held.filter_map(|lag| Lagging::of(state?, lag)) {
            self.reporter.say(&self.if_it_is_gone(&release));
        }
    }

    fn if_it_is_gone(&self, release: &Lagging) -> String {
        let (stack, release) = (&self.stack.name, shell_word(&release.to_string()));
        format!(
            "If you know that no Helm is running: driftgate repair --stack {stack} --record {release}"
        )
    }

    /// If the run's own `helm upgrade` has failed, has Helm go back to what was live when the run
    /// began, which `earlier` holds. Whatever is not undone is left for the repair to record.
    pub(in crate::client::run) async fn undo_failed_upgrade(
        &self,
        earlier: Option<&StateExport>,
        run: &str,
    ) -> Result<(), RunError> {
        let history = |it: &StateExport| it.state.resources.first().map(History::of);
        let earlier = earlier.filter(|it| history(it).is_some_and(|it| it.deployed.is_some()));
        let helm = self.toolkit.helm.as_ref().filter(|helm| helm.deploys());
        let (Some(helm), Some(earlier), Some(address)) = (helm, earlier, self.toolkit.release())
        else {
            return Ok(());
        };
        let Check { state, assessment, .. } = self.assess(self.read().await?).await?;
        let Some(state) = state.filter(|it| history(it).is_some_and(|it| it.status == "failed"))
        else {
            return Ok(());
        };
        let lagging = assessment.lags.iter().find_map(|lag| Lagging::of(&state.state, lag));
        let Some(mut lagging) = lagging else { return Ok(()) };

        let release = check::release(self.api, &address).await?;
        let foreign = assessment.findings.iter().find(|finding| {
            finding.kind == LagKind::Drifted
                || finding.entries.iter().any(|it| it.via != Via::Deploy)
        });
        let undo = match foreign {
            Some(finding) => Err(format!("something else has changed {} too", finding.object)),
            None => Undo::plan(&release, run, (&earlier.state, &state.state), &assessment.lags)?,
        };
        let Undo { mut revision, drafts } = match undo {
            Ok(undo) => undo,
            Err(why) => {
                self.reporter
                    .say(&format!("The failed upgrade of {address} is not undone: {why}."));
                return Ok(());
            }
        };

        self.shell().ensure_uninterrupted()?;
        if let Some([target, source]) = &drafts {
            check::append(self.api, &mut lagging, target).await?;
            revision = lagging.revision;
            check::append(self.api, &mut lagging, source).await?;
        }
        let release = check::release(self.api, &address).await?;
        if let Some(target) = release.records().find(|it| it.revision() == Some(revision)) {
            let patch = secret::as_undo_target(run, lagging.revision.saturating_add(1));
            check::patch_record(self.api, target, &patch).await?;
        }
        // A hook may migrate a database, and Helm would otherwise delete the oldest revisions.
        let words = ["rollback", &lagging.name, &revision.to_string(), "--namespace"];
        let flags = [&lagging.namespace, "--no-hooks", "--history-max=0"];
        let rollback = helm.helm.with(words).with(flags);
        match self.shell().read(&rollback) {
            Ok(_) => self.reporter.say(&format!("Undid the failed upgrade: {rollback}")),
            Err(error @ DriverError::Failed { .. }) => {
                self.reporter.say(&format!("The failed upgrade is not wholly undone: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
