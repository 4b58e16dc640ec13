//! One notifier at work: it sends each stack's events in order, and stores how far it has come.
//!
//! A cursor is stored only after its events were taken, so a new leader may repeat some and skips none.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, warn};

use super::feed::{Bookmark, Feed};
use super::message::{Message, is_wanted};
use super::sender::{Failure, Sender};
use crate::api::{Notifier, NotifierSpec, NotifierStatus, Start, Topic};
use crate::k8s::{Api, Resource, SecretData};
use crate::ledger::{ConfigMaps, Event, Fact, Head, LedgerError};
use crate::object::{Glob, Uid};
use crate::server::controller::status::{ConditionState, condition};
use crate::server::stack_cache::{CachedStack, StackCache, StackUpdates};

const IDLE_PAUSE: Duration = Duration::from_millis(500);
const STORE_EVERY: Duration = Duration::from_secs(2);
const SECRET_EVERY: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_mins(5);
const DEFAULT_LAG: Duration = Duration::from_mins(15);
/// A deleted stack's ledger is read for this much longer, for the record of who deleted it.
const AFTER_DELETION: Duration = Duration::from_secs(15);
/// How far the API server's clock and a replica's may differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// Runs until it is aborted.
pub async fn run(api: Api, namespace: String, name: String, stacks: StackUpdates) {
    loop {
        let cache = stacks.borrow().clone();
        match Delivery::open(&api, &namespace, &name, &cache).await {
            Ok(mut delivery) => loop {
                let cache = stacks.borrow().clone();
                if !delivery.round(&cache).await {
                    sleep(IDLE_PAUSE).await;
                }
            },
            Err(error) => warn!(notifier = name, %error, "failed to start a notifier"),
        }
        sleep(SECRET_EVERY).await;
    }
}

fn delivering() -> ConditionState {
    ConditionState::True("Delivering", "The receiver takes what it is sent.".to_owned())
}

struct Followed {
    feed: Feed<ConfigMaps>,
    /// Older events are not sent. They are of an earlier stack of the same name.
    not_before: Option<Timestamp>,
    lagging_since: Option<Instant>,
    gone_since: Option<Instant>,
}

struct Delivery<'a> {
    api: &'a Api,
    namespace: &'a str,
    name: &'a str,
    uid: Uid,
    generation: i64,
    spec: NotifierSpec,
    chosen: Vec<Glob>,
    stacks: BTreeMap<String, Followed>,
    /// The status as it is stored, and when that was last tried.
    stored: (NotifierStatus, Option<Instant>),
    delivered: u64,
    ready: ConditionState,
    /// The Secret as it was last read, when, and what it gave.
    secret: Option<(SecretData, Instant, Sender)>,
    next_request: Instant,
}

impl<'a> Delivery<'a> {
    async fn open(
        api: &'a Api,
        namespace: &'a str,
        name: &'a str,
        cache: &StackCache,
    ) -> Result<Self, LedgerError> {
        let notifier = api.get(&Resource::NOTIFIER.within(None).path_of(name)).await?;
        let Notifier { metadata, spec, status } = notifier.ok_or(LedgerError::Absent)?;
        let status = status.unwrap_or_default();
        let mut this = Self {
            api,
            namespace,
            name,
            uid: metadata.uid.unwrap_or_default().into(),
            generation: metadata.generation.unwrap_or_default(),
            chosen: spec.stacks.iter().map(Glob::new).collect(),
            spec,
            stacks: BTreeMap::new(),
            delivered: status.delivered,
            stored: (status.clone(), None),
            ready: ConditionState::Unknown,
            secret: None,
            next_request: Instant::now(),
        };
        for (stack, text) in &status.cursors {
            if let Some(bookmark) = text.parse().ok().filter(|_| this.is_for(stack)) {
                this.follow(stack, bookmark, None);
            }
        }
        // What the chosen stacks did before this spec chose them is not news.
        if this.spec.from == Start::Now && status.observed_generation != this.generation {
            for stack in cache.guarded.keys() {
                if this.is_for(stack) && !this.stacks.contains_key(stack) {
                    match Head::read(&ConfigMaps::new(api.clone(), namespace, stack)).await {
                        Ok(head) => this.follow(stack, Bookmark::at_end_of(&head), None),
                        Err(LedgerError::Absent | LedgerError::Damaged(_)) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(this)
    }

    fn is_for(&self, stack: &str) -> bool {
        self.chosen.is_empty() || self.chosen.iter().any(|name| name.matches(stack))
    }

    fn follow(&mut self, stack: &str, bookmark: Bookmark, not_before: Option<Timestamp>) {
        let feed = Feed::new(ConfigMaps::new(self.api.clone(), self.namespace, stack), bookmark);
        self.stacks.insert(
            stack.to_owned(),
            Followed { feed, not_before, lagging_since: None, gone_since: None },
        );
    }

    /// Gives each stack a turn. Returns whether any has more to read.
    async fn round(&mut self, cache: &StackCache) -> bool {
        for (name, CachedStack { stack, .. }) in &cache.guarded {
            if self.is_for(name) && !self.stacks.contains_key(name) {
                let created = stack.created.filter(|_| self.spec.from == Start::Now);
                self.follow(
                    name,
                    Bookmark::default(),
                    created.and_then(|it| it.checked_sub(CLOCK_SKEW).ok()),
                );
            }
        }
        if self.sender().await.is_some() {
            self.ready = delivering();
        }
        let mut has_more = false;
        for name in self.stacks.keys().cloned().collect::<Vec<_>>() {
            has_more |= self.read(&name, cache.guarded.get(&name)).await;
            while let Some(message) = self.next_message(&name) {
                self.send(&message).await;
                self.stacks.entry(name.clone()).and_modify(|it| it.feed.pass(message.count));
                self.store().await;
            }
            self.tell_of_lag(&name, cache.guarded.get(&name)).await;
        }
        self.stacks.retain(|_, it| {
            it.gone_since.is_none_or(|since| since.elapsed() < AFTER_DELETION)
                || it.feed.read.is_none()
        });
        self.store().await;
        has_more
    }

    /// Returns whether the ledger has more.
    async fn read(&mut self, name: &str, guarded: Option<&CachedStack>) -> bool {
        let Some(Followed { feed, not_before, gone_since, .. }) = self.stacks.get_mut(name) else {
            return false;
        };
        *gone_since = guarded.is_none().then(|| gone_since.unwrap_or_else(Instant::now));
        let latest = guarded.and_then(|it| {
            it.ledger.health().borrow().header.as_ref().map(|it| (it.id.clone(), it.revision))
        });
        if latest.is_some() && latest == feed.read {
            return false;
        }
        let wanted =
            |event: &Event| is_wanted(&self.spec, event) && Some(event.time) >= *not_before;
        match feed.fill(wanted).await {
            Ok(()) => return feed.read.is_none(),
            Err(LedgerError::Absent) if guarded.is_none() => drop(self.stacks.remove(name)),
            Err(error) => {
                debug!(notifier = self.name, stack = name, %error, "failed to read a ledger");
            }
        }
        false
    }

    fn next_message(&mut self, stack: &str) -> Option<Message> {
        let feed = &mut self.stacks.get_mut(stack)?.feed;
        Message::new(&self.spec, &feed.bookmark.head, feed.queue.make_contiguous())
    }

    /// Lag is no record, so it is timed here. A run checks the state itself, so its time does not count.
    async fn tell_of_lag(&mut self, name: &str, guarded: Option<&CachedStack>) -> Option<()> {
        let (ledger, followed) = (&guarded?.ledger, self.stacks.get_mut(name)?);
        let bookmark = &mut followed.feed.bookmark;
        let (lags, is_running, fact) = {
            let state = ledger.state();
            let (objects, acknowledged) = (state.lagging_count(), state.summary.acknowledged);
            (
                objects > 0 || state.is_in_doubt(),
                state.summary.run.is_some(),
                Fact::Lag { objects, acknowledged },
            )
        };
        bookmark.told_of_lag &= lags;
        let since = followed.lagging_since.take().unwrap_or_else(Instant::now);
        followed.lagging_since = (lags && !is_running).then_some(since);
        let patience =
            self.spec.lag_after.as_deref().and_then(|it| it.parse::<SignedDuration>().ok());
        let has_lasted = followed.lagging_since?.elapsed()
            >= patience.map_or(DEFAULT_LAG, SignedDuration::unsigned_abs);
        if has_lasted && !bookmark.told_of_lag && self.spec.wants(Topic::Lag) {
            let event = Event::new(name, bookmark.delivered, Timestamp::now(), fact);
            let message = Message::new(&self.spec, &bookmark.head, &[event])?;
            self.send(&message).await;
            self.stacks.get_mut(name)?.feed.bookmark.told_of_lag = true;
        }
        Some(())
    }

    /// Returns once the receiver has taken the message. A changed Secret ends any wait.
    async fn send(&mut self, message: &Message) {
        let mut backoff = Duration::from_secs(1);
        loop {
            let mut retry = Some(Instant::now());
            if let Some(sender) = self.sender().await {
                sleep_until(self.next_request).await;
                let sent = sender.send(message).await;
                self.next_request = Instant::now() + sender.interval();
                match sent {
                    Ok(()) => {
                        self.delivered += message.count as u64;
                        self.ready = delivering();
                        return;
                    }
                    Err(Failure::Temporary { cause, retry_after }) => {
                        self.fail(
                            "ReceiverFailing",
                            format!("Events wait, and are tried again: {cause}."),
                        );
                        retry = Some(
                            Instant::now()
                                + retry_after
                                    .unwrap_or(backoff.mul_f32(1.0 + fastrand::f32() / 4.0)),
                        );
                        backoff = (backoff * 2).min(MAX_BACKOFF);
                    }
                    Err(Failure::Rejected(cause)) => {
                        self.fail(
                            "Rejected",
                            format!(
                                "Events wait until this Notifier or its Secret changes: {cause}."
                            ),
                        );
                        retry = None;
                    }
                }
            }
            let used = self.secret.as_ref().map(|(data, ..)| data.clone());
            loop {
                self.store().await;
                sleep(IDLE_PAUSE).await;
                let is_new = self.sender().await.is_some()
                    && self.secret.as_ref().map(|it| &it.0) != used.as_ref();
                if is_new || retry.is_some_and(|at| at <= Instant::now()) {
                    break;
                }
            }
        }
    }

    fn fail(&mut self, reason: &'static str, message: String) {
        if !matches!(&self.ready, ConditionState::False(_, earlier) if *earlier == message) {
            warn!(notifier = self.name, "{message}");
        }
        self.ready = ConditionState::False(reason, message);
    }

    async fn sender(&mut self) -> Option<Sender> {
        if self.secret.as_ref().is_none_or(|(_, read, _)| read.elapsed() >= SECRET_EVERY) {
            let found = self
                .api
                .find::<Secret>(Resource::SECRET.within(Some(self.namespace)), &self.spec.secret)
                .await;
            // If the API server cannot be reached, the last Secret still holds.
            if let Ok(found) = found {
                let data = found.map(|it| it.data.unwrap_or_default()).ok_or("does not exist");
                let known = self.secret.take().filter(|(known, ..)| Ok(known) == data.as_ref());
                let sender = data.and_then(|data| {
                    let sender = known
                        .map_or_else(|| Sender::new(self.spec.receiver, &data), |it| Ok(it.2))?;
                    Ok((data, Instant::now(), sender))
                });
                match sender {
                    Ok(secret) => self.secret = Some(secret),
                    Err(problem) => {
                        self.fail(
                            "BadSecret",
                            format!("Secret {}/{} {problem}.", self.namespace, self.spec.secret),
                        );
                    }
                }
            }
        }
        self.secret.as_ref().map(|(.., sender)| sender.clone())
    }

    /// Writes what has changed in the status, at most every few seconds.
    async fn store(&mut self) {
        let (stored, tried) = &mut self.stored;
        if tried.is_some_and(|at| at.elapsed() < STORE_EVERY) {
            return;
        }
        let cursors =
            self.stacks.iter().map(|(name, it)| (name.clone(), it.feed.bookmark.to_string()));
        let status = NotifierStatus {
            observed_generation: self.generation,
            conditions: vec![condition(
                "Ready",
                &self.ready,
                self.generation,
                stored.conditions.first(),
            )],
            delivered: self.delivered,
            cursors: cursors.collect(),
        };
        if status == *stored {
            return;
        }
        let mut patch = json!({"metadata": {"uid": self.uid}, "status": status});
        let mut changed: Map<_, _> =
            stored.cursors.keys().map(|name| (name.clone(), Value::Null)).collect();
        changed.extend(status.cursors.iter().map(|(name, text)| (name.clone(), json!(text))));
        patch["status"]["cursors"] = changed.into();
        *tried = Some(Instant::now());
        let path = format!("{}/status", Resource::NOTIFIER.within(None).path_of(self.name));
        match self.api.merge(&path, &patch).await {
            Ok(_) => *stored = status,
            Err(error) => {
                debug!(notifier = self.name, %error, "failed to store a notifier's status");
            }
        }
    }
}
