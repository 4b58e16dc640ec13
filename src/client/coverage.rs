//! Sorts a cluster's objects into those that are guarded, those that could be, and the rest.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools as _;
use serde::Serialize;

use super::init::{self, InitError};
use super::queries::{self, LedgerReader, QueryError};
use crate::api::{Mode, ToolName, is_own_name};
use crate::k8s::{Api, ApiError, few_at_a_time};
use crate::object::{Glob, ObjectRef};

#[derive(Debug, thiserror::Error)]
pub enum CoverageError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Survey(#[from] InitError),
}

/// This is the JSON that `driftgate coverage` prints.
#[derive(Serialize)]
pub struct Coverage {
    /// Cluster-scoped objects come first, under no namespace.
    pub namespaces: Vec<NamespaceCoverage>,
    /// Why some objects may have been missed.
    pub caveat: Option<String>,
}

#[derive(Default, Serialize)]
pub struct NamespaceCoverage {
    pub namespace: Option<String>,
    pub guarded: Vec<Guarded>,
    /// What a tool manages, and no stack owns.
    pub unguarded: Vec<Unguarded>,
    /// What no tool manages and no controller made.
    pub unmanaged: Vec<ObjectRef>,
}

#[derive(Serialize)]
pub struct Guarded {
    pub stack: String,
    pub mode: Mode,
    pub objects: usize,
}

#[derive(Serialize)]
pub struct Unguarded {
    pub object: ObjectRef,
    pub tool: ToolName,
    /// The release or application that its marks name.
    pub release: Option<String>,
}

/// Looks at `namespaces`, which may be patterns, or at the whole cluster if there are none.
pub async fn coverage(
    api: &Api,
    ledger_namespace: &str,
    namespaces: &[String],
) -> Result<Coverage, CoverageError> {
    let wanted = namespaces.iter().map(Glob::new).collect_vec();
    let is_wanted = |id: &ObjectRef| {
        wanted.is_empty()
            || id.place().is_some_and(|place| wanted.iter().any(|it| it.matches(place)))
    };
    let survey =
        init::survey(api, &*api.catalog().await?, ledger_namespace, None, namespaces).await?;
    let mut stacks = queries::stacks(api, ledger_namespace).await?;
    if wanted.iter().all(Glob::is_literal) && !wanted.is_empty() {
        stacks.retain(|stack| namespaces.iter().any(|it| stack.covers_namespace(it)));
    }
    let owned = few_at_a_time(stacks.iter().map(async |stack| {
        let view = LedgerReader::of(api, stack).view().await;
        view.map(|view| view.owned().map(|(id, _)| id.clone()).collect_vec())
    }));
    let owned: Vec<_> = owned.await.into_iter().try_collect()?;

    let mut places = BTreeMap::<Option<&str>, NamespaceCoverage>::new();
    for (stack, objects) in stacks.iter().zip(&owned) {
        for (place, objects) in
            objects.iter().filter(|it| is_wanted(it)).counts_by(ObjectRef::place)
        {
            let guarded = Guarded { stack: stack.name.clone(), mode: stack.spec.mode, objects };
            places.entry(place).or_default().guarded.push(guarded);
        }
    }
    let mut listed: HashSet<_> = owned.iter().flatten().map(|id| &id.uid).collect();
    for found in survey.found.iter().filter(|it| is_wanted(&it.id) && listed.insert(&it.id.uid)) {
        let unguarded =
            Unguarded { object: found.id.clone(), tool: found.tool, release: found.mark.clone() };
        places.entry(found.id.place()).or_default().unguarded.push(unguarded);
    }
    let is_users = |id: &ObjectRef| id.namespace.is_some() || !is_own_name(&id.name);
    for id in survey
        .unmanaged
        .iter()
        .filter(|it| is_wanted(it) && is_users(it) && !listed.contains(&it.uid))
    {
        places.entry(id.place()).or_default().unmanaged.push(id.clone());
    }
    let named = |(place, it): (Option<&str>, _)| NamespaceCoverage {
        namespace: place.map(str::to_owned),
        ..it
    };
    Ok(Coverage {
        namespaces: places.into_iter().map(named).collect(),
        caveat: init::caveat(&survey),
    })
}
