//! The watcher's records for one batch, tried out on a copy of the objects that they concern.

use std::collections::HashSet;

use crate::ledger::{LedgerView, ObjectRecord, Record, Settlement};
use crate::object::Uid;

/// Records that are not stored yet, and the state that they will make.
#[derive(Default)]
pub struct StagedRecords {
    pub(super) state: LedgerView,
    borrowed: HashSet<Uid>,
    /// One group for each observation. A group must be stored whole or not at all.
    pub groups: Vec<Vec<Record>>,
}

impl StagedRecords {
    /// Starts the group of one object.
    pub(super) fn open(&mut self, ledger: &LedgerView, uid: &Uid) {
        if self.borrowed.insert(uid.clone()) {
            self.state.copy_object_from(ledger, uid);
        }
        if self.groups.last().is_none_or(|group| !group.is_empty()) {
            self.groups.push(Vec::new());
        }
    }

    pub(super) fn push(&mut self, record: Record) {
        self.state.apply(record.clone());
        if let Some(group) = self.groups.last_mut() {
            group.push(record);
        }
    }

    pub(super) fn settle(&mut self, settlements: impl IntoIterator<Item = Settlement>) {
        settlements.into_iter().for_each(|settlement| self.push(Record::Settled(settlement)));
    }

    pub(super) fn record(&self, uid: &Uid) -> Option<&ObjectRecord> {
        self.state.known(uid).map(|known| &known.record)
    }

    pub(super) fn track(&mut self, record: ObjectRecord) {
        // A new version alone is not worth a record: status changes all the time.
        let known = self.record(&record.object.uid);
        let is_same = known.is_some_and(|known| {
            *known == ObjectRecord { version: known.version, ..record.clone() }
        });
        if !is_same {
            self.push(Record::Object(Box::new(record)));
        }
    }
}
