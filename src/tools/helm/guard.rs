//! What the gate must know of Helm, whether it is the stack's tool or runs inside another tool.

use serde::Deserialize;
use serde_json::Value;

use super::revision::unpack;
use super::{PROFILE, RELEASE_PREFIX, mark};
use crate::api::Stack;
use crate::object::{FieldPath, FieldSet, Object, ObjectRef};
use crate::tools;

/// The annotation that lists the events on which a hook runs.
pub const HOOK: &str = "helm.sh/hook";
pub const PRE_DELETE: &str = "pre-delete";
/// By convention, a chart sets this label to the name of its release.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The annotations that name an object's release: its namespace, and its name.
pub const RELEASE_ANNOTATIONS: [&str; 2] = [super::RELEASE_NAMESPACE, super::RELEASE_NAME];
/// The kinds in which Helm stores releases.
pub const RECORD_KINDS: [&str; 2] = ["Secret", "ConfigMap"];

/// The release that the object's annotations name, as `NAMESPACE/NAME`.
pub fn release_of(object: &Object) -> Option<String> {
    mark(object)
}

/// The same, if those annotations are among the tool's own `fields`.
pub fn declared_release(object: &Object, fields: &FieldSet) -> Option<String> {
    let is_declared = |name: &&str| fields.overlaps(&FieldPath::annotation(name));
    mark(object).filter(|_| RELEASE_ANNOTATIONS.iter().all(is_declared))
}

/// The release of which this object holds a revision.
pub fn release_in_record(id: &ObjectRef) -> Option<String> {
    let (name, _revision) = id.name.strip_prefix(RELEASE_PREFIX)?.rsplit_once(".v")?;
    let namespace = id.namespace.as_ref().filter(|_| RECORD_KINDS.iter().any(|k| id.is("", k)))?;
    Some(format!("{namespace}/{name}"))
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation(HOOK).is_some()
}

pub fn runs_on(object: &Object, event: &str) -> bool {
    object.annotation(HOOK).is_some_and(|events| events.split(',').any(|e| e.trim() == event))
}

pub fn is_test(object: &Object) -> bool {
    runs_on(object, "test") || runs_on(object, "test-success")
}

/// The release that a hook's labels name. Helm itself does not mark a hook.
pub fn release_of_hook(object: &Object) -> Option<String> {
    let name = object.label(INSTANCE_LABEL).or_else(|| object.label("release"));
    Some(format!("{}/{}", object.id.namespace.as_ref()?, name.filter(|_| is_hook(object))?))
}

/// Whether the revision in a release's `record` has a hook of this kind and name.
pub fn has_hook(record: &Value, id: &ObjectRef) -> bool {
    #[derive(Deserialize)]
    struct Revision {
        hooks: Option<Vec<Hook>>,
    }
    #[derive(Deserialize)]
    struct Hook {
        kind: String,
        name: String,
    }
    let hooks = unpack(record).ok().and_then(|Revision { hooks }| hooks);
    hooks.into_iter().flatten().any(|hook| hook.kind == id.kind && hook.name == id.name)
}

/// Whether Helm writes as this field manager when it runs inside another tool.
pub fn is_embedded_helm(manager: &str) -> bool {
    ["terraform-provider-helm", "pulumi-resource-kubernetes"]
        .iter()
        .any(|it| manager.starts_with(it))
}

/// Whether the stack's tool wrote the object through Helm alone.
pub fn is_written_by_helm(stack: &Stack, object: &Object) -> bool {
    // Before version 4, Pulumi wrote its own resources under its plugin's name too, with this label.
    let is_pulumis = object.label("app.kubernetes.io/managed-by") == Some("pulumi");
    let is_helm = |name: &str| {
        PROFILE.managers.iter().any(|glob| glob.matches(name))
            || (is_embedded_helm(name) && !is_pulumis)
    };
    let mut names = object.managed.iter().map(|entry| entry.name.as_str());
    let mut names = names.by_ref().filter(|name| tools::is_tool(stack, name)).peekable();
    names.peek().is_some() && names.all(is_helm)
}

/// Whether Helm created the object and will never update it: a hook, or a file of `crds/`.
pub fn is_unmanaged(stack: &Stack, object: &Object) -> bool {
    (object.id.is_crd() || is_hook(object))
        && mark(object).is_none()
        && is_written_by_helm(stack, object)
}
