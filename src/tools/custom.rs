//! Any other tool. It is known by the `fieldManagers` of its stack, or by its deployers alone.

use std::sync::LazyLock;

use super::{Profile, StateBackend};

pub static PROFILE: Profile = Profile {
    title: "its deploy tool",
    managers: LazyLock::new(Vec::new),
    keeps_state: true,
    backend: StateBackend::UNKNOWN,
    patches: false,
    stamps_by_default: true,
    never_stamped: &[],
    echoes: None,
    borrows: |_, _| false,
    is_from_elsewhere: |_, _| false,
    mark: |_| None,
    deploy_command: |_| None,
};
