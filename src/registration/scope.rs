//! Which of a stack's objects its webhook can match.

use std::collections::BTreeSet;

use crate::ledger::LedgerView;
use crate::object::GroupKind;
use crate::policy::ownership;

/// Beyond this many in one stack, objects that need a pin are observed only.
pub const MAX_PINS: usize = 1000;
/// Beyond this many releases in one stack, its conditions match those of its namespaces alike.
const MAX_RELEASES: usize = 200;

/// What a stack's webhook must match that only its ledger knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatchScope {
    /// The uids of owned objects that carry neither the tool's manager nor a stamp.
    pub pins: BTreeSet<String>,
    /// Whether there is no room for another.
    pub is_full: bool,
    /// As `Kind.group`, so that deleting their CRDs is judged.
    pub custom_kinds: BTreeSet<String>,
    /// The releases that hold owned objects, so that operations on them are judged.
    pub releases: BTreeSet<String>,
}

impl MatchScope {
    /// With at most `room` pins.
    pub fn of(state: &LedgerView, room: usize) -> Self {
        let (pins, room) = (state.pinned(), room.min(MAX_PINS));
        let kinds = state.kinds().into_iter().filter(|kind| kind.group.contains('.'));
        Self {
            is_full: pins.len() >= room,
            pins: pins.into_iter().take(room).map(|uid| uid.as_str().to_owned()).collect(),
            custom_kinds: kinds.map(|kind| kind.to_string()).collect(),
            releases: ownership::releases(state).into_iter().map(str::to_owned).collect(),
        }
    }

    /// Whether it has the kinds and releases of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        other.custom_kinds.is_subset(&self.custom_kinds) && other.releases.is_subset(&self.releases)
    }

    pub fn lists_releases(&self) -> bool {
        self.releases.len() <= MAX_RELEASES
    }

    /// Says how many objects that need a pin there is no room for, if any.
    pub fn shortfall(&self, state: &LedgerView) -> Option<String> {
        let unpinned = state.pinned().len().saturating_sub(self.pins.len());
        (unpinned > 0 && self.is_full).then(|| format!("{unpinned} objects carry no mark of the tool, and are observed only until it writes them."))
    }
}

/// Whether the API server never sends writes of this kind to a webhook.
pub fn bypasses_webhooks(kind: &GroupKind) -> bool {
    kind.group == "admissionregistration.k8s.io"
}
