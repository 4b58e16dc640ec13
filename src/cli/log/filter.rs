//! Which entries to print.

use clap::Args;
use jiff::Timestamp;

use crate::api::Deploy;
use crate::cli::{values, words};
use crate::ledger::{Entry, Outcome};
use crate::object::ObjectRef;

#[derive(Args)]
pub struct Filter {
    /// Only this object: NAME, KIND/NAME or KIND/NAMESPACE/NAME
    #[arg(long)]
    object: Option<String>,
    /// Only objects in this namespace
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Only this deploy
    #[arg(long, value_name = "NUMBER")]
    deploy: Option<u64>,
    /// Only this user. A service account may be written NAMESPACE/NAME
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only from this time on: a time or a date, in UTC unless it names a zone, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::moment)]
    since: Option<Timestamp>,
    /// Only up to this time, or to the end of this date
    #[arg(long, value_name = "TIME", value_parser = values::last_moment)]
    until: Option<Timestamp>,
    /// Include writes that were allowed and never landed
    #[arg(long)]
    all: bool,
}

impl Filter {
    pub fn admits(&self, entry: &Entry) -> bool {
        let object = entry.object.as_ref();
        let is_by = |name: &String| {
            entry
                .user
                .iter()
                .chain(&entry.also_by)
                .any(|user| user == name || words::user(user) == *name)
        };
        (self.all || entry.outcome != Outcome::Aborted)
            && self
                .object
                .as_ref()
                .is_none_or(|text| object.is_some_and(|object| names(text, object)))
            && self
                .namespace
                .as_ref()
                .is_none_or(|name| object.is_some_and(|o| o.namespace.as_ref() == Some(name)))
            && self.deploy.is_none_or(|deploy| entry.deploy == Some(Deploy(deploy)))
            && self.user.as_ref().is_none_or(is_by)
            && self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time <= until)
    }
}

fn names(text: &str, object: &ObjectRef) -> bool {
    let is_namespace = |name: &str| object.namespace.as_deref() == Some(name);
    match *text.split('/').collect::<Vec<_>>() {
        [name] => name == object.name,
        [first, name] => name == object.name && (is_kind(first, object) || is_namespace(first)),
        [kind, namespace, name] => {
            name == object.name && is_kind(kind, object) && is_namespace(namespace)
        }
        _ => false,
    }
}

/// As kubectl takes it: in any case, singular or plural, with or without its group.
fn is_kind(text: &str, object: &ObjectRef) -> bool {
    let (text, kind) = (text.to_lowercase(), object.kind.to_lowercase());
    let (name, group) = text.split_once('.').unwrap_or((&text, object.group()));
    let plurals =
        [format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
    group == object.group() && (name == kind || plurals.iter().any(|plural| plural == name))
}
