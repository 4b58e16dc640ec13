//! What needs what: the order of the steps, and what may not go while something else stays.

use serde_json::Value;

use super::report::Step;
use super::{Action, Hazard};
use crate::object::{Object, ObjectRef, Redactor};

/// What workloads name, and cannot start without.
const CONFIG: [&str; 4] = ["ConfigMap", "PersistentVolumeClaim", "Secret", "ServiceAccount"];

/// An object comes after those of a lower rank, and goes before them.
fn rank(id: &ObjectRef) -> i8 {
    match (id.group(), id.kind.as_str()) {
        ("", "Namespace") => 0,
        ("apiextensions.k8s.io", _) => 1,
        ("", "LimitRange" | "PersistentVolume" | "ResourceQuota" | "ServiceAccount")
        | ("rbac.authorization.k8s.io", "ClusterRole" | "Role")
        | ("node.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io", _) => 2,
        ("", "ConfigMap" | "PersistentVolumeClaim" | "Secret" | "Service")
        | ("rbac.authorization.k8s.io", _) => 3,
        ("" | "apps" | "batch", _) => 4,
        // These send requests to workloads, and fail them while those are away.
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 6,
        _ => 5,
    }
}

/// Takes the steps in the deploy's order. Within a rank they are taken in the opposite one.
pub fn sort(steps: &mut [Step]) {
    steps.reverse();
    steps.sort_by_key(|step| match step.action {
        Action::Remove => (true, -rank(&step.object)),
        _ => (false, rank(&step.object)),
    });
}

/// What the action risks, and the same in words.
pub fn hazard(action: Action, id: &ObjectRef) -> Option<(Hazard, &'static str)> {
    let deletes = matches!(action, Action::Remove | Action::Replace);
    let creates = matches!(action, Action::Restore | Action::Replace);
    match (id.group(), id.kind.as_str()) {
        ("", "PersistentVolume" | "PersistentVolumeClaim") if deletes => {
            Some((Hazard::Volumes, "its data may go too; --include volumes deletes it"))
        }
        _ if deletes && id.is_namespace() => Some((
            Hazard::Namespaces,
            "all that is in it would go too; --include namespaces deletes it",
        )),
        _ if deletes && id.is_crd() => {
            Some((Hazard::Crds, "all objects of its kind would go too; --include crds deletes it"))
        }
        _ if creates && id.runs_once() => {
            Some((Hazard::Jobs, "it would run again; --include jobs creates it"))
        }
        _ => None,
    }
}

/// Whether the object `id`, of which `content` is all or a part, may need `needed`. Any kind may
/// refer to config, so any field that ends in `name` and has its name counts.
pub fn needs(id: &ObjectRef, content: &Value, needed: &Object) -> bool {
    let is_config = needed.id.group().is_empty() && CONFIG.contains(&needed.id.kind.as_str());
    needed.holds(id)
        || (is_config && id.namespace == needed.id.namespace && names(content, &needed.id.name))
}

fn names(value: &Value, name: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| names(item, name)),
        Value::Object(map) => map.iter().any(|(key, value)| match value {
            // The name of a container is its own.
            Value::String(_) if key == "name" && map.contains_key("image") => false,
            // An entry of the ledger may hide the name.
            Value::String(text) => {
                (text == name || Redactor::hides(value)) && (key == "name" || key.ends_with("Name"))
            }
            _ => key != "metadata" && names(value, name),
        }),
        _ => false,
    }
}
