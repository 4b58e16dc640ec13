//! Sends events to the receivers that `Notifier`s name.
//!
//! Each notifier is a task of the leader's, which reads the ledgers as any client would. No write waits
//! for one. `feed` reads a ledger from a stored cursor, `message` words the events, `sender` makes one
//! request, and `delivery` keeps the order and the status.

mod delivery;
mod feed;
mod message;
mod sender;

use std::collections::HashMap;

use serde::de::IgnoredAny;
use tokio::time::{Duration, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::k8s::{Api, Resource, Watch};
use crate::server::stack_cache::StackUpdates;

/// Keeps one task running for each notifier, and starts it anew when its spec changes.
pub async fn run_notifiers(api: &Api, namespace: &str, stacks: &StackUpdates) {
    let all = Resource::NOTIFIER.within(None);
    // An upgrade that changed only the image has neither the CRD nor the right to read it.
    while !matches!(api.get::<IgnoredAny>(&all.query(&[("limit", "1")])).await, Ok(Some(_))) {
        sleep(Duration::from_secs(10)).await;
    }
    let mut tasks = HashMap::new();
    let watch = Watch::new(api, all).mirror(|notifiers| {
        let mut earlier = std::mem::take(&mut tasks);
        for (name, notifier) in notifiers {
            let key = (notifier.metadata.uid.clone(), notifier.metadata.generation);
            let task = earlier.remove(&key).unwrap_or_else(|| {
                let run =
                    delivery::run(api.clone(), namespace.to_owned(), name.clone(), stacks.clone());
                AbortOnDropHandle::new(tokio::spawn(run))
            });
            tasks.insert(key, task);
        }
    });
    watch.await;
}
