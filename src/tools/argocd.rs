//! Argo CD. It tracks an object by an annotation that starts with the name of its application, or
//! in older set-ups by a label.

use std::sync::LazyLock;

use super::{Profile, StateBackend, globs};
use crate::object::{Object, shell_word};

pub const HOOK: &str = "argocd.argoproj.io/hook";

pub static PROFILE: Profile = Profile {
    title: "Argo CD",
    managers: LazyLock::new(|| globs(&["argocd-controller", "argocd-application-controller"])),
    keeps_state: false,
    backend: StateBackend::UNKNOWN,
    patches: false,
    stamps_by_default: true,
    never_stamped: &[],
    echoes: None,
    borrows,
    is_from_elsewhere: |_, _| false,
    mark,
    deploy_command: |mark| Some(format!("argocd app sync {}", shell_word(mark?))),
};

fn mark(object: &Object) -> Option<String> {
    let tracked = object.annotation("argocd.argoproj.io/tracking-id");
    let application = tracked.and_then(|id| Some(id.split_once(':')?.0));
    // An application outside Argo CD's own namespace is written `NAMESPACE_NAME`.
    Some(application.or_else(|| object.label("app.kubernetes.io/instance"))?.replacen('_', "/", 1))
}

/// Before it takes over an object that kubectl once applied, it applies it once more as kubectl.
fn borrows(manager: &str, object: &Object) -> bool {
    manager == "kubectl-client-side-apply" && mark(object).is_some()
}
