//! What the ledger says happened to each name that a deploy wrote.

use std::collections::BTreeMap;

use crate::api::{Deploy, Operation, Via};
use crate::ledger::{Entry, EntryOperation, History, Outcome};
use crate::object::{Change, FieldPath, ObjectRef, ResourceVersion, Uid};

/// An entry that landed, or may have.
#[derive(Clone, Copy)]
pub struct Mark<'a> {
    pub entry: &'a Entry,
    pub object: &'a ObjectRef,
    pub operation: Operation,
}

impl<'a> Mark<'a> {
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

pub struct Trail<'a> {
    deploy: Deploy,
    /// The deploy's first change to the object that held the name before it, or else its create.
    pub first: Mark<'a>,
    /// All that happened to the name, oldest first.
    marks: Vec<Mark<'a>>,
}

impl<'a> Trail<'a> {
    /// In the order in which the deploy came to them.
    pub fn all(history: &'a History, deploy: Deploy) -> Vec<Self> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for mark in Mark::all(history) {
            names.entry(mark.object.key()).or_default().push(mark);
        }
        let mut trails: Vec<_> = names.into_values().filter_map(|m| Self::new(deploy, m)).collect();
        trails.sort_by_key(|trail| trail.first.entry.seq);
        trails
    }

    fn new(deploy: Deploy, marks: Vec<Mark<'a>>) -> Option<Self> {
        let own = || marks.iter().copied().filter(|mark| mark.is(Via::Deploy, deploy));
        let creates = || own().filter(|mark| mark.operation == Operation::Create);
        let on_older = own().filter(|mark| creates().all(|new| new.object.uid != mark.object.uid));
        // Seq is not the order of landing.
        let first = on_older.min_by_key(Mark::base).or_else(|| creates().next())?;
        Some(Self { deploy, first, marks })
    }

    /// Whether the name was free before the deploy.
    pub fn is_new(&self) -> bool {
        self.first.operation == Operation::Create
    }

    pub fn is_ambiguous(&self) -> bool {
        self.own().any(|mark| mark.entry.ambiguous)
    }

    pub fn was_deleted(&self) -> bool {
        self.own().any(|mark| mark.operation == Operation::Delete)
    }

    /// Whether a deploy or a rollback, from this deploy on, set about deleting the last holder.
    pub fn ends_deleted(&self) -> bool {
        let mut deletes = self.since().filter(|mark| mark.operation == Operation::Delete);
        deletes.next_back().is_some_and(|mark| self.is_accounted_for(mark))
    }

    /// Whether `uid` is the object that the deploy left, or what a rollback made in its place.
    pub fn leads_to(&self, uid: &Uid) -> bool {
        self.since().any(|mark| mark.object.uid == *uid && self.is_accounted_for(mark))
    }

    /// Whether this deploy's rollback has written the content of `uid` already.
    pub fn is_undone(&self, uid: &Uid) -> bool {
        self.marks.iter().any(|mark| {
            mark.is(Via::Rollback, self.deploy)
                && mark.object.uid == *uid
                && match mark.operation {
                    // That the uid exists shows that it landed.
                    Operation::Create => true,
                    Operation::Update => mark.entry.outcome == Outcome::Committed,
                    Operation::Delete => false,
                }
        })
    }

    /// The last change after the deploy's that a rollback must not overwrite.
    pub fn overtaken(&self) -> Option<Mark<'a>> {
        self.since().rfind(|mark| match (mark.entry.via, mark.operation) {
            (Via::Allowed, Operation::Update) => false,
            (Via::Observed, Operation::Update) => !mark.entry.exempt,
            // The end of an earlier holder of the name may be seen late.
            (Via::Observed, Operation::Delete) => self.leads_to(&mark.object.uid),
            _ => !self.is_accounted_for(*mark),
        })
    }

    /// The fields that the deploy's updates changed. `None` if an entry does not list them all.
    pub fn changed(&self) -> Option<Vec<FieldPath>> {
        let updates = || self.own().filter(|mark| mark.operation == Operation::Update);
        updates().all(|mark| !mark.entry.truncated).then(|| paths(updates()))
    }

    /// What the deploy's updates did, as far as their entries say.
    pub fn changes(&self) -> Vec<Change> {
        let updates = self.own().filter(|mark| mark.operation == Operation::Update);
        updates.flat_map(|mark| mark.entry.changes.clone()).collect()
    }

    /// The fields that others have changed since, as they may.
    pub fn allowed(&self) -> Vec<FieldPath> {
        paths(self.since().filter(|mark| mark.entry.via == Via::Allowed))
    }

    /// The field managers that deploys have written it under, oldest first, this deploy's last.
    pub fn writers(&self) -> Vec<String> {
        let deploys = self.marks.iter().copied().filter(|mark| mark.entry.via == Via::Deploy);
        let mut writers: Vec<String> = Vec::new();
        for name in deploys.chain(self.own()).filter_map(|mark| mark.entry.manager.as_ref()) {
            writers.retain(|earlier| earlier != name);
            writers.push(name.clone());
        }
        writers
    }

    fn own(&self) -> impl Iterator<Item = Mark<'a>> {
        self.marks.iter().copied().filter(|mark| mark.is(Via::Deploy, self.deploy))
    }

    /// What landed with the deploy's first change, or after it.
    fn since(&self) -> impl DoubleEndedIterator<Item = Mark<'a>> {
        let first = self.first;
        self.marks.iter().copied().filter(move |mark| {
            if mark.object.uid == first.object.uid && mark.operation != Operation::Delete {
                mark.entry.version > first.base()
            } else {
                mark.entry.seq >= first.entry.seq
            }
        })
    }

    /// Whether it is the deploy's, its rollback's, or part of a later deploy that was rolled back.
    fn is_accounted_for(&self, mark: Mark<'_>) -> bool {
        let Entry { via, deploy, seq, .. } = mark.entry;
        let Some(deploy) = deploy.filter(|deploy| *deploy >= self.deploy) else { return false };
        let undoes = |later: &Mark<'_>| later.is(Via::Rollback, deploy) && later.entry.seq > *seq;
        *via == Via::Rollback
            || (*via == Via::Deploy && (deploy == self.deploy || self.marks.iter().any(undoes)))
    }
}

fn paths<'a>(marks: impl Iterator<Item = Mark<'a>>) -> Vec<FieldPath> {
    let changes = marks.flat_map(|mark| &mark.entry.changes);
    changes.map(|change| change.path.clone()).collect()
}
