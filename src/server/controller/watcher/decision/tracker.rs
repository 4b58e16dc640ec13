//! What one observation of an object adds to the ledger: settlements, observed changes, and where the
//! object now stands.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools as _;

use super::observation::{Inputs, Observation, Seen, SeenAs, Settled};
use super::settle::{self, ObjectVersion};
use super::staged::StagedRecords;
use crate::api::{Extent, Operation};
use crate::ledger::{Intent, LedgerView, ObjectRecord, ObjectStatus, Outcome, Record, Write};
use crate::object::{Key, Object, ObjectRef, Packed, Redactor, ResourceVersion, Uid};
use crate::policy::ownership::{self, Candidate};

/// Remembers the latest version of each object that is owned, released or has pending intents.
/// It is no cache: an evicted version would turn a proven outcome into an unknown one.
#[derive(Default)]
pub struct Tracker {
    seen: HashMap<Uid, Seen>,
}

impl Tracker {
    /// Whether the observation could add a record, so that the ledger must be read first.
    pub fn may_add_records(&self, key: &Key, object: &Object) -> bool {
        let seen = self.seen.get(&object.id.uid);
        object.deleting || seen.is_none_or(|seen| seen.content != key.digest(&object.content))
    }

    /// `others` are the same version of the object, read in the other API versions that intents use.
    pub fn observe(
        &mut self,
        inputs: &Inputs<'_>,
        staged: &mut StagedRecords,
        object: &Object,
        seen_as: SeenAs,
        others: &[Object],
    ) {
        let uid = &object.id.uid;
        if seen_as != SeenAs::Listed
            && self.seen.get(uid).is_some_and(|seen| seen.version >= object.version)
        {
            return;
        }
        staged.open(inputs.state, uid);
        let was_gone = staged.record(uid).is_some_and(|known| known.status == ObjectStatus::Gone);
        if was_gone && (seen_as != SeenAs::Listed || object.deleting) {
            return;
        }

        let content = inputs.key.digest(&object.content);
        let others =
            others.iter().map(|o| (o.id.api_version.clone(), inputs.key.digest(&o.content)));
        let contents = [(object.id.api_version.clone(), content)].into_iter().chain(others);
        let mut point = ObjectVersion {
            version: object.version,
            contents: contents.collect(),
            deleting: object.deleting,
            ..ObjectVersion::default()
        };
        let seen = self.seen.remove(uid);
        let is_direct = seen_as != SeenAs::Listed && seen.is_some();
        if !is_direct {
            let ownership = staged.state.ownership(uid, object.version);
            point.fingerprint =
                ownership.map(|o| ownership::fingerprint(inputs.stack, inputs.key, o, object));
        }
        let settled = settle_passed(staged, uid, seen.as_ref(), is_direct, &point);

        let mut now = Seen::new(inputs.stack, object, content);
        let is_owned =
            Observation { inputs, object, seen_as, seen, settled }.record(staged, &mut now);
        if is_owned
            || staged.state.is_released(uid)
            || staged.state.pending_for(uid).next().is_some()
        {
            self.seen.insert(uid.clone(), now);
        }
    }

    /// Whether the watch has yet to deliver versions of a followed object, up to this one.
    pub fn is_behind(&self, ledger: &LedgerView, object: &Object) -> bool {
        match self.seen.get(&object.id.uid) {
            Some(seen) => seen.version < object.version,
            None => ledger.pending_for(&object.id.uid).any(|i| i.evidence.base < object.version),
        }
    }

    /// Takes the object for certain, as it was just read. Returns whether that changed anything.
    pub fn adopt(
        &mut self,
        inputs: &Inputs<'_>,
        staged: &mut StagedRecords,
        object: &Object,
        extent: Extent,
        from: Option<&str>,
    ) -> Result<bool, ownership::AdoptionError> {
        let (stack, uid) = (inputs.stack, &object.id.uid);
        // What happened to it until now is judged by how it stood until now.
        self.observe(inputs, staged, object, SeenAs::Listed, &[]);
        let own = Candidate { stack, state: &staged.state, precedents: inputs.state };
        let ownership = ownership::adopt(own, inputs.rivals, object, extent, from)?;
        if staged.record(uid).and_then(ObjectRecord::ownership) == Some(&ownership) {
            return Ok(false);
        }
        staged.track(ObjectRecord {
            object: object.id.clone(),
            version: object.version,
            fingerprint: Some(ownership::fingerprint(stack, inputs.key, &ownership, object)),
            status: ObjectStatus::Owned(ownership),
            deleting: false,
            pinned: ownership::needs_pin(stack, object),
        });
        let redacted = Redactor { key: inputs.key, paths: &stack.redact }.content(object);
        let seen = Seen::new(stack, object, inputs.key.digest(&object.content));
        self.seen.insert(uid.clone(), Seen { redacted: Packed::new(&redacted), ..seen });
        Ok(true)
    }

    /// The object is gone: a watch said so at `version` (`is_direct`), or a list lacked it.
    pub fn observe_gone(
        &mut self,
        inputs: &Inputs<'_>,
        staged: &mut StagedRecords,
        uid: &Uid,
        version: ResourceVersion,
        is_direct: bool,
    ) {
        staged.open(inputs.state, uid);
        let seen = self.seen.remove(uid);
        if staged.record(uid).is_some_and(|known| known.status == ObjectStatus::Gone) {
            return;
        }
        let point = ObjectVersion { version, gone: true, ..ObjectVersion::default() };
        settle_passed(staged, uid, seen.as_ref(), is_direct && seen.is_some(), &point);

        let Some(known) = staged.record(uid).cloned() else { return };
        let observed = known.ownership().filter(|_| !known.deleting).map(|ownership| Write {
            ambiguous: ownership.ambiguous,
            ..Write::new(inputs.now, known.object.clone(), Operation::Delete, Vec::new())
        });
        staged.track(ObjectRecord {
            status: ObjectStatus::Gone,
            version,
            fingerprint: None,
            pinned: false,
            ..known
        });
        if let Some(write) = observed {
            staged.push(Record::Observed(Box::new(write)));
        }
    }

    /// Aborts the intents that were recorded after their object was seen to have moved on.
    pub fn abort_late(&self, ledger: &LedgerView, staged: &mut StagedRecords) {
        for uid in ledger.pending().map(|intent| &intent.write.object.uid).sorted().dedup() {
            staged.open(ledger, uid);
            let floor = floor(staged, uid, self.seen.get(uid));
            let late = staged.state.pending_for(uid).filter(|intent| is_late(intent, floor));
            let late = late.map(|intent| settle::aborted(intent)).collect_vec();
            staged.settle(late);
        }
    }
}

/// The objects that were there before a list at `version`, and that it lacks. All that the watcher
/// has recorded came before the list, even if it was in another cluster with higher versions.
pub fn vanished(
    state: &LedgerView,
    version: ResourceVersion,
    is_lacking: impl Fn(&ObjectRef) -> bool,
) -> Vec<Uid> {
    let known =
        state.objects().map(|known| &known.record).filter(|t| t.status != ObjectStatus::Gone);
    let known = known.map(|record| &record.object);
    // A create may still be on its way, but any other intent has seen its object.
    let intended = state.pending().filter(|intent| intent.write.operation != Operation::Create);
    let intended = intended.filter(|intent| intent.evidence.base <= version);
    let objects = known.chain(intended.map(|intent| &intent.write.object));
    objects.filter(|it| is_lacking(it)).map(|it| it.uid.clone()).sorted().dedup().collect()
}

/// Every intent that rests on a version below this, and could have landed, is settled already.
fn floor(staged: &StagedRecords, uid: &Uid, seen: Option<&Seen>) -> ResourceVersion {
    let recorded = staged.record(uid).map(|known| match known.status {
        ObjectStatus::Gone => ResourceVersion(u64::MAX),
        _ => known.version,
    });
    recorded.max(seen.map(|seen| seen.version)).unwrap_or_default()
}

fn is_late(intent: &Intent, floor: ResourceVersion) -> bool {
    intent.write.operation != Operation::Create && intent.evidence.base < floor
}

/// Settles the intents that rest on versions before `point`.
fn settle_passed(
    staged: &mut StagedRecords,
    uid: &Uid,
    seen: Option<&Seen>,
    is_direct: bool,
    point: &ObjectVersion,
) -> Settled {
    let floor = floor(staged, uid, seen).min(point.version);
    let passed =
        staged.state.pending_for(uid).filter(|i| point.gone || i.evidence.base < point.version);
    let (late, passed): (Vec<Arc<Intent>>, Vec<_>) =
        passed.cloned().partition(|i| is_late(i, floor));
    staged.settle(late.iter().map(|intent| settle::aborted(intent)));

    let (settlements, is_unexplained) = if is_direct {
        (settle::by_successor(&passed, point), None)
    } else {
        let known = staged.record(uid);
        let known =
            known.and_then(|known| Some((known.object.api_version.as_str(), known.fingerprint?)));
        let (settlements, is_unexplained) = settle::by_net_effect(&passed, known, point);
        (settlements, Some(is_unexplained))
    };
    let any_committed =
        settlements.iter().any(|settlement| settlement.outcome == Outcome::Committed);
    staged.settle(settlements);
    Settled { any_committed, is_unexplained }
}
