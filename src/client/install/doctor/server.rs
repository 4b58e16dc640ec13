//! The checks of the server itself.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Check, REAPPLY, some};
use crate::client::install::{POLICY_BINDING, manifests};
use crate::k8s::{Api, ApiError, Named, Resource, WATCHER_LEASE};
use crate::registration::{ProbeError, Proof, ServerInfo};

/// As in the alert rule.
const NEAR_ITS_END: SignedDuration = SignedDuration::from_hours(14 * 24);

fn see_the_pods(namespace: &str) -> String {
    format!(
        "See why: kubectl --namespace {namespace} get pods; kubectl --namespace {namespace} logs deployment/driftgate"
    )
}

pub fn canary(proof: &Result<Proof, ProbeError>, namespace: &str) -> Check {
    let Err(disproof) = proof else {
        return Check::ok("canary", "A dry run through the API server reached both webhooks");
    };
    let cause = disproof.to_string();
    let fix = match disproof {
        ProbeError::Unreadable(error) | ProbeError::Forbidden(error) => {
            return Check::unchecked("canary", error);
        }
        ProbeError::Missing(_) => REAPPLY.to_owned(),
        ProbeError::Disabled => "driftgate enable".to_owned(),
        ProbeError::Empty => see_the_pods(namespace),
        ProbeError::Silent(_) => {
            format!("{}. If deploys cannot wait: driftgate disable", remedy(&cause, namespace))
        }
    };
    Check::problem("canary", format!("The gate is not enforcing: {cause}"), fix)
}

/// For the API server's account of a call that failed.
fn remedy(cause: &str, namespace: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    if says(&["certificate required", "bad certificate", "unknown certificate authority"]) {
        "Give the API server a client certificate that --client-ca vouches for, or drop that flag"
            .to_owned()
    } else if says(&["x509"]) {
        format!("Check the files in --tls-dir, or the clocks. {}", see_the_pods(namespace))
    } else if says(&[
        "deadline exceeded",
        "timeout",
        "Timeout",
        "Address is not allowed",
        "no route",
    ]) {
        "Let the control plane reach the Pods' webhook port, in the firewall and any NetworkPolicy; on an \
         overlay network, set the chart's hostNetwork"
            .to_owned()
    } else {
        see_the_pods(namespace)
    }
}

pub fn server_info(
    ServerInfo { version, certificate_expires, written, budget }: &ServerInfo,
) -> [Check; 3] {
    let ends = format!("It lasts until {certificate_expires:.0}");
    let certificate = if certificate_expires.duration_since(Timestamp::now()) < NEAR_ITS_END {
        Check::warning(
            "certificate",
            ends,
            "Renew the files in --tls-dir. The server's own renews itself, or its log says why not",
        )
    } else {
        Check::ok("certificate", ends)
    };
    let spent = format!(
        "The ledgers wrote {} of {} KiB in the last ten minutes",
        written >> 10,
        budget >> 10
    );
    let budget = if *written > budget / 5 * 4 {
        Check::warning(
            "budget",
            spent,
            "Find the busy writer with `driftgate log --since 10m`, or raise `serve --write-budget`",
        )
    } else {
        Check::ok("budget", spent)
    };
    let version = match (version.as_str(), env!("CARGO_PKG_VERSION")) {
        (server, own) if server == own => {
            Check::ok("version", format!("The server and this program are {own}"))
        }
        (server, own) => Check::warning(
            "version",
            format!("The server is {server}, and this program is {own}"),
            "Upgrade the older one",
        ),
    };
    [certificate, budget, version]
}

pub async fn policies(api: &Api) -> Result<Check, ApiError> {
    let mut missing = Vec::new();
    for binding in
        manifests::objects(manifests::POLICIES).filter(|it| it["kind"] == *POLICY_BINDING.kind)
    {
        let name = binding["metadata"]["name"].as_str().unwrap_or_default();
        if api.get::<Named>(&POLICY_BINDING.within(None).path_of(name)).await?.is_none() {
            missing.push(name.to_owned());
        }
    }
    Ok(if missing.is_empty() {
        Check::ok("policies", "The ledgers, the requests and the Leases are protected")
    } else {
        Check::problem(
            "policies",
            format!("These admission policies are not bound: {}", some(&missing)),
            REAPPLY,
        )
    })
}

/// It waits for a renewal, so that clocks need not agree.
pub async fn watcher(api: &Api, namespace: &str) -> Result<Check, ApiError> {
    let path = Resource::LEASE.within(Some(namespace)).path_of(WATCHER_LEASE);
    let read = async || {
        Ok::<_, ApiError>(api.get::<Value>(&path).await?.unwrap_or_default()["spec"].clone())
    };
    let first = read().await?;
    for _ in 0..first["leaseDurationSeconds"].as_u64().unwrap_or(0).min(60) * 5 {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let now = read().await?;
        if let Some(holder) =
            now["holderIdentity"].as_str().filter(|it| !it.is_empty() && now != first)
        {
            return Ok(Check::ok("watcher", format!("Replica {holder} leads")));
        }
    }
    let message =
        "No replica leads, so nothing is settled or observed, and the stacks' conditions are stale";
    Ok(Check::problem("watcher", message, see_the_pods(namespace)))
}
