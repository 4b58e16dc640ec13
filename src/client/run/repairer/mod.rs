//! Looks after a tool's state while a run holds the stack: reads it, lifts dead locks from it,
//! and sees that it agrees with the cluster.

mod aim;
mod mend;
mod releases;
mod unlock;

use std::cell::Cell;
use std::collections::HashSet;

pub(super) use self::unlock::Locks;
use super::shell::Supervised;
use super::{Backups, Reporter, RunError, Supervisor};
use crate::api::{Deploy, Stack, Via};
use crate::drift::assessment::{Assessment, Finding, Trust};
use crate::drift::check::{self, Check, CheckError, StateChecker};
use crate::k8s::Api;
use crate::ledger::{ConfigMaps, LedgerView};
use crate::tools::driver::{Shell as _, StateExport};
use crate::tools::releases::ReleaseStore as _;
use crate::tools::state::LagKind;
use crate::tools::{self, ToolCommand};

pub struct StateRepairer<'a> {
    pub api: &'a Api,
    pub stack: &'a Stack,
    pub toolkit: ToolCommand,
    /// What `--provider` names.
    pub providers: &'a [String],
    pub backups: Backups,
    pub supervisor: Supervisor,
    pub reporter: &'a dyn Reporter,
    /// Whether a lock has been lifted since the last repair. What a kill leaves beside its lock
    /// may be no lag, and still wants tidying.
    pub has_unlocked: Cell<bool>,
}

/// How far a state that lags may be put right.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leave {
    /// None, since someone holds its lock.
    Locked,
    /// None, since nobody asked.
    Report,
    /// All of it, or nothing if there is break-glass drift.
    Repair,
    /// All but break-glass drift.
    RepairTheRest,
    RevertBreakGlass,
}

/// The ledger's fold, and the state as it was just afterwards.
pub(super) struct Reading {
    pub ledger: LedgerView,
    pub snapshot: Option<StateExport>,
}

impl StateRepairer<'_> {
    /// After a rollback, brings the state to what the cluster is now. Returns whether it is in step.
    pub async fn repair_forward(&self, earlier: Option<&StateExport>) -> Result<bool, RunError> {
        let reading = self.read().await?;
        let (reading, locks) = self.lift_dead_locks(reading, None, true).await?;
        let leave = if locks == Locks::Held { Leave::Locked } else { Leave::RepairTheRest };
        Ok(self.settle(reading, leave, earlier).await?.0 && locks != Locks::Held)
    }

    pub(super) fn shell(&self) -> Supervised<'_> {
        Supervised {
            supervisor: &self.supervisor,
            api: self.api,
            driver: self.toolkit.driver.as_deref(),
        }
    }

    fn storage(&self) -> ConfigMaps {
        ConfigMaps::new(self.api.clone(), &self.stack.ledger_namespace, &self.stack.name)
    }

    pub(super) async fn ledger(&self) -> Result<LedgerView, CheckError> {
        Ok(check::settled_ledger(&self.storage()).await?)
    }

    pub(super) async fn read(&self) -> Result<Reading, RunError> {
        self.shell().ensure_uninterrupted()?;
        let ledger = self.ledger().await?;
        let snapshot = if self.toolkit.state_is_in_the_cluster() {
            Some(match self.toolkit.release() {
                Some(address) => tools::release_store().state(self.api, &address).await?,
                None => self.all_releases(&ledger).await?,
            })
        } else {
            self.toolkit.fetch_state(&self.shell())?
        };
        if let Some(snapshot) = &snapshot {
            snapshot.state.check(self.stack)?;
        }
        Ok(Reading { ledger, snapshot })
    }

    async fn all_releases(&self, ledger: &LedgerView) -> Result<StateExport, CheckError> {
        let none = || StateExport::empty(tools::release_tool().name());
        Ok(check::state_of_releases(self.api, self.stack, ledger).await?.unwrap_or_else(none))
    }

    fn checker<'s>(
        &'s self,
        storage: &'s ConfigMaps,
        ledger: &'s LedgerView,
        release: Option<&'s str>,
    ) -> StateChecker<'s> {
        StateChecker {
            api: self.api,
            storage,
            stack: self.stack,
            ledger,
            progress: &|_, _| (),
            release,
        }
    }

    async fn assess(&self, Reading { ledger, snapshot }: Reading) -> Result<Check, CheckError> {
        let is_ours = self.toolkit.state_is_in_the_cluster();
        let trust = if is_ours { Trust::All } else { Trust::Fetched(self.providers) };
        let (storage, release, mut state) = (self.storage(), self.toolkit.release(), snapshot);
        let checker = self.checker(&storage, &ledger, release.as_deref());
        let assessment =
            Box::pin(checker.assess(state.as_mut().map(|it| &mut it.state), trust)).await?;
        Ok(Check { ledger, state, assessment })
    }

    /// The same, once the tool has said which of the objects that no state names are its own.
    async fn assess_with_claims(&self, reading: Reading) -> Result<Check, RunError> {
        let mut check = self.assess(reading).await?;
        let parts = self.toolkit.driver.as_ref().zip(check.state.as_mut());
        let strays = &check.assessment.strays;
        let Some((driver, snapshot)) = parts.filter(|_| !strays.is_empty()) else {
            return Ok(check);
        };
        let count = snapshot.state.resources.len();
        driver.claim(&self.shell(), snapshot, strays)?;
        if snapshot.state.resources.len() == count {
            return Ok(check);
        }
        Ok(self.assess(Reading { ledger: check.ledger, snapshot: check.state }).await?)
    }

    /// An acknowledgement is of the whole stack. Whether the releases that the run does not address
    /// are in step too, if one of them may have changed.
    async fn are_neighbours_in_step(&self, Check { ledger, state, assessment }: &Check) -> bool {
        let resources = state.iter().flat_map(|it| &it.state.resources);
        let own: HashSet<_> = resources.map(|resource| resource.id.key()).collect();
        let is_all_own = ledger.lagging().all(|known| own.contains(&known.tracking.object.key()));
        if self.toolkit.release().is_none() || (is_all_own && !ledger.is_in_doubt()) {
            return true;
        }
        let Ok(mut all) = self.all_releases(ledger).await else { return false };
        let storage = self.storage();
        let found =
            self.checker(&storage, ledger, None).assess(Some(&mut all.state), Trust::All).await;
        let is_own = |fix: &Finding| assessment.fixes.iter().any(|it| it.object == fix.object);
        found.is_ok_and(|it| it.findings.is_empty() && it.fixes.iter().all(is_own))
    }

    /// Checks the state, repairs it as far as `leave` goes, acknowledges it if it is in step, and
    /// reports. Returns whether it is, and the state.
    pub(super) async fn settle(
        &self,
        reading: Reading,
        leave: Leave,
        earlier: Option<&StateExport>,
    ) -> Result<(bool, Option<StateExport>), RunError> {
        let mut check = match leave {
            Leave::Locked => self.assess(reading).await?,
            _ => self.assess_with_claims(reading).await?,
        };
        if check.state.is_some() && !matches!(leave, Leave::Locked | Leave::Report) {
            check = Box::pin(self.mend(check, leave, earlier)).await?;
        }
        let Assessment { findings, fixes, .. } = &check.assessment;
        let fixed: Vec<_> = findings.iter().chain(fixes).filter(|it| is_break_glass(it)).collect();
        let is_held_up = !fixed.is_empty() && leave != Leave::RevertBreakGlass;
        if is_held_up || (check.state.is_some() && !findings.is_empty()) {
            self.reporter.status(&check);
            if let Some(first) = fixed.first().filter(|_| is_held_up) {
                self.reporter.say(&format!(
                    "{} was changed under break-glass, and a deploy may undo that fix. Put it in \
                     the source, or decide against it, and then run with --revert-break-glass.",
                    first.object
                ));
            } else if leave == Leave::Report {
                self.reporter.say("A run with --repair corrects the state.");
            } else if leave == Leave::Locked {
                self.name_the_way_out(&check);
            }
            return Ok((false, check.state));
        }

        // With no state there is nothing to correct, but nobody has seen these yet.
        for finding in findings.iter().filter(|finding| finding.kind == LagKind::Drifted) {
            self.reporter.say(&format!("{} was changed outside a deploy.", finding.object));
        }
        let is_news = check.ledger.settled_through() > check.ledger.summary.acknowledged;
        if check.terminating().is_none() && (is_news || !check.assessment.claims.is_empty()) {
            self.shell().ensure_uninterrupted()?;
            if Box::pin(self.are_neighbours_in_step(&check)).await {
                check.acknowledge(self.api, self.stack).await?;
            } else {
                self.reporter.say(&format!(
                    "Another release of stack {0} lags, or could not be checked. It is left alone, \
                     and nothing is acknowledged. To see it: driftgate status --stack {0}",
                    self.stack.name
                ));
            }
        }
        self.reporter.status(&check);
        Ok((true, check.state))
    }

    fn copy_of(&self, snapshot: &StateExport) -> Result<Vec<u8>, RunError> {
        Ok(match &self.toolkit.driver {
            Some(driver) => driver.backup(&self.shell(), snapshot)?,
            None => snapshot.text.clone().into_bytes(),
        })
    }

    fn back_up(&self, snapshot: &StateExport) -> Result<(), RunError> {
        if !snapshot.text.is_empty() {
            let kept = self.backups.keep_before_repair(&self.copy_of(snapshot)?);
            let path = kept.map_err(RunError::Backup)?;
            self.reporter.say(&format!("Backed the state up to {}.", path.display()));
        }
        Ok(())
    }

    /// A later `rollback` is the better for it, but no deploy is held up for that.
    pub(super) fn keep_for_rollback(&self, deploy: Deploy, snapshot: &StateExport) {
        let copy = self.copy_of(snapshot).map_err(|error| error.to_string());
        let keep = |copy: Vec<u8>| self.backups.keep_before_deploy(deploy, &copy);
        if let Err(cause) = copy.and_then(|copy| keep(copy).map_err(|error| error.to_string())) {
            self.reporter.say(&format!("No copy of the state is kept for a rollback: {cause}"));
        }
    }
}

fn is_break_glass(finding: &Finding) -> bool {
    finding.entries.iter().any(|entry| entry.via == Via::BreakGlass)
}
