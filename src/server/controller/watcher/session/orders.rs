//! Carries out requests, between two batches of observations.

use std::time::Duration;

use futures::{StreamExt as _, stream};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::timeout;

use super::events::Batch;
use super::{MAX_BATCH, Session};
use crate::api::{Action, Answer, Extent};
use crate::k8s::{Api, Resource};
use crate::ledger::{Grant, LedgerError, Tracking};
use crate::object::{Object, ObjectRef};
use crate::server::controller::requests::{QueuedRequest, RequestBody, Task};
use crate::server::controller::watcher::access::{
    Caller, {self},
};
use crate::server::controller::watcher::orders::{
    Decision, {self},
};

const READS_AT_ONCE: usize = 8;
/// How often an object is read again while its watch has yet to deliver the version that was read.
const MAX_ROUNDS: usize = 10;
const ROUND: Duration = Duration::from_millis(100);

impl Session<'_> {
    pub(super) async fn obey(
        &mut self,
        QueuedRequest { task, reply }: QueuedRequest,
    ) -> Result<(), LedgerError> {
        if reply.is_closed() {
            return Ok(());
        }
        self.ledger.sync().await?;
        let now = Timestamp::now();
        let (answer, records) = match task {
            Task::GiveWay => self.give_way(),
            Task::FinishRescue { succeeded } => {
                let state = self.ledger.state();
                access::close(
                    state.summary.run.as_ref().filter(|run| run.is_the_servers()),
                    succeeded,
                    now,
                )
            }
            Task::Request { user, body: RequestBody::Record(action) } => match action {
                Action::Acknowledge { through } => {
                    orders::acknowledge(&self.ledger.state(), through, user, now)
                }
                Action::Adopt { objects } => (self.adopt(objects).await?, Vec::new()),
                Action::Release { objects } => orders::release(&self.ledger.state(), &objects),
                Action::ReleaseAll => orders::release_all(&self.ledger.state()),
            },
            Task::Request { user, body: RequestBody::Hold(runner, step) } => {
                let state = self.ledger.state();
                Caller { stack: &self.stack, summary: &state.summary, user, runner, now }.take(step)
            }
            // The request controller answers these by itself.
            Task::Request { body: RequestBody::Images(_), .. } => return Ok(()),
            Task::Request { user, body: RequestBody::Grant { from, lasting, reason } } => {
                // The API server's clock may be ahead, and an end must never come later for that.
                let until = from.min(now).checked_add(lasting).unwrap_or(now);
                let grant =
                    Grant { user, time: now, until, reason, stack: Some(self.stack.uid.clone()) };
                access::grant(&self.stack.name, &self.ledger.state().summary, grant)
            }
        };
        self.append_with_lease(records).await?;
        drop(reply.send(answer));
        Ok(())
    }

    fn give_way(&self) -> Decision {
        let (stack_cache, state) = (self.watcher.stack_cache.borrow().clone(), self.ledger.state());
        let give_way = |tracking: &Tracking| {
            stack_cache
                .with_rivals(&self.stack, &tracking.object, |r| orders::give_way(tracking, r))
        };
        (Answer::default(), state.objects().filter_map(|known| give_way(&known.tracking)).collect())
    }

    /// Reading an object is an observation out of turn. Where the watch is behind, it is given time to
    /// catch up, since the versions in between would settle intents more surely.
    async fn adopt(&mut self, mut wanted: Vec<(ObjectRef, Extent)>) -> Result<Answer, LedgerError> {
        let mut answer = Answer::default();
        for round in 1..=MAX_ROUNDS {
            let lives = self.read_all(&wanted).await?;
            let mut batch = self.batch();
            self.sync(&mut batch).await?;
            for ((id, extent), live) in std::mem::take(&mut wanted).into_iter().zip(lives) {
                let adopted = match live {
                    Ok(live)
                        if round < MAX_ROUNDS
                            && self.tracker.is_behind(&self.ledger.state(), &live) =>
                    {
                        wanted.push((id, extent));
                        continue;
                    }
                    Ok(live) => self.adopt_one(&mut batch, &live, extent).await,
                    Err(cause) => Err(cause),
                };
                match adopted {
                    Ok(true) => answer.changed += 1,
                    Ok(false) => answer.unchanged += 1,
                    Err(cause) => answer.skipped.push(format!("{id}: {cause}")),
                }
            }
            self.append(batch.draft.groups).await?;
            if wanted.is_empty() {
                break;
            }
            let mut events = Vec::new();
            if timeout(ROUND, self.inbox.recv_many(&mut events, MAX_BATCH)).await.is_ok() {
                self.digest(&mut events).await?;
            }
        }
        Ok(answer)
    }

    async fn adopt_one(
        &mut self,
        batch: &mut Batch,
        object: &Object,
        extent: Extent,
    ) -> Result<bool, String> {
        self.sync_rivals(batch, &object.id).await;
        self.decide(batch, Some(&object.id), |tracker, scene, draft| {
            tracker.adopt(scene, draft, object, extent)
        })
    }

    async fn read_all(
        &self,
        wanted: &[(ObjectRef, Extent)],
    ) -> Result<Vec<Result<Object, String>>, LedgerError> {
        let discovery = &self.watcher.discovery;
        let mut catalog = discovery.catalog(Duration::from_mins(5)).await?;
        if wanted.iter().any(|(id, _)| !catalog.resources.contains_key(&id.group_kind())) {
            catalog = discovery.catalog(Duration::ZERO).await?;
        }
        let reads = wanted.iter().map(|(id, _)| {
            // Digests compare only within one API version, so it is read as it is watched.
            let feed = self.feeds.iter().find(|feed| feed.covers(id));
            let resource = feed.map(|feed| &feed.collection.resource);
            let resource = resource.or_else(|| catalog.resources.get(&id.group_kind()));
            read(self.watcher.api.clone(), resource.cloned(), id.clone(), self.stack.covers(id))
        });
        let reads: Vec<_> = reads.collect();
        Ok(stream::iter(reads).buffered(READS_AT_ONCE).collect().await)
    }
}

async fn read(
    api: Api,
    resource: Option<Resource>,
    id: ObjectRef,
    is_in_scope: bool,
) -> Result<Object, String> {
    // The server can read everything, and must not tell a deployer what exists elsewhere.
    if !is_in_scope {
        return Err("it is outside the stack's namespaces, kinds or clusterScoped".to_owned());
    }
    let resource = resource.ok_or("the cluster does not serve its kind")?;
    if resource.namespaced != id.namespace.is_some() {
        let needs = if resource.namespaced { "needs a" } else { "takes no" };
        return Err(format!("its kind {needs} namespace"));
    }
    let value = api.find::<Value>(resource.within(id.namespace.as_deref()), &id.name).await;
    let value = value.map_err(|error| error.to_string())?.ok_or("it does not exist")?;
    let object = Object::parse_as(&resource.api_version, &resource.kind, value);
    let object = object.map_err(|error| error.to_string())?;
    if !id.uid.as_str().is_empty() && id.uid != object.id.uid {
        return Err("another object has taken its name: the uids differ".to_owned());
    }
    Ok(object)
}
