//! The Lease of a stack's run. The ledger says which run holds the stack, and the Lease shows
//! whether that run is still alive.
//!
//! Only the server assigns the Lease. The admission policy lets the holder do nothing but renew it
//! and publish its tool processes on it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ToolProcess;
use crate::api::{Runner, Stack};
use crate::k8s::{Api, ApiError, Collection, Resource};

/// The admission policy reads this annotation to learn who may renew the Lease.
const USER: &str = "driftgate.dev/user";
const TOOLS: &str = "driftgate.dev/tools";
const SERVER: &str = "driftgate";
const DEADLINE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeaseStatus {
    /// Empty while nobody holds it.
    pub holder: String,
    /// The time of the last renewal, by the holder's clock. `None` until the first renewal.
    pub renewed: Option<Timestamp>,
    /// The tool processes that the holder has published.
    pub tools: Vec<ToolProcess>,
}

/// The annotation stays on the Lease when the holder changes, so it names the run that wrote it.
#[derive(Serialize, Deserialize)]
struct PublishedTools {
    run: String,
    tools: Vec<ToolProcess>,
}

#[derive(Clone)]
pub struct RunLease {
    api: Api,
    leases: Collection,
    name: String,
}

impl RunLease {
    pub fn new(api: &Api, namespace: &str, stack: &str) -> Self {
        let leases = Resource::LEASE.within(Some(namespace));
        Self { api: api.within(DEADLINE), leases, name: format!("{stack}.run") }
    }

    pub async fn read(&self) -> Result<LeaseStatus, ApiError> {
        // The holder writes `renewTime`. A typed Lease would fail to parse if that time were out of
        // range, and the server must still be able to expire the run.
        let lease: Value = self.api.get(&self.path()).await?.unwrap_or_default();
        let text = |field: &str| lease["spec"][field].as_str().unwrap_or_default();
        let (holder, renewed) = (text("holderIdentity").to_owned(), text("renewTime").parse().ok());
        let published = lease["metadata"]["annotations"][TOOLS].as_str().unwrap_or_default();
        let published = serde_json::from_str::<PublishedTools>(published).ok();
        let mut tools = published.filter(|it| it.run == holder).map_or(Vec::new(), |it| it.tools);
        ToolProcess::truncate_list(&mut tools);
        Ok(LeaseStatus { holder, renewed, tools })
    }

    /// Assigns the Lease to `runner`, or to the server if there is none. The stack owns the Lease,
    /// so the two are deleted together.
    pub async fn assign(
        &self,
        stack: &Stack,
        user: &str,
        runner: Option<&Runner>,
    ) -> Result<(), ApiError> {
        let Resource { api_version, kind, .. } = &Resource::STACK;
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": stack.name, "uid": stack.uid});
        // This merge patch must clear the last holder's fields, and a typed Lease cannot say null.
        let lease = json!({
            "metadata": {"name": self.name, "annotations": {USER: user}, "ownerReferences": [owner]},
            "spec": {
                "holderIdentity": runner.map_or(SERVER, |runner| &runner.id),
                "leaseDurationSeconds": runner.map(|runner| runner.lease_seconds),
                "acquireTime": format!("{:.6}", Timestamp::now()),
                "renewTime": null,
            },
        });
        match self.api.merge(&self.path(), &lease).await {
            Err(error) if error.is_not_found() => {
                self.api.create(&self.leases.path(), &lease).await
            }
            merged => merged,
        }
        .map(drop)
    }

    pub async fn vacate(&self) -> Result<(), ApiError> {
        self.api.merge(&self.path(), &json!({"spec": {"holderIdentity": null}})).await.map(drop)
    }

    pub async fn renew(&self, runner: &Runner) -> Result<(), ApiError> {
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": runner.id},
            {"op": "add", "path": "/spec/renewTime", "value": format!("{:.6}", Timestamp::now())},
        ]);
        self.api.patch(&self.path(), &patch).await.map(drop)
    }

    pub async fn publish_tools(&self, run: &str, tools: Vec<ToolProcess>) -> Result<(), ApiError> {
        let path = format!("/metadata/annotations/{}", TOOLS.replace('/', "~1"));
        let published = json!(PublishedTools { run: run.to_owned(), tools }).to_string();
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": run},
            {"op": "add", "path": path, "value": published},
        ]);
        self.api.patch(&self.path(), &patch).await.map(drop)
    }

    fn path(&self) -> String {
        self.leases.path_of(&self.name)
    }
}
