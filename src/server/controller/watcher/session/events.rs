//! Turns a batch of watch events into records.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{MAX_BATCH, Session};
use crate::k8s::{Collection, Event, Named, Resource};
use crate::ledger::{Gap, GapCause, LedgerError, LedgerView};
use crate::object::{Object, ObjectRef, ResourceVersion};
use crate::policy::ownership::Candidate;
use crate::server::controller::watcher::draft::Draft;
use crate::server::controller::watcher::feeds::FeedId;
use crate::server::controller::watcher::tracker::{How, Scene, Tracker, vanished};
use crate::server::stack_cache::StackCache;

/// How long an event waits for others to share its reads and its write.
const LINGER: Duration = Duration::from_millis(15);
/// The same, while events keep coming. Each batch costs the API server a read, in a deploy's way.
const BUSY_LINGER: Duration = Duration::from_millis(100);

/// Creation times are cut to whole seconds. Once all that was there at `baseline` has been found,
/// whatever else turns up from the same second came later.
fn existed_before(ledger: &LedgerView, baseline: Timestamp) -> Timestamp {
    let is_taken = ledger.summary.baseline.as_ref().is_some_and(|taken| taken.time == baseline);
    Timestamp::from_second(baseline.as_second()).ok().filter(|_| is_taken).unwrap_or(baseline)
}

/// The work on one batch. Its events all arrived before any ledger was read for it.
#[derive(Default)]
pub(super) struct Batch {
    pub draft: Draft,
    stack_cache: Arc<StackCache>,
    /// The stacks whose ledgers have been read.
    synced: HashSet<String>,
}

impl Session<'_> {
    pub(super) async fn digest(
        &mut self,
        events: &mut Vec<(FeedId, Event)>,
    ) -> Result<(), LedgerError> {
        if events.len() < MAX_BATCH {
            let is_busy = self.is_compared() && self.digested.elapsed() < LINGER;
            sleep(if is_busy { BUSY_LINGER } else { LINGER }).await;
            let room = MAX_BATCH - events.len();
            events.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()).take(room));
        }
        let mut batch = self.batch();
        for (id, event) in events.drain(..) {
            self.take(&mut batch, id, event).await?;
        }
        self.tracker.abort_late(&self.ledger.state(), &mut batch.draft);
        self.append(batch.draft.groups).await?;
        self.digested = Instant::now();
        Ok(())
    }

    pub(super) fn batch(&self) -> Batch {
        Batch { stack_cache: self.watcher.stack_cache.borrow().clone(), ..Batch::default() }
    }

    async fn take(
        &mut self,
        batch: &mut Batch,
        id: FeedId,
        event: Event,
    ) -> Result<(), LedgerError> {
        let Some(feed) = self.feeds.get_mut(id) else { return Ok(()) };
        let (now, resource) = (Timestamp::now(), feed.collection.resource.clone());
        if let Event::Failed(error) = event {
            let since = feed.failure.take().map_or(now, |(_, since)| since);
            feed.doubted_since.get_or_insert(now);
            feed.failure = Some((error, since));
            return Ok(());
        }
        feed.failure = None;
        let doubted_since =
            if matches!(event, Event::Resumed) { None } else { feed.doubted_since.take() };

        match event {
            Event::Listing => {
                let was_listed = feed.listed_at.take().is_some();
                feed.listing = Some(HashSet::new());
                // A gap lasts until its comparison, so one covers all the kinds that were lost by then.
                let since = doubted_since.unwrap_or(now);
                if was_listed && since > self.latest_gap {
                    self.latest_gap = now;
                    let reason =
                        format!("the watch of {} could not be resumed", resource.group_kind());
                    let since = Some(self.watcher.blind_since(since));
                    batch.draft.groups.push(vec![Gap::record(
                        now,
                        since,
                        GapCause::Relist,
                        reason,
                    )]);
                }
            }
            Event::Item(raw) => {
                if let Some((uids, Ok(Named { metadata }))) =
                    feed.listing.as_mut().zip(Some(serde_json::from_str(raw.get())))
                {
                    uids.insert(metadata.uid);
                }
                self.see(batch, &resource, &raw, How::Listed).await?;
            }
            Event::Listed(version) => self.listed(batch, id, version).await?,
            Event::Added(raw) => self.see(batch, &resource, &raw, How::Added).await?,
            Event::Modified(raw) => self.see(batch, &resource, &raw, How::Modified).await?,
            Event::Deleted(raw) => {
                let Ok(Named { metadata }) = serde_json::from_str(raw.get()) else { return Ok(()) };
                self.sync(batch).await?;
                let version = metadata.resource_version;
                self.decide(batch, None, |tracker, scene, draft| {
                    tracker.miss(scene, draft, &metadata.uid, version, true);
                });
            }
            Event::Failed(_) | Event::Resumed => {}
        }
        Ok(())
    }

    async fn see(
        &mut self,
        batch: &mut Batch,
        resource: &Resource,
        raw: &RawValue,
        how: How,
    ) -> Result<(), LedgerError> {
        let value = serde_json::from_str(raw.get()).map_err(|error| error.to_string());
        let object = value.and_then(|v| {
            Object::parse_as(&resource.api_version, &resource.kind, v).map_err(|e| e.to_string())
        });
        let object = match object {
            Ok(object) => object,
            Err(cause) => {
                warn!(stack = self.stack.name, kind = %resource.kind, cause, "failed to read an object");
                return Ok(());
            }
        };
        let id = &object.id;
        // A Namespace or CRD has intents of its own when it is deleted with owned objects in it.
        if !self.stack.covers(id) && !(object.deleting && (id.is_namespace() || id.is_crd())) {
            return Ok(());
        }

        if how == How::Listed || self.tracker.is_news(&self.key, &object) {
            self.sync(batch).await?;
            self.sync_rivals(batch, id).await;
        }
        let others = self.in_other_versions(resource, &object).await;
        self.decide(batch, Some(id), |tracker, scene, draft| {
            tracker.see(scene, draft, &object, how, &others);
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
            let other = Resource { api_version: api_version.clone().into(), ..resource.clone() };
            let one: Collection =
                other.within(object.id.namespace.as_deref()).named(&object.id.name);
            let version = String::from(object.version);
            let path =
                one.query(&[("resourceVersion", &version), ("resourceVersionMatch", "Exact")]);
            let items =
                self.watcher.api.page::<Value>(&path).await.ok().and_then(|page| page.items);
            others.extend(
                items
                    .into_iter()
                    .flatten()
                    .flat_map(|v| Object::parse_as(&api_version, &resource.kind, v)),
            );
        }
        others
    }

    async fn listed(
        &mut self,
        batch: &mut Batch,
        id: FeedId,
        version: ResourceVersion,
    ) -> Result<(), LedgerError> {
        self.sync(batch).await?;
        let Some(feed) = self.feeds.get_mut(id) else { return Ok(()) };
        let Some(uids) = feed.listing.take() else { return Ok(()) };
        let lacking = {
            let state = self.ledger.state();
            feed.listed_at = Some(state.summary.seq);
            vanished(&state, version, |object| feed.covers(object) && !uids.contains(&object.uid))
        };
        for uid in lacking {
            self.decide(batch, None, |tracker, scene, draft| {
                tracker.miss(scene, draft, &uid, version, false);
            });
        }
        Ok(())
    }

    /// Another replica may hold the intent for what was just seen.
    pub(super) async fn sync(&self, batch: &mut Batch) -> Result<(), LedgerError> {
        if batch.synced.insert(self.stack.name.clone()) { self.ledger.sync().await } else { Ok(()) }
    }

    pub(super) async fn sync_rivals(&self, batch: &mut Batch, object: &ObjectRef) {
        for rival in batch.stack_cache.rivals(&self.stack, object) {
            if batch.synced.insert(rival.stack.name.clone()) {
                // A rival's trouble must not become this stack's.
                drop(rival.ledger.sync().await);
            }
        }
    }

    /// Calls `rule` with the ledgers held still: this stack's, and those of its rivals for `object`.
    pub(super) fn decide<T>(
        &mut self,
        batch: &mut Batch,
        object: Option<&ObjectRef>,
        rule: impl FnOnce(&mut Tracker, &Scene<'_>, &mut Draft) -> T,
    ) -> T {
        let Self { stack, ledger, key, tracker, baseline, .. } = self;
        let decide = |rivals: &[Candidate<'_>]| {
            let scene = Scene {
                stack,
                state: &ledger.state(),
                rivals,
                key,
                now: Timestamp::now(),
                baseline: existed_before(&ledger.state(), baseline.time),
            };
            rule(tracker, &scene, &mut batch.draft)
        };
        match object {
            Some(object) => batch.stack_cache.with_rivals(stack, object, decide),
            None => decide(&[]),
        }
    }
}
