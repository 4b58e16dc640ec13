//! Finds out what the command addresses, so that a rollback undoes nothing else.

use super::{Reading, StateRepairer};
use crate::api::Deploy;
use crate::client::run::RunError;
use crate::rollback::{Aim, Names};
use crate::tools::driver::StateExport;

impl StateRepairer<'_> {
    /// What the command of `deploy` addresses. `earlier` is the state from before it.
    pub async fn aim(
        &self,
        deploy: Deploy,
        earlier: Option<&StateExport>,
    ) -> Result<Aim, RunError> {
        Ok(self.aim_by(self.read().await?, deploy, earlier))
    }

    pub(in crate::client::run) fn aim_by(
        &self,
        Reading { ledger, snapshot }: Reading,
        deploy: Deploy,
        earlier: Option<&StateExport>,
    ) -> Aim {
        let Some(mut current) = snapshot.filter(|it| !it.state.is_releases()) else {
            return self.toolkit.release().map_or(Aim::Unknown, Aim::Release);
        };
        let mut names = Names::default();
        for snapshot in earlier.into_iter().chain([&current]) {
            names.add(&snapshot.state);
        }
        names.has_earlier = earlier.is_some();
        names.has_creates = !names.lack_any_of(&ledger, Some(deploy));
        // A program that failed may not plan either. What it created then stays unnamed.
        if let Some(driver) = self.toolkit.driver.as_ref().filter(|_| !names.has_creates) {
            names.has_creates = driver.name_orphans(&self.shell(), &mut current, None).is_ok();
            names.add(&current.state);
        }
        Aim::State(names)
    }

    /// Whether the stack owns objects that `current` lacks, which another state may then hold.
    pub(in crate::client::run) async fn has_siblings(
        &self,
        current: &StateExport,
    ) -> Result<bool, RunError> {
        if current.state.is_releases() {
            return Ok(false);
        }
        let mut names = Names::default();
        names.add(&current.state);
        Ok(names.lack_any_of(&self.ledger().await?, None))
    }
}
