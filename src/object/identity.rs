//! The types that identify an object: its kind, namespace, name, uid and version.

use std::fmt;

use itertools::Itertools as _;
use serde::{Deserialize, Serialize};

use super::printable;

/// An object's `metadata.uid`. An object that is deleted and created again gets a new one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uid(Box<str>);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: Into<Box<str>>> From<T> for Uid {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

/// A `resourceVersion`. The versions of one resource increase over time. Zero means that there is
/// none.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "String", into = "String")]
pub struct ResourceVersion(pub u64);

impl ResourceVersion {
    pub fn parse(text: &str) -> Self {
        Self(text.parse().unwrap_or(0))
    }
}

impl From<String> for ResourceVersion {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl From<ResourceVersion> for String {
    fn from(version: ResourceVersion) -> Self {
        version.0.to_string()
    }
}

/// An API group and kind, without a version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// The group in an `apiVersion`. That of the core group is empty.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Identifies an object by name, whatever its uid is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: Uid,
}

impl ObjectRef {
    /// The id of an object whose uid is not known.
    pub fn named(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            uid: Uid::default(),
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether `text` names this object, as `NAME`, `KIND/NAME`, `NAMESPACE/NAME` or
    /// `KIND/NAMESPACE/NAME`.
    pub fn is_named(&self, text: &str) -> bool {
        let is_in = |namespace| self.namespace.as_deref() == Some(namespace);
        match *text.split('/').collect::<Vec<_>>() {
            [name] => name == self.name,
            [first, name] => name == self.name && (self.has_kind(first) || is_in(first)),
            [kind, namespace, name] => name == self.name && self.has_kind(kind) && is_in(namespace),
            _ => false,
        }
    }

    /// Accepts a kind as kubectl does: in any case, singular or plural, with or without its group.
    fn has_kind(&self, text: &str) -> bool {
        let (text, kind) = (text.to_lowercase(), self.kind.to_lowercase());
        let (name, group) = text.split_once('.').unwrap_or((&text, self.group()));
        let plurals =
            [format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
        group == self.group() && (name == kind || plurals.iter().any(|plural| plural == name))
    }

    /// Whether it has the kind and namespace of `declared`, which may give a namespace to a kind that
    /// has none, or leave out `default`. The names are not compared.
    pub fn is_declared_as(&self, declared: &Self) -> bool {
        self.is(declared.group(), &declared.kind)
            && self.namespace.as_deref().is_none_or(|own| own == declared.namespace_or_default())
    }

    /// For a tool's name of an object or release, which may leave its namespace out.
    pub fn namespace_or_default(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// The namespace that it is in. A Namespace counts as being in itself.
    pub fn place(&self) -> Option<&str> {
        self.namespace.as_deref().or_else(|| self.is_namespace().then_some(&*self.name))
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether deleting it takes data, or other objects, with it.
    pub fn holds_data(&self) -> bool {
        self.is_namespace()
            || self.is_crd()
            || self.is("", "PersistentVolume")
            || self.is("", "PersistentVolumeClaim")
    }

    /// Whether creating the object again would run its workload again.
    pub fn runs_once(&self) -> bool {
        self.is("batch", "Job") || self.is("", "Pod")
    }

    /// Whether a CRD could define this kind: a CRD's group must hold a dot.
    pub fn may_be_custom(&self) -> bool {
        self.group().contains('.')
    }

    pub(super) fn is_built_in(&self) -> bool {
        !self.may_be_custom() || self.group().ends_with(".k8s.io")
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind { group: self.group().to_owned(), kind: self.kind.clone() }
    }

    /// `shop/web`, or only the name for an object that has no namespace.
    pub fn qualified_name(&self) -> String {
        self.namespace.iter().chain([&self.name]).join("/")
    }

    /// `Deployment/shop/web`, as commands take it.
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind, self.qualified_name())
    }

    pub fn key(&self) -> ObjectKey<'_> {
        ObjectKey {
            group: self.group(),
            kind: &self.kind,
            namespace: self.namespace.as_deref(),
            name: &self.name,
        }
    }
}

/// `Deployment shop/web`, safe to print: the names of some kinds may hold any character.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", printable(&self.kind), printable(&self.qualified_name()))
    }
}
