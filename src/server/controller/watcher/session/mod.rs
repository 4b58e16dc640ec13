//! One stack's watcher, from taking its ledger over until something forces a fresh start.

mod events;
mod kinds;
mod orders;
mod runs;
mod timeouts;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tracing::{info, warn};

use super::feeds::{FeedId, Feeds};
use super::scan::Scan;
use super::supervisor::Interruption;
use super::tracker::Tracker;
use super::{Report, Watcher};
use crate::api::{Seq, Stack};
use crate::k8s::{ApiError, Event};
use crate::ledger::{
    Baseline, Fence, Gap, GapCause, Ledger, LedgerError, Record, Standing, Tracking,
};
use crate::object::{GroupKind, Key};
use crate::server::controller::registration::EnforcementGap;
use crate::server::controller::requests::QueuedRequest;
use crate::server::stack_cache::CachedStack;

/// The reason of the gap before a stack that comes back to its ledger.
pub(super) const UNDECLARED: &str = "the stack was deleted or invalid, and has been declared again";
const TICK: Duration = Duration::from_millis(500);
/// How many events share one read of the ledger and one write to it, at most.
const MAX_BATCH: usize = 256;

pub(super) struct Session<'a> {
    watcher: Watcher,
    stack: Arc<Stack>,
    ledger: Ledger,
    key: Arc<Key>,
    fence: Fence,
    report: &'a watch::Sender<Report>,
    tracker: Tracker,
    feeds: Feeds,
    inbox: mpsc::Receiver<(FeedId, Event)>,
    /// When the latest batch of events was done with.
    digested: Instant,
    baseline: Baseline,
    latest_gap: Timestamp,
    scanning: JoinSet<Result<Scan, ApiError>>,
    next_scan: Instant,
    /// The latest scan's result, once there is one.
    scanned: Option<Scan>,
    /// Kinds that the ledger needs and the cluster does not serve, and when to look again.
    unserved: (BTreeSet<GroupKind>, Instant),
    /// When the ledger was first seen to have reached each seq. Intents are timed by this clock,
    /// not by that of the replica that wrote them.
    reached: VecDeque<(Instant, Seq)>,
    retaining: JoinSet<Result<(), LedgerError>>,
    next_retention: Instant,
    silence: Option<runs::Silence>,
}

impl<'a> Session<'a> {
    pub async fn open(
        mut watcher: Watcher,
        CachedStack { stack, ledger }: CachedStack,
        interruption: &Interruption,
        report: &'a watch::Sender<Report>,
    ) -> Result<Self, LedgerError> {
        let key = watcher.key.borrow_and_update().clone();
        let (now, fence) = (Timestamp::now(), ledger.take_over().await?);
        let earlier = ledger.state().summary.baseline.clone();
        let mut baseline = Baseline { time: now, scope: stack.scope_id(), key: key.id() };

        let mut records = Vec::new();
        if let Some(earlier) = earlier {
            let Interruption { since, cause, reason } = interruption;
            let since = since.map(|since| watcher.blind_since(since));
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
        {
            let state = ledger.state();
            let known = state.objects().map(|known| &known.tracking);
            let strays = known.filter(|t| t.standing != Standing::Gone && !stack.covers(&t.object));
            let forget = |t: &Tracking| {
                Record::Object(Box::new(Tracking { standing: Standing::Forgotten, ..t.clone() }))
            };
            records.extend(strays.map(forget));
        }
        ledger
            .append(&fence, &records.into_iter().map(|record| vec![record]).collect::<Vec<_>>())
            .await?;
        report.send_modify(|report| report.error = None);
        info!(stack = stack.name, "watching the stack");

        let (events, inbox) = mpsc::channel(MAX_BATCH);
        Ok(Self {
            feeds: Feeds::new(watcher.api.clone(), events),
            watcher,
            stack,
            ledger,
            key,
            fence,
            report,
            tracker: Tracker::default(),
            inbox,
            digested: Instant::now(),
            baseline,
            latest_gap: now,
            scanning: JoinSet::new(),
            next_scan: Instant::now(),
            scanned: None,
            unserved: (BTreeSet::new(), Instant::now()),
            reached: VecDeque::new(),
            retaining: JoinSet::new(),
            next_retention: Instant::now(),
            silence: None,
        })
    }

    /// Returns why a fresh start is needed.
    pub async fn run(
        mut self,
        orders: &mut mpsc::Receiver<QueuedRequest>,
    ) -> Result<&'static str, LedgerError> {
        let (mut losses, mut changes) = (self.watcher.losses.subscribe(), self.ledger.health());
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut events = Vec::new();
        loop {
            self.watch_kinds().await?;
            self.publish().await?;
            // A list that is under way may be older than what an order would read.
            let takes_orders = self.is_compared();
            tokio::select! {
                Some(order) = orders.recv(), if takes_orders => self.obey(order).await?,
                _ = self.inbox.recv_many(&mut events, MAX_BATCH) => self.digest(&mut events).await?,
                Some(Ok(scan)) = self.scanning.join_next() => self.scanned(scan),
                Ok(()) = changes.changed() => {
                    // An intent may be of a new kind. Looking is cheap, but not free.
                    sleep(Duration::from_millis(5)).await;
                }
                Ok(loss) = losses.recv() => self.lost_registration(loss).await?,
                Ok(()) = self.watcher.key.changed() => return Ok("the digest key was replaced"),
                Ok(()) = self.watcher.stack_cache.changed() => {
                    if let Err(reason) = self.adopt_spec() {
                        return Ok(reason);
                    }
                }
                _ = ticks.tick() => {
                    self.settle_overdue().await?;
                    self.expire_silent_run().await?;
                    self.start_scan();
                    self.start_retention();
                }
            }
        }
    }

    /// Takes on the stack's latest spec, or says why what the session has seen rests on the old one.
    fn adopt_spec(&mut self) -> Result<(), &'static str> {
        let stack_cache = self.watcher.stack_cache.borrow_and_update();
        let latest = stack_cache.guarded.get(&self.stack.name).map(|guarded| &guarded.stack);
        let latest = latest.filter(|latest| latest.uid == self.stack.uid).ok_or(UNDECLARED)?;
        if latest.scope_id() != self.baseline.scope {
            return Err("the stack's scope was changed");
        }
        if latest.redact != self.stack.redact {
            return Err("the stack's redact paths were changed");
        }
        self.stack = latest.clone();
        Ok(())
    }

    /// The watches stay unbroken, so only kinds that have none need to be looked at afresh.
    async fn lost_registration(&mut self, loss: EnforcementGap) -> Result<(), LedgerError> {
        if loss.stack != self.stack.name {
            return Ok(());
        }
        self.next_scan = Instant::now();
        let gap =
            Gap::record(Timestamp::now(), None, GapCause::Registration, loss.reason.to_owned());
        self.append(vec![vec![gap]]).await
    }

    fn start_retention(&mut self) {
        if let Some(Ok(Err(error))) = self.retaining.try_join_next() {
            warn!(stack = self.stack.name, %error, "failed to apply retention");
        }
        let (keep, objects) = (self.stack.retention(), self.ledger.state().owned_count());
        let health = self.ledger.health();
        let is_due =
            health.borrow().header.as_ref().is_some_and(|h| h.is_due_for_retention(keep, objects));
        if is_due && self.retaining.is_empty() && self.next_retention <= Instant::now() {
            self.next_retention = Instant::now() + TICK * 4;
            let (ledger, fence) = (self.ledger.clone(), self.fence.clone());
            self.retaining.spawn(async move { ledger.retain(&fence, keep).await });
        }
    }

    fn is_compared(&self) -> bool {
        self.scanned.is_some()
            && self.feeds.iter().all(|feed| feed.listed_at.is_some() || feed.failure.is_some())
    }

    /// Reports how things stand, and records the baseline once everything has been compared.
    async fn publish(&mut self) -> Result<(), LedgerError> {
        // Another watcher may have taken over, or the head may have been replaced.
        if self
            .ledger
            .health()
            .borrow()
            .header
            .as_ref()
            .is_some_and(|header| header.fence() != self.fence)
        {
            return Err(LedgerError::Fenced);
        }
        let is_compared = self.is_compared();
        if is_compared && self.ledger.state().summary.baseline.as_ref() != Some(&self.baseline) {
            self.append(vec![vec![Record::Baseline(self.baseline.clone())]]).await?;
        }
        let unreadable = self.unreadable();
        self.report.send_if_modified(|report| {
            let compared = if is_compared {
                Some(self.baseline.scope.clone())
            } else {
                report.compared.clone()
            };
            let new = Report { compared, unreadable, error: None };
            std::mem::replace(report, new) != *report
        });
        Ok(())
    }

    async fn append(&mut self, groups: Vec<Vec<Record>>) -> Result<(), LedgerError> {
        self.ledger.append(&self.fence, &groups).await
    }
}
