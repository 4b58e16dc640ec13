//! Works out which objects a stack is to adopt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools as _;

use super::kinds::{self, ObjectNameError};
use crate::api::{Extent, Stack};
use crate::drift::check::{CheckError, StateChecker};
use crate::drift::state_file::{self, StateFileError};
use crate::k8s::{Api, ApiError, Catalog};
use crate::object::{ObjectRef, printable};
use crate::tools::release_store::ReleaseError;
use crate::tools::state::{Recorded, Role, ToolState};
use crate::tools::{self, release_store};

type Objects = Vec<(ObjectRef, Extent)>;

#[derive(Debug, thiserror::Error)]
pub enum AdoptError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Ledger(#[from] CheckError),
    #[error(transparent)]
    Name(#[from] ObjectNameError),
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    State(#[from] StateFileError),
    #[error("the state has no provider {unknown}; it has: {}", known.join(", "))]
    UnknownProvider { unknown: String, known: Vec<String> },
    #[error("say what to adopt: --state FILE, or objects by name")]
    NoSource,
    #[error("found nothing for stack {stack} to adopt")]
    NothingFound { stack: String },
}

pub enum Source<'a> {
    /// The objects of a state file. If providers are named, only those that they deploy.
    State {
        path: &'a Path,
        state: ToolState,
        providers: &'a [String],
    },
    Named {
        objects: &'a [String],
        extent: Extent,
    },
    /// The objects of the stack's releases, if those are its state.
    Releases,
}

/// `warn` is told of the objects that are left out.
pub async fn objects(
    api: &Api,
    stack: &Stack,
    source: Source<'_>,
    warn: &dyn Fn(&str),
) -> Result<Objects, AdoptError> {
    let catalog = api.catalog().await?;
    let objects = match source {
        Source::State { path, state, providers } => {
            state.check(stack).map_err(state_file::about(path))?;
            in_scope(stack, &catalog, &of_state(api, stack, state, providers, warn).await?, warn)
        }
        Source::Named { objects, extent } => {
            let named =
                objects.iter().map(|text| kinds::object(&catalog, text).map(|id| (id, extent)));
            named.collect::<Result<_, _>>()?
        }
        Source::Releases if tools::of(stack).state_is_releases => {
            in_scope(stack, &catalog, &of_releases(api, stack).await?, warn)
        }
        Source::Releases => return Err(AdoptError::NoSource),
    };
    if objects.is_empty() {
        return Err(AdoptError::NothingFound { stack: stack.name.clone() });
    }
    Ok(objects)
}

/// What `to` is to take from `from`: the objects of `source`, or with none, all that `to` covers.
/// Each keeps the extent that it has now.
pub async fn objects_to_move(
    api: &Api,
    (from, to): (&Stack, &Stack),
    source: Option<Source<'_>>,
    warn: &dyn Fn(&str),
) -> Result<Objects, AdoptError> {
    let ledger = StateChecker::new(api, from).ledger().await?;
    let (moved, left): (Vec<_>, Vec<_>) = if let Some(source) = source {
        let held = |(id, _): (ObjectRef, _)| {
            let record = ledger.holder_of(id.key()).map(|known| &known.record);
            record.and_then(|it| Some((it.object.clone(), it.ownership()?.extent))).ok_or(id)
        };
        objects(api, to, source, warn).await?.into_iter().map(held).partition_result()
    } else {
        // A stack for one release has no use for another's objects.
        let fits =
            |id, mark: Option<&str>| to.covers(id) && !mark.is_some_and(|mark| to.excludes(mark));
        let owned = ledger.owned().map(|(id, held)| {
            if fits(id, held.mark.as_deref()) {
                Ok((id.clone(), held.extent))
            } else {
                Err(id.clone())
            }
        });
        owned.partition_result()
    };
    if let Some(first) = left.first() {
        warn(&format!(
            "left out {} that stack {} does not own or stack {} is not for, such as {first}",
            left.len(),
            from.name,
            to.name,
        ));
    }
    if moved.is_empty() {
        return Err(AdoptError::NothingFound { stack: to.name.clone() });
    }
    Ok(moved)
}

async fn of_state(
    api: &Api,
    stack: &Stack,
    state: ToolState,
    chosen: &[String],
    warn: &dyn Fn(&str),
) -> Result<Vec<Recorded>, AdoptError> {
    let providers: BTreeSet<_> = state.resources.iter().map(|r| r.provider.clone()).collect();
    let names = providers.iter().map(|it| it.name.clone()).sorted().dedup().collect_vec();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(name)) {
        return Err(AdoptError::UnknownProvider { unknown: unknown.clone(), known: names });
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
        warn(&format!(
            "left out {doubted} resources that have no uid and may be in another \
             cluster. Name this cluster's with --provider: {}",
            names.join(", ")
        ));
    }

    // Once it was owned, the tool's own next apply would be refused as a hand edit.
    let remedy = tools::of(stack).unknown_manager_remedy;
    let has_other_manager = |resource: &mut Recorded| {
        let manager = resource.manager.as_deref().filter(|_| remedy.is_some());
        manager.is_some_and(|manager| !tools::is_tool(stack, manager))
    };
    for Recorded { id, manager, .. } in resources.extract_if(.., has_other_manager) {
        warn(&format!(
            "left out {id}, which is applied as the field manager {}. Add that to \
             spec.fieldManagers, or {}",
            printable(&manager.unwrap_or_default()),
            remedy.unwrap_or_default()
        ));
    }

    let releases = resources.iter().filter(|r| matches!(r.role, Role::Release { .. }));
    let releases = releases.map(|it| (it.id.namespace_or_default().to_owned(), it.id.name.clone()));
    for (namespace, name) in releases.collect::<BTreeSet<_>>() {
        let is_it = |_: &str, release: &str| release == name;
        resources.extend(release_store::deployed_objects(api, Some(&namespace), is_it).await?);
    }
    Ok(resources)
}

/// What the releases in the stack's namespaces hold, or the one that it is declared to be.
async fn of_releases(api: &Api, stack: &Stack) -> Result<Vec<Recorded>, ReleaseError> {
    let is_own = |namespace: &str, name: &str| {
        stack.covers_namespace(namespace) && !stack.excludes(&format!("{namespace}/{name}"))
    };
    if stack.has_patterns() {
        return release_store::deployed_objects(api, None, is_own).await;
    }
    let mut resources = Vec::new();
    for namespace in &stack.spec.namespaces {
        resources.extend(release_store::deployed_objects(api, Some(namespace), is_own).await?);
    }
    Ok(resources)
}

fn in_scope(
    stack: &Stack,
    catalog: &Catalog,
    resources: &[Recorded],
    warn: &dyn Fn(&str),
) -> Objects {
    let (mut objects, mut outside) = (BTreeMap::new(), Vec::new());
    for resource in resources {
        let extent = match resource.role {
            Role::Whole | Role::Leaving => Extent::Whole,
            Role::Patch => Extent::Part,
            // The name of a create that never ended may be anyone's.
            Role::Creating | Role::Release { .. } | Role::Stuck => continue,
        };
        let id = catalog.place(&resource.id).unwrap_or_else(|| resource.id.clone());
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
        warn(&format!(
            "left out {} outside the stack's namespaces, kinds or clusterScoped, such as \
             {first}",
            outside.len()
        ));
    }
    // Where both are adopted, the whole object has the last word.
    objects.into_values().sorted_by_key(|(_, extent)| *extent == Extent::Whole).collect()
}
