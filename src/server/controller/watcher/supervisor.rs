//! Keeps one session going for a stack.
//!
//! A session trusts nothing from before it but the ledger. So every failure has one remedy: end the
//! session, and let the next one record a gap and compare everything afresh.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;
use tracing::warn;

use super::session::{Session, UNDECLARED};
use crate::k8s::{Api, Discovery, Term, back_off};
use crate::ledger::GapCause;
use crate::object::Key;
use crate::server::controller::registration::EnforcementGap;
use crate::server::controller::requests::RequestQueues;
use crate::server::stack_cache::StackCache;

/// How a stack's watcher fares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The scope in which every object has been looked at.
    pub compared: Option<String>,
    /// The kinds that cannot be watched, and why.
    pub unreadable: BTreeMap<String, String>,
    /// Why the latest session ended, until the next one is under way.
    pub error: Option<String>,
}

#[derive(Clone)]
pub struct Watcher {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub stack_cache: watch::Receiver<Arc<StackCache>>,
    pub key: watch::Receiver<Arc<Key>>,
    pub losses: broadcast::Sender<EnforcementGap>,
    pub queues: RequestQueues,
    /// How long after an intent its request has surely ended.
    pub settle_after: Duration,
}

/// Why there was no watcher just before a session, and since when.
pub(super) struct Interruption {
    pub since: Option<Timestamp>,
    pub cause: GapCause,
    pub reason: String,
}

impl Watcher {
    /// When a gap began, given when its watch was last known to run. The watch may have been behind
    /// then, by as much as it is always given to deliver a write.
    pub(super) fn blind_since(&self, last_running: Timestamp) -> Timestamp {
        last_running.checked_sub(self.settle_after).unwrap_or(last_running)
    }

    /// Watches one stack for as long as it is declared. `term` is the leader's, if the stack was
    /// there when that began.
    pub async fn run(mut self, name: String, term: Option<Term>, report: watch::Sender<Report>) {
        let (since, cause, reason) = match term {
            Some(term) => (term.vacant_since, GapCause::Restart, "no watcher was running"),
            None => (None, GapCause::Scope, UNDECLARED),
        };
        let mut interruption = Interruption { since, cause, reason: reason.to_owned() };
        let (mut failures, mut orders) = (0, self.queues.open(&name));
        loop {
            let Some(guarded) = self.stack_cache.borrow_and_update().guarded.get(&name).cloned()
            else {
                return;
            };
            let started = Instant::now();
            let ended = async {
                let session = Session::open(self.clone(), guarded, &interruption, &report).await?;
                session.run(&mut orders).await
            };
            let ended = Box::pin(ended).await;
            let was_watching = report.borrow().error.is_none();
            let since = if was_watching { Some(Timestamp::now()) } else { interruption.since };
            interruption = match ended {
                Ok(reason) => {
                    Interruption { since, cause: GapCause::Scope, reason: reason.to_owned() }
                }
                Err(error) => {
                    if was_watching {
                        warn!(stack = name, %error, "the watcher is starting afresh");
                    }
                    report.send_modify(|report| report.error = Some(error.to_string()));
                    failures =
                        if started.elapsed() > Duration::from_mins(1) { 0 } else { failures + 1 };
                    back_off(failures).await;
                    Interruption {
                        since,
                        cause: GapCause::Restart,
                        reason: format!("the watcher stopped: {error}"),
                    }
                }
            };
        }
    }
}
