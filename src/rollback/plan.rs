//! Decides what becomes of each name that a deploy wrote. Nothing here does I/O.

use std::sync::Arc;

use serde_json::json;

use super::raw::Raw;
use super::report::Step;
use super::scope::Scope;
use super::timeline::{Case, LandedWrite, Timeline};
use super::undo::Undo;
use super::{Action, Options, Plan, Reason, Skip, order, recreate};
use crate::api::{Deploy, Operation, Stack, Via};
use crate::ledger::History;
use crate::object::{self, Change, Glob, Key, Object, Redactor};
use crate::tools;

type Refusal = (Reason, String);

pub fn make(
    stack: &Stack,
    deploy: Deploy,
    history: &History,
    cases: Vec<Case<'_>>,
    scope: &Scope,
    options: &Options,
) -> Plan {
    let (stack, mut staying) = (Arc::new(stack.clone()), Vec::new());
    let (steps, skipped) = (Vec::new(), Vec::new());
    let release = if let Scope::Release(own) = scope { Some(own.clone()) } else { None };
    let mut plan =
        Plan { stack: stack.name.clone(), deploy, release, steps, skipped, unchanged: 0 };
    for case in cases {
        let first = case.timeline.first;
        let object = case.live.as_ref().map_or(first.object, |live| &live.object.id).clone();
        let reason_to_skip = scope.reason_to_skip(&case);
        let was_deleted = case.timeline.was_deleted() && reason_to_skip.is_none();
        if let Some(snapshot) = case.snapshot.as_ref().filter(|_| was_deleted) {
            plan.skipped.extend(lost_with(&snapshot.object, first, history));
        }
        let decided = decide(&stack, &case).and_then(|step| {
            match step.as_ref().and_then(|step| order::hazard(step.action, &object)) {
                Some((hazard, risk)) if !options.include.contains(&hazard) => {
                    Err((Reason::Spared, risk.to_owned()))
                }
                _ => Ok(step),
            }
        });
        // What needs no step, or is spared whoever wrote it, leaves nothing in doubt.
        let decided = match (reason_to_skip, decided) {
            (Some((Reason::Unattributed, _)), idle @ Err((Reason::Spared, _)))
            | (_, idle @ Ok(None)) => idle,
            (reason_to_skip, decided) => reason_to_skip.map_or(decided, Err),
        };
        match decided {
            Ok(Some(step)) => plan.steps.push(step),
            Ok(None) => plan.unchanged += 1,
            Err((reason, message)) => {
                plan.skipped.push(Skip { object, reason, message });
                staying.extend(case.live.map(|live| (live.object, reason)));
            }
        }
    }

    order::sort(&mut plan.steps);
    let later = later_changes(history, deploy);
    plan.steps.retain(|step| {
        let deletes = step.action == Action::Remove
            || (step.action == Action::Replace && !is_config(&step.object));
        let Some(Raw { object: found, .. }) = step.found.as_ref().filter(|_| deletes) else {
            return true;
        };
        // A Job that is spared has run already.
        let user = staying.iter().find(|(user, reason)| {
            found.holds(&user.id)
                || (*reason != Reason::Spared && order::needs(&user.id, &user.content, found))
        });
        let user = user.map(|(user, reason)| (&user.id, *reason)).or_else(|| {
            let write = later.iter().find(|write| came_to_need(write, found))?;
            Some((write.object, Reason::ChangedSince))
        });
        let Some((user, reason)) = user else { return true };
        plan.skipped.push(Skip {
            object: step.object.clone(),
            reason: if reason == Reason::Spared { reason } else { Reason::InUse },
            message: format!("{user} stays as it is, and needs it"),
        });
        false
    });
    plan
}

fn is_config(id: &object::ObjectRef) -> bool {
    id.is("", "ConfigMap") || id.is("", "Secret") || id.is("", "ServiceAccount")
}

/// `None` if the name is as it was before the deploy.
fn decide(stack: &Arc<Stack>, case: &Case<'_>) -> Result<Option<Step>, Refusal> {
    let Case { timeline, snapshot, live: found, is_owned, .. } = case;
    let live = found.as_ref().map(|live| &live.object);
    if timeline.is_new() && live.is_none() {
        return Ok(None);
    }
    ensure_no_other_holder(stack, case)?;
    ensure_as_deployed(timeline, live, *is_owned)?;
    let writers = || timeline.writers().into_iter().map(Glob::new);
    let step = |action, undo| Step {
        object: live.map_or(timeline.first.object, |live| &live.id).clone(),
        action,
        changes: Vec::new(),
        remark: None,
        found: found.clone(),
        tool: tools::managers(stack).cloned().chain(writers()).collect(),
        undo,
    };
    if timeline.is_new() {
        return Ok(Some(step(Action::Remove, None)));
    }

    let snapshot =
        snapshot.clone().ok_or((Reason::NoImage, "it has no before-image".to_owned()))?;
    let undo = Undo::new(stack, timeline, snapshot, live);
    let Some((found, live)) = found.as_ref().zip(live).filter(|(_, live)| !live.deleting) else {
        let remark = recreate::volume(&undo.snapshot.object).map(|volume| {
            format!("it comes back empty, unless PersistentVolume {volume} was retained")
        });
        return Ok(Some(Step { remark, ..step(Action::Restore, Some(undo)) }));
    };
    let version = &undo.snapshot.object.id.api_version;
    if live.id.api_version != *version {
        let message = format!("its before-image is of {version}, which is no longer served");
        return Err((Reason::NoImage, message));
    }

    // A tool replaces what it cannot update, or so that Pods start afresh. Both hold on the way back.
    let was_replaced =
        timeline.was_deleted() && live.id.uid != undo.snapshot.object.id.uid && !undo.is_written;
    let content = if was_replaced { recreate::content(&undo) } else { undo.content(live) };
    let changes = shown(stack, live, &Object { content, ..undo.snapshot.object.clone() });
    let is_frozen = is_config(&live.id)
        && live.content["immutable"] == true
        && changes.iter().any(|c| !object::FieldPath::of(&["metadata"]).covers(&c.path));
    if was_replaced || is_frozen {
        return Ok(Some(Step { changes, ..step(Action::Replace, Some(undo)) }));
    }
    if changes.is_empty() && undo.managers(found).is_none() {
        return Ok(None);
    }
    let remark = changes.is_empty().then(|| "only its managedFields differ".to_owned());
    Ok(Some(Step { changes, remark, ..step(Action::Revert, Some(undo)) }))
}

/// Refuses what another stack holds, or may.
fn ensure_no_other_holder(stack: &Stack, case: &Case<'_>) -> Result<(), Refusal> {
    if case.is_contested || case.timeline.is_ambiguous() {
        return Err((Reason::NotOwned, "another stack has an equal claim to it".to_owned()));
    }
    // An object that the deploy only patched had its owner's stamp before, too.
    let [now, then] =
        [&case.live, &case.snapshot].map(|it| it.as_ref()?.object.stamp.stack.as_ref());
    match now.filter(|name| **name != stack.name && now != then) {
        Some(name) => Err((Reason::NotOwned, format!("stack {name} holds it"))),
        None => Ok(()),
    }
}

/// Refuses whatever is no longer as the deploy left it, or no longer this stack's to write.
fn ensure_as_deployed(
    timeline: &Timeline<'_>,
    live: Option<&Object>,
    is_owned: bool,
) -> Result<(), Refusal> {
    let changed = |message: String| Err((Reason::ChangedSince, message));
    if let Some(write) = timeline.later_foreign_write() {
        let verb = if write.operation == Operation::Delete { "deleted" } else { "changed" };
        return changed(format!("it was {verb} since, {}", write.author()));
    }
    let Some(live) = live.filter(|live| !live.deleting) else {
        let is_foreign = live.is_some_and(|live| !timeline.leads_to(&live.id.uid));
        if is_foreign || !(timeline.is_new() || timeline.ends_deleted()) {
            return changed("it was deleted since".to_owned());
        }
        return Ok(());
    };
    if !timeline.leads_to(&live.id.uid) {
        return changed("another object has taken its name".to_owned());
    }
    // An object that the tool only patched is let go with the patch, which the deploy may have removed.
    let writers = timeline.writers();
    let is_written =
        timeline.is_new() || !live.held_by(|entry| writers.contains(&entry.name)).is_empty();
    if !is_owned && is_written && !timeline.is_undone(&live.id.uid) {
        return Err((Reason::NotOwned, "the stack has let it go".to_owned()));
    }
    Ok(())
}

/// The owned objects that went with a Namespace or CRD. No webhook saw them go.
fn lost_with(container: &Object, deleted: LandedWrite<'_>, history: &History) -> Vec<Skip> {
    if !container.id.is_namespace() && !container.id.is_crd() {
        return Vec::new();
    }
    let lost = LandedWrite::all(history).filter(|write| {
        (write.entry.via, write.operation) == (Via::Observed, Operation::Delete)
            && write.entry.seq > deleted.entry.seq
            && container.holds(write.object)
    });
    let message = format!("it went with {}, and so has no before-image", container.id);
    let skip = |write: LandedWrite<'_>| Skip {
        object: write.object.clone(),
        reason: Reason::NoImage,
        message: message.clone(),
    };
    lost.map(skip).collect()
}

/// The creates and updates after the deploy's first, that were neither its own nor rolled back.
fn later_changes(history: &History, deploy: Deploy) -> Vec<LandedWrite<'_>> {
    let mut later: Vec<LandedWrite<'_>> = Vec::new();
    for write in LandedWrite::all(history).skip_while(|write| !write.is(Via::Deploy, deploy)) {
        if write.entry.via == Via::Rollback || write.operation == Operation::Delete {
            later.retain(|earlier| earlier.object.uid != write.object.uid);
        } else if write.entry.via != Via::Allowed && !write.is(Via::Deploy, deploy) {
            later.push(write);
        }
    }
    later
}

/// Whether an entry shows its object coming to need `needed`.
fn came_to_need(write: &LandedWrite<'_>, needed: &Object) -> bool {
    write.entry.changes.iter().any(|Change { path, after, .. }| {
        let field = match path.0.last() {
            Some(object::Step::Field(name)) => name.as_str(),
            _ => "",
        };
        order::needs(write.object, &json!({field: after}), needed)
    })
}

/// The changes from `live` to `wanted`, fit to be shown.
fn shown(stack: &Stack, live: &Object, wanted: &Object) -> Vec<Change> {
    let redactor = Redactor { key: &Key::blank(), paths: &stack.redact };
    let (before, after) = (redactor.content(live), redactor.content(wanted));
    let mut changes = wanted.changes_from(live);
    for change in &mut changes {
        change.path = redactor.path(&change.path);
        // Within a value that is hidden whole, the path leads nowhere.
        while change.path.find(&before).or(change.path.find(&after)).is_none() {
            change.path.0.pop();
        }
        change.before = change.path.find(&before).cloned();
        change.after = change.path.find(&after).cloned();
    }
    changes.dedup();
    changes
}
