//! What the watchers of all stacks share.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{broadcast, watch};

use crate::k8s::{Api, Discovery};
use crate::object::Key;
use crate::server::controller::registration::EnforcementGap;
use crate::server::controller::requests::RequestQueues;
use crate::server::stack_cache::StackCache;

#[derive(Clone)]
pub struct WatcherContext {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub stack_cache: watch::Receiver<Arc<StackCache>>,
    pub key: watch::Receiver<Arc<Key>>,
    pub enforcement_gaps: broadcast::Sender<EnforcementGap>,
    pub queues: RequestQueues,
    /// How long after an intent its request has surely ended.
    pub settle_after: Duration,
}

impl WatcherContext {
    /// When a gap began, given when its watch was last known to run. The watch may have been behind
    /// then, by as much as it is always given to deliver a write.
    pub(super) fn gap_start(&self, last_running: Timestamp) -> Timestamp {
        last_running.checked_sub(self.settle_after).unwrap_or(last_running)
    }
}
