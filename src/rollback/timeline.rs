//! What happened to each name that a deploy wrote, as the ledger and the cluster tell it.

use itertools::Itertools as _;

use super::raw::Raw;
use crate::api::{Deploy, Operation, Via};
use crate::ledger::{Entry, EntryOperation, History, Outcome};
use crate::object::{Change, FieldPath, Object, ObjectRef, ResourceVersion, Uid};

/// A ledger entry for a write that reached the cluster, or may have.
#[derive(Clone, Copy)]
pub struct LandedWrite<'a> {
    pub entry: &'a Entry,
    pub object: &'a ObjectRef,
    pub operation: Operation,
}

impl<'a> LandedWrite<'a> {
    pub fn all(history: &'a History) -> impl Iterator<Item = Self> {
        let landed = history.entries.values().filter(|entry| entry.outcome != Outcome::Aborted);
        landed.filter_map(|entry| {
            let EntryOperation::Write(operation) = entry.operation else { return None };
            Some(Self { entry, object: entry.object.as_ref()?, operation })
        })
    }

    pub fn is(&self, via: Via, deploy: Deploy) -> bool {
        self.entry.via == via && self.entry.deploy == Some(deploy)
    }

    /// The version that the write replaced.
    pub fn base(&self) -> ResourceVersion {
        ResourceVersion(self.entry.version.0.saturating_sub(1))
    }

    /// `by alice (break-glass, entry 12)`
    pub fn author(&self) -> String {
        let Entry { seq, via, deploy, user, manager, .. } = self.entry;
        match (via, deploy, user, manager) {
            (Via::Deploy, Some(deploy), ..) => format!("by deploy {deploy} (entry {seq})"),
            (Via::Rollback, Some(deploy), ..) => {
                format!("by the rollback of deploy {deploy} (entry {seq})")
            }
            (_, _, Some(user), _) => format!("by {user} ({via}, entry {seq})"),
            (_, _, _, Some(manager)) => format!("through {manager} ({via}, entry {seq})"),
            _ => format!("({via}, entry {seq})"),
        }
    }
}

/// All that is known of one object name that the deploy wrote.
pub struct Case<'a> {
    pub timeline: Timeline<'a>,
    pub snapshot: Option<Raw>,
    pub live: Option<Raw>,
    /// Whether the ledger has the live object as the stack's.
    pub is_owned: bool,
    /// Whether another stack has come to have an equal claim to it.
    pub is_contested: bool,
}

impl Case<'_> {
    /// The live object and then the snapshot, as far as they exist.
    pub fn copies(&self) -> impl Iterator<Item = &Object> {
        self.live.iter().chain(&self.snapshot).map(|raw| &raw.object)
    }
}

pub struct Timeline<'a> {
    deploy: Deploy,
    /// The deploy's first change to the object that held the name before it, or else its create.
    pub first: LandedWrite<'a>,
    /// All that happened to the name, oldest first.
    writes: Vec<LandedWrite<'a>>,
}

impl<'a> Timeline<'a> {
    /// In the order in which the deploy came to them.
    pub fn all(history: &'a History, deploy: Deploy) -> Vec<Self> {
        let by_name = LandedWrite::all(history).into_group_map_by(|write| write.object.key());
        let timelines = by_name.into_values().filter_map(|writes| Self::new(deploy, writes));
        timelines.sorted_by_key(|timeline| timeline.first.entry.seq).collect()
    }

    fn new(deploy: Deploy, writes: Vec<LandedWrite<'a>>) -> Option<Self> {
        let own = || writes.iter().copied().filter(|write| write.is(Via::Deploy, deploy));
        let creates = || own().filter(|write| write.operation == Operation::Create);
        let on_older =
            own().filter(|write| creates().all(|new| new.object.uid != write.object.uid));
        // Entries are numbered when they are admitted, which need not be the order in which they land.
        let first = on_older.min_by_key(LandedWrite::base).or_else(|| creates().next())?;
        Some(Self { deploy, first, writes })
    }

    /// Whether the name was free before the deploy.
    pub fn is_new(&self) -> bool {
        self.first.operation == Operation::Create
    }

    pub fn is_ambiguous(&self) -> bool {
        self.own().any(|write| write.entry.ambiguous)
    }

    pub fn was_deleted(&self) -> bool {
        self.own().any(|write| write.operation == Operation::Delete)
    }

    /// Whether a deploy or a rollback, from this deploy on, set about deleting the last holder.
    pub fn ends_deleted(&self) -> bool {
        let last = self.since().rfind(|write| write.operation == Operation::Delete);
        last.is_some_and(|write| self.is_accounted_for(write))
    }

    /// Whether `uid` is the object that the deploy left, or what a rollback made in its place.
    pub fn leads_to(&self, uid: &Uid) -> bool {
        self.since().any(|write| write.object.uid == *uid && self.is_accounted_for(write))
    }

    /// Whether this deploy's rollback has written the content of `uid` already.
    pub fn is_undone(&self, uid: &Uid) -> bool {
        self.writes.iter().any(|write| {
            write.is(Via::Rollback, self.deploy)
                && write.object.uid == *uid
                && match write.operation {
                    // That the uid exists shows that it landed.
                    Operation::Create => true,
                    Operation::Update => write.entry.outcome == Outcome::Committed,
                    Operation::Delete => false,
                }
        })
    }

    /// The last change after the deploy's that a rollback must not overwrite.
    pub fn later_foreign_write(&self) -> Option<LandedWrite<'a>> {
        self.since().rfind(|write| match (write.entry.via, write.operation) {
            (Via::Allowed, Operation::Update) => false,
            (Via::Observed, Operation::Update) => !write.entry.exempt,
            // The end of an earlier holder of the name may be seen late.
            (Via::Observed, Operation::Delete) => self.leads_to(&write.object.uid),
            _ => !self.is_accounted_for(*write),
        })
    }

    /// Whether [`Self::changes`] may lack some, because an entry does not list them all.
    pub fn is_truncated(&self) -> bool {
        self.updates().any(|write| write.entry.truncated)
    }

    /// What the deploy's updates did, as far as their entries say.
    pub fn changes(&self) -> Vec<Change> {
        self.updates().flat_map(|write| write.entry.changes.clone()).collect()
    }

    /// The fields that others have changed since, as they may.
    pub fn allowed(&self) -> Vec<FieldPath> {
        let allowed = self.since().filter(|write| write.entry.via == Via::Allowed);
        allowed.flat_map(|write| &write.entry.changes).map(|change| change.path.clone()).collect()
    }

    /// The field managers that deploys have written it under, oldest first, this deploy's last.
    pub fn writers(&self) -> Vec<String> {
        let deploys = self.writes.iter().copied().filter(|write| write.entry.via == Via::Deploy);
        let names = deploys.chain(self.own()).filter_map(|write| write.entry.manager.clone());
        let mut writers = Vec::new();
        for name in names {
            writers.retain(|earlier| *earlier != name);
            writers.push(name);
        }
        writers
    }

    fn updates(&self) -> impl Iterator<Item = LandedWrite<'a>> {
        self.own().filter(|write| write.operation == Operation::Update)
    }

    fn own(&self) -> impl Iterator<Item = LandedWrite<'a>> {
        self.writes.iter().copied().filter(|write| write.is(Via::Deploy, self.deploy))
    }

    /// What landed with the deploy's first change, or after it.
    fn since(&self) -> impl DoubleEndedIterator<Item = LandedWrite<'a>> {
        let first = self.first;
        self.writes.iter().copied().filter(move |write| {
            if write.object.uid == first.object.uid && write.operation != Operation::Delete {
                write.entry.version > first.base()
            } else {
                write.entry.seq >= first.entry.seq
            }
        })
    }

    /// Whether it is the deploy's, its rollback's, or part of a later deploy that was rolled back.
    fn is_accounted_for(&self, write: LandedWrite<'_>) -> bool {
        let Entry { via, deploy, seq, .. } = write.entry;
        let Some(deploy) = deploy.filter(|deploy| *deploy >= self.deploy) else { return false };
        let undoes =
            |later: &LandedWrite<'_>| later.is(Via::Rollback, deploy) && later.entry.seq > *seq;
        *via == Via::Rollback
            || (*via == Via::Deploy && (deploy == self.deploy || self.writes.iter().any(undoes)))
    }
}
