//! What a chart's own hooks did. They write as kubectl or as a program of their own, and to undo
//! that, by recording it or by handing its fields to Helm, would break what the chart set up.

use jiff::{SignedDuration, Timestamp};

use crate::api::Via;
use crate::ledger::Entry;
use crate::object::{FieldPath, Manager, Step};
use crate::tools::state::Recorded;
use crate::tools::state::align::is_zero;

/// The API server notes the time of a write to the second, and by another clock than Helm's.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

#[derive(PartialEq)]
pub(super) enum ByHook {
    No,
    Yes,
    /// The ledger did not see the write, and it is of the kind that a hook makes.
    Perhaps,
}

pub(super) fn made(recorded: &Recorded, entry: &Entry) -> bool {
    matches!(entry.via, Via::Allowed | Via::OutOfBand)
        && entry.user.as_ref().is_some_and(|user| recorded.hooks.users.contains(user))
}

/// Whether a hook set the field. `latest` is the last entry that changed it, and `writer` is the
/// first manager other than the tool that holds it.
pub(super) fn set_field<'a>(
    recorded: &Recorded,
    path: &FieldPath,
    latest: impl FnOnce() -> Option<&'a Entry>,
    writer: impl FnOnce() -> Option<&'a Manager>,
) -> ByHook {
    let hooks = &recorded.hooks;
    if hooks.users.is_empty() {
        return ByHook::No;
    }
    // A rollback puts back what was there, whoever had set it.
    let latest = latest().filter(|it| it.user.is_some() && it.via != Via::Rollback);
    if let Some(entry) = latest {
        return if made(recorded, entry) { ByHook::Yes } else { ByHook::No };
    }

    let Some(writer) = writer() else { return ByHook::No };
    let is_during = |time: Timestamp| {
        let is_in = |(from, until): &(Timestamp, Timestamp)| {
            from.duration_since(time) <= SLACK && time.duration_since(*until) <= SLACK
        };
        hooks.runs.iter().any(is_in)
    };
    let is_open = path.find(&recorded.declared).is_none_or(is_zero)
        || path.0.last() == Some(&Step::Field("caBundle".to_owned()));
    if is_for_people(writer) {
        ByHook::No
    } else if writer.time.parse().is_ok_and(is_during) {
        ByHook::Yes
    } else if is_open {
        // Helm keeps the times of a hook's run only in the revision that ran it.
        ByHook::Perhaps
    } else {
        ByHook::No
    }
}

fn is_for_people(manager: &Manager) -> bool {
    ["kubectl-edit", "k9s"].contains(&manager.name.as_str())
}
