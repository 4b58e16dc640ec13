//! Read-only queries on the view.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{LedgerView, TrackedObject, hash};
use crate::api::{Deploy, Operation, Ownership, Seq};
use crate::ledger::{Intent, ObjectStatus};
use crate::object::{GroupKind, ObjectKey, ObjectRef, ResourceVersion, Uid};

impl LedgerView {
    pub fn known(&self, uid: &Uid) -> Option<&TrackedObject> {
        self.objects.get(uid).map(Box::as_ref)
    }

    pub fn objects(&self) -> impl Iterator<Item = &TrackedObject> {
        self.objects.values().map(Box::as_ref)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Arc<Intent>> {
        self.pending.values()
    }

    pub fn pending_for(&self, uid: &Uid) -> impl DoubleEndedIterator<Item = &Arc<Intent>> {
        let seqs = self.index.pending.range((uid.clone(), Seq(0))..=(uid.clone(), Seq(u64::MAX)));
        seqs.filter_map(|(_, seq)| self.pending.get(seq))
    }

    /// The ownership of an object that is stored at `version`. A pending intent counts if the
    /// object is past the intent's base version, because its write has then most likely been
    /// stored.
    pub fn ownership(&self, uid: &Uid, version: ResourceVersion) -> Option<&Ownership> {
        let mut passed = self.pending_for(uid).rev().filter(|i| i.evidence.base < version);
        let claimed = passed.find_map(|intent| intent.ownership.as_ref());
        claimed.or_else(|| self.known(uid)?.record.ownership()).filter(|o| !o.is_spent())
    }

    /// Whether this stack alone owns the object, counting pending intents.
    pub fn is_certain_of(&self, uid: &Uid) -> bool {
        self.ownership(uid, ResourceVersion(u64::MAX)).is_some_and(Ownership::is_certain)
    }

    pub fn is_released(&self, uid: &Uid) -> bool {
        self.known(uid).is_some_and(|known| known.record.status == ObjectStatus::Released)
    }

    /// The latest object to have held a name.
    pub fn holder_of(&self, name: ObjectKey<'_>) -> Option<&TrackedObject> {
        let known = self.known(self.index.names.get(&hash(name))?)?;
        (known.record.object.key() == name).then_some(known)
    }

    /// Whether a deploy of this stack has written an object with this mark.
    pub fn has_mark(&self, mark: &str) -> bool {
        self.index.marks.contains(mark)
    }

    pub fn owned_count(&self) -> usize {
        self.index.owned
    }

    /// Every object that is owned or about to be, and is not being deleted.
    pub fn owned(&self) -> impl Iterator<Item = (&ObjectRef, &Ownership)> {
        let is_leaving = |uid| {
            let latest = self.pending_for(uid).next_back();
            latest.is_some_and(|intent| intent.write.operation == Operation::Delete)
        };
        let settled = self.objects().map(|known| &known.record).filter(|t| !t.deleting);
        let settled = settled.filter_map(|record| Some((&record.object, record.ownership()?)));
        let coming = self.pending().filter(|intent| self.known(&intent.write.object.uid).is_none());
        let coming = coming.filter_map(|i| Some((&i.write.object, i.ownership.as_ref()?)));
        settled.chain(coming).filter(move |(object, _)| !is_leaving(&object.uid))
    }

    /// The kinds of the objects that are known to exist, or that have pending intents.
    pub fn kinds(&self) -> BTreeSet<GroupKind> {
        let held = self.index.kinds.iter().filter(|(_, count)| **count > 0);
        let pending = self.pending().map(|intent| intent.write.object.group_kind());
        held.map(|(kind, _)| kind.clone()).chain(pending).collect()
    }

    /// The owned objects that the webhook can match only by uid.
    pub fn pinned(&self) -> BTreeSet<&Uid> {
        let pending = self.pending().filter(|intent| intent.pinned);
        self.index.pinned.iter().chain(pending.map(|intent| &intent.write.object.uid)).collect()
    }

    /// The deploy number that a deployer's change gets if it is made at `now`.
    pub fn deploy_at(&self, now: Timestamp, quiet_spell: Duration) -> Deploy {
        let is_recent = |last: Timestamp| last.checked_add(quiet_spell).is_ok_and(|end| now < end);
        match &self.summary.run {
            Some(run) => run.deploy,
            None if self.summary.deploying.is_some_and(is_recent) => self.summary.deploy,
            None => self.summary.deploy.next(),
        }
    }

    /// The seq up to which every entry is settled.
    pub fn settled_through(&self) -> Seq {
        self.pending.keys().next().map_or(self.summary.seq, |first| Seq(first.0.saturating_sub(1)))
    }

    /// The objects with changes that nobody has acknowledged.
    pub fn lagging(&self) -> impl Iterator<Item = &TrackedObject> {
        self.objects().filter(|known| known.lag > self.summary.acknowledged)
    }

    pub fn lagging_count(&self) -> usize {
        self.index.lagging
    }

    /// Whether an unacknowledged change belongs to none of the objects that the view lists.
    pub fn is_in_doubt(&self) -> bool {
        self.summary.doubt > self.summary.acknowledged
    }
}
