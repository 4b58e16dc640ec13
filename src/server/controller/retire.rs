//! The ledgers of deleted stacks. One is kept while any of its objects exists, and for a stated
//! time after that. So are the before-images of objects that are gone.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::k8s::{Api, ApiError, Discovery, Named};
use crate::ledger::{ConfigMaps, Edit, Head, Journal, LedgerError, Submission, expire};
use crate::object::ObjectRef;
use crate::server::stack_cache::StackCache;
use crate::snapshots::Store;

pub async fn keep_retiring(
    api: &Api,
    discovery: &Discovery,
    namespace: &str,
    stack_cache: watch::Receiver<Arc<StackCache>>,
    keep_for: Duration,
) {
    let is_deleted = |stack: &str| !stack_cache.borrow().has(stack);
    loop {
        sleep((keep_for / 4).clamp(Duration::from_secs(1), Duration::from_mins(10))).await;
        if let Err(error) = expire_images(&Store::new(api, namespace), &stack_cache, keep_for).await
        {
            warn!(%error, "failed to delete the before-images of objects that are gone");
        }
        let stacks = ConfigMaps::stacks(api, namespace).await.unwrap_or_default();
        for stack in stacks.iter().filter(|stack| is_deleted(stack)) {
            let storage = ConfigMaps::new(api.clone(), namespace, stack);
            let retired = async {
                match Head::read(&storage).await?.header.retired {
                    None => retire_if_empty(api, discovery, storage.clone()).await,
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
            if let Err(error) = retired.await {
                warn!(stack, %error, "failed to look at the ledger of a deleted stack; keeping it");
            }
        }
    }
}

async fn expire_images(
    store: &Store,
    stack_cache: &watch::Receiver<Arc<StackCache>>,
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

async fn retire_if_empty(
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
    journal.append(&mut [Submission { records: Vec::new(), fence, edit }]).await.map(drop)
}
