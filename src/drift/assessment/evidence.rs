//! What the ledger has to say about each object.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools as _;

use super::Live;
use crate::api::{Operation, Ownership, Stack, Via};
use crate::ledger::{Entry, EntryOperation, History, LedgerView, Outcome};
use crate::object::{Change, FieldPath, Object, ObjectKey, ObjectRef};
use crate::tools;
use crate::tools::state::ToolState;

pub struct Evidence<'a> {
    pub stack: &'a Stack,
    pub ledger: &'a LedgerView,
    /// The one Helm release that is in question, if not the whole stack.
    pub release: Option<&'a str>,
    /// The entries that landed or may have, oldest first, whichever uid held the name.
    pub by_name: HashMap<ObjectKey<'a>, Vec<&'a Entry>>,
}

/// A state, and all that it is compared with.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub evidence: &'a Evidence<'a>,
    pub state: &'a ToolState,
    pub live: &'a Live,
}

impl<'a> Evidence<'a> {
    pub fn new(stack: &'a Stack, ledger: &'a LedgerView, history: &'a History) -> Self {
        let landed = history.entries.values().filter(|entry| entry.outcome != Outcome::Aborted);
        let by_name = landed.filter_map(|entry| Some((entry.object.as_ref()?.key(), entry)));
        Self { stack, ledger, release: None, by_name: by_name.into_group_map() }
    }

    /// Whether anything but a deploy may have changed an object since the last acknowledgement.
    pub fn has_outside_changes(&self) -> bool {
        let mut entries = self.by_name.values().flatten();
        self.ledger.is_in_doubt()
            || entries.any(|entry| self.is_unacknowledged(entry) && entry.via != Via::Deploy)
    }

    pub(super) fn of_name(&self, id: &ObjectRef) -> Vec<&'a Entry> {
        let by_name: &HashMap<ObjectKey<'_>, Vec<&'a Entry>> = &self.by_name;
        by_name.get(&id.key()).cloned().unwrap_or_default()
    }

    pub(super) fn of_uid(&self, id: &ObjectRef) -> Vec<&'a Entry> {
        let mut entries = self.of_name(id);
        entries.retain(|entry| entry.object.as_ref().is_some_and(|object| object.uid == id.uid));
        entries
    }

    /// If the last change to the name that counts undid a deploy, when that deploy first changed it.
    pub(super) fn undone(&self, id: &ObjectRef) -> Option<jiff::Timestamp> {
        let entries = self.of_name(id);
        let last =
            entries.iter().rfind(|entry| !entry.exempt).filter(|it| it.via == Via::Rollback)?;
        entries.iter().find(|entry| entry.deploy == last.deploy).map(|entry| entry.time)
    }

    pub(super) fn ownership(&self, object: &Object) -> Option<&'a Ownership> {
        self.ledger.ownership(&object.id.uid, object.version)
    }

    pub(super) fn owned(&self) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.ledger.owned().map(|(id, _)| id)
    }

    /// The entry that created this very object.
    pub(super) fn creation(&self, id: &ObjectRef) -> Option<&'a Entry> {
        self.of_uid(id).into_iter().find(|entry| is(entry, Operation::Create))
    }

    pub(super) fn is_unacknowledged(&self, entry: &Entry) -> bool {
        !entry.exempt && entry.seq > self.ledger.summary.acknowledged
    }

    /// The tool's own write may have gone round the gate, and so be observed.
    pub(super) fn is_by_tool(&self, entry: &Entry) -> bool {
        match entry.via {
            Via::Deploy | Via::Rollback => true,
            Via::Observed => {
                entry.manager.as_ref().is_some_and(|name| tools::is_tool(self.stack, name))
            }
            _ => false,
        }
    }
}

pub(super) fn is(entry: &Entry, operation: Operation) -> bool {
    entry.operation == EntryOperation::Write(operation)
}

/// Whether an update changed `path`.
pub(super) fn touches(entry: &Entry, path: &FieldPath) -> bool {
    // Moving a list's items changes nothing inside them.
    let is_at = |change: &Change| {
        if change.is_reordering() { path.covers(&change.path) } else { change.path.meets(path) }
    };
    is(entry, Operation::Update) && entry.changes.iter().any(is_at)
}

/// Whether an entry may have changed more than it lists.
pub(super) fn is_incomplete(entry: &Entry) -> bool {
    is(entry, Operation::Update) && (entry.truncated || entry.before_unknown)
}

/// What a run of updates comes to: each path's first value and its last, where they differ.
pub(super) fn net_changes(entries: &[&Entry]) -> Vec<Change> {
    let mut net = BTreeMap::<&FieldPath, Change>::new();
    let updates = entries.iter().filter(|entry| is(entry, Operation::Update));
    for change in updates.flat_map(|entry| &entry.changes) {
        net.entry(&change.path).or_insert_with(|| change.clone()).after.clone_from(&change.after);
    }
    net.into_values().filter(|change| change.before != change.after).collect()
}
