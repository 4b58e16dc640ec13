//! Reads the objects that a state names, with one list for each kind and namespace that has many.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt as _, stream};
use http::StatusCode;
use serde_json::value::RawValue;

use super::{CheckError, StateChecker};
use crate::drift::assessment::{Live, Presence};
use crate::k8s::{Api, ApiError, Catalog, Collection, Discovery, Named, Resource};
use crate::object::ObjectRef;
use crate::tools::{self, release_tool};

const AT_ONCE: usize = 8;
/// Up to this many objects are read by name rather than by a list of all their neighbours.
const FEW: usize = 3;

/// The objects that exist, by name.
type Found = HashMap<String, Presence>;

pub(super) async fn read(
    checker: &StateChecker<'_>,
    discovery: &Discovery,
    catalog: &Catalog,
    wanted: &[&ObjectRef],
    live: &mut Live,
) -> Result<(), CheckError> {
    let is_of_releases = checker.release.is_some() || tools::of(checker.stack).state_is_releases;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &id in wanted {
        groups.entry((&id.api_version, &id.kind, &id.namespace)).or_default().push(id);
    }
    let groups = groups.values().filter_map(|ids| Some((*ids.first()?, ids)));
    let reads = groups.map(|(first, ids)| async move {
        let found = match catalog.resources.get(&first.group_kind()) {
            Some(preferred) => read_group(checker.api, preferred, first, ids).await.map(Some),
            None => Ok(None),
        };
        (first, ids, found)
    });

    let (mut reads, mut done) = (stream::iter(reads).buffer_unordered(AT_ONCE), 0);
    while let Some((first, ids, read)) = reads.next().await {
        let mut found = Found::new();
        let if_not_found = match read {
            Ok(Some(objects)) => {
                found = objects;
                Presence::Absent
            }
            Ok(None)
                if discovery.has_vanished(catalog, &first.group_kind()).await.unwrap_or(false) =>
            {
                Presence::Absent
            }
            // Helm refuses to upgrade from a manifest that lists a kind which Kubernetes has dropped.
            Ok(None) if is_of_releases && !first.may_be_custom() => Presence::Absent,
            Ok(None) => Presence::Unknown("the cluster does not serve its kind".to_owned()),
            // The caller need have no rights outside the stack.
            Err(error)
                if error.is(StatusCode::FORBIDDEN)
                    && !ids.iter().any(|id| checker.stack.covers(id)) =>
            {
                Presence::Unknown(error.to_string())
            }
            Err(source) => return Err(CheckError::Cluster { what: first.to_string(), source }),
        };
        for id in ids {
            live.insert(id, found.remove(&id.name).unwrap_or_else(|| if_not_found.clone()));
        }
        done += ids.len();
        (checker.progress)(done, wanted.len());
    }
    Ok(())
}

/// Reads in the state's API version, or in the preferred one if that is no longer served.
async fn read_group(
    api: &Api,
    preferred: &Resource,
    first: &ObjectRef,
    ids: &[&ObjectRef],
) -> Result<Found, ApiError> {
    let namespace = first.namespace.as_deref();
    if first.api_version != preferred.api_version {
        // Only a list tells a version that is not served from an object that is not there.
        match list(api, preferred.in_version(&first.api_version).within(namespace), ids).await {
            Err(error) if error.is_not_found() => {}
            listed => return listed,
        }
    }
    if ids.len() > FEW {
        return list(api, preferred.within(namespace), ids).await;
    }
    let mut found = HashMap::new();
    for id in ids {
        let json = api.get(&preferred.within(namespace).path_of(&id.name)).await?;
        found.extend(json.map(|json| (id.name.clone(), present(preferred, json))));
    }
    Ok(found)
}

async fn list(api: &Api, all: Collection, ids: &[&ObjectRef]) -> Result<Found, ApiError> {
    let all = all.without_secrets_of_type(release_tool::RECORD_SECRET_TYPE);
    let wanted: HashSet<_> = ids.iter().map(|id| &id.name).collect();
    let pick = |json: Box<RawValue>| {
        let Named { metadata } = serde_json::from_str(json.get()).ok()?;
        wanted.contains(&metadata.name).then(|| (metadata.name, present(&all.resource, json)))
    };
    api.list(&all, pick).await.map(Found::from_iter)
}

fn present(resource: &Resource, json: Box<RawValue>) -> Presence {
    Presence::Found { api_version: resource.api_version.to_string(), json }
}
