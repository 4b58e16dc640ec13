//! What the watchers of all stacks share.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast, watch};

use super::scan::Scanner;
use crate::k8s::{Api, Discovery, SharedWatches};
use crate::object::Key;
use crate::server::controller::registration::EnforcementGaps;
use crate::server::controller::requests::RequestQueues;
use crate::server::stack_cache::StackUpdates;

#[derive(Clone)]
pub struct WatcherContext {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub watches: Arc<SharedWatches>,
    pub scanner: Scanner,
    /// See [`Self::turn`].
    pub turns: Arc<Semaphore>,
    pub stack_cache: StackUpdates,
    pub key: watch::Receiver<Arc<Key>>,
    pub enforcement_gaps: broadcast::Sender<EnforcementGaps>,
    pub queues: RequestQueues,
    /// How long after an intent its request has surely ended.
    pub settle_after: Duration,
}

impl WatcherContext {
    /// How many watchers may have a [`Self::turn`] at once.
    pub const TURNS: usize = 8;

    /// For the ledger writes that every watcher makes at one moment, as after a change of leader.
    /// A thousand of those at once would leave no room for the writes that a deploy is waiting for.
    pub(super) async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        self.turns.clone().acquire_owned().await.ok()
    }

    /// When a gap began, given when its watch was last known to run. The watch may have been behind
    /// then, by as much as it is always given to deliver a write.
    pub(super) fn gap_start(&self, last_running: Timestamp) -> Timestamp {
        last_running.checked_sub(self.settle_after).unwrap_or(last_running)
    }
}
