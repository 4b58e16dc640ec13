//! Takes out all but the ledgers, their key and their namespace. It needs no replica.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{ADMISSION, CLUSTER_BINDING, POLICY_BINDING, RBAC};
use crate::api::{OWN_LABEL, OWN_NAME, is_own_name};
use crate::k8s::{Api, ApiError, Collection, Resource};
use crate::registration::TLS_SECRET;
use crate::snapshots::STACK_LABEL;

/// The ConfigMap that keeps the stacks, which go with their CRD.
pub const SAVED_STACKS: &str = "driftgate-stacks";
const FLOW: &str = "flowcontrol.apiserver.k8s.io/v1";
const MONITORING: &str = "monitoring.coreos.com/v1";
/// The API server learns from a watch that the policy which protects the before-images has gone.
const PATIENCE: Duration = Duration::from_secs(10);

/// In the order of removal. The webhooks go first, so that nothing waits for a server that is gone,
/// and the server's rights next, so that one that still runs puts nothing back.
const PARTS: [Resource; 21] = [
    Resource::VALIDATING_WEBHOOKS,
    Resource::MUTATING_WEBHOOKS,
    Resource::fixed("apps/v1", "Deployment", "deployments", true),
    Resource::fixed(RBAC, "RoleBinding", "rolebindings", true),
    Resource::fixed(RBAC, "Role", "roles", true),
    Resource::fixed(RBAC, "ClusterRole", "clusterroles", false),
    Resource::fixed("v1", "ServiceAccount", "serviceaccounts", true),
    POLICY_BINDING,
    Resource::fixed(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false),
    Resource::fixed("v1", "Service", "services", true),
    Resource::fixed("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true),
    Resource::fixed("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true),
    Resource::fixed("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false),
    Resource::fixed(FLOW, "FlowSchema", "flowschemas", false),
    Resource::fixed(FLOW, "PriorityLevelConfiguration", "prioritylevelconfigurations", false),
    Resource::fixed(MONITORING, "PodMonitor", "podmonitors", true),
    Resource::fixed(MONITORING, "PrometheusRule", "prometheusrules", true),
    Resource::fixed("cert-manager.io/v1", "Certificate", "certificates", true),
    Resource::fixed("cert-manager.io/v1", "Issuer", "issuers", true),
    Resource::CONFIG_MAP,
    Resource::CRD,
];

pub struct Part {
    /// `Kind NAMESPACE/NAME`
    pub title: String,
    path: String,
    is_crd: bool,
}

pub struct Uninstall {
    api: Api,
    namespace: String,
    pub parts: Vec<Part>,
    /// The Helm release that they belong to, if any.
    pub release: Option<String>,
}

impl Uninstall {
    /// Finds what is there. After an interruption, that is the rest.
    pub async fn find(api: &Api, namespace: &str) -> Result<Self, ApiError> {
        let mut found = Self {
            api: api.clone(),
            namespace: namespace.to_owned(),
            parts: Vec::new(),
            release: None,
        };
        let labelled = |resource: &Resource| {
            let within = Some(namespace).filter(|_| resource.api_version != RBAC);
            resource.within(within).labelled(format!("{OWN_LABEL}={OWN_NAME}"))
        };

        for resource in &PARTS {
            found.add(labelled(resource), is_own_name).await?;
        }
        let (secrets, leases) =
            (Resource::SECRET.within(Some(namespace)), Resource::LEASE.within(Some(namespace)));
        found.add(secrets.clone().labelled(STACK_LABEL), |_| true).await?;
        found.add(secrets.named(TLS_SECRET), |_| true).await?;
        found.add(leases, is_own_name).await?;
        // Last, since it tells where the rest is.
        found.add(labelled(&CLUSTER_BINDING), is_own_name).await?;
        Ok(found)
    }

    async fn add(
        &mut self,
        collection: Collection,
        is_ours: impl Fn(&str) -> bool,
    ) -> Result<(), ApiError> {
        let Self { api, parts, release, .. } = self;
        let resource = &collection.resource;
        let note = |object: Value| {
            let metadata = &object["metadata"];
            let (name, namespace) =
                (metadata["name"].as_str().unwrap_or_default(), metadata["namespace"].as_str());
            if is_ours(name) {
                let place = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
                let (title, is_crd) =
                    (format!("{} {place}{name}", resource.kind), *resource == Resource::CRD);
                parts.push(Part { title, path: resource.within(namespace).path_of(name), is_crd });
                // Helm leaves the CRDs behind, with its marks on them.
                let mark = metadata["annotations"]["meta.helm.sh/release-name"]
                    .as_str()
                    .filter(|_| !is_crd);
                *release = release.take().or(mark.map(str::to_owned));
            }
            true
        };
        api.each_metadata(&collection, note)
            .await
            .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    }

    /// Removes the parts in order, telling `removed` of each. Returns whether any stack was saved.
    pub async fn carry_out(&self, mut removed: impl FnMut(&Part)) -> Result<bool, String> {
        let mut saved = None;
        for part in &self.parts {
            if part.is_crd && saved.is_none() {
                saved = Some(
                    self.save_stacks()
                        .await
                        .map_err(|error| format!("failed to save the stacks: {error}"))?,
                );
            }
            let started = Instant::now();
            while let Err(error) = self.api.delete(&part.path).await {
                if !error.is(StatusCode::FORBIDDEN)
                    || !error.to_string().contains("denied request")
                    || started.elapsed() > PATIENCE
                {
                    return Err(format!("failed to remove {}: {error}", part.title));
                }
                sleep(PATIENCE / 50).await;
            }
            removed(part);
        }
        Ok(saved == Some(true))
    }

    async fn save_stacks(&self) -> Result<bool, ApiError> {
        let mut items = Vec::new();
        let keep = |stack: Value| {
            let metadata = json!({"name": stack["metadata"]["name"]});
            items.push(json!({"apiVersion": stack["apiVersion"], "kind": stack["kind"], "metadata": metadata, "spec": stack["spec"]}));
            true
        };
        match self.api.each(&Resource::STACK.within(None), keep).await {
            Err(error) if !error.is_not_found() => return Err(error),
            _ if items.is_empty() => return Ok(false),
            _ => {}
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        let saved = json!({"metadata": {"name": SAVED_STACKS}, "data": {"stacks": list}});
        let config_maps = Resource::CONFIG_MAP.within(Some(&self.namespace));
        match self.api.create::<Value>(&config_maps.path(), &saved).await {
            Err(error) if error.is_conflict() => {
                self.api.replace(&config_maps.path_of(SAVED_STACKS), &saved).await
            }
            created => created,
        }
        .map(|_| true)
    }
}
