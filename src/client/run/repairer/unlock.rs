//! Lifts the locks that dead runs left on a state.

use super::{Reading, StateRepairer};
use crate::client::run::locks::{self, Proof};
use crate::client::run::{RunError, process};
use crate::ledger::DeadRun;
use crate::tools::Tool;
use crate::tools::driver::{Holder, Lock};

/// What became of the locks on a state.
#[derive(PartialEq)]
pub(in crate::client::run) enum Locks {
    None,
    Lifted,
    Held,
}

impl StateRepairer<'_> {
    /// Lifts the state's locks if `may_lift`, and each is that of a run that expired or of `own`.
    pub(in crate::client::run) async fn lift_dead_locks(
        &self,
        reading: Reading,
        own: Option<DeadRun>,
        may_lift: bool,
    ) -> Result<(Reading, Locks), RunError> {
        let Some(driver) = &self.toolkit.driver else { return Ok((reading, Locks::None)) };
        let held = driver.locks(&self.shell(), reading.snapshot.as_ref())?;
        let dead: Vec<_> = reading.ledger.summary.dead.iter().cloned().chain(own).collect();
        let proof = if self.toolkit.tool.is_some_and(Tool::works_without_plugins) {
            Proof::Life
        } else {
            Proof::Provider
        };
        let owner = |lock: &Lock| locks::owner(lock, &dead, proof);
        if let Some(lock) = held.iter().find(|lock| owner(lock).is_none()) {
            self.reporter.say(&format!(
                "The state is locked ({}), and not by a run that is known to be dead. Wait for \
                 its holder or, if you know that it is gone, lift the lock with the tool.",
                locks::describe(lock)
            ));
            return Ok((reading, Locks::Held));
        }
        // Such a lock does not tell two processes apart that started together.
        let rival = held.iter().find_map(|lock| match &lock.holder {
            Holder::Operation(words) => Some((lock, process::doing(driver.as_ref(), words)?)),
            _ => None,
        });
        if let Some((lock, pid)) = rival {
            self.reporter.say(&format!(
                "The state is locked ({}), perhaps by process {pid} of this machine, which is \
                 still running. Wait for it to end.",
                locks::describe(lock)
            ));
            return Ok((reading, Locks::Held));
        }
        let Some(deploy) = held.first().and_then(owner) else {
            return Ok((reading, Locks::None));
        };
        if !may_lift {
            self.reporter.say(&format!(
                "The state is locked by the dead tool of deploy {deploy}. --repair lifts that lock."
            ));
            return Ok((reading, Locks::Held));
        }
        // Lifting a release's lock rewrites its record.
        if let Some(snapshot) = reading.snapshot.as_ref().filter(|it| it.state.is_releases()) {
            self.back_up(snapshot)?;
        }
        driver.unlock(&self.shell(), &held)?;
        self.has_unlocked.set(true);
        self.reporter.say(&format!("Lifted the lock that the dead tool of deploy {deploy} left."));
        Ok((self.read().await?, Locks::Lifted))
    }
}
