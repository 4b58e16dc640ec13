//! Corrects a Helm release's record: appends a revision of what is live. No Secret is ever deleted.

use super::{CheckError, StateChecker, release_fields};
use crate::drift::assessment::Trust;
use crate::object::{Manager, ObjectRef};
use crate::tools;
use crate::tools::releases::{ReleaseRevision, ReleaseStore as _};
use crate::tools::state::Lag;

/// Recording an orphan can bring to light what has changed in it since.
const ROUNDS: usize = 3;

/// What [`StateChecker::repair_release`] did.
#[derive(Default)]
pub struct Repaired {
    /// The objects whose fields were credited to Helm.
    pub released: Vec<ObjectRef>,
    /// A line for each write to the release's Secrets.
    pub steps: Vec<String>,
}

impl StateChecker<'_> {
    /// Checks one release, hands its fields back and records it, until nothing more can be done.
    /// The caller knows that no Helm is at work on `lagging`'s revision.
    pub async fn repair_release(&self, lagging: &ReleaseRevision) -> Result<Repaired, CheckError> {
        let (address, mut lagging, mut repaired) =
            (lagging.address(), lagging.clone(), Repaired::default());
        let checker = StateChecker { release: Some(&address), ..*self };
        for _ in 0..ROUNDS {
            let mut snapshot = tools::release_store().state_at(self.api, &lagging).await?;
            let assessment =
                Box::pin(checker.assess(Some(&mut snapshot.state), Trust::All)).await?;
            let released = release_fields(self.api, &assessment.conflicts).await?;
            repaired.released.extend(released.into_iter().cloned());
            let lags: Vec<_> = assessment.lags.iter().collect();
            let revision = lagging.revision;
            repaired.steps.extend(self.record(&mut lagging, &lags).await?);
            if lagging.revision == revision {
                break;
            }
        }
        Ok(repaired)
    }

    /// Appends the revision that corrects `lags`, and moves `lagging` on to it. Returns a line for
    /// each write. A revision that `lags` show as stuck is marked as failed, so its Helm must be
    /// known to be dead.
    pub async fn record(
        &self,
        lagging: &mut ReleaseRevision,
        lags: &[&Lag],
    ) -> Result<Vec<String>, CheckError> {
        let is_tool = |entry: &Manager| tools::is_tool(self.stack, &entry.name);
        let is_embedded = tools::of(self.stack).embeds_releases();
        Ok(tools::release_store().record(self.api, lagging, lags, &is_tool, is_embedded).await?)
    }
}
