//! Sees each request through, from its arrival to its removal.
//!
//! A new leader takes up whatever has no answer yet, so every action is safe to carry out twice.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable as _;
use jiff::Timestamp;
use kube::runtime::watcher::Event;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info, warn};

use super::declare::declare;
use super::request::Request;
use super::snapshots::hand_over;
use super::{RequestBody, RequestQueues, Task, on_call};
use crate::api::{Action, Answer, RequestResult, tally};
use crate::k8s::{Api, ApiError, Named, RequestKind, Resource, Unparsed, Watch, retry_policy};
use crate::ledger::Grant;
use crate::registration::{MAX_PINS, MatchScope};
use crate::server::controller::registration::{Enforcement, RegisteredStack};
use crate::server::grants::end_lapsed_grant;
use crate::server::provisioner::Provisioner;
use crate::server::stack_cache::{CachedStack, StackCache, StackUpdates};
use crate::snapshots::Store;

/// A request that is older than this when it is first seen has nobody waiting for it.
const STALE_AFTER: Duration = Duration::from_mins(2);
/// How long a request stays, for its answer to be read. A `BreakGlass` stays while its grant lasts.
const KEPT_FOR: Duration = Duration::from_mins(2);
/// Less than a requester waits, so that it learns what is wrong.
const DEADLINE: Duration = Duration::from_secs(45);
/// The other replicas learn of a new head from their watches, as a rule within milliseconds.
const GRACE: Duration = Duration::from_millis(250);
const REREAD_STACK_AFTER: Duration = Duration::from_millis(250);
const CHECK_GRANTS_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct RequestController {
    pub api: Api,
    pub namespace: String,
    pub stack_cache: StackUpdates,
    pub provisioner: Arc<Provisioner>,
    pub enforcement: watch::Receiver<Enforcement>,
    pub queues: RequestQueues,
}

impl RequestController {
    /// Answers requests, for ever.
    pub async fn run(self) {
        let deleted = Notify::new();
        tokio::join!(
            self.serve(RequestKind::StackRequest, || {}),
            self.serve(RequestKind::BreakGlass, || deleted.notify_one()),
            self.revoke_lapsed_grants(&deleted)
        );
    }

    /// Keeps one task running for each request. Kube's `Controller` would go on with a request that
    /// has been withdrawn, and would keep every answer in memory, with the snapshots in it.
    async fn serve(&self, kind: RequestKind, on_delete: impl Fn()) {
        let mut events = Watch::new(&self.api, kind.within(&self.namespace));
        let (mut tasks, mut listed) = (HashMap::new(), HashSet::new());
        loop {
            match events.next().await {
                Event::InitApply(object) | Event::Apply(object) => {
                    listed.insert(object.metadata.uid.clone());
                    tasks.entry(object.metadata.uid.clone()).or_insert_with(|| {
                        AbortOnDropHandle::new(tokio::spawn(self.clone().handle(kind, object)))
                    });
                }
                Event::Delete(object) => {
                    listed.remove(&object.metadata.uid);
                    tasks.remove(&object.metadata.uid);
                    on_delete();
                }
                Event::Init => listed.clear(),
                Event::InitDone => tasks.retain(|uid, _| listed.contains(uid)),
            }
        }
    }

    async fn handle(self, kind: RequestKind, object: Unparsed) {
        let metadata = object.metadata.clone();
        let path = kind.within(&self.namespace).path_of(&metadata.name);
        let created = metadata.creation_timestamp.unwrap_or_else(Timestamp::now);
        let age =
            || Duration::try_from(Timestamp::now().duration_since(created)).unwrap_or_default();
        let (request, answered) =
            Request::read(kind, &object, created).unwrap_or_else(|error| (Err(error.into()), None));
        drop(object);
        let holder =
            request.as_ref().ok().map(|it| (it.stack.clone(), it.requester.username.clone()));
        let answer = if let Some(answer) = answered {
            answer
        } else {
            let answer = match request {
                Err(cause) => Answer::refused(format!("failed to read the request: {cause}")),
                Ok(_) if age() > STALE_AFTER => {
                    Answer::refused("the request expired before a server saw it")
                }
                Ok(request) => self.answer(request).await,
            };
            let patch = json!({"metadata": {"uid": metadata.uid}, "status": answer});
            let status = format!("{path}/status");
            retry_until_done("answer", || self.api.merge(&status, &patch)).await;
            answer
        };
        let until = answer.until;
        drop(answer);
        sleep(KEPT_FOR.saturating_sub(age())).await;
        if let Some(((stack, user), until)) = holder.zip(until) {
            while self.is_granted(&stack, &user, until).await {
                sleep(Duration::from_secs(5)).await;
            }
        }
        retry_until_done("remove", || self.api.delete(&path)).await;
    }

    /// Whether the user's grant is still the one that ends at `until`, or may be. To remove its
    /// `BreakGlass` would end it.
    async fn is_granted(&self, stack: &str, user: &str, until: Timestamp) -> bool {
        let (stack_cache, is_early) = (self.stack_cache.borrow().clone(), Timestamp::now() < until);
        let Some(CachedStack { ledger, .. }) = stack_cache.guarded.get(stack) else {
            return is_early && (!stack_cache.is_complete || stack_cache.has(stack));
        };
        if ledger.sync().await.is_err() {
            return is_early;
        }
        let state = ledger.state();
        state.summary.grant(user, Timestamp::now()).is_some_and(|grant| grant.until == until)
    }

    /// Keeps the ledgers true for their readers. The gate looks for itself before it honours a grant.
    async fn revoke_lapsed_grants(&self, deleted: &Notify) {
        loop {
            let stack_cache = self.stack_cache.borrow().clone();
            for guarded in stack_cache.guarded.values() {
                let grants = guarded.ledger.state().summary.grants.clone();
                for Grant { user, .. } in grants {
                    if let Err(error) = end_lapsed_grant(&self.api, guarded, &user).await {
                        debug!(stack = guarded.stack.name, user, %error, "failed to check a grant");
                    }
                }
            }
            drop(timeout(CHECK_GRANTS_EVERY, deleted.notified()).await);
        }
    }

    async fn answer(&self, request: Request) -> Answer {
        let (stack, user) = (request.stack.clone(), request.requester.username.clone());
        let answer = match timeout(DEADLINE, self.carry_out(request)).await {
            Ok(Ok(answer) | Err(answer)) => answer,
            Err(_) => Answer::failed(format!(
                "failed to put the request into effect in {} s. The stack's conditions say why: \
                 kubectl describe guardedstack {stack}",
                DEADLINE.as_secs()
            )),
        };
        info!(stack, user, result = ?answer.result, answer = answer.message, "answered a request");
        answer
    }

    async fn carry_out(&self, request: Request) -> Result<Answer, Answer> {
        let name = &request.stack;
        if let RequestBody::Declare(unit) = &request.body {
            let stack_cache = self.stack_cache.borrow().clone();
            declare(&self.provisioner, &stack_cache, (name, &request.requester), unit).await?;
        }
        let stack_cache = self.current_stack_cache(name).await?;
        let guarded = stack_cache.guarded.get(name).ok_or_else(|| {
            Answer::refused(format!("stack {name} is invalid, and is not guarded"))
        })?;
        let revoked = end_lapsed_grant(&self.api, guarded, &request.requester.username).await;
        revoked.map_err(|error| Answer::failed(format!("failed to check your grant: {error}")))?;
        if let Some(answer) = on_call::authorize(&self.api, guarded, &request).await? {
            return Ok(answer);
        }
        let giver = match &request.body {
            RequestBody::Snapshots(wanted) => {
                return hand_over(&Store::new(&self.api, &self.namespace), name, wanted).await;
            }
            RequestBody::Record(Action::Adopt { objects, from: Some(from) }) => {
                self.authorize_for(from, &request).await?;
                Some((from.clone(), objects.iter().map(|(id, _)| id.clone()).collect()))
            }
            _ => None,
        };

        let (user, body) = (request.requester.username, request.body);
        let adopted = match &body {
            RequestBody::Record(Action::Adopt { objects, .. }) => objects.as_slice(),
            _ => &[],
        };
        let rivals = adopted.iter().flat_map(|(id, _)| stack_cache.rivals(&guarded.stack, id));
        let rivals: BTreeSet<_> = rivals.map(|rival| rival.stack.name.as_str()).collect();
        let is_adoption = !adopted.is_empty();

        // A replica cannot record a write under a run's earlier state, so these need no time to spread.
        let is_of_a_run = match &body {
            RequestBody::Record(Action::Acknowledge { .. }) => {
                guarded.ledger.state().summary.run.is_some()
            }
            body => matches!(body, RequestBody::Run(..)),
        };

        let answer = self.queues.send(name, Task::Request { user, body }).await;
        let mut answer = answer.ok_or_else(|| interrupted(name))?;
        if answer.result != RequestResult::Done {
            return Err(answer);
        }
        if answer.message.is_empty() {
            answer.message = tally(is_adoption, name, &answer);
        }
        if is_adoption {
            answer.warning = self.until_matched(guarded).await;
        }
        // Only now does the other stack let go, so that the objects are guarded throughout.
        if let Some((from, objects)) = giver {
            let handed =
                self.queues.send(&from, Task::HandOver { to: name.clone(), objects }).await;
            handed.ok_or_else(|| interrupted(&from))?;
        }
        for rival in rivals {
            // A rival's trouble must not become this stack's. Its next observation does the same.
            drop(timeout(DEADLINE / 9, self.queues.send(rival, Task::YieldToRivals)).await);
        }
        if !is_of_a_run {
            sleep(GRACE).await;
        }
        Ok(answer)
    }

    /// To take objects from a stack, the requester must be one of its deployers too.
    async fn authorize_for(&self, giver: &str, request: &Request) -> Result<(), Answer> {
        let stack_cache = self.current_stack_cache(giver).await?;
        let guarded = stack_cache.guarded.get(giver).filter(|_| giver != request.stack);
        let guarded = guarded.ok_or_else(|| {
            Answer::refused(format!("objects cannot be moved from stack {giver}"))
        })?;
        request.authorize(&guarded.stack).map_err(Answer::refused)
    }

    /// A stack cache that has the stack's spec as it is now, and so the deployers of now.
    async fn current_stack_cache(&self, name: &str) -> Result<Arc<StackCache>, Answer> {
        let path = Resource::STACK.within(None).path_of(name);
        let mut stack_cache = self.stack_cache.clone();
        loop {
            let stack = self.api.get(&path).await;
            let stack = stack.map_err(|e| Answer::failed(format!("failed to read the stack: {e}")));
            let Named { metadata } =
                stack?.ok_or_else(|| Answer::refused(format!("there is no stack {name}")))?;
            // The stack may be replaced before the cache has this version, so it is read again.
            let current = stack_cache.wait_for(|stack_cache| stack_cache.is_current(&metadata));
            if let Ok(Ok(current)) = timeout(REREAD_STACK_AFTER, current).await {
                return Ok(current.clone());
            }
        }
    }

    /// Returns once the canary has confirmed rules that match all that the stack owns, or says why
    /// it never will.
    async fn until_matched(&self, CachedStack { stack, ledger }: &CachedStack) -> Option<String> {
        let (mut enforcement, mut health) = (self.enforcement.clone(), ledger.health());
        loop {
            let wanted = MatchScope::of(&ledger.state(), MAX_PINS);
            let confirmed = enforcement.borrow_and_update().confirmed.clone();
            if confirmed.is_disabled(&stack.name) {
                return Some("The gate is off for this stack. Run `driftgate enable`.".to_owned());
            }
            if let Some(RegisteredStack { uid, revision, scope }) =
                confirmed.stacks.get(&stack.name)
                && (*uid == stack.uid && *revision >= stack.revision)
                && wanted.custom_kinds.is_subset(&scope.custom_kinds)
                && (wanted.pins.is_subset(&scope.pins)
                    || (scope.is_full && scope.pins.iter().le(wanted.pins.iter())))
            {
                return scope.shortfall(&ledger.state());
            }
            tokio::select! {
                Ok(()) = enforcement.changed() => {}
                Ok(()) = health.changed() => {}
                else => std::future::pending().await,
            }
        }
    }
}

fn interrupted(stack: &str) -> Answer {
    Answer::failed(format!("the watcher of stack {stack} was interrupted. Try again"))
}

/// Tries until it works. The request's deletion ends the task that this runs in.
async fn retry_until_done<T, F>(verb: &str, attempt: impl Fn() -> F)
where
    F: Future<Output = Result<T, ApiError>>,
{
    let mut is_first = true;
    let attempts = attempt.retry(retry_policy()).when(|error| !error.is_not_found());
    let attempts = attempts.notify(|error, _| {
        if std::mem::take(&mut is_first) {
            warn!(%error, "failed to {verb} a request");
        }
    });
    drop(attempts.await);
}
