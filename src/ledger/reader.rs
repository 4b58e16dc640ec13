//! Reads a ledger's records in order: first its segments, then its head.

use futures::{StreamExt as _, stream};

use super::part::{Checkpoint, PartError, SegmentHeader, ShardHeader};
use super::{Damage, Head, History, Item, LedgerError, LedgerView, PartName, Record, Storage};

/// How many segments are fetched at once.
pub(super) const READ_AHEAD: usize = 8;

/// Where a record is in its ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub position: u64,
    /// The first segment that may hold it.
    pub segment: u64,
}

/// How far a ledger has been read.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    /// The position of the next record.
    pub(super) position: u64,
    /// The first segment that may hold it.
    pub(super) segment: u64,
    /// The index and hash of the segment that was just read. The next part must hold the same hash.
    previous: Option<(u64, String)>,
}

impl Head {
    pub async fn read(storage: &impl Storage) -> Result<Self, LedgerError> {
        let part = storage.get(PartName::Head).await?.ok_or(LedgerError::Absent)?;
        Self::open(storage.stack(), part).map_err(LedgerError::Damaged)
    }

    /// The place that the next record will have.
    pub fn end(&self) -> Place {
        let position = self.header.first.saturating_add(self.records.lines().count() as u64);
        Place { position, segment: self.header.sealed.saturating_add(1) }
    }
}

impl History {
    /// Reads every entry that the ledger still holds.
    pub async fn read(storage: &impl Storage) -> Result<Self, LedgerError> {
        Ok(HistoryReader::default().catch_up(storage).await?.history)
    }
}

/// A history that can be read further.
#[derive(Default)]
pub struct HistoryReader {
    pub history: History,
    /// The id of the head that it is of, and how far that has been read.
    position: Option<(String, Cursor)>,
}

impl HistoryReader {
    /// Starts again if the ledger has been replaced or restored, or if retention has overtaken it.
    pub async fn catch_up(mut self, storage: &impl Storage) -> Result<Self, LedgerError> {
        loop {
            let head = Head::read(storage).await?;
            let follows = |(id, cursor): &(String, Cursor)| {
                *id == head.header.id && cursor.position <= head.end().position
            };
            let (id, mut cursor) = self.position.take().filter(follows).unwrap_or_else(|| {
                self.history = History::new(storage.stack());
                (head.header.id.clone(), Cursor::at_oldest(&head))
            });
            match cursor.advance(storage, &head, &mut |item| self.history.add(item)).await {
                Err(LedgerError::Moved) => {}
                read => return read.map(|()| Self { position: Some((id, cursor)), ..self }),
            }
        }
    }
}

impl Cursor {
    /// A cursor at the oldest record that the ledger still holds.
    pub fn at_oldest(head: &Head) -> Self {
        Self::at(Place { position: 0, segment: head.header.oldest })
    }

    pub fn at(Place { position, segment }: Place) -> Self {
        Self { position, segment, previous: None }
    }

    pub fn place(&self) -> Place {
        Place { position: self.position, segment: self.segment }
    }

    /// Passes everything between the cursor and the end of `head` to `sink`. It can be called again
    /// after any error except [`LedgerError::Moved`].
    pub async fn advance(
        &mut self,
        storage: &impl Storage,
        head: &Head,
        sink: &mut (impl FnMut(Item) + Send),
    ) -> Result<(), LedgerError> {
        self.advance_by(usize::MAX, storage, head, &mut |_, item| sink(item)).await.map(drop)
    }

    /// The same through at most `limit` segments, with each item's place. Returns whether it has
    /// reached the end.
    pub async fn advance_by(
        &mut self,
        limit: usize,
        storage: &impl Storage,
        head: &Head,
        sink: &mut (impl FnMut(Place, Item) + Send),
    ) -> Result<bool, LedgerError> {
        let stack = storage.stack();
        if self.position < head.header.first {
            if self.segment < head.header.oldest {
                return Err(LedgerError::Moved);
            }
            let fetch = |index| async move { (index, storage.get(PartName::Segment(index)).await) };
            let indexes = head.segments(self.segment).take(limit);
            let mut segments = stream::iter(indexes).map(fetch).buffered(READ_AHEAD);
            while let Some((index, part)) = segments.next().await {
                let name = PartName::Segment(index);
                let opened = match part? {
                    Some(part) => part.open(stack).map(|header: SegmentHeader| (header, part)),
                    None if Head::read(storage).await?.header.oldest > index => {
                        return Err(LedgerError::Moved);
                    }
                    None => Err(PartError::Missing),
                };
                match opened {
                    Ok((header, part)) if header.index == index => {
                        self.check_link(stack, &header.previous, sink);
                        self.take(stack, name, header.first, &part.records, sink);
                        self.previous = Some((index, part.sha256));
                    }
                    unreadable => {
                        let problem = unreadable.err().unwrap_or(PartError::WrongIndex);
                        sink(self.place(), Item::Damage(Damage::new(stack, name, &problem)));
                        self.previous = None;
                    }
                }
                self.segment = index.saturating_add(1);
            }
            if head.segments(self.segment).next().is_some() {
                return Ok(false);
            }
            self.check_link(stack, &head.header.previous, sink);
        }
        self.segment = head.header.sealed.saturating_add(1);
        self.take(stack, PartName::Head, head.header.first, &head.records, sink);
        Ok(true)
    }

    fn check_link(&mut self, stack: &str, expected_hash: &str, sink: &mut impl FnMut(Place, Item)) {
        if let Some((index, _)) = self.previous.take().filter(|(_, hash)| hash != expected_hash) {
            let problem = PartError::Replaced;
            sink(
                self.place(),
                Item::Damage(Damage::new(stack, PartName::Segment(index), &problem)),
            );
        }
    }

    /// Reads the records of one part, skipping those before the cursor.
    fn take(
        &mut self,
        stack: &str,
        name: PartName,
        first: u64,
        records: &str,
        sink: &mut impl FnMut(Place, Item),
    ) {
        self.position = self.position.max(first);
        let behind = usize::try_from(self.position - first).unwrap_or(usize::MAX);
        for (index, line) in records.lines().enumerate().skip(behind) {
            match Record::parse(line) {
                Ok(Some(record)) => sink(self.place(), Item::Record(record)),
                Ok(None) => {}
                Err(source) => {
                    let problem = PartError::Record { number: index + 1, source };
                    sink(self.place(), Item::Damage(Damage::new(stack, name, &problem)));
                }
            }
            self.position = self.position.saturating_add(1);
        }
    }
}

/// Returns the view stored in the head's checkpoint, a cursor just past it, and any damaged shards.
pub(super) async fn read_checkpoint(
    storage: &impl Storage,
    head: &Head,
) -> Result<(LedgerView, Cursor, Vec<Damage>), LedgerError> {
    let (mut view, mut damage) = (LedgerView::default(), Vec::new());
    let Some(checkpoint @ Checkpoint { position, shards, segment, .. }) = head.header.checkpoint
    else {
        return Ok((view, Cursor::at_oldest(head), damage));
    };
    for shard in 0..shards {
        let name = PartName::Shard { position, shard };
        let restored = match storage.get(name).await? {
            Some(part) => part.open::<ShardHeader>(storage.stack()).and_then(|_| {
                let mut lines = part.records.lines().map(serde_json::from_str);
                let restored = lines.try_for_each(|saved| saved.map(|saved| view.restore(saved)));
                restored.map_err(PartError::CheckpointLine)
            }),
            None if Head::read(storage).await?.header.checkpoint != Some(checkpoint) => {
                return Err(LedgerError::Moved);
            }
            None => Err(PartError::Missing),
        };
        damage.extend(restored.err().map(|problem| Damage::new(storage.stack(), name, &problem)));
    }
    if !damage.is_empty() {
        view.mark_lost(checkpoint.seq);
    }
    Ok((view, Cursor { position, segment, previous: None }, damage))
}
