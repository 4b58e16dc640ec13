//! Selects ledger entries by object, deploy, user and time.

use jiff::Timestamp;

use crate::api::{Deploy, short_username};
use crate::ledger::{Entry, Outcome};
use crate::object::ObjectRef;

/// An entry must match every field that is set.
pub struct EntryFilter<'a> {
    /// `NAME`, `KIND/NAME`, `NAMESPACE/NAME` or `KIND/NAMESPACE/NAME`.
    pub object: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub deploy: Option<Deploy>,
    /// A username, or `NAMESPACE/NAME` for a service account.
    pub user: Option<&'a str>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub include_aborted: bool,
}

impl EntryFilter<'_> {
    pub fn matches(&self, entry: &Entry) -> bool {
        let object = entry.object.as_ref();
        let namespace = object.and_then(|object| object.namespace.as_deref());
        let is_by = |name| entry.users().any(|user| user == name || short_username(user) == name);
        (self.include_aborted || entry.outcome != Outcome::Aborted)
            && self.object.is_none_or(|text| object.is_some_and(|it| matches_object(text, it)))
            && self.namespace.is_none_or(|name| namespace == Some(name))
            && self.deploy.is_none_or(|deploy| entry.deploy == Some(deploy))
            && self.user.is_none_or(is_by)
            && self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time <= until)
    }
}

fn matches_object(text: &str, object: &ObjectRef) -> bool {
    let is_namespace = |name: &str| object.namespace.as_deref() == Some(name);
    match *text.split('/').collect::<Vec<_>>() {
        [name] => name == object.name,
        [first, name] => {
            name == object.name && (matches_kind(first, object) || is_namespace(first))
        }
        [kind, namespace, name] => {
            name == object.name && matches_kind(kind, object) && is_namespace(namespace)
        }
        _ => false,
    }
}

/// Accepts a kind as kubectl does: in any case, singular or plural, with or without its group.
fn matches_kind(text: &str, object: &ObjectRef) -> bool {
    let (text, kind) = (text.to_lowercase(), object.kind.to_lowercase());
    let (name, group) = text.split_once('.').unwrap_or((&text, object.group()));
    let plurals =
        [format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
    group == object.group() && (name == kind || plurals.iter().any(|plural| plural == name))
}
