//! Words drift as patches, to carry a fix that was made in the cluster into the source.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::Operation;
use crate::drift::assessment::{Cause, Finding};
use crate::ledger::{Entry, EntryOperation, Outcome};
use crate::object::{Change, FieldPath, ObjectRef, Redactor, Step};
use crate::tools::state::LagKind;

/// This is the JSON that `driftgate diff` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub object: ObjectRef,
    pub declared_in: Option<String>,
    pub deleted: bool,
    /// A strategic merge patch. `None` if no change can be written as one.
    pub patch: Option<Value>,
    /// The changes that the patch lacks: hidden values, and items of lists that have no keys.
    pub by_hand: Vec<Change>,
    /// Whether an entry was cut short, so that changes are missing.
    pub truncated: bool,
    pub entries: Vec<Cause>,
}

impl Drift {
    /// `None` for lag that the tool itself caused.
    pub fn of_finding(finding: &Finding) -> Option<Self> {
        let is_by_others = finding.entries.last().is_none_or(|it| !it.via.is_deploy_or_rollback());
        let deleted = finding.kind == LagKind::Ghost;
        (finding.kind == LagKind::Drifted || (deleted && is_by_others) || finding.is_break_glass())
            .then(|| Self::new(&finding.object, deleted, &finding.changes, finding.entries.clone()))
    }

    /// The net drift in `entries`. A field that a later deploy or rollback has set is no longer in it.
    pub fn of_entries<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<Self> {
        let mut objects =
            IndexMap::<_, (&ObjectRef, IndexMap<&FieldPath, Change>, Vec<&Entry>)>::new();
        for entry in entries.filter(|it| it.outcome != Outcome::Aborted) {
            let Some(object) = &entry.object else { continue };
            let (_, changes, causes) =
                objects.entry(object.key()).or_insert((object, IndexMap::new(), Vec::new()));
            if entry.operation != EntryOperation::Write(Operation::Update) {
                changes.clear();
                causes.clear();
            }
            for change in &entry.changes {
                let earlier = changes.shift_remove(&change.path);
                changes.retain(|path, _| !change.path.covers(path));
                let before = earlier.map_or_else(|| change.before.clone(), |it| it.before);
                if entry.is_drift() && (before != change.after || entry.before_unknown) {
                    changes.insert(&change.path, Change { before, ..change.clone() });
                }
            }
            causes.extend(entry.is_drift().then_some(entry));
        }
        let drift = objects.into_values().filter_map(|(object, changes, causes)| {
            let deleted = causes.last()?.operation == EntryOperation::Write(Operation::Delete);
            let changes: Vec<_> = changes.into_values().collect();
            let drift = Self::new(
                object,
                deleted,
                &changes,
                causes.iter().map(|it| Cause::of(it)).collect(),
            );
            Some(Self { truncated: causes.iter().any(|it| it.truncated), ..drift })
        });
        drift
            .filter(|it| it.deleted || it.truncated || it.patch.is_some() || !it.by_hand.is_empty())
            .collect()
    }

    fn new(object: &ObjectRef, deleted: bool, changes: &[Change], entries: Vec<Cause>) -> Self {
        let (mut patch, mut by_hand) = (None, Vec::new());
        for change in changes.iter().filter(|it| !deleted && !it.is_noise()) {
            let has_keys =
                change.path.0.iter().all(|it| matches!(it, Step::Field(_) | Step::Item(_)));
            let is_hidden = change.after.as_ref().is_some_and(Redactor::has_placeholder);
            if has_keys && !change.is_reordering() && !is_hidden {
                set(
                    patch.get_or_insert_with(|| header(object)),
                    &change.path.0,
                    change.after.as_ref(),
                );
            } else {
                by_hand.push(change.clone());
            }
        }
        Self {
            object: object.clone(),
            declared_in: None,
            deleted,
            patch,
            by_hand,
            truncated: false,
            entries,
        }
    }
}

fn header(ObjectRef { api_version, kind, namespace, name, .. }: &ObjectRef) -> Value {
    let mut header = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if let Some(namespace) = namespace {
        header["metadata"]["namespace"] = json!(namespace);
    }
    header
}

fn set(target: &mut Value, steps: &[Step], value: Option<&Value>) {
    match steps {
        [Step::Field(name), rest @ ..] => {
            if !target.is_object() {
                *target = json!({});
            }
            set(&mut target[name], rest, value);
        }
        [step @ Step::Item(keys), rest @ ..] => {
            let mut items = target.take().as_array().cloned().unwrap_or_default();
            let index = items
                .iter()
                .position(|item| FieldPath(vec![step.clone()]).find(&json!([item])).is_some());
            // A path holds keys as text, and only ports are numbers.
            let typed = |(key, text): &(String, String)| {
                let port =
                    text.parse::<u16>().ok().filter(|_| key.to_lowercase().ends_with("port"));
                (key.clone(), port.map_or_else(|| json!(text), Value::from))
            };
            let mut item =
                index.map_or_else(|| keys.iter().map(typed).collect(), |it| items.remove(it));
            match (rest, value) {
                ([], None) => item["$patch"] = json!("delete"),
                _ => set(&mut item, rest, value),
            }
            items.insert(index.unwrap_or(items.len()), item);
            *target = items.into();
        }
        _ => *target = value.cloned().unwrap_or_default(),
    }
}
