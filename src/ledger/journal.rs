//! One replica's copy of one ledger, and the compare-and-swap by which it appends.

use std::sync::Arc;

use parking_lot::RwLock;

use super::part::Part;
use super::reader::read_checkpoint;
use super::retention::Snapshot;
use super::seal::{Sealed, found_head, seal};
use super::{
    Cursor, Damage, Fence, Head, Item, LedgerError, LedgerView, Record, Storage, Submission,
};
use crate::api::Seq;

/// A head above this size is due to be sealed. A lone write costs etcd over half of it, and a smaller
/// one makes more segments to read.
const HEAD_SIZE: usize = 6 * 1024;
/// A head above this size is sealed before anything is added, to stay under a ConfigMap's 1 MiB.
const MAX_HEAD: usize = 384 * 1024;
/// While no segment can be stored, all records stay in the head, and each write rewrites them all.
/// Intents are refused from the first size on, which leaves room to settle those that were taken.
const FULL_FOR_INTENTS: usize = 64 * 1024;
const FULL_FOR_ALL: usize = 96 * 1024;
const MAX_TRIES: u32 = 40;
const MAX_FAILURES: u32 = 3;

/// What a quota leaves a ledger for new intents.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Room {
    #[default]
    Enough,
    /// No segment can be stored, and the head takes a few dozen more.
    InTheHead,
    None,
}

pub struct Journal<S> {
    storage: S,
    head: Head,
    cursor: Cursor,
    state: Arc<RwLock<LedgerView>>,
    damage: Vec<Damage>,
    /// Whether records were lost just before the cursor, up to a seq that is not known yet.
    losing: bool,
    /// A stored segment that the next write will take out of the head.
    sealed: Option<Sealed>,
    /// The batch being written, until it is seen in the ledger.
    awaited: Option<String>,
    /// Counts the times that the state was built afresh, with some records never read.
    reloads: u64,
    /// Whether a missing head is to be created.
    may_found: bool,
    /// Whether a quota refused the latest segment.
    was_over_quota: bool,
}

impl<S: Storage> Journal<S> {
    /// A journal that fills `state` from its first [`sync`](Self::sync) on.
    pub fn new(storage: S, state: Arc<RwLock<LedgerView>>) -> Self {
        Self {
            storage,
            head: Head::default(),
            cursor: Cursor::default(),
            state,
            damage: Vec::new(),
            losing: false,
            sealed: None,
            awaited: None,
            reloads: 0,
            may_found: true,
            was_over_quota: false,
        }
    }

    /// Reads a ledger that must exist already.
    pub async fn read(storage: S) -> Result<Self, LedgerError> {
        let mut journal = Self { may_found: false, ..Self::new(storage, Arc::default()) };
        journal.sync().await?;
        Ok(journal)
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn state(&self) -> &Arc<RwLock<LedgerView>> {
        &self.state
    }

    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.state.read(), &self.cursor, &self.head)
    }

    /// Catches up with all that was appended before this call.
    pub async fn sync(&mut self) -> Result<(), LedgerError> {
        for _ in 0..MAX_TRIES {
            let head = match Head::read(&self.storage).await {
                Err(LedgerError::Absent) if self.may_found => {
                    found_head(&self.storage, self.head.header.seq).await?;
                    continue;
                }
                head => head?,
            };
            // Anything else was restored from a backup, or founded anew.
            let follows = head.header.id == self.head.header.id
                && head.header.revision >= self.head.header.revision;
            let caught_up =
                if follows { self.advance(&head).await } else { Err(LedgerError::Moved) };
            match caught_up {
                Err(LedgerError::Moved) => match self.reload(head).await {
                    Err(LedgerError::Moved) => {}
                    reloaded => return reloaded,
                },
                caught_up => return caught_up.map(|()| self.head = head),
            }
        }
        Err(LedgerError::Moved)
    }

    /// Takes in a head that a watch delivered, which may be older than the one that is known.
    pub async fn absorb(&mut self, part: Part) -> Result<(), LedgerError> {
        if part.version == self.head.version {
            return Ok(());
        }
        match Head::open(self.storage.stack(), part) {
            Ok(head) if head.header.id == self.head.header.id => {
                if head.header.revision <= self.head.header.revision {
                    return Ok(());
                }
                match self.advance(&head).await {
                    Err(LedgerError::Moved) => self.sync().await,
                    advanced => advanced.map(|()| self.head = head),
                }
            }
            _ => self.sync().await,
        }
    }

    async fn reload(&mut self, head: Head) -> Result<(), LedgerError> {
        let (state, cursor, damage) = read_checkpoint(&self.storage, &head).await?;
        // It is built aside, so that nobody decides on half a ledger.
        let aside = Arc::new(RwLock::new(state));
        let mut fresh = Self { cursor, damage, ..Self::new(self.storage.clone(), aside) };
        fresh.advance(&head).await?;
        std::mem::swap(&mut *self.state.write(), &mut *fresh.state.write());
        (self.head, self.cursor, self.damage) = (head, fresh.cursor, fresh.damage);
        self.reloads += 1;
        Ok(())
    }

    async fn advance(&mut self, head: &Head) -> Result<(), LedgerError> {
        // Another replica has stored a segment.
        self.was_over_quota &= head.header.sealed == self.head.header.sealed;
        let Self { storage, cursor, state, damage, losing, awaited, .. } = self;
        let mut fold = |item| match item {
            Item::Record(Record::Batch(id)) => drop(awaited.take_if(|awaited| *awaited == id)),
            Item::Record(record) => {
                let mut state = state.write();
                if let Some(seq) = record.seq().filter(|_| std::mem::take(losing)) {
                    state.lose(Seq(seq.0.saturating_sub(1)));
                }
                state.apply(record);
            }
            Item::Damage(found) => {
                *losing = true;
                damage.push(found);
            }
        };
        cursor.advance(storage, head, &mut fold).await?;
        if std::mem::take(losing) {
            state.write().lose(head.header.seq);
        }
        Ok(())
    }

    /// The head, if it is large enough to be sealed and has not been.
    pub fn due_for_sealing(&self) -> Option<Head> {
        self.is_above(HEAD_SIZE).then(|| self.head.clone())
    }

    fn is_above(&self, size: usize) -> bool {
        self.head.records.len() > size && !self.has_trim()
    }

    pub fn offer(&mut self, sealed: Sealed) {
        (self.sealed, self.was_over_quota) = (Some(sealed), false);
    }

    pub(super) fn note_full_quota(&mut self) {
        self.was_over_quota = true;
    }

    pub(super) fn room(&self) -> Room {
        match self.was_over_quota {
            true if self.is_above(FULL_FOR_INTENTS) => Room::None,
            true if self.is_above(HEAD_SIZE) => Room::InTheHead,
            _ => Room::Enough,
        }
    }

    /// Whether the next write would make the head smaller.
    pub fn has_trim(&self) -> bool {
        self.sealed.as_ref().is_some_and(|sealed| sealed.fits(&self.head))
    }

    /// Appends the submissions in one write, and never twice. Each gets the fence under which it
    /// was stored, or `None` if its own was out of date. After an error they may have been stored.
    pub async fn append(
        &mut self,
        submissions: &mut [Submission],
    ) -> Result<Vec<Option<Fence>>, LedgerError> {
        let batch = self.storage.fresh_id();
        self.awaited = Some(batch.clone());
        let mut failures = 0;
        for tries in 0..MAX_TRIES {
            if self.is_above(if self.was_over_quota { FULL_FOR_ALL } else { MAX_HEAD }) {
                self.offer(seal(self.storage.clone(), self.head.clone()).await?);
            }
            let (head, fences) = self.propose(&batch, submissions);
            let Some(mut head) = head else { return Ok(fences) };

            let failure = match self.storage.replace_head(&head.to_part()).await {
                Ok(Some(version)) => {
                    head.version = version;
                    self.advance(&head).await?;
                    self.head = head;
                    return Ok(fences);
                }
                Ok(None) => None,
                Err(error) => Some(error),
            };
            failures += u32::from(failure.is_some());
            if tries > 0 || failure.is_some() {
                self.storage.pause(tries).await;
            }

            // The write may have landed with its reply lost. If it is still on its way, it and the
            // next try rest on the same version, and storage accepts only one of them.
            let reloads = self.reloads;
            self.sync().await?;
            if self.awaited.is_none() {
                return Ok(fences);
            }
            if failures >= MAX_FAILURES || (failures > 0 && self.reloads != reloads) {
                return Err(failure.map_or(LedgerError::Moved, LedgerError::Api));
            }
        }
        Err(LedgerError::Contended)
    }

    /// The head with the submissions added, unless that changes nothing.
    fn propose(
        &self,
        batch: &str,
        submissions: &mut [Submission],
    ) -> (Option<Head>, Vec<Option<Fence>>) {
        let mut head = self.head.clone();
        let trim = self.sealed.as_ref().filter(|sealed| sealed.fits(&head));
        if let Some(sealed) = trim {
            sealed.trim(&mut head);
        }
        head.push(&mut Record::Batch(batch.to_owned()));
        let fences: Vec<_> =
            submissions.iter_mut().map(|submission| head.accept(submission)).collect();
        head.header.revision = head.header.revision.saturating_add(1);
        // A header and the ConfigMap around it come to about this much.
        head.header.written = head.header.written.saturating_add(head.records.len() as u64 + 700);
        ((trim.is_some() || fences.iter().any(Option::is_some)).then_some(head), fences)
    }
}
