//! Pulumi's own commands, for what a corrected export cannot put right.

use super::amend::is_correctable;
use super::read::INTERRUPTED;
use super::view::{ResourceFlags, is_encrypted};
use crate::object::shell_word;
use crate::tools::state::{Advice, Lag, Recorded, Role, ToolState};

const ENCRYPTED: &str = "Some of what changed is encrypted in this state. Pass the output of \
    `pulumi stack export --show-secrets` to have it corrected too. A refresh takes in changed \
    values, but misses added fields and cannot adopt an object.";
const LOCKED: &str = "The state has pending operations, so a run was killed or is still going. \
    Once none is going, `pulumi cancel` lifts the lock that it left.";

pub fn advise(state: &ToolState, lags: &[Lag]) -> Advice {
    let uncorrected = |lag| state.resource_of(lag).filter(|own| !is_correctable(lag, own));
    let left: Vec<_> = lags.iter().map(uncorrected).collect();
    let targets = || left.iter().map(|own| own.filter(|own| is_refreshable(own)));
    let all: Vec<_> = targets().flatten().collect();

    let has_encrypted = left.iter().flatten().any(|own| is_encrypted(own));
    let is_pending = state.resources.iter().any(|own| ResourceFlags::of(own).is_pending)
        || state.remarks.iter().any(|(_, remark)| remark.starts_with(INTERRUPTED));
    let notes = [(is_pending, LOCKED), (has_encrypted, ENCRYPTED)].into_iter();
    Advice {
        fixes: targets().map(|target| target.map(|own| refresh(&[own]))).collect(),
        commands: (!all.is_empty()).then(|| refresh(&all)).into_iter().collect(),
        notes: notes.filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect(),
    }
}

/// A refresh adopts nothing, and would hide that a stuck release has to be upgraded.
pub fn is_refreshable(resource: &Recorded) -> bool {
    resource.role != Role::Creating && !resource.is_release()
}

fn refresh(resources: &[&Recorded]) -> String {
    let targets = resources.iter().map(|it| format!(" --target {}", shell_word(&it.address)));
    format!("pulumi refresh --yes{}", targets.collect::<String>())
}
