//! Corrects a release by appending a revision that records what is live. No record is deleted.

use super::error::RepairError;
use super::fields::release_fields;
use crate::api::Identity;
use crate::drift::assessment::Trust;
use crate::drift::check::{StateChecker, in_progress};
use crate::ledger::LedgerView;
use crate::object::{Manager, ObjectRef};
use crate::tools::releases::ReleaseRevision;
use crate::tools::state::Lag;
use crate::tools::{self, release_store};

/// Recording an orphan can reveal what has changed in it since, which takes another round.
const ROUNDS: usize = 3;

/// What the repair of a release did.
#[derive(Default)]
pub struct Repaired {
    /// The objects whose fields were handed back to the tool.
    pub released: Vec<ObjectRef>,
    /// A line for each write to the release's records.
    pub steps: Vec<String>,
}

/// Repairs a release that a user names, if it is the stack's, no run holds the stack, and `caller`
/// is a deployer. The gate lets anyone write a finished revision, so only this checks the caller.
pub async fn record_on_request(
    checker: StateChecker<'_>,
    release: &ReleaseRevision,
    caller: &Identity,
) -> Result<Repaired, RepairError> {
    let (stack, address, ledger) = (checker.stack, release.address(), checker.ledger().await?);
    if stack.excludes(&address)
        || !(stack.covers_namespace(&release.namespace) || ledger.has_mark(&address))
    {
        return Err(RepairError::ForeignRelease { release: address, stack: stack.name.clone() });
    }
    if let Some(run) = &ledger.summary.run {
        return Err(RepairError::StackHeld { stack: stack.name.clone(), holder: in_progress(run) });
    }
    if !caller.is_among(&stack.deployers) {
        let user = caller.username.clone();
        return Err(RepairError::NotDeployer { user, stack: stack.name.clone() });
    }
    repair_release(checker, &ledger, release).await
}

/// Checks one release, hands its fields back and records it, until nothing more can be done. The
/// caller must know that no tool is at work on the revision `latest`.
pub async fn repair_release(
    checker: StateChecker<'_>,
    ledger: &LedgerView,
    latest: &ReleaseRevision,
) -> Result<Repaired, RepairError> {
    let (address, mut latest, mut repaired) =
        (latest.address(), latest.clone(), Repaired::default());
    let checker = StateChecker { release: Some(&address), ..checker };
    for _ in 0..ROUNDS {
        let mut state = release_store::state_at(checker.api, &latest).await?.state;
        let assessment = Box::pin(checker.assess(ledger, Some(&mut state), Trust::All)).await?;
        let released = release_fields(checker.api, &assessment.conflicts).await?;
        repaired.released.extend(released.into_iter().cloned());
        let lags: Vec<_> = assessment.lags.iter().collect();
        let revision = latest.revision;
        repaired.steps.extend(record(checker, &mut latest, &lags).await?);
        if latest.revision == revision {
            break;
        }
    }
    Ok(repaired)
}

/// Appends the revision that corrects `lags`, moves `latest` on to it, and returns a line for each
/// write. A stuck revision is marked as failed, so its tool must be known to be dead.
pub async fn record(
    StateChecker { api, stack, .. }: StateChecker<'_>,
    latest: &mut ReleaseRevision,
    lags: &[&Lag],
) -> Result<Vec<String>, RepairError> {
    let is_tool = |entry: &Manager| tools::is_tool(stack, &entry.name);
    let is_embedded = tools::of(stack).embeds_releases;
    Ok(release_store::record(api, latest, lags, &is_tool, is_embedded).await?)
}
