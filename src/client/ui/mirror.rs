//! One cluster's stacks and ledgers, kept current by two watches, so that an open page costs the API
//! server nothing while nothing happens.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use moka::sync::Cache;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Context;
use crate::client::coverage::{CoverageError, coverage};
use crate::client::queries::StackOverview;
use crate::k8s::{Collection, Event, Resource, few_at_a_time, follow};
use crate::ledger::{
    self, ConfigMaps, Fact, Head, LedgerError, Part, SegmentCache, Timeline, Window,
};
use crate::object::ResourceVersion;

/// One view reads at most about this many segments, which the stacks in it share.
const MAX_SEGMENTS: u64 = 2000;
const MAX_CACHED_EVENTS: u64 = 100_000;
/// How long a request waits for the first list, before it says that it is still loading.
const FIRST_LIST: Duration = Duration::from_secs(2);
/// A watch on a connection that has died stays silent, so the cluster is asked this often.
const PROBE_EVERY: Duration = Duration::from_secs(5);
const COVERAGE_AGE: Duration = Duration::from_secs(30);

pub struct Watched<T> {
    /// `None` until it has been listed.
    pub objects: Option<BTreeMap<String, T>>,
    pub error: Option<String>,
}

/// A stack, the version of its head, the period's start and the number of segments.
type TimelineKey = (String, ResourceVersion, Option<Timestamp>, u64);

pub struct Mirror {
    pub context: Context,
    pub stacks: watch::Sender<Watched<StackOverview>>,
    pub heads: watch::Sender<Watched<Arc<Part>>>,
    unreachable: watch::Sender<Option<String>>,
    segments: SegmentCache,
    timelines: Cache<TimelineKey, Arc<Timeline>>,
    coverage: Mutex<Option<(Value, Instant)>>,
}

impl Mirror {
    pub fn new(context: Context) -> Self {
        let weight =
            |_: &_, it: &Arc<Timeline>| u32::try_from(it.events.len() + 1).unwrap_or(u32::MAX);
        let timelines = Cache::builder().weigher(weight);
        Self {
            context,
            coverage: Mutex::default(),
            stacks: watch::Sender::new(Watched { objects: None, error: None }),
            heads: watch::Sender::new(Watched { objects: None, error: None }),
            unreachable: watch::Sender::new(None),
            segments: SegmentCache::default(),
            timelines: timelines
                .max_capacity(MAX_CACHED_EVENTS)
                .time_to_idle(Duration::from_mins(1))
                .build(),
        }
    }

    /// Runs for ever.
    pub async fn follow(&self) {
        let stack = |json: &str| {
            serde_json::from_str(json).ok().map(|it: StackOverview| (it.name.clone(), it))
        };
        let heads = async {
            // The first screen needs only the stacks, so they go first.
            listed(&self.stacks).await;
            let head =
                |json: &str| ConfigMaps::parse(json).map(|(stack, part)| (stack, Arc::new(part)));
            self.watch(ConfigMaps::heads(&self.context.namespace), &self.heads, head).await;
        };
        let probe = async {
            loop {
                sleep(PROBE_EVERY).await;
                let answer = self
                    .context
                    .api
                    .within(PROBE_EVERY)
                    .get::<serde::de::IgnoredAny>("/version")
                    .await;
                self.unreachable.send_replace(answer.err().map(|error| error.to_string()));
            }
        };
        tokio::join!(self.watch(Resource::STACK.within(None), &self.stacks, stack), heads, probe);
    }

    async fn watch<T>(
        &self,
        collection: Collection,
        into: &watch::Sender<Watched<T>>,
        read: impl Fn(&str) -> Option<(String, T)>,
    ) {
        let (events, mut inbox) = mpsc::channel(256);
        let apply = async {
            let mut listing = BTreeMap::new();
            while let Some(((), event)) = inbox.recv().await {
                into.send_modify(|Watched { objects, error }| match event {
                    Event::Listing => listing.clear(),
                    Event::Item(raw) => listing.extend(read(raw.get())),
                    Event::Listed(_) => {
                        (*objects, *error) = (Some(std::mem::take(&mut listing)), None);
                    }
                    Event::Added(raw) | Event::Modified(raw) => {
                        objects.get_or_insert_default().extend(read(raw.get()));
                    }
                    Event::Deleted(raw) => {
                        drop(read(raw.get()).and_then(|(name, _)| objects.as_mut()?.remove(&name)));
                    }
                    Event::Failed(cause) if cause.is_not_found() => {
                        *error = Some("driftgate is not installed there".to_owned());
                    }
                    Event::Failed(cause) => *error = Some(cause.to_string()),
                    Event::Resumed => *error = None,
                });
            }
        };
        tokio::join!(follow(self.context.api.clone(), collection, (), events), apply);
    }

    /// Why what is shown of `watched` may be out of date.
    pub fn error<T>(&self, watched: &watch::Sender<Watched<T>>) -> Option<String> {
        watched.borrow().error.clone().or_else(|| self.unreachable.borrow().clone())
    }

    /// It lists every kind, so one result serves for a while.
    pub async fn coverage(&self) -> Result<Value, CoverageError> {
        let mut latest = self.coverage.lock().await;
        if let Some((coverage, _)) = latest.as_ref().filter(|(_, at)| at.elapsed() < COVERAGE_AGE) {
            return Ok(coverage.clone());
        }
        let coverage = json!(coverage(&self.context.api, &self.context.namespace, &[]).await?);
        Ok(latest.insert((coverage, Instant::now())).0.clone())
    }

    /// The timeline of `stack`, or of each stack, from no later than `since`. `None` while loading.
    pub async fn timelines(
        &self,
        stack: Option<&str>,
        since: Option<Timestamp>,
    ) -> Option<Vec<Arc<Timeline>>> {
        listed(&self.heads).await;
        let mut heads = self.heads.borrow().objects.clone()?;
        heads.retain(|name, _| stack.is_none_or(|stack| stack == name));
        let segments = (MAX_SEGMENTS / heads.len().max(1) as u64).max(1);
        // Whole hours, so that a period which ends now is found in the cache again.
        let since = since.and_then(|it| Timestamp::from_second(it.as_second() / 3600 * 3600).ok());
        let read = |(name, head): (_, Arc<Part>)| {
            self.timeline((name, head.version, since, segments), head)
        };
        Some(few_at_a_time(heads.into_iter().map(read)).await)
    }

    async fn timeline(&self, key: TimelineKey, head: Arc<Part>) -> Arc<Timeline> {
        if let Some(timeline) = self.timelines.get(&key) {
            return timeline;
        }
        let (stack, window) = (&key.0, Window { since: key.2, segments: Some(key.3) });
        let read = async {
            let head = Head::open(stack, Part::clone(&head)).map_err(LedgerError::Damaged)?;
            // While the cluster is cut off, only what is cached is worth waiting for.
            let deadline =
                if self.unreachable.borrow().is_some() { Duration::ZERO } else { PROBE_EVERY };
            let storage =
                ConfigMaps::new(self.context.api.within(deadline), &self.context.namespace, stack);
            Timeline::read(
                &storage.through(Some(self.segments.for_head(&head.header.id))),
                &head,
                window,
            )
            .await
        };
        match read.await {
            Ok(timeline) => self.timelines.get_with(key.clone(), || Arc::new(timeline)),
            Err(error) => {
                let fact = Fact::Loss { reason: format!("the ledger could not be read: {error}") };
                Arc::new(Timeline {
                    events: vec![ledger::Event::new(stack, 0, Timestamp::now(), fact)],
                    ..<_>::default()
                })
            }
        }
    }
}

/// Waits a moment for the first list, or for its failure.
pub async fn listed<T>(watched: &watch::Sender<Watched<T>>) {
    let mut changes = watched.subscribe();
    drop(
        timeout(FIRST_LIST, changes.wait_for(|it| it.objects.is_some() || it.error.is_some()))
            .await,
    );
}
