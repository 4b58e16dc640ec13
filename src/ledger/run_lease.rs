//! The Lease of a stack's run. The ledger says who holds the stack; the Lease shows that they live.
//!
//! Only the server assigns it. The admission policy lets its holder renew it and note its
//! tool's processes on it, and nothing more.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ToolProcess;
use crate::api::{Runner, Stack};
use crate::k8s::{Api, ApiError, Collection, Resource};

/// The admission policy reads it.
const USER: &str = "driftgate.dev/user";
const TOOLS: &str = "driftgate.dev/tools";
const SERVER: &str = "driftgate";
const DEADLINE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeaseStatus {
    /// Empty while nobody holds it.
    pub holder: String,
    /// By the holder's clock. `None` until it first renews.
    pub renewed: Option<Timestamp>,
    /// What the holder has seen of its tool.
    pub tools: Vec<ToolProcess>,
}

/// It stays on the Lease when that changes hands, so it says whose it is.
#[derive(Serialize, Deserialize)]
struct Testimony {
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
        let lease: Value = self.api.get(&self.path()).await?.unwrap_or_default();
        let text = |field: &str| lease["spec"][field].as_str().unwrap_or_default();
        let (holder, renewed) = (text("holderIdentity").to_owned(), text("renewTime").parse().ok());
        let noted = lease["metadata"]["annotations"][TOOLS].as_str().unwrap_or_default();
        let noted = serde_json::from_str::<Testimony>(noted).ok().filter(|it| it.run == holder);
        let mut tools = noted.map(|it| it.tools).unwrap_or_default();
        ToolProcess::keep_the_latest(&mut tools);
        Ok(LeaseStatus { holder, renewed, tools })
    }

    /// Gives it to `runner`, or with none to the server. It goes when the stack does.
    pub async fn assign(
        &self,
        stack: &Stack,
        user: &str,
        runner: Option<&Runner>,
    ) -> Result<(), ApiError> {
        let Resource { api_version, kind, .. } = &Resource::STACK;
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": stack.name, "uid": stack.uid});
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

    pub async fn note_tools(&self, run: &str, tools: Vec<ToolProcess>) -> Result<(), ApiError> {
        let path = format!("/metadata/annotations/{}", TOOLS.replace('/', "~1"));
        let testimony = json!(Testimony { run: run.to_owned(), tools }).to_string();
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": run},
            {"op": "add", "path": path, "value": testimony},
        ]);
        self.api.patch(&self.path(), &patch).await.map(drop)
    }

    fn path(&self) -> String {
        self.leases.path_of(&self.name)
    }
}
