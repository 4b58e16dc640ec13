//! What a resource says of its object, for comparison with the live one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secrets::Place;
use super::{edit, ignore};
use crate::object::{FieldPath, FieldSet, Object, Packed, Step, diff};
use crate::tools::state::{Recorded, Role, View};

/// What [`Recorded::held`] has beside the content.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResourceFlags {
    pub encrypted: Vec<Place>,
    /// For a patch, the fields that were its own.
    pub patched: FieldSet,
    /// Whether a pending operation names the resource.
    pub is_pending: bool,
}

impl ResourceFlags {
    pub fn of(resource: &Recorded) -> Self {
        Self::with_content(resource).0
    }

    fn with_content(resource: &Recorded) -> (Self, Value) {
        let mut held = resource.held.value();
        (Self::deserialize(&held["flags"]).unwrap_or_default(), held["content"].take())
    }

    pub fn hold(&self, content: Value) -> Packed {
        Value::from_iter([("content", content), ("flags", json!(self))]).into()
    }
}

/// Whether any of its values cannot be read.
pub fn is_encrypted(resource: &Recorded) -> bool {
    !ResourceFlags::of(resource).encrypted.is_empty()
}

pub fn path_of(place: &Place) -> FieldPath {
    FieldPath(place.iter().cloned().map(Step::Field).collect())
}

pub fn view(resource: &Recorded, live: &Object) -> View {
    let (ResourceFlags { encrypted, mut patched, .. }, mut content) =
        ResourceFlags::with_content(resource);
    let mut opaque: Vec<_> = encrypted.iter().map(path_of).collect();
    for path in &opaque {
        edit::copy(&mut content, &live.content, &path.0);
    }
    for pattern in &resource.ignored {
        ignore::mask_ignored(&mut content, &live.content, pattern);
    }
    if resource.role == Role::Patch {
        // The state has a copy of the whole object, but the rest is free to change.
        patched.add(&live.held_by(|entry| Some(&entry.name) == resource.manager.as_ref()));
        for change in diff(&content, &live.content, &live.managed.sets()) {
            if !patched.overlaps(&change.path) {
                edit::apply(&mut content, &live.content, &change);
            }
        }
        let leaves = patched.leaves();
        let own_part = |path: &FieldPath| -> Vec<_> {
            if leaves.iter().any(|leaf| leaf.covers(path)) {
                return vec![path.clone()];
            }
            leaves.iter().filter(|leaf| path.covers(leaf)).cloned().collect()
        };
        opaque = opaque.iter().flat_map(own_part).collect();
    }
    View { content, opaque }
}
