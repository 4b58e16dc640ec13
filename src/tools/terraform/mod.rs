//! Terraform and OpenTofu. Typed resources write as `HashiCorp`, `kubernetes_manifest` and the
//! patching resources as `Terraform`, and `helm_release` under the file name of its plugin.
//! `kubectl_manifest` writes as `HashiCorp` too, but applies server-side as `kubectl` by default.
//!
//! A stamp shows in every plan of a typed resource unless the provider ignores it, and fails an
//! apply of a `kubernetes_manifest` whatever is ignored.

mod additions;
mod advice;
mod amend;
mod cli;
mod document;
mod driver;
mod errored;
mod invocation;
mod kinds;
mod kubectl;
mod local;
mod lock;
mod plan;
mod remedy;
mod repair;
mod resource;
mod sensitive;
mod state;
mod typed;

use std::sync::LazyLock;

pub use self::driver::driver;
pub use self::state::read;
use super::{Profile, StateBackend, globs};
use crate::object::Object;

/// Set to `true` on the Secrets in which the `kubernetes` backend keeps states.
pub const STATE_LABEL: &str = "tfstate";

pub static PROFILE: Profile = Profile {
    title: "Terraform or OpenTofu",
    managers: LazyLock::new(|| globs(&["HashiCorp", "Terraform", "terraform-provider-*"])),
    keeps_state: true,
    backend: StateBackend {
        command: Some("terraform state pull"),
        advise: advice::advise,
        add_plan: Some(plan::add_plan),
        ..StateBackend::UNKNOWN
    },
    patches: true,
    stamps_by_default: false,
    never_stamped: &["Terraform"],
    echoes: Some("Terraform"),
    borrows: |_, _| false,
    is_from_elsewhere: |_, _| false,
    mark: |_| None,
    deploy_command: |_| Some("terraform apply".to_owned()),
};

/// A chart's CRDs and namespace carry no mark of their release, and are in no state.
pub(super) fn may_be_a_charts(object: &Object) -> bool {
    object.managed.iter().any(|entry| entry.name.starts_with("terraform-provider-helm"))
}

pub fn is_state(object: &Object) -> bool {
    object.id.is("", "Secret") && object.label(STATE_LABEL) == Some("true")
}

#[cfg(test)]
mod tests;
