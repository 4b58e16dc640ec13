//! What Helm is doing when it makes a write. The request does not say, but the release's records do.
//! Ordinary deploys never get as far as a look-up.

use serde_json::Value;

use crate::api::Operation;
use crate::k8s::{Api, ApiError, Collection, Named, Resource};
use crate::policy::ownership::{self};
use crate::policy::{Attempt, ReleaseStep};
use crate::server::stack_cache::CachedStack;
use crate::tools::helm::guard;

pub async fn step(
    api: &Api,
    guarded: &CachedStack,
    attempt: &Attempt,
    has_grant: bool,
) -> Result<Option<ReleaseStep>, ApiError> {
    let (stack, object) = (&guarded.stack, &attempt.stored);
    if attempt.is_by_deployer(stack) && guard::release_in_record(&object.id).is_none() {
        let release = guard::release_of(object).filter(|_| has_grant && attempt.is_deploy(stack));
        let Some(release) = release else { return Ok(None) };
        return Ok(is_rolling_back(api, guarded, &release)
            .await?
            .then_some(ReleaseStep::RollsBack));
    }
    if attempt.operation == Operation::Create && guard::runs_on(object, guard::PRE_DELETE) {
        return uninstall_behind_hook(api, guarded, attempt).await;
    }
    Ok(ReleaseStep::of_record(attempt))
}

/// The places where a release's records with this status may be. There are none for a release that
/// the stack does not hold, so the names that enter a selector are ones that the tool wrote.
fn records(guarded: &CachedStack, release: &str, status: &str) -> Vec<Collection> {
    let is_held = ownership::releases(&guarded.ledger.state()).contains(release);
    let names = release.split_once('/').filter(|(namespace, name)| {
        let is_label_value = name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        is_held && is_label_value && guarded.stack.covers_namespace(namespace)
    });
    let Some((namespace, name)) = names else { return Vec::new() };
    let selector = format!("owner=helm,name={name},{status}");
    [Resource::SECRET, Resource::CONFIG_MAP]
        .map(|resource| resource.within(Some(namespace)).labelled(&selector))
        .into()
}

async fn is_rolling_back(
    api: &Api,
    guarded: &CachedStack,
    release: &str,
) -> Result<bool, ApiError> {
    let mut is_found = false;
    for collection in records(guarded, release, "status=pending-rollback") {
        let note = |_: Named| {
            is_found = true;
            false
        };
        api.each_metadata(&collection, note).await?;
    }
    Ok(is_found)
}

/// `helm uninstall` takes no notice when its write to the record is refused, and goes on to run the
/// pre-delete hooks. So creating one of those starts the uninstall too.
async fn uninstall_behind_hook(
    api: &Api,
    guarded: &CachedStack,
    attempt: &Attempt,
) -> Result<Option<ReleaseStep>, ApiError> {
    let hook = &attempt.stored.id;
    let Some(namespace) = &hook.namespace else { return Ok(None) };
    let prefix = format!("{namespace}/");
    let mut releases: Vec<_> =
        ownership::releases(&guarded.ledger.state()).into_iter().map(str::to_owned).collect();
    releases.retain(|release| release.starts_with(&prefix));
    for release in releases {
        let mut is_its_hook = false;
        for collection in records(guarded, &release, "status!=superseded") {
            let look = |record: Value| {
                is_its_hook |= guard::has_hook(&record, hook);
                !is_its_hook
            };
            api.each(&collection, look).await?;
        }
        if is_its_hook {
            return Ok(Some(ReleaseStep::Starts { release, operation: ReleaseStep::UNINSTALLING }));
        }
    }
    Ok(None)
}
