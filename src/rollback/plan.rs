//! Decides what becomes of each name that a deploy wrote. Nothing here does I/O.

use std::sync::Arc;

use serde_json::json;

use super::case::Case;
use super::raw::Raw;
use super::report::Step;
use super::scope::Scope;
use super::trail::{Mark, Trail};
use super::undo::Undo;
use super::{Action, Options, Plan, Reason, Skip, order, rebirth};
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
    scope: &Scope<'_>,
    options: &Options,
) -> Plan {
    let (stack, mut staying) = (Arc::new(stack.clone()), Vec::new());
    let (steps, skipped) = (Vec::new(), Vec::new());
    let release = if let Scope::Release(own) = scope { Some((*own).to_owned()) } else { None };
    let mut plan =
        Plan { stack: stack.name.clone(), deploy, release, steps, skipped, unchanged: 0 };
    for case in cases {
        let first = case.trail.first;
        let object = case.live.as_ref().map_or(first.object, |live| &live.object.id).clone();
        let doubt = scope.doubt(&case);
        let was_deleted = case.trail.was_deleted() && doubt.is_none();
        if let Some(image) = case.image.as_ref().filter(|_| was_deleted) {
            plan.skipped.extend(lost_with(&image.object, first, history));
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
        let decided = match (doubt, decided) {
            (Some((Reason::Unattributed, _)), idle @ Err((Reason::Spared, _)))
            | (_, idle @ Ok(None)) => idle,
            (doubt, decided) => doubt.map_or(decided, Err),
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
        let mut users = staying.iter().filter(|(user, reason)| {
            found.holds(&user.id)
                || (*reason != Reason::Spared && order::needs(&user.id, &user.content, found))
        });
        let user = users.next().map(|(user, reason)| (&user.id, *reason));
        let user = user.or_else(|| {
            let mark = later.iter().find(|mark| came_to_need(mark, found))?;
            Some((mark.object, Reason::ChangedSince))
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
    let Case { trail, image, live: found, is_owned, .. } = case;
    let live = found.as_ref().map(|live| &live.object);
    if trail.is_new() && live.is_none() {
        return Ok(None);
    }
    leave_to_others(stack, case)?;
    leave_alone(trail, live, *is_owned)?;
    let step = |action, undo| Step {
        object: live.map_or(trail.first.object, |live| &live.id).clone(),
        action,
        changes: Vec::new(),
        remark: None,
        found: found.clone(),
        tool: tools::managers(stack)
            .cloned()
            .chain(trail.writers().into_iter().map(Glob::new))
            .collect(),
        undo,
    };
    if trail.is_new() {
        return Ok(Some(step(Action::Remove, None)));
    }

    let image = image.clone().ok_or((Reason::NoImage, "it has no before-image".to_owned()))?;
    let undo = Undo::new(stack, trail, image, live);
    let Some((found, live)) = found.as_ref().zip(live).filter(|(_, live)| !live.deleting) else {
        let remark = rebirth::volume(&undo.image.object).map(|volume| {
            format!("it comes back empty, unless PersistentVolume {volume} was retained")
        });
        return Ok(Some(Step { remark, ..step(Action::Restore, Some(undo)) }));
    };
    let version = &undo.image.object.id.api_version;
    if live.id.api_version != *version {
        let message = format!("its before-image is of {version}, which is no longer served");
        return Err((Reason::NoImage, message));
    }

    // A tool replaces what it cannot update, or so that Pods start afresh. Both hold on the way back.
    let was_replaced =
        trail.was_deleted() && live.id.uid != undo.image.object.id.uid && !undo.is_written;
    let content = if was_replaced { rebirth::content(&undo) } else { undo.content(live) };
    let changes = shown(stack, live, &Object { content, ..undo.image.object.clone() });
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
fn leave_to_others(stack: &Stack, case: &Case<'_>) -> Result<(), Refusal> {
    if case.is_contested || case.trail.is_ambiguous() {
        return Err((Reason::NotOwned, "another stack has an equal claim to it".to_owned()));
    }
    // An object that the deploy only patched had its owner's stamp before, too.
    let [now, then] = [&case.live, &case.image].map(|it| it.as_ref()?.object.stamp.stack.as_ref());
    match now.filter(|name| **name != stack.name && now != then) {
        Some(name) => Err((Reason::NotOwned, format!("stack {name} holds it"))),
        None => Ok(()),
    }
}

/// Refuses whatever is no longer as the deploy left it, or no longer this stack's to write.
fn leave_alone(trail: &Trail<'_>, live: Option<&Object>, is_owned: bool) -> Result<(), Refusal> {
    let changed = |message: String| Err((Reason::ChangedSince, message));
    if let Some(mark) = trail.overtaken() {
        let verb = if mark.operation == Operation::Delete { "deleted" } else { "changed" };
        return changed(format!("it was {verb} since, {}", mark.author()));
    }
    let Some(live) = live.filter(|live| !live.deleting) else {
        let is_foreign = live.is_some_and(|live| !trail.leads_to(&live.id.uid));
        if is_foreign || !(trail.is_new() || trail.ends_deleted()) {
            return changed("it was deleted since".to_owned());
        }
        return Ok(());
    };
    if !trail.leads_to(&live.id.uid) {
        return changed("another object has taken its name".to_owned());
    }
    // An object that the tool only patched is let go with the patch, which the deploy may have removed.
    let writers = trail.writers();
    let is_written =
        trail.is_new() || !live.held_by(|entry| writers.contains(&entry.name)).is_empty();
    if !is_owned && is_written && !trail.is_undone(&live.id.uid) {
        return Err((Reason::NotOwned, "the stack has let it go".to_owned()));
    }
    Ok(())
}

/// The owned objects that went with a Namespace or CRD. No webhook saw them go.
fn lost_with(container: &Object, deleted: Mark<'_>, history: &History) -> Vec<Skip> {
    if !container.id.is_namespace() && !container.id.is_crd() {
        return Vec::new();
    }
    let lost = Mark::all(history).filter(|mark| {
        (mark.entry.via, mark.operation) == (Via::Observed, Operation::Delete)
            && mark.entry.seq > deleted.entry.seq
            && container.holds(mark.object)
    });
    let message = format!("it went with {}, and so has no before-image", container.id);
    let skip = |mark: Mark<'_>| Skip {
        object: mark.object.clone(),
        reason: Reason::NoImage,
        message: message.clone(),
    };
    lost.map(skip).collect()
}

/// The creates and updates after the deploy's first, that were neither its own nor rolled back.
fn later_changes(history: &History, deploy: Deploy) -> Vec<Mark<'_>> {
    let mut later: Vec<Mark<'_>> = Vec::new();
    for mark in Mark::all(history).skip_while(|mark| !mark.is(Via::Deploy, deploy)) {
        if mark.entry.via == Via::Rollback || mark.operation == Operation::Delete {
            later.retain(|earlier| earlier.object.uid != mark.object.uid);
        } else if mark.entry.via != Via::Allowed && !mark.is(Via::Deploy, deploy) {
            later.push(mark);
        }
    }
    later
}

/// Whether an entry shows its object coming to need `needed`.
fn came_to_need(mark: &Mark<'_>, needed: &Object) -> bool {
    mark.entry.changes.iter().any(|Change { path, after, .. }| {
        let field = match path.0.last() {
            Some(object::Step::Field(name)) => name.as_str(),
            _ => "",
        };
        order::needs(mark.object, &json!({field: after}), needed)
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
