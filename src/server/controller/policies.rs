//! Keeps the ready policies that the server was started with, and reports on every policy.
//!
//! The server makes them because the chart cannot: Helm refuses an object whose CRD is in the same
//! release.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools as _;
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use super::status::{ConditionState, ReadyStatus, ReadyWriter};
use crate::api::{AllowPolicy, AllowPolicySpec, OWN_LABEL, OWN_NAME, ReadyPolicy};
use crate::k8s::{Api, ApiError, Named, Resource};
use crate::server::stack_cache::{CachedPolicy, StackUpdates};

const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Runs for ever.
pub async fn keep_policies(api: &Api, ready: &[ReadyPolicy], mut stack_cache: StackUpdates) {
    let mut wanted = BTreeMap::<String, AllowPolicySpec>::new();
    for policy in ready.iter().sorted().dedup() {
        let spec = wanted.entry(format!("{OWN_NAME}-{}", policy.name)).or_default();
        spec.allow.extend(policy.spec().allow);
    }
    let mut statuses = ReadyWriter::new(api, Resource::ALLOW_POLICY);
    loop {
        let policies = stack_cache.borrow_and_update().policies.clone();
        let made =
            policies.iter().filter(|(name, it)| it.is_ready_made && name.starts_with(OWN_NAME));
        for name in wanted.keys().chain(made.map(|(name, _)| name)).unique().collect_vec() {
            match reconcile(api, name, wanted.get(name), policies.get(name).map(Arc::as_ref)).await
            {
                Err(error) if !error.is_conflict() => {
                    warn!(name, %error, "failed to write a ready policy");
                }
                _ => {}
            }
        }
        statuses
            .update(policies.iter().map(|(name, it)| (name.clone(), status(it))).collect())
            .await;
        drop(timeout(RETRY_AFTER, stack_cache.changed()).await);
    }
}

/// A policy of the same name that someone else made is left as it is.
async fn reconcile(
    api: &Api,
    name: &str,
    wanted: Option<&AllowPolicySpec>,
    stored: Option<&CachedPolicy>,
) -> Result<(), ApiError> {
    let all = Resource::ALLOW_POLICY.within(None);
    match (wanted, stored) {
        (Some(spec), None) => {
            let mut policy = AllowPolicy::new(name, spec.clone());
            policy.metadata.labels = Some([(OWN_LABEL.to_owned(), OWN_NAME.to_owned())].into());
            api.create::<Named>(&all.path(), &policy).await.map(drop)
        }
        // Its `stacks` are left to the user, who may narrow it.
        (Some(spec), Some(it)) if it.is_ready_made && json!(spec.allow) != json!(it.spec.allow) => {
            api.merge(&all.path_of(name), &json!({"spec": {"allow": spec.allow}})).await.map(drop)
        }
        (None, Some(_)) => api.delete(&all.path_of(name)).await,
        _ => Ok(()),
    }
}

fn status(CachedPolicy { uid, revision, policy, .. }: &CachedPolicy) -> ReadyStatus {
    let ready = match policy.errors.first() {
        None => ConditionState::True("InForce", "Every rule is in force.".to_owned()),
        Some(error) => ConditionState::False(
            "InvalidSpec",
            format!("A rule is left out, and the valid ones are in force: {error}"),
        ),
    };
    ReadyStatus { uid: uid.clone(), revision: *revision, ready, rest: json!({}) }
}
