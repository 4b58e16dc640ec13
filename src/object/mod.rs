//! Kubernetes objects as driftgate sees them. Nothing here does I/O.
//!
//! An [`Object`] is split into its identity, the API server's bookkeeping, the stamp, and its
//! *content*: all the rest. A write is a change exactly when it alters the content.

mod diff;
mod digest;
mod edit;
mod fields;
mod identity;
mod managed;
mod packed;
mod path;
mod redact;
mod sensitive;
mod stamp;
mod text;

use jiff::Timestamp;
use serde_json::{Map, Value};

pub use self::diff::{Change, diff};
pub use self::digest::{Digest, Fingerprint, Key, hex, sha256};
pub use self::fields::FieldSet;
pub use self::identity::{GroupKind, ObjectKey, ObjectRef, ResourceVersion, Uid, group_of};
pub use self::managed::{ManagedFields, Manager};
pub use self::packed::Packed;
pub use self::path::{FieldPath, PathError, Step, scalar};
pub use self::redact::Redactor;
pub use self::sensitive::{Name, is_secret_argument, secret_start};
pub use self::stamp::Stamp;
pub use self::text::{
    Glob, and_more, dns_label, first_few, is_commit, is_dns_label, mark_names, printable,
    shell_word,
};

/// Controllers use these annotations to report status, so they are not part of the content.
const SERVER_ANNOTATIONS: [&str; 4] = [
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
];

#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    #[error("failed to read the object: it has no apiVersion or no kind")]
    NoType,
    #[error("failed to read the object: it is not a JSON object")]
    NotAnObject,
    #[error("failed to read the object: it has no metadata")]
    NoMetadata,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectRef,
    pub version: ResourceVersion,
    pub created: Option<Timestamp>,
    /// Whether it has a `deletionTimestamp`.
    pub deleting: bool,
    pub stamp: Stamp,
    /// Whether `metadata.annotations` was there, which a JSON patch has to know.
    pub annotated: bool,
    pub managed: ManagedFields,
    pub content: Value,
}

impl Object {
    /// Parses an object that has its own `apiVersion` and `kind`.
    pub fn parse(value: Value) -> Result<Self, ObjectError> {
        let name = |field: &str| value.get(field)?.as_str().map(str::to_owned);
        let (api_version, kind) =
            name("apiVersion").zip(name("kind")).ok_or(ObjectError::NoType)?;
        Self::parse_as(&api_version, &kind, value)
    }

    /// Parses an object of a known type. The items of a list have no `apiVersion` or `kind`.
    pub fn parse_as(api_version: &str, kind: &str, value: Value) -> Result<Self, ObjectError> {
        let Value::Object(mut content) = value else {
            return Err(ObjectError::NotAnObject);
        };
        let Some(Value::Object(mut metadata)) = content.remove("metadata") else {
            return Err(ObjectError::NoMetadata);
        };
        for field in ["apiVersion", "kind", "status"] {
            content.remove(field);
        }

        let mut text = |field: &str| match metadata.remove(field) {
            Some(Value::String(text)) if !text.is_empty() => Some(text),
            _ => None,
        };
        let id = ObjectRef {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: text("namespace"),
            name: text("name").unwrap_or_default(),
            uid: Uid::from(text("uid").unwrap_or_default()),
        };
        let version = ResourceVersion::parse(&text("resourceVersion").unwrap_or_default());
        let created = text("creationTimestamp").and_then(|time| time.parse().ok());
        let deleting = text("deletionTimestamp").is_some();
        let managed = ManagedFields::parse(&id, metadata.get("managedFields"));

        let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
        let annotated = annotations.as_ref().is_some_and(|map| !map.is_empty());
        let stamp = annotations.map_or_else(Stamp::default, |annotations| {
            annotations.retain(|name, _| !SERVER_ANNOTATIONS.contains(&name.as_str()));
            Stamp::take(annotations)
        });

        metadata.retain(|field, value| {
            ["labels", "annotations", "finalizers", "ownerReferences"].contains(&field.as_str())
                && !is_empty_value(value)
        });
        if id.is_built_in() {
            drop_unset(&mut content);
        }
        if !metadata.is_empty() {
            content.insert("metadata".to_owned(), Value::Object(metadata));
        }

        let content = Value::Object(content);
        Ok(Self { id, version, created, deleting, stamp, annotated, managed, content })
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.content["metadata"]["labels"][name].as_str()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.content["metadata"]["annotations"][name].as_str()
    }

    /// Whether deleting this object, a Namespace or a CRD, deletes `id`.
    pub fn holds(&self, id: &ObjectRef) -> bool {
        let spec = &self.content["spec"];
        (self.id.is_namespace() && id.namespace.as_ref() == Some(&self.id.name))
            || (self.id.is_crd()
                && spec["group"] == id.group()
                && spec["names"]["kind"] == *id.kind)
    }

    pub fn has_finalizers(&self) -> bool {
        !self.content["metadata"]["finalizers"].is_null()
    }

    /// The fields that exist and that the chosen managers hold.
    pub fn held_by(&self, chosen: impl Fn(&Manager) -> bool) -> FieldSet {
        self.existing(&self.managed.fields_of(chosen))
    }

    /// The fields in `listed` that exist in the object.
    pub fn existing(&self, listed: &FieldSet) -> FieldSet {
        listed.resolve(&self.content, &self.managed.sets())
    }

    /// The changes that turn `old` into this object.
    pub fn changes_from(&self, old: &Self) -> Vec<Change> {
        let schema = [self.managed.sets(), old.managed.sets()].concat();
        diff(&old.content, &self.content, &schema)
    }
}

/// The items of a list. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether a value is null, `{}` or `[]`.
pub fn is_empty_value(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// Built-in kinds are stored as protobuf, which cannot tell `[]` from null from nothing. A webhook
/// sees the object before that round trip and a watch after it, and the two must agree.
fn drop_unset(map: &mut Map<String, Value>) {
    map.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => {
            items.iter_mut().filter_map(Value::as_object_mut).for_each(drop_unset);
            !items.is_empty()
        }
        Value::Object(inner) => {
            drop_unset(inner);
            true
        }
        _ => true,
    });
}

#[cfg(test)]
mod tests;
