//! Turns batches of watch events into records.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tracing::warn;

use super::context::WatcherContext;
use super::decision::{Inputs, SeenAs, StagedRecords, Tracker, vanished};
use super::ledger::FencedLedger;
use super::watches::{Watch, WatchId, Watches};
use crate::api::Stack;
use crate::k8s::{Event, Named, Resource};
use crate::ledger::{Baseline, Gap, GapCause, LedgerError, LedgerView};
use crate::object::{Key, Object, ObjectRef, ResourceVersion};
use crate::policy::ownership::{Candidate, is_foreign};
use crate::server::stack_cache::StackCache;

/// Creation times are cut to whole seconds. Once all that was there at `baseline` has been found,
/// whatever else turns up from the same second came later.
fn existed_before(ledger: &LedgerView, baseline: Timestamp) -> Timestamp {
    let is_taken = ledger.summary.baseline.as_ref().is_some_and(|taken| taken.time == baseline);
    Timestamp::from_second(baseline.as_second()).ok().filter(|_| is_taken).unwrap_or(baseline)
}

/// The work on one batch. Its events all arrived before any ledger was read for it.
pub struct Batch {
    pub staged: StagedRecords,
    stack_cache: Arc<StackCache>,
    /// The stacks whose ledgers have been read.
    synced: HashSet<String>,
}

/// What a session has seen of its stack's objects, and the ledger that it records that in.
pub struct Observer {
    pub context: WatcherContext,
    pub stack: Arc<Stack>,
    pub ledger: FencedLedger,
    pub baseline: Baseline,
    pub latest_gap: Timestamp,
    pub tracker: Tracker,
    pub key: Arc<Key>,
    /// When the latest batch of events was stored.
    pub last_batch: Instant,
}

impl Observer {
    /// Records what `events` show, along with any that follow within a moment.
    pub async fn process(
        &mut self,
        watches: &mut Watches,
        events: &mut Vec<(WatchId, Event)>,
    ) -> Result<(), LedgerError> {
        watches.fill_batch(events, self.last_batch).await;
        let mut batch = self.batch();
        for (id, event) in events.drain(..) {
            if let Some(watch) = watches.get_mut(id) {
                self.on_event(&mut batch, watch, event).await?;
            }
        }
        self.tracker.abort_late(&self.ledger.state(), &mut batch.staged);
        self.ledger.append(&batch.staged.groups).await?;
        self.last_batch = Instant::now();
        Ok(())
    }

    pub fn batch(&self) -> Batch {
        let stack_cache = self.context.stack_cache.borrow().clone();
        Batch { staged: StagedRecords::default(), stack_cache, synced: HashSet::new() }
    }

    async fn on_event(
        &mut self,
        batch: &mut Batch,
        watch: &mut Watch,
        event: Event,
    ) -> Result<(), LedgerError> {
        let (now, resource) = (Timestamp::now(), watch.collection.resource.clone());
        if let Event::Failed(error) = event {
            let since = watch.failure.take().map_or(now, |(_, since)| since);
            watch.failing_since.get_or_insert(now);
            watch.failure = Some((error, since));
            return Ok(());
        }
        watch.failure = None;
        let failing_since =
            if matches!(event, Event::Resumed) { None } else { watch.failing_since.take() };

        match event {
            Event::Listing => {
                let was_listed = watch.listed_at.take().is_some();
                watch.listing = Some(HashSet::new());
                // A gap lasts until its comparison, so one covers all the kinds that were lost by then.
                let since = failing_since.unwrap_or(now);
                if was_listed && since > self.latest_gap {
                    self.latest_gap = now;
                    let reason =
                        format!("the watch of {} could not be resumed", resource.group_kind());
                    let since = Some(self.context.gap_start(since));
                    let gap = Gap::record(now, since, GapCause::Relist, reason);
                    batch.staged.groups.push(vec![gap]);
                }
            }
            Event::Item(raw) => {
                if let Some(uids) = &mut watch.listing
                    && let Ok(Named { metadata }) = serde_json::from_str(raw.get())
                {
                    uids.insert(metadata.uid);
                }
                self.on_object(batch, &resource, &raw, SeenAs::Listed).await?;
            }
            Event::Listed(version) => self.on_listed(batch, watch, version).await?,
            Event::Added(raw) => self.on_object(batch, &resource, &raw, SeenAs::Added).await?,
            Event::Modified(raw) => {
                self.on_object(batch, &resource, &raw, SeenAs::Modified).await?;
            }
            Event::Deleted(raw) => {
                let Ok(Named { metadata }) = serde_json::from_str(raw.get()) else { return Ok(()) };
                self.sync(batch).await?;
                let version = metadata.resource_version;
                self.decide(batch, None, |tracker, inputs, staged| {
                    tracker.observe_gone(inputs, staged, &metadata.uid, version, true);
                });
            }
            Event::Failed(_) | Event::Resumed => {}
        }
        Ok(())
    }

    async fn on_object(
        &mut self,
        batch: &mut Batch,
        resource: &Resource,
        raw: &RawValue,
        seen_as: SeenAs,
    ) -> Result<(), LedgerError> {
        let parse = || -> Result<Object, Box<dyn std::error::Error + Send + Sync>> {
            Ok(resource.parse(serde_json::from_str(raw.get())?)?)
        };
        let object = match parse() {
            Ok(object) => object,
            Err(cause) => {
                warn!(stack = self.stack.name, kind = %resource.kind, %cause, "failed to read an object");
                return Ok(());
            }
        };
        let id = &object.id;
        // A Namespace or CRD has intents of its own when it is deleted with owned objects in it.
        if !self.stack.covers(id) && !(object.deleting && (id.is_namespace() || id.is_crd())) {
            return Ok(());
        }

        if is_foreign(&self.stack, &self.ledger.state(), &object) {
            return Ok(());
        }
        if seen_as == SeenAs::Listed || self.tracker.may_add_records(&self.key, &object) {
            self.sync(batch).await?;
            self.sync_rivals(batch, &object).await;
        }
        let others = self.in_other_versions(resource, &object).await;
        self.decide(batch, Some(id), |tracker, inputs, staged| {
            tracker.observe(inputs, staged, &object, seen_as, &others);
        });
        Ok(())
    }

    /// A kind can have another shape in each API version. So this very version of the object is
    /// read again in each one that its intents were made in.
    async fn in_other_versions(&self, resource: &Resource, object: &Object) -> Vec<Object> {
        let api_versions: BTreeSet<_> = {
            let state = self.ledger.state();
            let passed =
                state.pending_for(&object.id.uid).filter(|i| i.evidence.base < object.version);
            passed
                .map(|i| i.write.object.api_version.clone())
                .filter(|v| *v != resource.api_version)
                .collect()
        };
        let mut others = Vec::new();
        for api_version in api_versions {
            let other = resource.in_version(&api_version);
            let one = other.within(object.id.namespace.as_deref()).named(&object.id.name);
            let version = String::from(object.version);
            let path =
                one.query(&[("resourceVersion", &version), ("resourceVersionMatch", "Exact")]);
            let items =
                self.context.api.page::<Value>(&path).await.ok().and_then(|page| page.items);
            others.extend(items.into_iter().flatten().flat_map(|item| other.parse(item)));
        }
        others
    }

    async fn on_listed(
        &mut self,
        batch: &mut Batch,
        watch: &mut Watch,
        version: ResourceVersion,
    ) -> Result<(), LedgerError> {
        self.sync(batch).await?;
        let Some(uids) = watch.listing.take() else { return Ok(()) };
        let lacking = {
            let state = self.ledger.state();
            watch.listed_at = Some(state.summary.seq);
            vanished(&state, version, |object| watch.covers(object) && !uids.contains(&object.uid))
        };
        for uid in lacking {
            self.decide(batch, None, |tracker, inputs, staged| {
                tracker.observe_gone(inputs, staged, &uid, version, false);
            });
        }
        Ok(())
    }

    /// Another replica may hold the intent for what was just seen.
    pub async fn sync(&self, batch: &mut Batch) -> Result<(), LedgerError> {
        if batch.synced.insert(self.stack.name.clone()) { self.ledger.sync().await } else { Ok(()) }
    }

    pub async fn sync_rivals(&self, batch: &mut Batch, object: &Object) {
        for rival in batch.stack_cache.rivals(&self.stack, &object.id) {
            let is_foreign = is_foreign(&rival.stack, &rival.ledger.state(), object);
            if !is_foreign && batch.synced.insert(rival.stack.name.clone()) {
                // A rival's trouble must not become this stack's.
                drop(rival.ledger.sync().await);
            }
        }
    }

    /// Calls `rule` with the ledgers held still: this stack's, and those of its rivals for `object`.
    pub fn decide<T>(
        &mut self,
        batch: &mut Batch,
        object: Option<&ObjectRef>,
        rule: impl FnOnce(&mut Tracker, &Inputs<'_>, &mut StagedRecords) -> T,
    ) -> T {
        let Self { stack, ledger, key, tracker, baseline, .. } = self;
        let decide = |rivals: &[Candidate<'_>]| {
            let state = &ledger.state();
            let baseline = existed_before(state, baseline.time);
            let inputs = Inputs { stack, state, rivals, key, now: Timestamp::now(), baseline };
            rule(tracker, &inputs, &mut batch.staged)
        };
        match object {
            Some(object) => batch.stack_cache.with_rivals(stack, object, decide),
            None => decide(&[]),
        }
    }
}
