//! Which operation on a release a write is a part of. The request does not say, but the release's records do.
//! Ordinary deploys never get as far as a look-up.

use crate::api::Operation;
use crate::k8s::{Api, ApiError};
use crate::policy::{Attempt, ReleaseStep, ownership};
use crate::server::stack_cache::CachedStack;
use crate::tools::releases::ReleaseOperation;
use crate::tools::{release_store, release_tool};

pub async fn step(
    api: &Api,
    guarded: &CachedStack,
    attempt: &Attempt,
    has_grant: bool,
) -> Result<Option<ReleaseStep>, ApiError> {
    let (stack, object) = (&guarded.stack, &attempt.stored);
    if attempt.is_by_deployer(stack) && release_tool::release_in_record(&object.id).is_none() {
        let release = release_tool::mark(object).filter(|_| has_grant && attempt.is_deploy(stack));
        let Some(release) = release else { return Ok(None) };
        let is_rolling_back =
            is_held(guarded, &release) && release_store::is_rolling_back(api, &release).await?;
        return Ok(is_rolling_back.then_some(ReleaseStep::RollsBack));
    }
    if attempt.operation == Operation::Create
        && release_tool::runs_on(object, release_tool::PRE_DELETE_EVENT)
    {
        return uninstall_behind_hook(api, guarded, attempt).await;
    }
    Ok(ReleaseStep::of_record(attempt))
}

/// Only the releases that the stack holds are looked up, so the names that reach the API server
/// are ones that the tool wrote.
fn is_held(guarded: &CachedStack, release: &str) -> bool {
    let is_in_scope = |(namespace, _)| guarded.stack.covers_namespace(namespace);
    ownership::releases(&guarded.ledger.state()).contains(release)
        && release.split_once('/').is_some_and(is_in_scope)
}

/// An uninstall takes no notice when its write to the record is refused, and goes on to run the
/// pre-delete hooks. So creating one of those starts the uninstall too.
async fn uninstall_behind_hook(
    api: &Api,
    guarded: &CachedStack,
    attempt: &Attempt,
) -> Result<Option<ReleaseStep>, ApiError> {
    let hook = &attempt.stored.id;
    let Some(namespace) = &hook.namespace else { return Ok(None) };
    let prefix = format!("{namespace}/");
    let releases: Vec<_> =
        ownership::releases(&guarded.ledger.state()).into_iter().map(str::to_owned).collect();
    for release in releases {
        if release.starts_with(&prefix)
            && is_held(guarded, &release)
            && release_store::has_hook(api, &release, hook).await?
        {
            return Ok(Some(ReleaseStep::Starts {
                release,
                operation: ReleaseOperation::Uninstall,
            }));
        }
    }
    Ok(None)
}
