//! What an object is to be once a deploy is undone: its content, and who manages which field.
//!
//! One way serves every tool. An update under the tool's field manager writes the snapshot,
//! with what is others' to change taken from the live object. The API server credits that to an
//! `Update` entry, with which the tool's next apply would conflict. So a second write, of
//! `managedFields` alone, puts the tool's entries back as the snapshot has them.

use std::sync::Arc;

use serde_json::Value;

use super::raw::Raw;
use super::timeline::Timeline;
use crate::api::Stack;
use crate::object::{Change, FieldPath, FieldSet, Manager, Object, Redactor, Step};
use crate::tools;

pub struct Undo {
    stack: Arc<Stack>,
    pub snapshot: Raw,
    /// An earlier rollback wrote the content, and may have been interrupted before the managers.
    pub is_written: bool,
    writers: Vec<String>,
    recorded: Vec<Change>,
    /// The fields that the deploy changed, if its entries list them all.
    changed: Option<Vec<FieldPath>>,
    allowed: Vec<FieldPath>,
}

impl Undo {
    pub fn new(
        stack: &Arc<Stack>,
        timeline: &Timeline<'_>,
        snapshot: Raw,
        live: Option<&Object>,
    ) -> Self {
        // Two diffs may name a list's items differently, so a path ends where it enters one.
        let to_list = |change: &Change| {
            let steps = change.path.0.iter().take_while(|step| matches!(step, Step::Field(_)));
            FieldPath(steps.cloned().collect())
        };
        let recorded = timeline.changes();
        Self {
            stack: stack.clone(),
            snapshot,
            is_written: live.is_some_and(|live| timeline.is_undone(&live.id.uid)),
            writers: timeline.writers(),
            changed: (!timeline.is_truncated()).then(|| recorded.iter().map(to_list).collect()),
            recorded,
            allowed: timeline.allowed(),
        }
    }

    /// The field manager to write as.
    pub fn manager(&self) -> String {
        let snapshot = &self.snapshot.object;
        let listed = snapshot.managed.iter().filter(|entry| self.is_tool(&entry.name));
        let listed = listed.max_by_key(|entry| &entry.time).map(|entry| entry.name.as_str());
        let written =
            self.writers.iter().rfind(|name| tools::writes_as(&self.stack, name, snapshot));
        let usual = tools::managers(&self.stack).next().map(|name| name.as_str().replace('*', ""));
        let name = written.map(String::as_str).or(listed).map(str::to_owned).or(usual);
        name.filter(|name| !name.is_empty()).unwrap_or_else(|| "driftgate".to_owned())
    }

    pub fn is_tool(&self, manager: &str) -> bool {
        tools::is_tool(&self.stack, manager)
            || self.writers.iter().any(|name| name == manager)
            || (tools::managers(&self.stack).next().is_some()
                && tools::writes_as(&self.stack, manager, &self.snapshot.object))
    }

    /// The fields of `object` that the tool holds.
    pub fn declared(&self, object: &Object) -> FieldSet {
        let mut fields = tools::held_fields(&self.stack, object);
        let is_borrowed = |name: &str| self.is_tool(name) && !tools::is_tool(&self.stack, name);
        fields.add(&object.held_by(|entry| is_borrowed(&entry.name)));
        fields
    }

    /// The snapshot's content, with what the deploy did not do to `live` carried over.
    pub fn content(&self, live: &Object) -> Value {
        if self.is_written {
            return live.content.clone();
        }
        let snapshot = &self.snapshot.object;
        let (then, now) = (self.declared(snapshot), self.declared(live));
        let foreign = live.held_by(|entry| !self.is_tool(&entry.name));
        let lifecycle = ["finalizers", "ownerReferences"].map(|f| FieldPath::of(&["metadata", f]));
        let stays = |Change { path, after, .. }: &Change| {
            if self.changed.as_ref().is_some_and(|paths| !paths.iter().any(|p| p.meets(path))) {
                return true;
            }
            // A deploy through `/scale` is credited to a manager that the gate is not told.
            let is_as_deployed = self.recorded.iter().any(|it| {
                it.path == *path
                    && (it.after == *after || it.after.as_ref().is_some_and(Redactor::hides))
            });
            !now.overlaps(path)
                && !is_as_deployed
                && ((after.is_some() && foreign.overlaps(path))
                    || self.allowed.iter().any(|allowed| allowed.covers(path))
                    || (!then.overlaps(path) && lifecycle.iter().any(|list| list.covers(path))))
        };
        let mut content = snapshot.content.clone();
        for change in live.changes_from(snapshot).into_iter().filter(stays) {
            change.path.copy_field(&mut content, &live.content);
        }
        content
    }

    /// The `managedFields` that `live` should have once its content is written, unless it has them.
    pub fn managers(&self, live: &Raw) -> Option<Vec<Value>> {
        let is_own = |entry: &&Value| {
            entry["subresource"] != "status"
                && entry["manager"].as_str().is_some_and(|name| self.is_tool(name))
        };
        // A value that is not the snapshot's is not its managers' either.
        let mut differences = live.object.changes_from(&self.snapshot.object);
        differences.retain(|change| !change.is_reordering());
        let still_true = |entry: &Value| {
            let mut entry = entry.clone();
            let fields = entry.get_mut("fieldsV1")?;
            for change in &differences {
                change.path.remove_managed_field(fields);
            }
            fields.as_object().is_some_and(|fields| !fields.is_empty()).then_some(entry)
        };
        let (own, others): (Vec<_>, Vec<_>) = live.managers().iter().partition(is_own);
        let mut wanted: Vec<_> =
            self.snapshot.managers().iter().filter(is_own).filter_map(still_true).collect();
        let is_there = |entry: &Value| {
            own.iter().any(|o| is_same_entry(o, entry) && o["fieldsV1"] == entry["fieldsV1"])
        };
        if wanted.len() == own.len() && wanted.iter().all(is_there) {
            return None;
        }

        // What the deploy took from others, or what was created again for them, is theirs again.
        let lost = self.snapshot.managers().iter().filter(|entry| {
            !is_own(entry)
                && entry["subresource"] != "status"
                && !others.iter().any(|other| is_same_entry(other, entry))
        });
        wanted.extend(lost.filter_map(still_true));
        wanted.extend(others.into_iter().cloned());
        Some(wanted)
    }
}

fn is_same_entry(one: &Value, other: &Value) -> bool {
    ["manager", "operation", "subresource"].iter().all(|key| one[key] == other[key])
}

/// Whether nothing has happened to an object between two reads but the work of controllers,
/// operators and autoscalers, on fields that are not the tool's.
pub fn only_others_moved(then: &Object, now: &Object, is_tool: impl Fn(&str) -> bool) -> bool {
    let guarded = |entry: &Manager| is_tool(&entry.name) || Manager::is_by_hand(&entry.name);
    let (mut held, scaled) = (then.held_by(guarded), now.held_by(Manager::is_autoscaler));
    held.add(&now.held_by(guarded));
    let is_tracked = !then.managed.is_empty() && !now.managed.is_empty();
    let is_harmless = |path| is_tracked && (scaled.overlaps(path) || !held.overlaps(path));
    let changes = now.changes_from(then);
    then.id.uid == now.id.uid && changes.iter().all(|change| is_harmless(&change.path))
}
