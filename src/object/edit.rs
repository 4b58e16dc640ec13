//! Copies or removes the one field that a path selects.

use serde_json::{Value, json};

use super::{FieldPath, Step, is_empty_value};

impl FieldPath {
    /// Copies this field from `source` to `target`. If `source` lacks it, removes it from `target`.
    pub fn copy_field(&self, target: &mut Value, source: &Value) {
        copy_field(&self.0, target, Some(source));
    }

    /// Removes the field, and each map or list that this leaves empty.
    pub fn cut(&self, target: &mut Value) {
        copy_field(&self.0, target, None);
    }

    /// Removes the field from a `fieldsV1` tree of `managedFields`.
    pub fn remove_managed_field(&self, fields: &mut Value) {
        remove_managed_field(&self.0, fields);
    }
}

fn copy_field(steps: &[Step], target: &mut Value, source: Option<&Value>) {
    let Some((step, rest)) = steps.split_first() else {
        return *target = source.cloned().unwrap_or_default();
    };
    if let Step::Field(name) = step {
        let wanted = source.and_then(|source| source.get(name));
        if wanted.is_some() && !target.is_object() {
            *target = json!({});
        }
        let Some(map) = target.as_object_mut() else { return };
        let slot = map.entry(name).or_insert(Value::Null);
        copy_field(rest, slot, wanted);
        if is_empty_value(slot) && wanted != Some(slot) {
            map.remove(name);
        }
        return;
    }

    let position = |items: &[Value]| (0..).zip(items).position(|(i, v)| step.selects_item(i, v));
    let wanted = source.and_then(Value::as_array).and_then(|items| items.get(position(items)?));
    if wanted.is_some() && !target.is_array() {
        *target = json!([]);
    }
    let Some(items) = target.as_array_mut() else { return };
    match position(items) {
        Some(index) if wanted.is_none() && rest.is_empty() => drop(items.remove(index)),
        Some(index) => copy_field(rest, &mut items[index], wanted),
        None => items.extend(wanted.cloned()),
    }
}

fn remove_managed_field(steps: &[Step], fields: &mut Value) {
    let (Some((step, rest)), Some(map)) = (steps.split_first(), fields.as_object_mut()) else {
        return;
    };
    map.retain(|key, below| {
        if Step::from_managed_key(key).as_ref() != Some(step) {
            return true;
        }
        // An empty parent would claim its whole value, so it is removed too.
        let was_leaf = is_empty_value(below);
        remove_managed_field(rest, below);
        !rest.is_empty() && (was_leaf || !is_empty_value(below))
    });
}
