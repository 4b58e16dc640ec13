//! The objects that a state gives a stack the right to.

use std::collections::{BTreeMap, BTreeSet};

use super::Kinds;
use crate::api::{Extent, Stack};
use crate::cli::{Error, output};
use crate::drift::check::CheckError;
use crate::k8s::Api;
use crate::object::{ObjectRef, printable};
use crate::tools;
use crate::tools::releases::ReleaseStore as _;
use crate::tools::state::{Recorded, Role, ToolState};

type Objects = Vec<(ObjectRef, Extent)>;

pub async fn objects(
    api: &Api,
    stack: &Stack,
    kinds: &Kinds,
    state: ToolState,
    chosen: &[String],
) -> Result<Objects, Error> {
    let providers: BTreeSet<_> = state.resources.iter().map(|r| r.provider.clone()).collect();
    let names = Vec::from_iter(providers.iter().map(|p| p.name.as_str()).collect::<BTreeSet<_>>());
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        let names = names.join(", ");
        return Err(Error::Other(format!("the state has no provider {unknown}; it has: {names}")));
    }

    let mut resources = state.resources;
    resources.retain(|resource| chosen.is_empty() || chosen.contains(&resource.provider.name));
    // Without a uid, only its provider tells it from its namesake in another cluster.
    let is_in_doubt = |resource: &mut Recorded| {
        let peers = providers.iter().filter(|other| other.plugin == resource.provider.plugin);
        chosen.is_empty() && resource.id.uid.as_str().is_empty() && peers.count() > 1
    };
    let doubted = resources.extract_if(.., is_in_doubt).count();
    if doubted > 0 {
        output::note(&format!(
            "warning: left out {doubted} resources that have no uid and may be in another \
             cluster. Name this cluster's with --provider: {}",
            names.join(", ")
        ));
    }

    // Once it was owned, the tool's own next apply would be refused as a hand edit.
    let remedy = tools::of(stack).unknown_manager_remedy();
    let has_other_manager = |resource: &mut Recorded| {
        let manager = resource.manager.as_deref().filter(|_| remedy.is_some());
        manager.is_some_and(|manager| !tools::is_tool(stack, manager))
    };
    for Recorded { id, manager, .. } in resources.extract_if(.., has_other_manager) {
        output::note(&format!(
            "warning: left out {id}, which is applied as the field manager {}. Add that to \
             spec.fieldManagers, or {}",
            printable(&manager.unwrap_or_default()),
            remedy.unwrap_or_default()
        ));
    }

    let releases = resources.iter().filter(|r| matches!(r.role, Role::Release { .. }));
    let releases = releases.map(|Recorded { id, .. }| {
        (id.namespace.clone().unwrap_or_else(|| "default".to_owned()), id.name.clone())
    });
    for (namespace, name) in releases.collect::<BTreeSet<_>>() {
        let is_it = |_: &str, release: &str| release == name;
        resources.extend(released(api, Some(&namespace), is_it).await?);
    }
    Ok(in_scope(stack, kinds, &resources))
}

/// What the releases in the stack's namespaces hold, or the one that it is declared to be.
pub async fn objects_of_releases(
    api: &Api,
    stack: &Stack,
    kinds: &Kinds,
) -> Result<Objects, Error> {
    let is_own = |namespace: &str, name: &str| {
        stack.covers_namespace(namespace)
            && stack.mark().is_none_or(|own| tools::mark_names(&format!("{namespace}/{name}"), own))
    };
    let mut resources = Vec::new();
    if stack.has_patterns() {
        resources = released(api, None, is_own).await?;
    } else {
        for namespace in &stack.spec.namespaces {
            resources.extend(released(api, Some(namespace), is_own).await?);
        }
    }
    Ok(in_scope(stack, kinds, &resources))
}

/// The objects of the deployed revisions of the releases that `is_wanted` by namespace and name.
async fn released(
    api: &Api,
    namespace: Option<&str>,
    is_wanted: impl Fn(&str, &str) -> bool,
) -> Result<Vec<Recorded>, Error> {
    Ok(tools::release_store()
        .deployed_objects(api, namespace, is_wanted)
        .await
        .map_err(CheckError::from)?)
}

fn in_scope(stack: &Stack, kinds: &Kinds, resources: &[Recorded]) -> Objects {
    let (mut objects, mut outside) = (BTreeMap::new(), Vec::new());
    for resource in resources {
        let extent = match resource.role {
            Role::Whole | Role::Leaving => Extent::Whole,
            Role::Patch => Extent::Part,
            // The name of a create that never ended may be anyone's.
            Role::Creating | Role::Release { .. } | Role::Stuck => continue,
        };
        let id = kinds.0.place(&resource.id).unwrap_or_else(|| resource.id.clone());
        if !stack.covers(&id) {
            outside.push(id);
            continue;
        }
        // A program may patch an object that it also made.
        let key = (id.group_kind(), id.namespace.clone(), id.name.clone(), id.uid.clone());
        let (_, widest) = objects.entry(key).or_insert((id, extent));
        if extent == Extent::Whole {
            *widest = extent;
        }
    }
    if let Some(first) = outside.first() {
        output::note(&format!(
            "warning: left out {} outside the stack's namespaces, kinds or clusterScoped, such as \
             {first}",
            outside.len()
        ));
    }
    // Where both are adopted, the whole object has the last word.
    let mut objects: Objects = objects.into_values().collect();
    objects.sort_by_key(|(_, extent)| *extent == Extent::Whole);
    objects
}
