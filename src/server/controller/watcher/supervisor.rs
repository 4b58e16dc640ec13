//! Keeps one session going for a stack.
//!
//! A session trusts nothing from before it but the ledger. So every failure has one remedy: end the
//! session, and let the next one record a gap and compare everything afresh.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;

use super::context::WatcherContext;
use super::session::{Interruption, REDECLARED, Report, Session};
use crate::k8s::{Term, back_off};
use crate::ledger::GapCause;

/// Watches one stack for as long as it is declared. `term` is the leader's, if the stack was there
/// when that began.
pub async fn supervise(
    mut context: WatcherContext,
    name: String,
    term: Option<Term>,
    report: watch::Sender<Report>,
) {
    let (since, cause, reason) = match term {
        Some(term) => (term.vacant_since, GapCause::Restart, "no watcher was running"),
        None => (None, GapCause::Scope, REDECLARED),
    };
    let mut interruption = Interruption { since, cause, reason: reason.to_owned() };
    let (mut failures, mut queue) = (0, context.queues.open(&name));
    loop {
        let Some(guarded) = context.stack_cache.borrow_and_update().guarded.get(&name).cloned()
        else {
            return;
        };
        let started = Instant::now();
        let session = Session::run(context.clone(), guarded, &interruption, &report, &mut queue);
        let ended = Box::pin(session).await;
        let was_watching = report.borrow().error.is_none();
        let since = if was_watching { Some(Timestamp::now()) } else { interruption.since };
        let (cause, reason) = match ended {
            Ok(reason) => (GapCause::Scope, reason.to_owned()),
            Err(error) => {
                if was_watching {
                    warn!(stack = name, %error, "the watcher is starting afresh");
                }
                report.send_modify(|report| report.error = Some(error.to_string()));
                failures =
                    if started.elapsed() > Duration::from_mins(1) { 0 } else { failures + 1 };
                back_off(failures).await;
                (GapCause::Restart, format!("the watcher stopped: {error}"))
            }
        };
        interruption = Interruption { since, cause, reason };
    }
}
