//! Records who edits a stack, and what the holders of grants create.
//!
//! The review is answered at once. Admission comes before storage, so the record is written
//! afterwards, once the write has been seen to land.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools as _;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Gate;
use super::evaluation::live_grant;
use super::review::Review;
use crate::api::{GuardedStackSpec, Operation};
use crate::k8s::{Named, Resource};
use crate::ledger::{Creation, Record, SpecEdit, truncate_changes};
use crate::object::{Redactor, diff};
use crate::server::stack_cache::{CachedStack, StackCache};

/// How long an edit may take to show in this replica's cache.
const EDIT_DEADLINE: Duration = Duration::from_secs(10);
/// The pauses before each look for a created object.
const LOOKS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(3)];

/// Returns the work that records the write. It must be called before the review is answered.
pub fn prepare(gate: Arc<Gate>, review: Review) -> impl Future<Output = ()> {
    // A stack that is being deleted will have no ledger in a later cache. The cache itself is not
    // held, since a thousand edits would hold a thousand versions of it.
    let (id, is_edit) = (&review.attempt.stored.id, review.resource == Resource::STACK);
    let is_concerned = |CachedStack { stack, .. }: &&CachedStack| {
        if is_edit {
            return stack.uid == id.uid;
        }
        stack.covers_place(id.place()) && review.attempt.identity.is_among(&stack.break_glass)
    };
    let mut concerned =
        gate.stack_cache.borrow().guarded.values().filter(is_concerned).cloned().collect_vec();
    let time = Timestamp::now();
    async move {
        if is_edit {
            record_edit(&gate, concerned.pop(), &review, time).await;
        } else {
            for guarded in &concerned {
                record_creation(&gate, guarded, &review, time).await;
            }
        }
    }
}

async fn record_edit(
    gate: &Gate,
    before: Option<CachedStack>,
    review: &Review,
    time: Timestamp,
) -> Option<()> {
    let (attempt, revision) = (&review.attempt, review.generation);
    let (id, operation) = (&attempt.stored.id, attempt.operation);
    let sent = &attempt.result().unwrap_or(&attempt.stored).content["spec"];
    let spec: GuardedStackSpec = serde_json::from_value(sent.clone()).ok()?;
    let own = |cache: &StackCache| {
        cache.guarded.get(&id.name).filter(|it| it.stack.uid == id.uid).cloned()
    };

    let mut updates = gate.stack_cache.clone();
    let landed = updates.wait_for(|cache| match operation {
        Operation::Delete => own(cache).is_none(),
        _ => own(cache).is_some_and(|it| it.stack.revision >= revision),
    });
    let after = own(&*timeout(EDIT_DEADLINE, landed).await.ok()?.ok()?);
    let CachedStack { stack, ledger } = after.or(before)?;
    let is_this_edit = operation == Operation::Delete
        || stack.invalid.is_some()
        || json!(stack.spec) == json!(spec);
    if stack.revision == revision && !is_this_edit {
        return None;
    }

    let of = |spec: &Value| json!({"spec": spec});
    let mut changes = match operation {
        Operation::Create => diff(&json!({}), &of(sent), &[]),
        Operation::Update => diff(&of(&attempt.stored.content["spec"]), &of(sent), &[]),
        Operation::Delete => Vec::new(),
    };
    let edit = SpecEdit {
        time,
        operation,
        user: Some(attempt.identity.username.clone()),
        uid: id.uid.clone(),
        revision,
        mode: spec.mode,
        truncated: truncate_changes(&mut changes),
        changes,
        unconfirmed: !is_this_edit,
    };
    ledger.record_audit(vec![Record::Spec(edit.into())]).await;
    Some(())
}

async fn record_creation(
    gate: &Gate,
    guarded: &CachedStack,
    review: &Review,
    time: Timestamp,
) -> Option<()> {
    let (CachedStack { stack, ledger }, attempt) = (guarded, &review.attempt);
    let id = &attempt.stored.id;
    // Another replica may have recorded the grant a moment ago.
    drop(ledger.sync().await);
    let reason = live_grant(stack, &ledger.state(), &attempt.identity, time)?.reason.clone();

    let mut unconfirmed = true;
    for pause in LOOKS {
        sleep(pause).await;
        match gate.api.find(review.resource.within(id.namespace.as_deref()), &id.name).await {
            Ok(Some(Named { metadata })) if metadata.uid == id.uid => unconfirmed = false,
            // The name was taken, so the create failed.
            Ok(Some(_)) => return None,
            Ok(None) | Err(_) => continue,
        }
        break;
    }
    let is_an_entry = {
        let state = ledger.state();
        state.known(&id.uid).is_some() || state.pending_for(&id.uid).next().is_some()
    };
    if is_an_entry {
        return None;
    }
    let key = gate.key.borrow().clone();
    let content = Redactor { key: &key, paths: &stack.redact }.content(&attempt.stored);
    let mut changes = diff(&json!({}), &content, &attempt.stored.managed.sets());
    let (user, object) = (attempt.identity.username.clone(), id.clone());
    let truncated = truncate_changes(&mut changes);
    let creation = Creation { time, user, reason, object, changes, truncated, unconfirmed };
    ledger.record_audit(vec![Record::Created(creation.into())]).await;
    Some(())
}
