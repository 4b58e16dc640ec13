//! The part of an owned object in which a change counts, judged without knowing who made it.

use serde_json::Value;

use crate::api::{Extent, Ownership, Stack};
use crate::object::{FieldSet, Fingerprint, Key, Manager, Object};
use crate::tools;

/// What the tool declared, and what was added by hand. What controllers and operators add beside
/// that is left out, and so is what an autoscaler has taken over.
pub fn guarded_fields(stack: &Stack, ownership: &Ownership, object: &Object) -> FieldSet {
    let is_whole = ownership.extent == Extent::Whole;
    if is_whole && object.managed.is_empty() {
        return FieldSet::all_of(&object.content);
    }
    let mut guarded = ownership.declared.fields();
    guarded.add(&tools::held_fields(stack, object));
    guarded.add(&object.held_by(|entry| is_whole && Manager::is_by_hand(&entry.name)));
    for scaled in object.managed.fields_of(Manager::is_autoscaler).leaves() {
        guarded.remove(&scaled.0);
    }
    guarded
}

pub fn fingerprint(
    stack: &Stack,
    key: &Key,
    ownership: &Ownership,
    object: &Object,
) -> Fingerprint {
    let mut guarded = guarded_fields(stack, ownership, object).project(&object.content);
    let spec = guarded.get_mut("spec").and_then(Value::as_object_mut);
    let spec = spec.filter(|spec| spec.get("replicas").is_some_and(Value::is_i64));
    let replicas = spec.and_then(|spec| spec.remove("replicas")?.as_i64());
    if let Some(fields) = guarded.as_object_mut() {
        fields.retain(|_, section| section.as_object().is_none_or(|section| !section.is_empty()));
    }
    Fingerprint { digest: key.digest(&guarded), replicas }
}
