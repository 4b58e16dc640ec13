//! Checks every stored part of a ledger.

use serde::Serialize;

use super::part::FORMAT;
use super::reader::read_checkpoint;
use super::{Cursor, Damage, Head, Item, LedgerError, PartName, Storage};
use crate::api::Seq;

/// This is the JSON that `driftgate verify` prints.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub stack: String,
    pub intact: bool,
    pub format: u64,
    pub segments: u64,
    pub checkpoint_shards: u64,
    pub entries: u64,
    pub first_seq: Option<Seq>,
    pub last_seq: Option<Seq>,
    pub damage: Vec<Damage>,
    /// Other ConfigMaps that have a segment's name, and that the chain skips.
    pub strays: Vec<String>,
}

pub async fn verify(storage: &impl Storage) -> Result<Report, LedgerError> {
    let stack = storage.stack();
    let blank = || Report { stack: stack.to_owned(), format: FORMAT, ..Report::default() };
    loop {
        let error = match verify_once(storage, blank()).await {
            Ok(report) => return Ok(report),
            Err(error) => error.diagnose(storage).await,
        };
        match error {
            LedgerError::Moved => {}
            LedgerError::Damaged(damage) => return Ok(Report { damage: vec![damage], ..blank() }),
            error => return Err(error),
        }
    }
}

async fn verify_once(storage: &impl Storage, mut report: Report) -> Result<Report, LedgerError> {
    let head = Head::read(storage).await?;
    (_, _, report.damage) = read_checkpoint(storage, &head).await?;
    let mut count = |item| match item {
        Item::Record(record) => {
            if let Some(seq) = record.seq() {
                report.entries += 1;
                report.first_seq.get_or_insert(seq);
                report.last_seq = Some(seq);
            }
        }
        Item::Damage(damage) => report.damage.push(damage),
    };
    Cursor::at_oldest(&head).advance(storage, &head, &mut count).await?;

    let skipped = head.header.skipped.iter();
    Ok(Report {
        intact: report.damage.is_empty(),
        format: head.header.format,
        segments: head.segments(head.header.oldest).count() as u64,
        checkpoint_shards: head.header.checkpoint.map_or(0, |checkpoint| checkpoint.shards),
        strays: skipped.map(|index| PartName::Segment(*index).of(storage.stack())).collect(),
        ..report
    })
}
