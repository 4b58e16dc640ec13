//! One replica's copy of one ledger, and the compare-and-swap by which it appends.

use std::sync::Arc;

use parking_lot::RwLock;

use super::part::Part;
use super::reader::read_checkpoint;
use super::retention::CheckpointData;
use super::seal::{SealedSegment, create_head, seal};
use super::{
    Cursor, Damage, Fence, Head, Item, LedgerError, LedgerView, Record, RunState, Storage,
    Submission,
};
use crate::api::Seq;

/// A head above this size is due to be sealed. Every write stores the whole head again, so a larger
/// head costs etcd more, while a smaller one leaves more segments to read.
const HEAD_SIZE: usize = 6 * 1024;
/// A head above this size is sealed before anything is added, to stay under a ConfigMap's 1 MiB.
const MAX_HEAD: usize = 384 * 1024;
/// While a quota prevents new segments, all records stay in the head. Intents are refused above the
/// first size and everything above the second, which leaves room to settle the intents that were
/// accepted.
const FULL_FOR_INTENTS: usize = 64 * 1024;
const FULL_FOR_ALL: usize = 96 * 1024;
const MAX_TRIES: u32 = 40;
const MAX_FAILURES: u32 = 3;

/// How much room the ConfigMap quota leaves a ledger for new intents.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum QuotaHeadroom {
    #[default]
    Enough,
    /// No segment can be stored, but the head has room for a few dozen more intents.
    InTheHead,
    None,
}

pub struct Journal<S> {
    storage: S,
    head: Head,
    cursor: Cursor,
    view: Arc<RwLock<LedgerView>>,
    damage: Vec<Damage>,
    /// Whether records just before the cursor were lost. The next readable seq shows how many.
    has_lost_records: bool,
    /// A stored segment that the next write will take out of the head.
    sealed: Option<SealedSegment>,
    /// The id of the batch that is being written, until that id has been read back from the ledger.
    unconfirmed_batch: Option<String>,
    /// How often the view was rebuilt from a checkpoint, which skips some records.
    reloads: u64,
    /// Whether a missing head is to be created.
    may_create_head: bool,
    /// Whether a quota refused the latest segment.
    was_over_quota: bool,
}

impl<S: Storage> Journal<S> {
    /// Creates a journal that keeps `view` current from its first [`sync`](Self::sync) on.
    pub fn new(storage: S, view: Arc<RwLock<LedgerView>>) -> Self {
        Self {
            storage,
            head: Head::default(),
            cursor: Cursor::default(),
            view,
            damage: Vec::new(),
            has_lost_records: false,
            sealed: None,
            unconfirmed_batch: None,
            reloads: 0,
            may_create_head: true,
            was_over_quota: false,
        }
    }

    /// Reads a ledger that must exist already.
    pub async fn read(storage: S) -> Result<Self, LedgerError> {
        let mut journal = Self { may_create_head: false, ..Self::new(storage, Arc::default()) };
        journal.sync().await?;
        Ok(journal)
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn state(&self) -> &Arc<RwLock<LedgerView>> {
        &self.view
    }

    pub fn into_view(self) -> LedgerView {
        std::mem::take(&mut self.view.write())
    }

    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    pub fn snapshot(&self) -> CheckpointData {
        CheckpointData::new(&self.view.read(), &self.cursor, &self.head)
    }

    /// Catches up with all that was appended before this call.
    pub async fn sync(&mut self) -> Result<(), LedgerError> {
        for _ in 0..MAX_TRIES {
            let head = match Head::read(&self.storage).await {
                Err(LedgerError::Absent) if self.may_create_head => {
                    create_head(&self.storage, self.head.header.seq).await?;
                    continue;
                }
                head => head?,
            };
            // A head that does not follow the known one was restored from a backup, or created
            // anew.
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

    /// Applies a head that a watch delivered. It may be older than the one that is already known.
    pub async fn apply_watched_head(&mut self, part: Part) -> Result<(), LedgerError> {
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
        let (view, cursor, damage) = read_checkpoint(&self.storage, &head).await?;
        // The new view is built separately and then swapped in, so that no decision is made on a
        // partly loaded ledger.
        let new_view = Arc::new(RwLock::new(view));
        let mut fresh = Self { cursor, damage, ..Self::new(self.storage.clone(), new_view) };
        fresh.advance(&head).await?;
        std::mem::swap(&mut *self.view.write(), &mut *fresh.view.write());
        (self.head, self.cursor, self.damage) = (head, fresh.cursor, fresh.damage);
        self.reloads += 1;
        Ok(())
    }

    async fn advance(&mut self, head: &Head) -> Result<(), LedgerError> {
        // Another replica has stored a segment.
        self.was_over_quota &= head.header.sealed == self.head.header.sealed;
        self.sealed.take_if(|sealed| sealed.is_in_chain_of(head));
        let Self { storage, cursor, view, damage, has_lost_records, unconfirmed_batch, .. } = self;
        let mut fold = |item| match item {
            Item::Record(Record::Batch(id)) => {
                unconfirmed_batch.take_if(|batch| *batch == id);
            }
            Item::Record(record) => {
                let mut view = view.write();
                if let Some(seq) = record.seq().filter(|_| std::mem::take(has_lost_records)) {
                    view.mark_lost(Seq(seq.0.saturating_sub(1)));
                }
                view.apply(record);
            }
            Item::Damage(found) => {
                *has_lost_records = true;
                damage.push(found);
            }
        };
        cursor.advance(storage, head, &mut fold).await?;
        if std::mem::take(has_lost_records) {
            view.write().mark_lost(head.header.seq);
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

    pub fn set_sealed(&mut self, sealed: SealedSegment) {
        (self.sealed, self.was_over_quota) = (Some(sealed), false);
    }

    pub(super) fn note_full_quota(&mut self) {
        self.was_over_quota = true;
    }

    pub(super) fn room(&self) -> QuotaHeadroom {
        match self.was_over_quota {
            true if self.is_above(FULL_FOR_INTENTS) => QuotaHeadroom::None,
            true if self.is_above(HEAD_SIZE) => QuotaHeadroom::InTheHead,
            _ => QuotaHeadroom::Enough,
        }
    }

    /// Whether the next write would make the head smaller.
    pub fn has_trim(&self) -> bool {
        self.sealed.as_ref().is_some_and(|sealed| sealed.fits(&self.head))
    }

    /// Appends the submissions in one write, at most once. Returns for each the fence under which
    /// it was stored, or `None` if its fence, or the run that it assumes, was out of date. After an error, the submissions may
    /// or may not have been stored.
    pub async fn append(
        &mut self,
        submissions: &mut [Submission],
    ) -> Result<Vec<Option<Fence>>, LedgerError> {
        let batch = self.storage.fresh_id();
        self.unconfirmed_batch = Some(batch.clone());
        let mut failures = 0;
        for tries in 0..MAX_TRIES {
            if self.is_above(if self.was_over_quota { FULL_FOR_ALL } else { MAX_HEAD }) {
                self.set_sealed(seal(self.storage.clone(), self.head.clone()).await?);
            }
            let (head, fences) = self.propose(&batch, submissions);
            let Some(mut head) = head else { return Ok(fences) };

            let failure = match self.storage.replace_head(&head.to_part()).await {
                Ok(Some(version)) => {
                    head.version = version;
                    head.records.shrink_to_fit();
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

            // The write may have succeeded even though its reply was lost. If it is still in
            // flight, it has the same `resourceVersion` precondition as the next try, so only one
            // of the two can succeed.
            let reloads = self.reloads;
            self.sync().await?;
            if self.unconfirmed_batch.is_none() {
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
        let run = RunState::of(&self.view.read().summary);
        let fences: Vec<_> =
            submissions.iter_mut().map(|submission| head.accept(submission, run)).collect();
        head.header.revision = head.header.revision.saturating_add(1);
        // The header and the ConfigMap's own fields take about 700 bytes.
        head.header.written = head.header.written.saturating_add(head.records.len() as u64 + 700);
        ((trim.is_some() || fences.iter().any(Option::is_some)).then_some(head), fences)
    }
}
