//! The leader's side: sees each request through, from its arrival to its removal.
//!
//! A new leader takes up whatever has no answer yet, so every action is safe to carry out twice.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{json, value::RawValue};
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info, warn};

use super::{
    Action, Form, Mailboxes, Task, Wish, end_lapsed_grant, handover::hand_over, on_call,
    petition::Petition, tally,
};
use crate::{
    cluster::{Api, ApiError, Event, Metadata, Named, Resource, back_off, follow},
    images::Store,
    inventory::{Guarded, Roster},
    ledger::Grant,
    registration::{Enforcement, MOST_PINS, Reach},
    stack::{Answer, BreakGlass, Resolution, StackRequest},
};

/// A request that is older than this when it is first seen has nobody waiting for it.
const STALE_AFTER: Duration = Duration::from_mins(2);
/// How long a request stays, for its answer to be read. A `BreakGlass` stays while its grant lasts.
const KEPT_FOR: Duration = Duration::from_mins(2);
/// Less than a requester waits, so that it learns what is wrong.
const DEADLINE: Duration = Duration::from_secs(45);
/// The other replicas learn of a new head from their watches, as a rule within milliseconds.
const GRACE: Duration = Duration::from_millis(250);
const CHECK_GRANTS_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Desk {
    pub api: Api,
    pub namespace: String,
    pub roster: watch::Receiver<Arc<Roster>>,
    pub enforcement: watch::Receiver<Enforcement>,
    pub mailboxes: Mailboxes,
}

impl Desk {
    /// Answers requests, for ever.
    pub async fn run(self) {
        let deleted = Notify::new();
        tokio::join!(
            self.serve(Form::StackRequest, &deleted),
            self.serve(Form::BreakGlass, &deleted),
            self.keep_revoking(&deleted)
        );
    }

    async fn serve(&self, form: Form, deleted: &Notify) {
        let (events, mut inbox) = mpsc::channel(16);
        let attend = async {
            let (mut open, mut listed) = (HashMap::new(), HashSet::new());
            let metadata = |raw: &RawValue| {
                serde_json::from_str(raw.get()).ok().map(|Named { metadata }| metadata)
            };
            while let Some(((), event)) = inbox.recv().await {
                match event {
                    Event::Item(raw) | Event::Added(raw) => {
                        let Some(metadata) = metadata(&raw) else { continue };
                        listed.insert(metadata.uid.clone());
                        open.entry(metadata.uid.clone()).or_insert_with(|| {
                            let attending = self.clone().attend(form, metadata, raw);
                            AbortOnDropHandle::new(tokio::spawn(attending))
                        });
                    }
                    Event::Deleted(raw) => {
                        let Some(Metadata { uid, .. }) = metadata(&raw) else { continue };
                        listed.remove(&uid);
                        open.remove(&uid);
                        if form == Form::BreakGlass {
                            deleted.notify_one();
                        }
                    }
                    Event::Listing => listed.clear(),
                    Event::Listed(_) => open.retain(|uid, _| listed.contains(uid)),
                    Event::Failed(error) => debug!(%form, %error, "failed to watch the requests"),
                    Event::Modified(_) | Event::Resumed => {}
                }
            }
        };
        tokio::join!(follow(self.api.clone(), form.within(&self.namespace), (), events), attend);
    }

    async fn attend(self, form: Form, metadata: Metadata, raw: Box<RawValue>) {
        let path = form.within(&self.namespace).path_of(&metadata.name);
        let created = metadata.creation_timestamp.unwrap_or_else(Timestamp::now);
        let age =
            || Duration::try_from(Timestamp::now().duration_since(created)).unwrap_or_default();
        let (petition, answered) =
            read(form, &raw, created).unwrap_or_else(|error| (Err(error.to_string()), None));
        drop(raw);
        let holder =
            petition.as_ref().ok().map(|it| (it.stack.clone(), it.requester.username.clone()));
        let answer = if let Some(answer) = answered {
            answer
        } else {
            let answer = match petition {
                Err(cause) => Answer::refused(format!("failed to read the request: {cause}")),
                Ok(_) if age() > STALE_AFTER => {
                    Answer::refused("the request expired before a server saw it".to_owned())
                }
                Ok(petition) => self.answer(petition).await,
            };
            let patch = json!({"metadata": {"uid": metadata.uid}, "status": answer});
            let status = format!("{path}/status");
            persist("answer", || self.api.merge(&status, &patch)).await;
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
        persist("remove", || self.api.delete(&path)).await;
    }

    /// Whether the user's grant is still the one that ends at `until`, or may be. To remove its
    /// `BreakGlass` would end it.
    async fn is_granted(&self, stack: &str, user: &str, until: Timestamp) -> bool {
        let (roster, is_early) = (self.roster.borrow().clone(), Timestamp::now() < until);
        let Some(Guarded { ledger, .. }) = roster.guarded.get(stack) else {
            return is_early && (!roster.is_complete || roster.has(stack));
        };
        if ledger.sync().await.is_err() {
            return is_early;
        }
        ledger
            .state()
            .summary
            .grant(user, Timestamp::now())
            .is_some_and(|grant| grant.until == until)
    }

    /// Keeps the ledgers true for their readers. The gate looks for itself before it honours a grant.
    async fn keep_revoking(&self, deleted: &Notify) {
        loop {
            let roster = self.roster.borrow().clone();
            for guarded in roster.guarded.values() {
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

    async fn answer(&self, petition: Petition) -> Answer {
        let (stack, user) = (petition.stack.clone(), petition.requester.username.clone());
        let answer = match timeout(DEADLINE, self.carry_out(petition)).await {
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

    async fn carry_out(&self, petition: Petition) -> Result<Answer, Answer> {
        let name = &petition.stack;
        let roster = self.current_roster(name).await?;
        let guarded = roster.guarded.get(name).ok_or_else(|| {
            Answer::refused(format!("stack {name} is invalid, and is not guarded"))
        })?;
        let revoked = end_lapsed_grant(&self.api, guarded, &petition.requester.username).await;
        revoked.map_err(|error| Answer::failed(format!("failed to check your grant: {error}")))?;
        if let Some(answer) = on_call::admit(self, guarded, &petition).await? {
            return Ok(answer);
        }
        if let Wish::Images(wanted) = &petition.wish {
            return hand_over(&Store::new(&self.api, &self.namespace), name, wanted).await;
        }

        let (user, wish) = (petition.requester.username, petition.wish);
        let adopted = match &wish {
            Wish::Record(Action::Adopt { objects }) => objects.as_slice(),
            _ => &[],
        };
        let rivals = adopted.iter().flat_map(|(id, _)| roster.rivals(&guarded.stack, id));
        let rivals: BTreeSet<_> = rivals.map(|rival| rival.stack.name.as_str()).collect();
        let is_adoption = !adopted.is_empty();

        let answer = self.mailboxes.send(name, Task::Request { user, wish }).await;
        let mut answer = answer.ok_or_else(|| {
            Answer::failed(format!("the watcher of stack {name} was interrupted. Try again"))
        })?;
        if answer.result != Resolution::Done {
            return Err(answer);
        }
        if answer.message.is_empty() {
            answer.message = tally(is_adoption, name, &answer);
        }
        for rival in rivals {
            // A rival's trouble must not become this stack's. Its next sighting does the same.
            drop(timeout(DEADLINE / 9, self.mailboxes.send(rival, Task::GiveWay)).await);
        }
        if is_adoption {
            answer.warning = self.until_matched(guarded).await;
        }
        sleep(GRACE).await;
        Ok(answer)
    }

    /// A roster that has the stack's spec as it is now, and so the deployers of now.
    async fn current_roster(&self, name: &str) -> Result<Arc<Roster>, Answer> {
        let path = Resource::STACK.within(None).path_of(name);
        loop {
            let stack = self.api.get(&path).await;
            let stack = stack.map_err(|e| Answer::failed(format!("failed to read the stack: {e}")));
            let Named { metadata } =
                stack?.ok_or_else(|| Answer::refused(format!("there is no stack {name}")))?;
            let roster = self.roster.borrow().clone();
            if roster.is_current(&metadata) {
                return Ok(roster);
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Returns once the canary has met rules that match all that the stack owns, or says why it
    /// never will.
    async fn until_matched(&self, Guarded { stack, ledger }: &Guarded) -> Option<String> {
        loop {
            let wanted = Reach::of(&ledger.state(), MOST_PINS);
            let met = self.enforcement.borrow().met.clone();
            if met.is_disabled(&stack.name) {
                return Some("The gate is off for this stack. Run `driftgate enable`.".to_owned());
            }
            let reach = met.stacks.get(&stack.name).filter(|(uid, revision, reach)| {
                (*uid == stack.uid && *revision >= stack.revision)
                    && wanted.custom_kinds.is_subset(&reach.custom_kinds)
                    && (wanted.pins.is_subset(&reach.pins)
                        || (reach.is_full && reach.pins.iter().le(wanted.pins.iter())))
            });
            if let Some((_, _, reach)) = reach {
                return reach.shortfall(&ledger.state());
            }
            sleep(Duration::from_millis(25)).await;
        }
    }
}

/// What an object asks, or why that cannot be told, and its answer if it has one.
fn read(
    form: Form,
    raw: &RawValue,
    created: Timestamp,
) -> serde_json::Result<(Result<Petition, String>, Option<Answer>)> {
    Ok(match form {
        Form::StackRequest => {
            let StackRequest { spec, status, .. } = serde_json::from_str(raw.get())?;
            (Petition::of_request(spec), status)
        }
        Form::BreakGlass => {
            let BreakGlass { spec, status, .. } = serde_json::from_str(raw.get())?;
            (Petition::of_grant(spec, created), status)
        }
    })
}

/// Tries until it works. The request's deletion ends the task that this runs in.
async fn persist<T, F>(verb: &str, attempt: impl Fn() -> F)
where
    F: Future<Output = Result<T, ApiError>>,
{
    for failures in 0.. {
        match attempt().await.map(drop) {
            Err(error) if !error.is_not_found() => {
                if failures == 0 {
                    warn!(%error, "failed to {verb} a request");
                }
                back_off(failures).await;
            }
            _ => return,
        }
    }
}
