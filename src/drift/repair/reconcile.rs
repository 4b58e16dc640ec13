//! Checks a state, repairs it as far as is allowed, and acknowledges it if it is then in step.

use std::collections::HashSet;

use super::error::RepairError;
use super::repairer::{Locks, RepairMode, StateRepairer};
use crate::drift::assessment::{Finding, Trust};
use crate::drift::check::{Check, CheckInput, StateChecker};
use crate::ledger::OpenRun;
use crate::tools::driver::StateExport;
use crate::tools::state::LagKind;

impl StateRepairer<'_> {
    /// After a rollback, brings the state to what the cluster is now. Returns whether it is in step.
    pub async fn repair_forward(&self, earlier: Option<&StateExport>) -> Result<bool, RepairError> {
        let (input, locks) = self.read_and_unlock(true).await?;
        let mode = RepairMode::after_a_change(true, locks);
        Ok(self.reconcile(input, mode, earlier).await?.0 && locks != Locks::Held)
    }

    /// Whether the releases that the run does not address are in step too. An acknowledgement covers
    /// the whole stack, so they are checked if any of them may have changed.
    async fn are_neighbours_in_step(&self, Check { ledger, state, assessment }: &Check) -> bool {
        let resources = state.iter().flat_map(|it| &it.state.resources);
        let own: HashSet<_> = resources.map(|resource| resource.id.key()).collect();
        let is_all_own = ledger.lagging().all(|known| own.contains(&known.record.object.key()));
        if self.tool.release().is_none() || (is_all_own && !ledger.is_in_doubt()) {
            return true;
        }
        let Ok(mut all) = self.all_releases(ledger).await else { return false };
        let found = self.checker.assess(ledger, Some(&mut all.state), Trust::All).await;
        let is_own = |fix: &Finding| assessment.fixes.iter().any(|it| it.object == fix.object);
        found.is_ok_and(|it| it.findings.is_empty() && it.fixes.iter().all(is_own))
    }

    /// Returns whether the state is in step in the end, and that state.
    pub async fn reconcile(
        &self,
        mut input: CheckInput,
        mode: RepairMode,
        earlier: Option<&StateExport>,
    ) -> Result<(bool, Option<StateExport>), RepairError> {
        let release = self.tool.release();
        let checker = StateChecker { release: release.as_deref(), ..self.checker };
        // A tool that has just run may have met what no record shows yet, so only a first check is spared.
        let is_first = input.ledger.summary.run.as_ref().is_some_and(OpenRun::is_checking);
        let is_proven = is_first && Box::pin(checker.is_proven(&mut input)).await?;
        let mut check = match mode {
            _ if is_proven => {
                self.reporter.say("Nothing has changed since this state was acknowledged.");
                Check::proven(input)
            }
            RepairMode::Locked => self.assess(input).await?,
            _ => self.assess_with_claims(input).await?,
        };
        if check.state.is_some() && !matches!(mode, RepairMode::Locked | RepairMode::ReportOnly) {
            check = Box::pin(self.repair_in_rounds(check, mode, earlier)).await?;
        }
        let findings = &check.assessment.findings;
        let fix =
            check.assessment.break_glass_fix().filter(|_| mode != RepairMode::RevertBreakGlass);
        if fix.is_some() || (check.state.is_some() && !findings.is_empty()) {
            self.reporter.status(&check);
            if let Some(Finding { object, .. }) = fix {
                self.reporter.say(&format!(
                    "{object} was changed under break-glass, and a deploy may undo that fix. Put \
                     it in the source, or decide against it, and then run with \
                     --revert-break-glass."
                ));
            } else if mode == RepairMode::ReportOnly {
                self.reporter.say("A run with --repair corrects the state.");
            } else if mode == RepairMode::Locked {
                self.explain_stuck_releases(&check);
            }
            return Ok((false, check.state));
        }

        // With no state there is nothing to correct, but nobody has seen these yet.
        for finding in findings.iter().filter(|finding| finding.kind == LagKind::Drifted) {
            self.reporter.say(&format!("{} was changed outside a deploy.", finding.object));
        }
        let is_news = check.ledger.settled_through() > check.ledger.summary.acknowledged;
        if check.terminating().is_none() && (is_news || !check.assessment.claims.is_empty()) {
            self.host.ensure_uninterrupted()?;
            if Box::pin(self.are_neighbours_in_step(&check)).await {
                let submit =
                    async |action| self.host.submit(action).await.map_err(RepairError::Submit);
                let proof = checker.proof_of(&check);
                check.acknowledge(proof, submit).await?;
            } else {
                self.reporter.say(&format!(
                    "Another release of stack {0} lags, or could not be checked. It is left alone, \
                     and nothing is acknowledged. To see it: driftgate status --stack {0}",
                    self.checker.stack.name
                ));
            }
        }
        self.reporter.status(&check);
        Ok((true, check.state))
    }
}
