//! Wakes a controller when a stack or a ledger changes.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use crate::server::stack_cache::{StackCache, StackUpdates};

/// Kube's `Controller` is driven by objects in the API server. These controllers act on ledgers,
/// which this replica folds in memory.
#[derive(Clone)]
pub struct Changes {
    pub stacks: StackUpdates,
    pub ledgers: watch::Receiver<()>,
}

impl Changes {
    /// The stacks as they are now. Only a later change ends the next [`Self::wait`].
    pub fn current(&mut self) -> Arc<StackCache> {
        self.ledgers.mark_unchanged();
        self.stacks.borrow_and_update().clone()
    }

    pub async fn wait(&mut self, at_most: Duration) {
        tokio::select! {
            Ok(()) = self.stacks.changed() => {}
            Ok(()) = self.ledgers.changed() => {}
            () = sleep(at_most) => {}
        }
    }
}
