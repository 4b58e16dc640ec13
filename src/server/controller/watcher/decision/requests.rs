//! What a deployer's request adds to the ledger.

use jiff::Timestamp;

use crate::api::{Answer, Seq};
use crate::ledger::{Acknowledgement, LedgerView, ObjectRecord, ObjectStatus, Record};
use crate::object::ObjectRef;
use crate::policy::ownership::Candidate;

/// The answer to a request, and the records that must be stored before it is given.
pub type Decision = (Answer, Vec<Record>);

pub fn acknowledge(state: &LedgerView, through: Seq, user: String, time: Timestamp) -> Decision {
    let (settled, acknowledged) = (state.settled_through(), state.summary.acknowledged);
    if through > settled {
        let message = format!(
            "failed to acknowledge seq {through}: the ledger is settled only through seq {settled}"
        );
        return (Answer::refused(message), Vec::new());
    }
    // It also marks the end of a deploy, even of one whose writes all failed.
    let is_news = through > acknowledged || state.summary.deploying.is_some();
    let record = is_news.then_some(Record::Acknowledged(Acknowledgement { through, time, user }));
    let message = format!("Acknowledged through seq {}.", through.max(acknowledged));
    (Answer::done(message), Vec::from_iter(record))
}

pub fn release(state: &LedgerView, objects: &[ObjectRef]) -> Decision {
    let (mut answer, mut records) = (Answer::default(), Vec::new());
    for id in objects {
        let known = if id.uid.as_str().is_empty() {
            state.holder_of(id.key())
        } else {
            state.known(&id.uid)
        };
        match known.map(|known| &known.record) {
            Some(record) if record.ownership().is_some() => {
                answer.changed += 1;
                records.push(stop_owning(record, ObjectStatus::Released));
            }
            Some(ObjectRecord { status: ObjectStatus::Released, .. }) => answer.unchanged += 1,
            _ => answer.skipped.push(format!("{id}: the stack does not own it")),
        }
    }
    (answer, records)
}

pub fn release_all(state: &LedgerView) -> Decision {
    let owned = state.objects().map(|known| &known.record).filter(|t| t.ownership().is_some());
    let records: Vec<_> = owned.map(|record| stop_owning(record, ObjectStatus::Released)).collect();
    (Answer { changed: records.len() as u64, ..Answer::default() }, records)
}

/// Forgets an object that is not the stack's for certain, if it is a rival's for certain.
pub fn yield_to_rivals(record: &ObjectRecord, rivals: &[Candidate<'_>]) -> Option<Record> {
    let holds_it = |rival: &Candidate<'_>| rival.state.is_certain_of(&record.object.uid);
    (!record.ownership()?.is_certain() && rivals.iter().any(holds_it))
        .then(|| stop_owning(record, ObjectStatus::Forgotten))
}

fn stop_owning(record: &ObjectRecord, status: ObjectStatus) -> Record {
    let record = ObjectRecord { status, fingerprint: None, pinned: false, ..record.clone() };
    Record::Object(Box::new(record))
}
