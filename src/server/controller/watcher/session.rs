//! One stack's watcher, from taking its ledger over until something forces a fresh start.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tracing::info;

use super::context::WatcherContext;
use super::decision::Tracker;
use super::kinds::Kinds;
use super::ledger::{FencedLedger, Retention};
use super::observer::Observer;
use super::requests;
use super::run_monitor::RunMonitor;
use super::takeover::Takeover;
use super::timeouts::Timeouts;
use super::watches::Watches;
use crate::api::Stack;
use crate::ledger::{
    Baseline, Gap, GapCause, LedgerError, LedgerView, ObjectRecord, ObjectStatus, Record,
};
use crate::server::controller::registration::EnforcementGaps;
use crate::server::controller::requests::QueuedRequest;
use crate::server::stack_cache::{CachedStack, StackCache, StackUpdates};

/// The reason of the gap before a stack that comes back to its ledger.
pub const REDECLARED: &str = "the stack was deleted or invalid, and has been declared again";
const TICK: Duration = Duration::from_millis(500);

/// The state of a stack's watcher, for the stack's conditions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The scope in which every object has been looked at.
    pub compared: Option<String>,
    /// The kinds that cannot be watched, and why.
    pub unreadable: BTreeMap<String, String>,
    /// Why the latest session ended, until the next one is under way.
    pub error: Option<String>,
}

/// Why there was no watcher just before a session, and since when.
pub struct Interruption {
    pub since: Option<Timestamp>,
    pub cause: GapCause,
    pub reason: String,
}

pub struct Session {
    observer: Observer,
    watches: Watches,
    kinds: Kinds,
    timeouts: Timeouts,
    runs: RunMonitor,
    retention: Retention,
}

impl Session {
    /// Returns why a fresh start is needed.
    pub async fn run(
        context: WatcherContext,
        guarded: CachedStack,
        interruption: &Interruption,
        report: &watch::Sender<Report>,
        queue: &mut mpsc::Receiver<QueuedRequest>,
    ) -> Result<&'static str, LedgerError> {
        let mut enforcement_gaps = context.enforcement_gaps.subscribe();
        let mut takeover = Takeover::plan(&context, &guarded.stack).await;
        let mut session = Box::pin(Self::open(context, guarded.clone(), interruption)).await?;
        session.kinds.expected = std::mem::take(&mut takeover.kinds);
        report.send_modify(|report| report.error = None);
        info!(stack = guarded.stack.name, "watching the stack");

        let (mut ledger_changes, mut ticks) = (guarded.ledger.health(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut events = Vec::new();
        // The larger steps are boxed, so that an idle stack does not hold the memory of a busy one.
        loop {
            Box::pin(session.kinds.update_watches(&mut session.observer, &mut session.watches))
                .await?;
            session.publish(report).await?;
            // A list that is under way may be older than what a request would read.
            let takes_requests = session.is_compared();
            if takes_requests {
                takeover.finish(&session.observer.context);
            }
            let Self { observer, watches, kinds, timeouts, runs, retention } = &mut session;
            tokio::select! {
                Some(request) = queue.recv(), if takes_requests => {
                    Box::pin(requests::carry_out(request, observer, watches, runs)).await?;
                }
                () = watches.receive(&mut events) => Box::pin(observer.process(watches, &mut events)).await?,
                Some(scan) = kinds.scan_result() => kinds.finish_scan(observer, scan),
                Ok(()) = ledger_changes.changed() => {
                    // An intent may be of a new kind. Looking is cheap, but not free.
                    sleep(Duration::from_millis(5)).await;
                }
                Ok(gaps) = enforcement_gaps.recv() => session.record_enforcement_gap(gaps).await?,
                Ok(()) = observer.context.key.changed() => return Ok("the digest key was replaced"),
                () = until_respecified(&mut observer.context.stack_cache, &observer.stack) => {
                    if let Some(reason) = session.update_spec() {
                        return Ok(reason);
                    }
                }
                _ = ticks.tick() => {
                    Box::pin(timeouts.settle_overdue(observer, watches)).await?;
                    Box::pin(runs.expire_if_silent(&observer.stack, &observer.ledger)).await?;
                    kinds.start_scan_if_due(observer, watches);
                    retention.start_if_due(&observer.stack, &observer.ledger);
                }
            }
        }
    }

    /// Takes the ledger over, and records the gap since the last session.
    async fn open(
        mut context: WatcherContext,
        CachedStack { stack, ledger }: CachedStack,
        Interruption { since, cause, reason }: &Interruption,
    ) -> Result<Self, LedgerError> {
        let _turn = context.turn().await;
        let key = context.key.borrow_and_update().clone();
        let (now, ledger) = (Timestamp::now(), FencedLedger::take_over(ledger).await?);
        let earlier = ledger.state().summary.baseline.clone();
        let mut baseline = Baseline { time: now, scope: stack.scope_id(), key: key.id() };

        let mut records = Vec::new();
        if let Some(earlier) = earlier {
            let since = since.map(|since| context.gap_start(since));
            records.push(if earlier.key == baseline.key {
                Gap::record(now, since, *cause, reason.clone())
            } else {
                let reason =
                    "the digest key was lost, so changes made while nobody watched cannot be found";
                Gap::record(now, since, GapCause::KeyLost, reason.to_owned())
            });
            if earlier.scope == baseline.scope {
                baseline.time = earlier.time;
            }
        }
        records.extend(forget_out_of_scope(&stack, &ledger.state()));
        ledger.append_each(records).await?;

        Ok(Self {
            watches: Watches::new(context.watches.clone()),
            kinds: Kinds::new(),
            timeouts: Timeouts::default(),
            runs: RunMonitor::new(&context.api, &stack),
            retention: Retention::default(),
            observer: Observer {
                context,
                stack,
                ledger,
                key,
                baseline,
                latest_gap: now,
                tracker: Tracker::default(),
                last_batch: Instant::now(),
            },
        })
    }

    /// Takes on the stack's latest spec, or says why what the session has seen rests on the old one.
    fn update_spec(&mut self) -> Option<&'static str> {
        let (stack_cache, own) =
            (self.observer.context.stack_cache.borrow_and_update(), &self.observer.stack);
        let latest = stack_cache.guarded.get(&own.name).map(|guarded| &guarded.stack);
        let Some(latest) = latest.filter(|latest| latest.uid == own.uid) else {
            return Some(REDECLARED);
        };
        if latest.scope_id() != self.observer.baseline.scope {
            return Some("the stack's scope was changed");
        }
        if latest.redact != own.redact {
            return Some("the stack's redact paths were changed");
        }
        self.observer.stack = latest.clone();
        None
    }

    /// The watches stay unbroken, so only kinds that have none need to be looked at again.
    async fn record_enforcement_gap(&mut self, gaps: EnforcementGaps) -> Result<(), LedgerError> {
        let Some(&reason) = gaps.get(&self.observer.stack.name) else { return Ok(()) };
        self.kinds.scan_soon();
        let gap = Gap::record(Timestamp::now(), None, GapCause::Registration, reason.to_owned());
        let _turn = self.observer.context.turn().await;
        self.observer.ledger.append_each(vec![gap]).await
    }

    /// Whether every object in scope that can be read has been compared with the ledger.
    fn is_compared(&self) -> bool {
        self.kinds.has_scanned() && self.watches.are_listed_or_failing()
    }

    /// Reports how things stand, and records the baseline once everything has been compared.
    async fn publish(&self, report: &watch::Sender<Report>) -> Result<(), LedgerError> {
        let Observer { context, ledger, baseline, .. } = &self.observer;
        ledger.check_fence()?;
        let is_compared = self.is_compared();
        if is_compared && ledger.state().summary.baseline.as_ref() != Some(baseline) {
            let _turn = context.turn().await;
            ledger.append_each(vec![Record::Baseline(baseline.clone())]).await?;
        }
        let unreadable = self.kinds.unreadable(&self.watches);
        report.send_if_modified(|report| {
            let compared =
                if is_compared { Some(baseline.scope.clone()) } else { report.compared.clone() };
            let new = Report { compared, unreadable, error: None };
            std::mem::replace(report, new) != *report
        });
        Ok(())
    }
}

/// Waits for this one stack to change or go.
async fn until_respecified(stack_cache: &mut StackUpdates, own: &Arc<Stack>) {
    let differs = |cache: &Arc<StackCache>| {
        cache.guarded.get(&own.name).is_none_or(|latest| !Arc::ptr_eq(&latest.stack, own))
    };
    if stack_cache.wait_for(differs).await.is_err() {
        std::future::pending::<()>().await;
    }
}

fn forget_out_of_scope(stack: &Stack, state: &LedgerView) -> Vec<Record> {
    let known = state.objects().map(|known| &known.record);
    let outside = known.filter(|t| t.status != ObjectStatus::Gone && !stack.covers(&t.object));
    let forgotten = outside.map(|t| ObjectRecord { status: ObjectStatus::Forgotten, ..t.clone() });
    forgotten.map(|record| Record::Object(Box::new(record))).collect()
}
