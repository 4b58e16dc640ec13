//! With no state to hand: the changes that a state may have missed, as the ledger has them.

use itertools::Itertools as _;

use super::evidence::{is, net_changes};
use super::{Assessment, Evidence, Finding, Notice, NoticeKind};
use crate::api::Operation;
use crate::ledger::ObjectStatus;
use crate::tools::state::LagKind;

pub(super) fn find(evidence: &Evidence<'_>, assessment: &mut Assessment) {
    let ledger = evidence.ledger;
    for known in ledger.lagging().sorted_by_key(|known| known.lag) {
        let object = &known.record.object;
        let mut entries = evidence.of_uid(object);
        entries.retain(|entry| evidence.is_unacknowledged(entry));
        let kind = if known.record.status == ObjectStatus::Gone {
            LagKind::Ghost
        } else if !entries.iter().all(|entry| evidence.is_by_tool(entry)) {
            LagKind::Drifted
        } else if entries.iter().any(|entry| is(entry, Operation::Create)) {
            LagKind::Orphan
        } else {
            LagKind::Behind
        };
        assessment.findings.push(Finding::new(kind, object, net_changes(&entries), &entries));
    }

    let pending = ledger.pending().filter(|intent| !intent.write.exempt).count();
    let doubts = [
        (ledger.is_in_doubt(), "the ledger may have missed changes: it has an unacknowledged gap, or a write of unknown outcome".to_owned()),
        (pending > 0, format!("{pending} writes were allowed and are not settled yet")),
    ];
    for (_, message) in doubts.into_iter().filter(|(holds, _)| *holds) {
        assessment.is_in_doubt = true;
        assessment.notices.push(Notice::new(NoticeKind::Unchecked, None, message));
    }
}
