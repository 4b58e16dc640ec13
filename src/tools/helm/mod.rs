//! Helm. It writes under the name of its binary, and annotates each object with its release.

mod advice;
mod amend;
mod command;
mod drive;
pub mod guard;
mod history;
mod label;
mod manifest;
mod release;
mod revision;
pub mod secret;
mod state;
mod undo;

use std::sync::LazyLock;

pub(super) use self::advice::distinct;
pub use self::advice::{Lagging, OBJECTS, advise, is_held};
pub use self::command::Invocation;
pub use self::drive::driver;
pub use self::history::History;
pub use self::release::Release;
pub use self::revision::is_stuck;
pub use self::state::{from_secrets, read};
pub use self::undo::Undo;
use super::{Profile, StateBackend, globs};
use crate::api::Stack;
use crate::object::{Object, ObjectRef, Uid, shell_word};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// How the names of the Secrets or ConfigMaps that hold releases begin.
pub const RELEASE_PREFIX: &str = "sh.helm.release.v1.";

pub static PROFILE: Profile = Profile {
    title: "Helm",
    managers: LazyLock::new(|| globs(&["helm", "helm.exe", "helm3", "helm4"])),
    keeps_state: true,
    backend: StateBackend {
        is_releases: true,
        // It names all that it is about to create, and keeps no record of hooks, CRDs or namespaces.
        may_have_let_go: |_, _, _| true,
        ..StateBackend::UNKNOWN
    },
    patches: false,
    stamps_by_default: true,
    never_stamped: &[],
    echoes: None,
    borrows: |_, _| false,
    is_from_elsewhere,
    mark,
    deploy_command,
};

fn mark(object: &Object) -> Option<String> {
    let namespace = object.annotation(RELEASE_NAMESPACE)?;
    Some(format!("{namespace}/{}", object.annotation(RELEASE_NAME)?))
}

fn deploy_command(mark: Option<&str>) -> Option<String> {
    let (namespace, release) = mark?.split_once('/')?;
    Some(format!(
        "helm upgrade {} CHART --namespace {}",
        shell_word(release),
        shell_word(namespace)
    ))
}

pub fn record_name(release: &str, revision: u64) -> String {
    format!("{RELEASE_PREFIX}{release}.v{revision}")
}

pub(super) fn secret(namespace: &str, name: String) -> ObjectRef {
    let (api_version, kind) = ("v1".to_owned(), "Secret".to_owned());
    ObjectRef {
        api_version,
        kind,
        namespace: Some(namespace.to_owned()),
        name,
        uid: Uid::default(),
    }
}

pub fn is_part_of_a_release(object: &Object) -> bool {
    // Hooks carry no release annotation.
    mark(object).is_some() || object.annotation("helm.sh/hook").is_some()
}

pub fn is_release_record(object: &Object) -> bool {
    object.id.group().is_empty() && object.id.name.starts_with(RELEASE_PREFIX)
}

/// Every release in the cluster writes as `helm`, so a cluster-scoped object goes with its release.
fn is_from_elsewhere(stack: &Stack, object: &Object) -> bool {
    let release_namespace = object.annotation(RELEASE_NAMESPACE);
    object.id.namespace.is_none()
        && !object.id.is_namespace()
        && release_namespace.is_some_and(|namespace| !stack.covers_namespace(namespace))
}

#[cfg(test)]
mod tests;
