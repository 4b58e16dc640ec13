//! Pulumi. It creates as `pulumi-kubernetes` and applies under that name plus a suffix for each
//! resource. Its Helm releases write under the name of the plugin. It marks nothing.
//!
//! Its state is a list of resources. Each has `inputs`, which the program declared, and `outputs`:
//! the object as the API server last returned it, with a copy of the inputs as `__inputs`. A plain
//! run never reads the cluster. It cuts `outputs` down to the shape of `__inputs`, lists by
//! position, and compares that with the program.

mod advise;
mod amend;
mod backend;
mod command;
mod correct;
mod document;
mod drive;
mod edit;
mod forward;
mod graph;
mod habits;
mod ignore;
mod layout;
mod locks;
mod neighbours;
mod options;
mod pending;
mod preview;
mod properties;
mod read;
mod release;
mod secrets;
mod sidecars;
mod view;

use std::sync::LazyLock;

pub use self::drive::driver;
pub use self::read::read;
use super::state_backend::Import;
use super::{Profile, StateBackend, globs};
use crate::object::{Manager, Object};

pub static PROFILE: Profile = Profile {
    title: "Pulumi",
    managers: LazyLock::new(|| globs(&["pulumi-kubernetes*", "pulumi-resource-kubernetes*"])),
    keeps_state: true,
    backend: StateBackend {
        command: Some("pulumi stack export --show-secrets"),
        advise: |state, lags, _| advise::advise(state, lags),
        import: Some(Import { correct: correct::correct, command: habits::import_command }),
        takes_over: habits::takes_over,
        // `retainOnDelete` and `state move` leave no trace, and nothing marks a neighbour's objects.
        may_have_let_go: |_, _, _| true,
        ..StateBackend::UNKNOWN
    },
    patches: true,
    stamps_by_default: true,
    never_stamped: &[],
    echoes: None,
    borrows,
    is_from_elsewhere: |_, _| false,
    mark: |_| None,
    deploy_command: |_| Some("pulumi up".to_owned()),
};

/// A program can choose the field manager of a resource.
fn borrows(manager: &str, object: &Object) -> bool {
    object.annotation("pulumi.com/patchFieldManager") == Some(manager)
        && !Manager::is_by_hand(manager)
}

#[cfg(test)]
mod tests;
