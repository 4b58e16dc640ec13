//! Checks whether a `ResourceQuota` leaves the ledgers room to grow.

use http::StatusCode;
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::Check;
use crate::k8s::{Api, ApiError, Resource};

const QUOTA: Resource = Resource::namespaced::<ResourceQuota>();
const COUNTED: [&str; 2] = ["configmaps", "count/configmaps"];

/// Returns `None` if no quota counts ConfigMaps, or if the caller may not list quotas.
pub async fn check(api: &Api, namespace: &str) -> Result<Option<Check>, ApiError> {
    let quotas = match api.list(&QUOTA.within(Some(namespace)), Some).await {
        Err(error) if error.is(StatusCode::FORBIDDEN) || error.is_not_found() => return Ok(None),
        listed => listed?,
    };
    let limits = quotas.iter().flat_map(|it| COUNTED.map(|resource| limit(it, resource)));
    let tightest = limits.flatten().min_by_key(|(_, used, hard)| hard.saturating_sub(*used));
    Ok(tightest.map(|(name, used, hard)| {
        let usage = format!("ResourceQuota {name} allows {hard} ConfigMaps, and {used} are used");
        let fix = format!("Raise it: kubectl --namespace {namespace} edit resourcequota {name}");
        if used >= hard {
            let effect = "No ledger can grow, and each stops taking changes once its head is full";
            Check::problem("quota", format!("{usage}. {effect}"), fix)
        } else if hard - used < hard / 5 {
            Check::warning("quota", usage, fix)
        } else {
            Check::ok("quota", usage)
        }
    }))
}

/// The quota's name, how much of `resource` is used, and how much is allowed.
fn limit(quota: &ResourceQuota, resource: &str) -> Option<(String, u64, u64)> {
    let status = quota.status.as_ref()?;
    let [used, hard] = [&status.used, &status.hard].map(|it| count(it.as_ref()?.get(resource)?));
    Some((quota.metadata.name.clone()?, used?, hard?))
}

/// The API server writes 2000 as `2k`.
fn count(Quantity(text): &Quantity) -> Option<u64> {
    text.replace('k', "000").replace('M', "000000").parse().ok()
}
