//! Flux. Its controllers label each object with the Kustomization or Helm release that made it.

use std::sync::LazyLock;

use super::{Profile, StateBackend, globs};
use crate::object::Object;

pub static PROFILE: Profile = Profile {
    title: "Flux",
    managers: LazyLock::new(|| globs(&["kustomize-controller", "helm-controller"])),
    keeps_state: false,
    backend: StateBackend::UNKNOWN,
    patches: false,
    stamps_by_default: true,
    never_stamped: &[],
    echoes: None,
    borrows: |_, _| false,
    is_from_elsewhere: |_, _| false,
    mark,
    deploy_command: |_| Some("git push".to_owned()),
};

fn mark(object: &Object) -> Option<String> {
    ["kustomize", "helm"].iter().find_map(|controller| {
        let label = |name| object.label(&format!("{controller}.toolkit.fluxcd.io/{name}"));
        Some(format!("{}/{}", label("namespace")?, label("name")?))
    })
}
