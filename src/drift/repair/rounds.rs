//! Checks and repairs in rounds. One repair can reveal another lag, and a write that a killed tool
//! had sent may land in the meantime.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::error::{Obstacle, RepairError};
use super::fields::release_fields;
use super::repairer::{RepairMode, StateRepairer};
use crate::api::Via;
use crate::drift::check::{Check, CheckInput};
use crate::tools;
use crate::tools::driver::{DriverError, Repair, StateExport};
use crate::tools::release_store::ReleaseError;
use crate::tools::state::LagKind;

const ROUNDS: usize = 5;
/// How long to wait for an object of the state to finish being deleted.
const DELETION: Duration = Duration::from_secs(30);

impl StateRepairer<'_> {
    /// Returns the last check, which is of the state as it is left.
    pub(super) async fn repair_in_rounds(
        &self,
        mut check: Check,
        mode: RepairMode,
        earlier: Option<&StateExport>,
    ) -> Result<Check, RepairError> {
        let kept = if earlier.is_none() { self.kept_before_rollback(&check) } else { None };
        let (earlier, deadline) = (earlier.or(kept.as_ref()), Instant::now() + DELETION);
        for round in 0..ROUNDS {
            check = self.await_deletions(check, deadline).await?;
            let is_blocked = |check: &Check| {
                mode == RepairMode::AllOrNothing && check.assessment.break_glass_fix().is_some()
            };
            if !is_blocked(&check) {
                check = self.name_orphans(check, earlier).await?;
            }
            if is_blocked(&check) {
                break;
            }
            let stopped = match self.repair(&mut check, mode, earlier, round == 0).await {
                Ok(true) | Err(RepairError::ObjectMoved(_)) => None,
                Ok(false) => break,
                Err(RepairError::Release(why @ ReleaseError::Moved(_))) => Some(format!("{why}.")),
                Err(RepairError::Stopped(why)) => Some(why.to_string()),
                Err(RepairError::Driver(DriverError::Blocked(why))) => Some(why.to_string()),
                Err(error) => return Err(error),
            };
            if let Some(why) = stopped {
                self.reporter.say(&format!("The repair stopped: {why}"));
                return self.assess_with_claims(self.read().await?).await;
            }
            check = self.assess_with_claims(self.read().await?).await?;
        }
        Ok(check)
    }

    /// This machine's copy from before a deploy that the server, or a person, has rolled back.
    fn kept_before_rollback(&self, check: &Check) -> Option<StateExport> {
        let entries = check.assessment.findings.iter().flat_map(|finding| &finding.entries);
        let latest = entries.filter(|it| it.via == Via::Rollback).max_by_key(|it| it.seq)?;
        let text = fs::read_to_string(self.backups.before_deploy(latest.deploy?)?).ok()?;
        tools::read_export(text, self.checker.stack.spec.tool).ok()
    }

    async fn await_deletions(
        &self,
        mut check: Check,
        until: Instant,
    ) -> Result<Check, RepairError> {
        if let Some(object) = check.terminating().filter(|_| Instant::now() < until) {
            self.reporter.say(&format!("Waiting for {object} to be deleted."));
        }
        while check.terminating().is_some() && Instant::now() < until {
            sleep(Duration::from_millis(500)).await;
            self.host.ensure_uninterrupted()?;
            let ledger = self.checker.ledger().await?;
            check = self.assess(CheckInput { ledger, state: check.state }).await?;
        }
        Ok(check)
    }

    async fn name_orphans(
        &self,
        mut check: Check,
        earlier: Option<&StateExport>,
    ) -> Result<Check, RepairError> {
        let mut lags = check.assessment.lags.iter();
        let is_needed = check.assessment.lacks_a_release
            || lags.any(|lag| lag.kind == LagKind::Orphan && lag.resource.is_none());
        let parts = self.tool.driver.as_ref().zip(check.state.as_mut());
        let Some((driver, export)) = parts.filter(|_| is_needed) else { return Ok(check) };
        driver.name_orphans(self.host, export, earlier)?;
        Ok(self.assess(CheckInput { ledger: check.ledger, state: check.state }).await?)
    }

    /// Returns whether it changed anything.
    async fn repair(
        &self,
        Check { ledger, state, assessment }: &mut Check,
        mode: RepairMode,
        earlier: Option<&StateExport>,
        is_first: bool,
    ) -> Result<bool, RepairError> {
        let spared = assessment.findings.iter();
        let spared =
            spared.filter(|it| mode != RepairMode::RevertBreakGlass && it.is_break_glass());
        let spared: HashSet<_> = spared.map(|finding| finding.object.key()).collect();
        let mut lags = assessment.lags.clone();
        lags.retain(|lag| !spared.contains(&lag.object.key()));
        assessment.conflicts.retain(|conflict| !spared.contains(&conflict.object.key()));

        let parts = self.tool.driver.as_ref().zip(state.as_ref());
        let needs_cleanup =
            parts.is_some_and(|(driver, current)| driver.needs_cleanup(current, earlier));
        let had_unlocked = self.has_unlocked.take();
        let is_wanted = had_unlocked || !lags.is_empty() || needs_cleanup;
        let parts = parts.filter(|_| is_wanted);
        let has_work = !lags.is_empty() || !assessment.conflicts.is_empty();
        let is_several =
            |it: &StateExport| it.state.is_releases() && it.state.identity.name.is_none();
        if has_work && self.tool.release().is_none() && state.as_ref().is_some_and(is_several) {
            return Err(Obstacle::AmbiguousRelease.into());
        }
        if !lags.is_empty() && parts.is_none() {
            return Err(Obstacle::NoDriver.into());
        }
        if let Some((_, current)) = parts.filter(|_| is_first || !lags.is_empty()) {
            self.back_up(current)?;
        }

        let mut done = Vec::new();
        if !assessment.conflicts.is_empty() {
            self.host.ensure_uninterrupted()?;
            for object in release_fields(self.checker.api, &assessment.conflicts).await? {
                self.reporter.say(&format!("The fields of {object} are the tool's again."));
            }
        }
        if let Some((driver, current)) = parts {
            for lag in &lags {
                self.reporter.say(&format!("Repairing {} ({}).", lag.object, lag.kind));
            }
            // The tool's state has to follow a release inside it, so that waits for the next round.
            done = self.record_releases(ledger, &current.state, &lags).await?;
            if done.is_empty() {
                done = driver.repair(self.host, &Repair { current, lags: &lags, earlier })?;
            } else if had_unlocked && !current.state.is_releases() {
                self.has_unlocked.set(true);
            }
            for line in &done {
                self.reporter.say(&format!("Repair: {line}"));
            }
        }
        Ok(!done.is_empty() || !assessment.conflicts.is_empty())
    }
}
