//! Moves the head's records into immutable segments, and creates a head when there is none.
//!
//! Sealing takes two steps, and a replica may die between them. First the segment is created, and
//! then a later write removes its records from the head. A replica that finds the segment already
//! there uses it.

use super::part::{FORMAT, HeadHeader, Part, SegmentHeader, ShardHeader};
use super::{Gap, GapCause, Head, LedgerError, PartName, Storage};
use crate::api::Seq;

/// How many segment names that are already taken may be skipped before sealing fails.
const MAX_SKIPS: usize = 10_000;

/// A stored segment that holds the first records of a head.
#[derive(Clone, Debug)]
pub struct SealedSegment {
    header: SegmentHeader,
    part: Part,
}

impl SealedSegment {
    pub(super) fn fits(&self, head: &Head) -> bool {
        self.header.first == head.header.first
            && self.header.previous == head.header.previous
            && self.header.index > head.header.sealed
            && self.part.records.ends_with('\n')
            && head.records.starts_with(&self.part.records)
    }

    pub(super) fn is_in_chain_of(&self, head: &Head) -> bool {
        self.header.index <= head.header.sealed
    }

    pub(super) fn trim(&self, head: &mut Head) {
        let header = &mut head.header;
        header.skipped.extend(header.sealed.saturating_add(1)..self.header.index);
        header.sealed = self.header.index;
        header.previous.clone_from(&self.part.sha256);
        header.first = header.first.saturating_add(self.part.records.lines().count() as u64);
        header.written = header.written.saturating_add(self.part.size() as u64);
        head.records.drain(..self.part.records.len());
    }
}

/// Stores the head's records as the next segment, or finds that another replica has.
pub async fn seal<S: Storage>(storage: S, head: Head) -> Result<SealedSegment, LedgerError> {
    for index in (head.header.sealed.saturating_add(1)..=u64::MAX).take(MAX_SKIPS) {
        let header = SegmentHeader {
            format: FORMAT,
            stack: head.header.stack.clone(),
            index,
            first: head.header.first,
            seq: head.header.seq,
            previous: head.header.previous.clone(),
        };
        let (name, part) = (PartName::Segment(index), Part::new(&header, head.records.clone()));
        if storage.create(name, &part).await?.is_some() {
            return Ok(SealedSegment { header, part });
        }
        let part = storage.get(name).await?.ok_or(LedgerError::Moved)?;
        if let Ok(header) = part.open::<SegmentHeader>(storage.stack()) {
            // The segment may have been made from a later version of the head, and so hold more
            // records.
            let is_longer =
                part.records.starts_with(&head.records) && header.first == head.header.first;
            let sealed = SealedSegment { header, part };
            if sealed.header.index == index && (sealed.fits(&head) || is_longer) {
                return Ok(sealed);
            }
        }
        // An existing ConfigMap is never overwritten. Its index is skipped, unless another replica
        // has sealed a segment in the meantime.
        if Head::read(&storage).await?.header.sealed != head.header.sealed {
            break;
        }
    }
    Err(LedgerError::Moved)
}

/// Creates the head, unless another replica does so first. If a head was lost, the new one
/// continues from the remaining parts and from `known`, the latest seq that this replica saw.
pub(super) async fn create_head(storage: &impl Storage, known: Seq) -> Result<(), LedgerError> {
    let (stack, names) = (storage.stack(), storage.names().await?);
    let mut header = HeadHeader {
        format: FORMAT,
        stack: stack.to_owned(),
        id: storage.fresh_id(),
        oldest: 1,
        seq: known,
        ..HeadHeader::default()
    };

    for &name in names.iter().rev() {
        match name {
            PartName::Segment(index) => {
                header.sealed = header.sealed.max(index);
                header.oldest = index;
                if header.previous.is_empty()
                    && let Some(part) = storage.get(name).await?
                    && let Ok(segment) = part.open::<SegmentHeader>(stack)
                {
                    let end = segment.first.saturating_add(part.records.lines().count() as u64);
                    header.first = header.first.max(end);
                    header.seq = header.seq.max(segment.seq);
                    header.previous = part.sha256;
                }
            }
            // Shards are stored in order, so a checkpoint is complete if its last shard exists.
            PartName::Shard { shard, .. } if header.checkpoint.is_none() => {
                if let Some(part) = storage.get(name).await?
                    && let Ok(ShardHeader { checkpoint, .. }) = part.open(stack)
                    && checkpoint.shards.checked_sub(1) == Some(shard)
                {
                    header.first = checkpoint.position;
                    header.seq = header.seq.max(checkpoint.seq);
                    header.checkpoint = Some(checkpoint);
                }
            }
            PartName::Shard { .. } => {}
            PartName::Head => return Ok(()),
        }
    }
    if let Some(checkpoint) = header.checkpoint.filter(|_| header.sealed == 0) {
        (header.oldest, header.sealed) = (checkpoint.segment, checkpoint.segment.saturating_sub(1));
    }

    let mut head = Head { header, ..Head::default() };
    if !names.is_empty() || known > Seq::default() {
        let reason =
            format!("ConfigMap {} was lost, with the newest records", PartName::Head.of(stack));
        head.push(&mut Gap::record(storage.now(), None, GapCause::LedgerDamaged, reason));
    }
    storage.create(PartName::Head, &head.to_part()).await?;
    Ok(())
}
