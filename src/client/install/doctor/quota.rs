//! Whether a `ResourceQuota` leaves the ledgers room to grow.

use http::StatusCode;
use serde_json::Value;

use super::Check;
use crate::k8s::{Api, ApiError};

/// `None` if no quota counts ConfigMaps, or the caller may not see them.
pub async fn examine(api: &Api, namespace: &str) -> Result<Option<Check>, ApiError> {
    let path = format!("/api/v1/namespaces/{namespace}/resourcequotas");
    let list: Value = match api.get(&path).await {
        Err(error) if error.is(StatusCode::FORBIDDEN) => return Ok(None),
        list => list?.unwrap_or_default(),
    };
    let limits = list["items"].as_array().into_iter().flatten().flat_map(|quota| {
        ["configmaps", "count/configmaps"].into_iter().filter_map(|resource| {
            let [hard, used] = ["hard", "used"].map(|side| count(&quota["status"][side][resource]));
            Some((quota["metadata"]["name"].as_str()?, used?, hard?))
        })
    });
    let tightest = limits.min_by_key(|(_, used, hard)| hard.saturating_sub(*used));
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

/// The API server writes 2000 as `2k`.
fn count(quantity: &Value) -> Option<u64> {
    quantity.as_str()?.replace('k', "000").replace('M', "000000").parse().ok()
}
