//! The way from the request controller to each stack's watcher.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::RequestBody;
use crate::api::Answer;

pub enum Task {
    /// What someone who may has asked for.
    Request { user: String, body: RequestBody },
    /// End the server's own rollback.
    FinishRescue { succeeded: bool },
    /// Let go of the objects that another stack now holds for certain.
    GiveWay,
}

pub struct QueuedRequest {
    pub task: Task,
    /// Closed once the order is withdrawn.
    pub reply: oneshot::Sender<Answer>,
}

#[derive(Clone, Default)]
pub struct RequestQueues(Arc<Mutex<HashMap<String, mpsc::Sender<QueuedRequest>>>>);

impl RequestQueues {
    /// Makes the caller the one who gets the stack's orders.
    pub fn open(&self, stack: &str) -> mpsc::Receiver<QueuedRequest> {
        let (sender, orders) = mpsc::channel(16);
        let mut open = self.0.lock();
        open.retain(|_, sender| !sender.is_closed());
        open.insert(stack.to_owned(), sender);
        orders
    }

    /// Ends the server's own rollback. Returns whether that is recorded.
    pub async fn finish(&self, stack: &str, succeeded: bool) -> bool {
        self.send(stack, Task::FinishRescue { succeeded }).await.is_some()
    }

    /// Waits for the stack to have a watcher, and for its answer. `None` if it stopped halfway.
    pub(super) async fn send(&self, stack: &str, task: Task) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        loop {
            let sender = self.0.lock().get(stack).filter(|sender| !sender.is_closed()).cloned();
            if let Some(sender) = sender {
                sender.send(QueuedRequest { task, reply }).await.ok()?;
                return answer.await.ok();
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}
