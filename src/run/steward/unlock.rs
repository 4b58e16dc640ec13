//! Lifts the locks that dead runs left on a state.

use super::{Reading, Steward};
use crate::run::{
    RunError,
    locks::{self, Lifetime},
};

/// What became of the locks on a state.
#[derive(PartialEq)]
pub(in crate::run) enum Locks {
    None,
    Lifted,
    Held,
}

impl Steward<'_> {
    /// Lifts the state's locks if `may_lift`, and each is that of a run that expired or of `own`.
    pub(in crate::run) async fn lift_dead_locks(
        &self,
        reading: Reading,
        own: Option<Lifetime>,
        may_lift: bool,
    ) -> Result<(Reading, Locks), RunError> {
        let Some(driver) = &self.toolkit.driver else { return Ok((reading, Locks::None)) };
        let held = driver.locks(&self.shell(), reading.snapshot.as_ref())?;
        let dead: Vec<_> = reading.ledger.summary.dead.iter().map(Into::into).chain(own).collect();
        if let Some(lock) = held.iter().find(|lock| locks::owner(lock, &dead).is_none()) {
            self.reporter.say(&format!(
                "The state is locked ({}), and not by a run that is known to be dead. Wait for \
                 its holder or, if you know that it is gone, lift the lock with the tool.",
                locks::describe(lock)
            ));
            return Ok((reading, Locks::Held));
        }
        let Some(deploy) = held.first().and_then(|lock| locks::owner(lock, &dead)) else {
            return Ok((reading, Locks::None));
        };
        if !may_lift {
            self.reporter.say(&format!(
                "The state is locked by the dead tool of deploy {deploy}. --repair lifts that lock."
            ));
            return Ok((reading, Locks::Held));
        }
        // Lifting a release's lock rewrites its record.
        if let Some(snapshot) =
            reading.snapshot.as_ref().filter(|it| it.state.keeping().is_releases)
        {
            self.back_up(snapshot)?;
        }
        driver.unlock(&self.shell(), &held)?;
        self.has_unlocked.set(true);
        self.reporter.say(&format!("Lifted the lock that the dead tool of deploy {deploy} left."));
        Ok((self.read().await?, Locks::Lifted))
    }
}
