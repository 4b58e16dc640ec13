//! Finds the kinds that hold the tool's objects, so that only those need a watch.
//!
//! The stacks that ask at about the same time share their lists.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt as _, stream};
use http::StatusCode;
use itertools::Itertools as _;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::api::Stack;
use crate::k8s::{Api, ApiError, Collection, Discovery, Resource};
use crate::object::GroupKind;
use crate::registration::bypasses_webhooks;
use crate::tools::{self, survey::MAX_NAMESPACED_LISTS};

const AT_ONCE: usize = 4;
/// Every stack's scan waits for the slowest list.
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub struct Scan {
    pub found: BTreeSet<GroupKind>,
    /// The kinds and groups that could not be looked at, and why.
    pub unreadable: BTreeMap<String, String>,
}

/// What must be listed to see all of a stack's objects of one kind.
pub fn collections(stack: &Stack, resource: &Resource) -> Vec<Collection> {
    let collections = if resource.namespaced && !stack.has_patterns() {
        stack.spec.namespaces.iter().map(|namespace| resource.within(Some(namespace))).collect()
    } else {
        vec![resource.within(None)]
    };
    let releases = tools::release_tool::RECORD_SECRET_TYPE;
    collections
        .into_iter()
        .sorted()
        .dedup()
        .map(|it| it.without_secrets_of_type(releases))
        .collect()
}

struct Request {
    stack: Arc<Stack>,
    watched: BTreeSet<GroupKind>,
    reply: oneshot::Sender<Result<Scan, ApiError>>,
}

#[derive(Clone)]
pub struct Scanner {
    requests: mpsc::UnboundedSender<Request>,
    started: Instant,
}

impl Scanner {
    /// Also gives the future that does the scans. Each watcher asks for one at a time.
    pub fn new(api: &Api, discovery: Arc<Discovery>) -> (Self, impl Future<Output = ()> + use<>) {
        let (api, (requests, mut inbox)) = (api.within(DEADLINE), mpsc::unbounded_channel());
        let scanning = async move {
            let mut batch = Vec::<Request>::new();
            while inbox.recv_many(&mut batch, usize::MAX).await > 0 {
                batch.retain(|request| !request.reply.is_closed());
                let scans = scan_all(&api, &discovery, &batch).await;
                for (index, request) in batch.drain(..).enumerate() {
                    let scan =
                        scans.as_ref().map(|all| all.get(index).cloned().unwrap_or_default());
                    drop(request.reply.send(scan.map_err(Clone::clone)));
                }
            }
        };
        (Self { requests, started: Instant::now() }, scanning)
    }

    /// Looks at the metadata of every kind in scope but those that are `watched` already.
    pub(super) async fn scan(
        self,
        stack: Arc<Stack>,
        watched: BTreeSet<GroupKind>,
    ) -> Result<Scan, ApiError> {
        let (reply, answer) = oneshot::channel();
        drop(self.requests.send(Request { stack, watched, reply }));
        match answer.await {
            Ok(scan) => scan,
            // The leader has stopped, and so is this task about to.
            Err(_) => std::future::pending().await,
        }
    }

    /// The next of the moments, `period` apart, that are the same for all stacks.
    pub(super) fn next_round(&self, period: Duration) -> Instant {
        let rounds = self.started.elapsed().as_millis() / period.as_millis().max(1) + 1;
        self.started + period.saturating_mul(rounds.try_into().unwrap_or(u32::MAX))
    }
}

/// Some stacks of a batch, each with its place in it.
type Askers = Vec<(usize, Arc<Stack>)>;
/// For each stack that has any of a kind, nothing, and for each that could not find out, why.
type Findings = Vec<(usize, Result<(), ApiError>)>;

async fn scan_all(
    api: &Api,
    discovery: &Discovery,
    batch: &[Request],
) -> Result<Vec<Scan>, ApiError> {
    let catalog = discovery.catalog(Duration::ZERO).await?;
    let (mut scans, mut looks) = (vec![Scan::default(); batch.len()], Vec::new());
    for (kind, resource) in &catalog.resources {
        let is_namespace = kind.group.is_empty() && kind.kind == "Namespace";
        let mut askers = Askers::new();
        for (index, (Request { stack, watched, .. }, scan)) in zip(batch, &mut scans).enumerate() {
            let is_placed = resource.namespaced || stack.spec.cluster_scoped || is_namespace;
            if !is_placed || !stack.covers_kind(&kind.group, &kind.kind) || watched.contains(kind) {
                continue;
            }
            if bypasses_webhooks(kind) {
                // No intent will ever announce an object of this kind, so it is watched from the start.
                scan.found.insert(kind.clone());
            } else if !catalog.stale_groups.contains(&kind.group) {
                askers.push((index, stack.clone()));
            }
        }
        looks.push(look(api, resource, askers));
    }

    let mut looks = stream::iter(looks).buffer_unordered(AT_ONCE);
    while let Some((kind, findings)) = looks.next().await {
        for (index, finding) in findings {
            match (scans.get_mut(index), finding) {
                (Some(scan), Ok(())) => drop(scan.found.insert(kind.clone())),
                (Some(scan), Err(error)) if !error.is_kind_unserved() => {
                    scan.unreadable.insert(kind.to_string(), error.to_string());
                }
                _ => {}
            }
        }
    }
    // A stack that owns objects of a broken API learns of it from its watch. To any other it matters
    // only if the spec names that API.
    for (Request { stack, .. }, scan) in zip(batch, &mut scans) {
        let named = stack.kinds.iter().filter_map(|name| name.group.as_ref());
        for group in named.filter(|group| catalog.stale_groups.contains(*group)) {
            scan.unreadable.insert(group.clone(), "its API server is not available".to_owned());
        }
    }
    Ok(scans)
}

async fn look(api: &Api, resource: &Resource, askers: Askers) -> (GroupKind, Findings) {
    let mut lists = BTreeMap::<Collection, Askers>::new();
    for asker in &askers {
        for collection in collections(&asker.1, resource) {
            lists.entry(collection).or_default().push(asker.clone());
        }
    }
    if lists.len() > MAX_NAMESPACED_LISTS {
        let releases = tools::release_tool::RECORD_SECRET_TYPE;
        let whole = resource.within(None).without_secrets_of_type(releases);
        let findings = look_in(api, &whole, askers).await;
        let is_forbidden = |error: &ApiError| error.is(StatusCode::FORBIDDEN);
        if !findings.iter().any(|(_, finding)| finding.as_ref().is_err_and(is_forbidden)) {
            return (resource.group_kind(), findings);
        }
    }
    let mut findings = Findings::new();
    for (collection, askers) in lists {
        findings.extend(look_in(api, &collection, askers).await);
    }
    (resource.group_kind(), findings)
}

/// Reads no further than it takes to find an object for every asker.
async fn look_in(api: &Api, collection: &Collection, mut askers: Askers) -> Findings {
    let mut findings = Vec::new();
    let satisfies_all = |item: Value| {
        let object = collection.resource.parse(item);
        if let Some(object) = object.ok().filter(|object| !tools::is_bookkeeping(object)) {
            let found = askers
                .extract_if(.., |(_, it)| it.covers(&object.id) && tools::manages(it, &object));
            findings.extend(found.map(|(index, _)| (index, Ok(()))));
        }
        askers.is_empty()
    };
    if let Err(error) = api.any(&collection.metadata(), satisfies_all).await {
        findings.extend(askers.into_iter().map(|(index, _)| (index, Err(error.clone()))));
    }
    findings
}
