//! Which kinds the cluster serves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionNames;
use kube::core::discovery::v2::{APIGroupDiscovery, APIGroupDiscoveryList};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Api, ApiError, Collection, Resource};
use crate::object::{GroupKind, ObjectRef};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Debug, Default)]
pub struct Catalog {
    /// Each kind that can be listed and watched, in its preferred version.
    pub resources: BTreeMap<GroupKind, Resource>,
    /// The subresources that take an update, such as `deployments/scale`.
    pub subresources: BTreeSet<String>,
    /// Groups whose aggregated API server is not answering. Their kinds may be missing above.
    pub stale_groups: BTreeSet<String>,
}

pub struct Discovery {
    api: Api,
    latest: Mutex<Option<(Instant, Arc<Catalog>)>>,
    replicas_paths: moka::sync::Cache<String, String>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        let paths = moka::sync::Cache::builder().max_capacity(256);
        let replicas_paths = paths.time_to_live(Duration::from_secs(30)).build();
        Self { api, latest: Mutex::default(), replicas_paths }
    }

    /// A catalog that was read no longer than `max_age` ago.
    pub async fn catalog(&self, max_age: Duration) -> Result<Arc<Catalog>, ApiError> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some((_, catalog)) = latest.as_ref().filter(|(read, _)| *read + max_age >= asked) {
            return Ok(catalog.clone());
        }
        let (read, mut catalog) = (Instant::now(), Catalog::default());
        for root in ["/api", "/apis"] {
            let list: APIGroupDiscoveryList = self.api.get_as(root, AGGREGATED).await?;
            // The answer of an API server without aggregated discovery would read as an empty list.
            if list.metadata.is_none() && list.items.is_empty() {
                return Err(ApiError::Garbled("it is no aggregated discovery document".to_owned()));
            }
            for group in list.items {
                catalog.add(group);
            }
        }
        Ok(latest.insert((read, Arc::new(catalog))).1.clone())
    }

    /// The field that a kind's `/scale` sets, such as `.spec.replicas`.
    pub async fn replicas_path(&self, resource: &Resource) -> Result<String, ApiError> {
        const USUAL: &str = ".spec.replicas";
        if !resource.group().contains('.') {
            return Ok(USUAL.to_owned());
        }
        let key = format!("{}.{}", resource.plural, resource.api_version);
        if let Some(path) = self.replicas_paths.get(&key) {
            return Ok(path);
        }
        let (name, version) = key.split_once('/').unwrap_or_default();
        let crd: Option<Crd> = self.api.find(Resource::CRD.within(None), name).await?;
        let served = crd.and_then(|crd| crd.spec.versions.into_iter().find(|v| v.name == version));
        let path =
            served.as_ref().and_then(|v| v.subresources["scale"]["specReplicasPath"].as_str());
        let path = path.unwrap_or(USUAL).to_owned();
        self.replicas_paths.insert(key, path.clone());
        Ok(path)
    }

    /// Whether a kind that `catalog` lacks is gone for good, with its objects. It is not if a CRD
    /// still defines it, served or not, or if its API server is merely down or switched off.
    pub async fn has_vanished(
        &self,
        catalog: &Catalog,
        wanted: &GroupKind,
    ) -> Result<bool, ApiError> {
        if !wanted.group.contains('.') || catalog.stale_groups.contains(&wanted.group) {
            return Ok(false);
        }
        let defines_it =
            |Crd { spec }| spec.group == wanted.group && spec.names.kind == wanted.kind;
        Ok(!self.api.any(&Resource::CRD.within(None), defines_it).await?)
    }
}

impl Catalog {
    /// A state's name for an object, with the namespace that its kind calls for. `None` if the
    /// cluster does not serve the kind.
    pub fn place(&self, id: &ObjectRef) -> Option<ObjectRef> {
        let is_namespaced = self.resources.get(&id.group_kind())?.namespaced;
        let namespace = is_namespaced.then(|| id.namespace.as_deref().unwrap_or("default"));
        Some(ObjectRef { namespace: namespace.map(str::to_owned), ..id.clone() })
    }

    /// Where the object is served in its own API version, if its kind is served at all.
    pub fn collection_of(&self, id: &ObjectRef) -> Option<Collection> {
        let resource = self.resources.get(&id.group_kind())?.in_version(&id.api_version);
        Some(resource.within(id.namespace.as_deref()))
    }

    /// Versions are listed in order of preference.
    fn add(&mut self, APIGroupDiscovery { metadata, versions }: APIGroupDiscovery) {
        let group = metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for served in versions {
            if served.freshness.as_deref() == Some("Stale") {
                self.stale_groups.insert(group.clone());
            }
            let version = served.version.unwrap_or_default();
            let api_version = if group.is_empty() { version } else { format!("{group}/{version}") };
            for listed in served.resources {
                if ["list", "watch"].iter().all(|verb| listed.verbs.iter().any(|v| v == verb)) {
                    let plural = listed.resource.unwrap_or_default();
                    let updatable = listed
                        .subresources
                        .iter()
                        .filter(|it| it.verbs.iter().any(|v| v == "update"));
                    let names = updatable.filter_map(|it| it.subresource.as_ref());
                    self.subresources.extend(names.map(|name| format!("{plural}/{name}")));
                    let kind = listed.response_kind.and_then(|it| it.kind);
                    let resource = Resource {
                        api_version: api_version.clone().into(),
                        kind: kind.unwrap_or_default().into(),
                        plural: plural.into(),
                        namespaced: listed.scope.as_deref() == Some("Namespaced"),
                    };
                    self.resources.entry(resource.group_kind()).or_insert(resource);
                }
            }
        }
    }
}

/// The full type would hold every schema of a hundred CRDs in memory at once.
#[derive(Deserialize)]
struct Crd {
    spec: CrdSpec,
}

#[derive(Deserialize)]
struct CrdSpec {
    group: String,
    names: CustomResourceDefinitionNames,
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
struct CrdVersion {
    name: String,
    #[serde(default)]
    subresources: serde_json::Value,
}
