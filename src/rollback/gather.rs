//! Reads what a plan is made from: the ledger, the snapshots and the live objects.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt as _, TryStreamExt as _, stream};
use http::StatusCode;
use jiff::Timestamp;
use tokio::time::Instant;

use super::plan::make;
use super::raw::Raw;
use super::scope::{Scope, may_have_written};
use super::timeline::{Case, Timeline};
use super::{Options, Plan, RollbackError, revisions};
use crate::api::{Deploy, Runner, Seq, Stack};
use crate::drift::check::settled_ledger;
use crate::k8s::{Api, ApiError, Catalog};
use crate::ledger::{ConfigMaps, History, LedgerView, Run, RunEvent};
use crate::object::{ObjectRef, ResourceVersion};
use crate::snapshots::{Pieces, SnapshotId, Store};
use crate::tools::release_store;

/// An intent that stays open for longer has most likely failed, and is taken as one that may have
/// landed: the live object then decides.
const SETTLING: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 8;

/// The plan of one of the stack's deployers, who has to ask the server for the snapshots. `pieces`
/// is awaited only if the plan needs them.
pub async fn plan<E: std::error::Error + Send + Sync + 'static>(
    api: &Api,
    stack: &Stack,
    deploy: Deploy,
    options: &Options,
    pieces: impl Future<Output = Result<Pieces, E>>,
) -> Result<Plan, RollbackError> {
    let pieces = async { pieces.await.map_err(|error| RollbackError::Snapshots(error.into())) };
    Box::pin(gather(api, api, pieces, stack, deploy, options)).await
}

/// The server's plan. It reads the ledger and the snapshots as itself, and objects as `account`.
pub async fn plan_as(
    server: &Api,
    account: &Api,
    stack: &Stack,
    deploy: Deploy,
) -> Result<Plan, RollbackError> {
    let pieces = async {
        let pieces = Store::new(server, &stack.ledger_namespace).all(&stack.name, deploy).await;
        pieces.map_err(|source| unreadable("the before-images", source))
    };
    let runs = History::read(&ConfigMaps::of(server, stack)).await?.runs_of(deploy);
    let opener = opener(&runs).map(|runner| &runner.id);
    let end = runs.iter().rfind(|run| run.event == RunEvent::Expired);
    if let Some(Run { runner: Some(runner), tools, .. }) = end
        && opener == Some(&runner.id)
        && !may_have_written(stack, runner, tools)
    {
        return Err(RollbackError::NeverRan { stack: stack.name.clone(), deploy });
    }
    let release = end.and_then(|run| run.runner.as_ref()?.release.clone());
    let seen = end.map(|run| run.tools.to_vec()).unwrap_or_default();
    let options = Options { target: release.map(Scope::Release), seen, include: Vec::new() };
    Box::pin(gather(account, server, pieces, stack, deploy, &options)).await
}

/// Objects are read as `api`, and the ledger and Helm's records as `auditor`.
async fn gather(
    api: &Api,
    auditor: &Api,
    pieces: impl Future<Output = Result<Pieces, RollbackError>>,
    stack: &Stack,
    deploy: Deploy,
    options: &Options,
) -> Result<Plan, RollbackError> {
    let (name, storage) = (stack.name.clone(), &ConfigMaps::of(auditor, stack));
    if stack.spec.rollback.is_none() {
        return Err(RollbackError::Off(name));
    }
    let deadline = Instant::now() + SETTLING;
    let mut state = settled_ledger(storage).await?;
    while state.pending().any(|intent| intent.deploy == Some(deploy)) && Instant::now() < deadline {
        state = settled_ledger(storage).await?;
    }
    if deploy == Deploy(0) || deploy > state.summary.deploy {
        return Err(RollbackError::NoSuchDeploy { stack: name, deploy });
    }
    let written = History::read(storage).await?;
    if !is_whole(&written, &state, deploy) {
        return Err(RollbackError::EntriesGone { stack: name, deploy });
    }
    let timelines = Timeline::all(&written, deploy);
    let needs_snapshots = timelines.iter().any(|timeline| !timeline.is_new());
    let pieces = if needs_snapshots { pieces.await? } else { Pieces::new() };
    if needs_snapshots && pieces.is_empty() {
        return Err(RollbackError::SnapshotsGone { stack: name, deploy });
    }

    let catalog = api.catalog().await;
    let catalog = catalog.map_err(|source| unreadable("which kinds are served", source))?;
    let reads: Vec<_> = timelines.iter().map(|t| read(api, &catalog, t.first.object)).collect();
    let lives: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
    let mut lives: HashMap<_, _> =
        timelines.iter().map(|t| t.first.object.key()).zip(lives).collect();

    // The gate records a write before it lands. So the ledger as it is now has every write that
    // the objects just read can hold, and a later one fails a step's precondition.
    let history = History::read(storage).await?;
    let runs = history.runs_of(deploy);
    let mut cases = Vec::new();
    for timeline in Timeline::all(&history, deploy) {
        let first = timeline.first;
        let Some(live) = lives.remove(&first.object.key()) else { continue };
        let id = SnapshotId { stack: &name, deploy, uid: &first.object.uid, base: first.base() };
        let snapshot = id.unpack(&pieces).and_then(|json| Raw::parse(json).ok());
        let owned = live.as_ref().map(|live| &live.object.id.uid);
        let owned = owned.and_then(|uid| state.ownership(uid, ResourceVersion(u64::MAX)));
        let (is_owned, is_contested) = (owned.is_some(), owned.is_some_and(|it| it.ambiguous));
        cases.push(Case { timeline, snapshot, live, is_owned, is_contested });
    }
    let scope = Scope::of(stack, deploy, opener(&runs), options.target.clone(), &state, &cases)?;
    if let (Scope::Release(release), Some(runner)) = (&scope, opener(&runs)) {
        let since = runs.iter().rev().take_while(|run| run.event != RunEvent::Opened);
        let ended = since.last().map_or(Timestamp::MAX, |run| run.time);
        let concurrent_writer = match release_store::revisions(auditor, release).await {
            Ok(all) => revisions::concurrent_writer(&all, runner, ended, &options.seen),
            // A person need not have the right to list them.
            Err(error) if error.is(StatusCode::FORBIDDEN) => None,
            Err(source) => return Err(unreadable("the release's revisions", source)),
        };
        if let Some(why) = concurrent_writer {
            let release = release.clone();
            return Err(RollbackError::ConcurrentWriter { stack: name, deploy, release, why });
        }
    }
    Ok(make(stack, deploy, &history, cases, &scope, options))
}

/// The run that made the deploy, if one did. One that was refused only had its number reserved.
fn opener(runs: &[Run]) -> Option<&Runner> {
    let opened = runs.iter().filter(|run| run.event == RunEvent::Opened);
    opened.filter_map(|run| run.runner.as_ref()).rfind(|runner| !runner.checking)
}

/// Whether neither retention nor damage has taken an entry of the deploy, or a later one.
fn is_whole(history: &History, state: &LedgerView, deploy: Deploy) -> bool {
    let entries = &history.entries;
    let Some(first) = entries.values().find(|entry| entry.deploy == Some(deploy)) else {
        // It wrote nothing, unless it lies before all that is kept.
        return deploy == state.summary.deploy
            || entries.keys().next().is_none_or(|first| *first == Seq(1))
            || entries.values().any(|entry| entry.deploy.is_some_and(|own| own < deploy));
    };
    let from = first.seq.0.saturating_sub(1).max(1);
    entries.range(Seq(from)..).zip(from..).all(|((seq, _), expected)| seq.0 == expected)
}

/// Whatever holds the name now. A version that is no longer served must not pass for its absence.
pub(super) async fn holder(
    api: &Api,
    catalog: &Catalog,
    id: &ObjectRef,
) -> Result<Option<Raw>, ApiError> {
    let Some((own, preferred)) =
        catalog.collection_of(id).zip(catalog.resources.get(&id.group_kind()))
    else {
        if catalog.stale_groups.contains(id.group()) {
            let message = format!("the API server of {} is not answering", id.group());
            return Err(ApiError::Refused { code: 503, message });
        }
        return Ok(None);
    };
    let mut json = api.get(&own.path_of(&id.name)).await?;
    if json.is_none() && own.resource != *preferred {
        json = api.get(&preferred.within(id.namespace.as_deref()).path_of(&id.name)).await?;
    }
    json.map(Raw::parse).transpose()
}

async fn read(api: &Api, catalog: &Catalog, id: &ObjectRef) -> Result<Option<Raw>, RollbackError> {
    holder(api, catalog, id).await.map_err(|source| unreadable(&id.to_string(), source))
}

fn unreadable(what: &str, source: ApiError) -> RollbackError {
    RollbackError::Cluster { what: what.to_owned(), source }
}
