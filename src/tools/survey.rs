//! Finds the objects that tools manage, from the metadata of every kind.

use std::collections::BTreeSet;

use futures::{StreamExt as _, stream};
use http::StatusCode;
use itertools::Itertools as _;
use serde_json::Value;

use super::objects::{
    is_bookkeeping, is_from_elsewhere, is_only_reconciled, is_untraceable, manages, mark,
};
use super::registry::{of, release_tool};
use crate::api::{Stack, ToolName};
use crate::k8s::{Api, ApiError, Catalog, Collection, Resource};
use crate::object::{Object, ObjectRef};

const AT_ONCE: usize = 4;
/// With more namespaces than this, one list of the whole cluster is cheaper than one of each.
pub const MAX_NAMESPACED_LISTS: usize = 8;

/// An object that a tool manages.
pub struct Found {
    pub tool: ToolName,
    pub id: ObjectRef,
    pub mark: Option<String>,
}

#[derive(Default)]
pub struct Survey {
    pub found: Vec<Found>,
    /// What a person or a script made, and no tool manages. Only the widest probes find all of it.
    pub unmanaged: Vec<ObjectRef>,
    /// The releases that have a record, as `NAMESPACE/NAME`.
    pub releases: BTreeSet<String>,
    /// The tools that are set to track objects by a label of the user's choice.
    pub tracking_labels: Vec<(ToolName, String)>,
    /// One for each kind that could not be listed.
    pub errors: Vec<ApiError>,
}

impl Survey {
    pub fn tracking_label(&self, tool: ToolName) -> Option<String> {
        self.tracking_labels.iter().find(|(own, _)| *own == tool).map(|(_, label)| label.clone())
    }
}

enum Seen {
    Managed(Found),
    Unmanaged(ObjectRef),
    Record(String),
}

/// Finds what each of `probes` would own.
pub async fn survey(api: &Api, catalog: &Catalog, probes: &[&Stack]) -> Survey {
    let is_wanted = |resource: &&Resource| {
        let (group, kind) = (resource.group(), &*resource.kind);
        let is_record = group.is_empty() && release_tool::RECORD_KINDS.contains(&kind);
        probes.iter().any(|probe| {
            (resource.namespaced || probe.spec.cluster_scoped || **resource == Resource::NAMESPACE)
                && (probe.covers_kind(group, kind) || (is_record && of(probe).state_is_releases))
        })
    };
    let resources = catalog.resources.values().filter(is_wanted);
    let looks = resources.map(|resource| look(api, resource, probes)).collect_vec();
    let looks: Vec<_> = stream::iter(looks).buffered(AT_ONCE).collect().await;
    let label = |probe: &&Stack| Some((probe.spec.tool, probe.spec.tracking_label.clone()?));
    let tracking_labels = probes.iter().filter_map(label).collect();
    let mut survey = Survey { tracking_labels, ..Survey::default() };
    for seen in looks.into_iter().flatten_ok() {
        match seen {
            Ok(Seen::Managed(found)) => survey.found.push(found),
            Ok(Seen::Unmanaged(id)) => survey.unmanaged.push(id),
            Ok(Seen::Record(release)) => drop(survey.releases.insert(release)),
            Err(error) => survey.errors.push(error),
        }
    }
    survey
}

async fn look(api: &Api, resource: &Resource, probes: &[&Stack]) -> Result<Vec<Seen>, ApiError> {
    let are_named = resource.namespaced && !probes.iter().any(|probe| probe.has_patterns());
    let namespaces = probes.iter().flat_map(|probe| &probe.spec.namespaces).unique().collect_vec();
    if !are_named || namespaces.len() > MAX_NAMESPACED_LISTS {
        match look_in(api, resource.within(None), probes).await {
            Err(error) if are_named && error.is(StatusCode::FORBIDDEN) => {}
            seen => return seen,
        }
    }
    let mut seen = Vec::new();
    for namespace in namespaces {
        seen.extend(look_in(api, resource.within(Some(namespace)), probes).await?);
    }
    Ok(seen)
}

async fn look_in(api: &Api, from: Collection, probes: &[&Stack]) -> Result<Vec<Seen>, ApiError> {
    let read = |item: Value| {
        let object = from.resource.parse(item).ok()?;
        if is_bookkeeping(&object) || object.deleting {
            return Some(vec![Seen::Record(release_tool::release_in_record(&object.id)?)]);
        }
        let would_own = |probe: &&&Stack| {
            probe.covers(&object.id)
                && manages(probe, &object)
                && !is_only_reconciled(probe, &object)
                && !is_from_elsewhere(probe, &object)
                && !is_untraceable(probe, &object, false)
        };
        let seen = probes.iter().filter(would_own).map(|probe| {
            let (tool, id, mark) = (probe.spec.tool, object.id.clone(), mark(probe, &object));
            Seen::Managed(Found { tool, id, mark })
        });
        let is_covered = probes.iter().any(|probe| probe.covers(&object.id));
        let unmanaged = || {
            (is_covered && !is_generated(&object)).then(|| vec![Seen::Unmanaged(object.id.clone())])
        };
        Some(seen.collect_vec()).filter(|seen| !seen.is_empty()).or_else(unmanaged)
    };
    Ok(api.list(&from.metadata(), read).await?.into_iter().flatten().collect())
}

/// Whether a controller or Kubernetes itself made the object, so that no source should declare it.
fn is_generated(object: &Object) -> bool {
    let is_system = |name: &str| {
        name.starts_with("kube-")
            || name.starts_with("api-priority-and-fairness")
            || name == "kubelet"
            || name == "clusterrole-aggregation-controller"
    };
    // An object with no content has no managers, whoever made it.
    let (id, is_bare) = (&object.id, object.managed.is_empty());
    let is_empty_by_hand =
        ["ConfigMap", "Secret", "ServiceAccount"].iter().any(|kind| id.is("", kind))
            && id.name != "default";
    !object.content["metadata"]["ownerReferences"].is_null()
        || (object.managed.iter().all(|entry| is_system(&entry.name))
            && !(is_bare && is_empty_by_hand))
}
