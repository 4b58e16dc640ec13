//! Deletes the ledgers and snapshots that are no longer kept.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::changes::Changes;
use crate::k8s::{Api, ApiError, Discovery, Named};
use crate::ledger::{ConfigMaps, Edit, Head, Journal, LedgerError, Submission, expire};
use crate::object::ObjectRef;
use crate::server::stack_cache::StackUpdates;
use crate::snapshots::Store;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_mins(10);

/// Deletes the snapshots of old deploys whenever a stack that keeps any has been written, declared or
/// deleted, for ever.
pub async fn sweep_snapshots(store: Store, mut changes: Changes) {
    let mut swept = None;
    loop {
        let stack_cache = changes.current();
        let stacks = stack_cache.guarded.values().filter(|it| it.stack.spec.rollback.is_some());
        let seqs: Vec<_> =
            stacks.map(|it| (it.stack.uid.clone(), it.ledger.state().summary.seq)).collect();
        drop(stack_cache);
        let is_due = swept.as_ref().is_none_or(|(then, at): &(_, Instant)| {
            *then != seqs || at.elapsed() >= MAX_SWEEP_INTERVAL
        });
        // Asked after the list, so that a stack declared meanwhile keeps its first snapshots. One
        // that is invalid for now keeps them too.
        let is_wanted = |name: &str| {
            let stack_cache = changes.stacks.borrow();
            let guarded = stack_cache.guarded.get(name);
            guarded.map_or_else(|| stack_cache.has(name), |it| it.stack.spec.rollback.is_some())
        };
        if is_due {
            let result = store.sweep(is_wanted).await;
            let result =
                result.inspect_err(|error| warn!(%error, "failed to delete old before-images"));
            swept = result.ok().map(|()| (seqs, Instant::now()));
        }
        sleep(MIN_SWEEP_INTERVAL).await;
        if let Some((_, at)) = &swept {
            changes.wait(MAX_SWEEP_INTERVAL.saturating_sub(at.elapsed())).await;
        }
    }
}

/// A deleted stack's ledger is kept while any of its objects exists, and for `keep_for` after that.
/// So are the snapshots of objects that are gone.
pub async fn expire_deleted(
    api: &Api,
    discovery: &Discovery,
    namespace: &str,
    stack_cache: &StackUpdates,
    keep_for: Duration,
) {
    let is_deleted = |stack: &str| !stack_cache.borrow().has(stack);
    loop {
        sleep((keep_for / 4).clamp(Duration::from_secs(1), Duration::from_mins(10))).await;
        if let Err(error) =
            expire_snapshots(&Store::new(api, namespace), stack_cache, keep_for).await
        {
            warn!(%error, "failed to delete the before-images of objects that are gone");
        }
        let stacks = ConfigMaps::stacks(api, namespace).await.unwrap_or_default();
        for stack in stacks.iter().filter(|stack| is_deleted(stack)) {
            let storage = ConfigMaps::new(api.clone(), namespace, stack);
            let checked = async {
                match Head::read(&storage).await?.header.retired {
                    None => mark_if_empty(api, discovery, storage.clone()).await,
                    Some(since)
                        if since.checked_add(keep_for).is_ok_and(|end| end <= Timestamp::now())
                            && is_deleted(stack) =>
                    {
                        info!(stack, "deleting the expired ledger of a deleted stack");
                        expire(&storage).await
                    }
                    Some(_) => Ok(()),
                }
            };
            if let Err(error) = checked.await {
                warn!(stack, %error, "failed to look at the ledger of a deleted stack; keeping it");
            }
        }
    }
}

async fn expire_snapshots(
    store: &Store,
    stack_cache: &StackUpdates,
    keep_for: Duration,
) -> Result<(), ApiError> {
    let Ok(before) = Timestamp::now().checked_sub(keep_for) else { return Ok(()) };
    let objects = |stack: &str| {
        let ledger = stack_cache.borrow().guarded.get(stack)?.ledger.clone();
        // One that has yet to be read owns nothing.
        ledger.health().borrow().header.as_ref()?;
        let state = ledger.state();
        // An open run may yet be rolled back.
        state.summary.run.is_none().then(|| state.owned().map(|(id, _)| id.uid.clone()).collect())
    };
    store.expire(before, objects).await
}

/// Notes in the head that none of the ledger's objects is left, which starts its time running.
async fn mark_if_empty(
    api: &Api,
    discovery: &Discovery,
    storage: ConfigMaps,
) -> Result<(), LedgerError> {
    let mut journal = Journal::read(storage).await?;
    let objects: Vec<ObjectRef> =
        journal.state().read().owned().map(|(object, _)| object.clone()).collect();
    let catalog = discovery.catalog(Duration::from_secs(1)).await?;
    for object in objects {
        let exists = match catalog.resources.get(&object.group_kind()) {
            Some(resource) => {
                let live =
                    api.find(resource.within(object.namespace.as_deref()), &object.name).await?;
                live.is_some_and(|Named { metadata }| metadata.uid == object.uid)
            }
            None => !discovery.has_vanished(&catalog, &object.group_kind()).await?,
        };
        if exists {
            return Ok(());
        }
    }
    // Fenced, so that it is dropped if the stack has been declared again meanwhile.
    let (edit, fence) = (Some(Edit::Retire(Timestamp::now())), Some(journal.head().header.fence()));
    journal.append(&mut [Submission { fence, edit, ..<_>::default() }]).await.map(drop)
}
