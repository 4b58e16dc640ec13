//! Fields that a server-side apply by the tool would fail on, or would leave behind.
//!
//! Both have one cure: credit the field to the tool, whose next apply then resets or removes it.

use itertools::Itertools as _;
use serde_json::{Map, Value, json};

use super::compare::Comparison;
use crate::object::{Change, FieldPath, Manager, ObjectRef, Step};
use crate::tools::Tool;

#[derive(Debug)]
pub struct Conflict {
    pub object: ObjectRef,
    pub paths: Vec<FieldPath>,
    /// Who holds them.
    pub managers: Vec<String>,
    /// The JSON patch that hands them to the tool, if the object is still as it was read.
    pub patch: Value,
}

/// `changes` are the resource's lag, and `live` is the object whole.
pub(super) fn find(
    comparison: &Comparison<'_>,
    tool: &dyn Tool,
    changes: &[Change],
    live: impl FnOnce() -> Option<Value>,
) -> Option<Conflict> {
    let (recorded, object) = (comparison.recorded, comparison.live);
    let usual = recorded.manager.as_deref()?;
    // A release is applied under the name of the program, which no revision records.
    let own = object.managed.iter().find(|entry| entry.applies && comparison.is_tool(entry));
    let manager = own.filter(|_| tool.state_is_releases).map_or(usual, |entry| &entry.name);
    let is_in_the_way = |entry: &&Manager| {
        !comparison.is_tool(entry) && entry.subresource != "status" && !tool.takes_over(entry)
    };

    let (mut paths, mut managers) = (Vec::new(), Vec::new());
    for entry in object.managed.iter().filter(is_in_the_way) {
        let held = object.existing(&entry.fields);
        let changed = changes.iter().map(|change| &change.path);
        let mut wanted: Vec<_> = changed.filter(|path| held.overlaps(path)).cloned().collect();
        let declared = held.leaves().into_iter().filter(|leaf| {
            leaf.find(&recorded.declared)
                .is_some_and(|value| !value.is_null() && *value != json!([]))
                && !wanted.iter().any(|path| path.covers(leaf))
                && !comparison.holders(leaf).any(|holder| comparison.is_tool(holder))
                && !comparison.is_exempt(leaf)
        });
        wanted.extend(declared.collect_vec());
        if !wanted.is_empty() {
            paths.append(&mut wanted);
            managers.push(entry.name.clone());
        }
    }
    if paths.is_empty() {
        return None;
    }

    let live = live()?;
    let current = live["metadata"]["managedFields"].as_array()?;
    let entries = hand_over(current, &managers, &paths, manager, &object.id.api_version);
    // Status may change at any time, and does no harm here.
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": object.id.uid},
        {"op": "test", "path": "/metadata/managedFields", "value": current},
        {"op": "replace", "path": "/metadata/managedFields", "value": entries},
    ]);
    Some(Conflict { object: object.id.clone(), paths, managers, patch })
}

/// `managedFields`, with `paths` moved from the managers `from` to the apply entry of `to`.
fn hand_over(
    entries: &[Value],
    from: &[String],
    paths: &[FieldPath],
    to: &str,
    api_version: &str,
) -> Vec<Value> {
    let (mut entries, mut moved) = (entries.to_vec(), Map::new());
    entries.retain_mut(|entry| {
        let is_source =
            from.iter().any(|name| entry["manager"] == *name) && entry["subresource"] != "status";
        let fields = entry.get_mut("fieldsV1").and_then(Value::as_object_mut);
        let Some(fields) = fields.filter(|_| is_source) else { return true };
        for path in paths {
            move_field(fields, &mut moved, &path.0);
        }
        !fields.is_empty()
    });
    let is_target = |entry: &&mut Value| entry["manager"] == to && entry["operation"] == "Apply";
    let target = entries.iter_mut().find(is_target);
    match target.and_then(|entry| entry.get_mut("fieldsV1")?.as_object_mut()) {
        Some(fields) => merge(fields, moved),
        None => entries.push(json!({
            "manager": to,
            "operation": "Apply",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": moved,
        })),
    }
    entries
}

fn move_field(from: &mut Map<String, Value>, to: &mut Map<String, Value>, path: &[Step]) {
    let Some((step, rest)) = path.split_first() else { return };
    let is_step = |key: &&String| Step::from_managed_key(key).as_ref() == Some(step);
    let Some(key) = from.keys().find(is_step).cloned() else { return };
    let Some(Value::Object(mut below)) = from.remove(&key) else { return };
    let mut taken = Map::new();
    if rest.is_empty() || below.is_empty() {
        taken = below;
    } else {
        move_field(&mut below, &mut taken, rest);
        // A manager that kept only a map or list that it had made would keep it from going away.
        if below.keys().any(|key| key != ".") {
            from.insert(key.clone(), below.into());
        }
        if taken.is_empty() {
            return;
        }
    }
    merge(to, Map::from_iter([(key, taken.into())]));
}

fn merge(into: &mut Map<String, Value>, fields: Map<String, Value>) {
    for (key, value) in fields {
        if let (Value::Object(into), Value::Object(value)) =
            (into.entry(key).or_insert_with(|| json!({})), value)
        {
            merge(into, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::path;

    #[test]
    fn only_the_named_fields_change_hands() {
        let entry = |manager, operation, fields| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let entries = [
            entry("helm", "Apply", json!({"f:spec": {"f:paused": {}}})),
            entry("kubectl", "Update", json!({"f:spec": {"f:replicas": {}}})),
            entry("operator", "Update", json!({"f:data": {".": {}, "f:theirs": {}, "f:ours": {}}})),
        ];
        let (from, paths) = (
            ["kubectl", "operator"].map(str::to_owned),
            [path("spec.replicas"), path("data.ours")],
        );
        let expected = [
            entry(
                "helm",
                "Apply",
                json!({"f:spec": {"f:paused": {}, "f:replicas": {}}, "f:data": {"f:ours": {}}}),
            ),
            entry("operator", "Update", json!({"f:data": {".": {}, "f:theirs": {}}})),
        ];
        assert_eq!(hand_over(&entries, &from, &paths, "helm", "v1"), expected);
    }
}
