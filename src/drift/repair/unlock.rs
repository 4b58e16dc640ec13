//! Lifts the locks that dead runs left on a state.

use super::error::RepairError;
use super::lock_owner::{self, Proof};
use super::repairer::{Locks, StateRepairer};
use crate::drift::check::CheckInput;
use crate::tools::driver::{Holder, Lock};

impl StateRepairer<'_> {
    /// Reads the state, and lifts its locks if `may_lift`, and each is that of a dead run.
    pub async fn read_and_unlock(
        &self,
        may_lift: bool,
    ) -> Result<(CheckInput, Locks), RepairError> {
        let input = self.read().await?;
        let Some(driver) = &self.tool.driver else { return Ok((input, Locks::None)) };
        let held = driver.locks(self.host, input.state.as_ref())?;
        let dead = self.dead_runs(&input.ledger);
        let needs_no_plugin = self.tool.tool.is_some_and(|tool| tool.works_without_plugins);
        let proof = if needs_no_plugin { Proof::Life } else { Proof::Provider };
        let owner = |lock: &Lock| lock_owner::owner(lock, &dead, proof);
        if let Some(lock) = held.iter().find(|lock| owner(lock).is_none()) {
            self.reporter.say(&format!(
                "The state is locked ({}), and not by a run that is known to be dead. Wait for \
                 its holder or, if you know that it is gone, lift the lock with the tool.",
                lock_owner::describe(lock)
            ));
            return Ok((input, Locks::Held));
        }
        // Such a lock does not tell two processes apart that started together.
        let rival = held.iter().find_map(|lock| match &lock.holder {
            Holder::Operation(words) => Some((lock, self.host.process_doing(words)?)),
            _ => None,
        });
        if let Some((lock, pid)) = rival {
            self.reporter.say(&format!(
                "The state is locked ({}), perhaps by process {pid} of this machine, which is \
                 still running. Wait for it to end.",
                lock_owner::describe(lock)
            ));
            return Ok((input, Locks::Held));
        }
        let Some(deploy) = held.first().and_then(owner) else {
            return Ok((input, Locks::None));
        };
        if !may_lift {
            self.reporter.say(&format!(
                "The state is locked by the dead tool of deploy {deploy}. --repair lifts that lock."
            ));
            return Ok((input, Locks::Held));
        }
        // Lifting a release's lock rewrites its record.
        if let Some(export) = input.state.as_ref().filter(|it| it.state.is_releases()) {
            self.back_up(export)?;
        }
        driver.unlock(self.host, &held)?;
        self.has_unlocked.set(true);
        self.reporter.say(&format!("Lifted the lock that the dead tool of deploy {deploy} left."));
        Ok((self.read().await?, Locks::None))
    }
}
