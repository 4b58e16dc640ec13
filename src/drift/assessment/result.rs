//! What an assessment has found so far, and how each part of it adds to that.

use std::collections::HashMap;

use serde_json::Value;

use super::evidence::Inputs;
use super::{Conflict, Finding, Notice, NoticeKind, absence};
use crate::api::Extent;
use crate::ledger::Entry;
use crate::object::{Change, FieldPath, Object, ObjectRef};
use crate::tools::state::{Lag, LagKind, Recorded};

#[derive(Debug, Default)]
pub struct Assessment {
    pub findings: Vec<Finding>,
    /// With a state, one for each finding.
    pub lags: Vec<Lag>,
    pub notices: Vec<Notice>,
    pub conflicts: Vec<Conflict>,
    /// The resources that agree with the cluster, with their addresses.
    pub in_step: Vec<(ObjectRef, String)>,
    /// The state's objects that the ledger shares with another stack.
    pub claims: Vec<(ObjectRef, Extent)>,
    /// The indices of the state's resources whose objects are known to be here, or not to be.
    pub checked: Vec<usize>,
    /// With no state, whether something is unacknowledged that no finding shows.
    pub is_in_doubt: bool,
    /// Whether an owned object is of a Helm release that the state lacks, and a plan might name.
    pub lacks_a_release: bool,
    /// The break-glass fixes that nobody has acknowledged, and that are no lag.
    pub fixes: Vec<Finding>,
    /// The objects, whole, that a tool of this kind has lately created, and that no state names.
    pub unclaimed: Vec<Value>,
    /// What becomes [`Recorded::tolerated`], by the resource's index.
    pub tolerated: HashMap<usize, Lag>,
}

/// One resource of the state.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub index: usize,
    pub recorded: &'a Recorded,
}

impl Assessment {
    /// The first change that was made under break-glass, and that a deploy may undo.
    pub fn break_glass_fix(&self) -> Option<&Finding> {
        self.findings.iter().chain(&self.fixes).find(|finding| finding.is_break_glass())
    }

    /// Whether another release or stack holds `live` now. If so, it is reported and left alone.
    pub(super) fn is_anothers(&mut self, inputs: Inputs, subject: Subject, live: &Object) -> bool {
        let Some(holder) = absence::other_holder(inputs, subject.recorded, live) else {
            return false;
        };
        self.notice(subject, NoticeKind::Remark, format!("belongs to {holder}, and is left alone"));
        self.tolerated.insert(subject.index, subject.lag(LagKind::Ghost, &live.id));
        true
    }

    pub(super) fn found(
        &mut self,
        lag: Lag,
        subject: Option<Subject<'_>>,
        changes: Vec<Change>,
        entries: &[&Entry],
    ) {
        let address = subject.map(|subject| subject.recorded.address.clone());
        self.findings
            .push(Finding { address, ..Finding::new(lag.kind, &lag.object, changes, entries) });
        self.lags.push(lag);
    }

    pub(super) fn notice(&mut self, subject: Subject, kind: NoticeKind, text: impl Into<String>) {
        let Recorded { address, id, .. } = subject.recorded;
        let notice = Notice::new(kind, Some(id), text);
        self.notices.push(Notice { address: Some(address.clone()), ..notice });
    }
}

impl Subject<'_> {
    pub fn lag(self, kind: LagKind, object: &ObjectRef) -> Lag {
        Lag { resource: Some(self.index), ..unnamed_lag(kind, object) }
    }
}

/// The lag of an object that no resource of the state names.
pub(super) fn unnamed_lag(kind: LagKind, object: &ObjectRef) -> Lag {
    Lag {
        kind,
        object: object.clone(),
        resource: None,
        live: None,
        changes: Vec::new(),
        is_opaque: false,
        undone: None,
    }
}

pub(super) fn field(name: &str, before: Option<Value>, after: Value) -> Change {
    Change { path: FieldPath::of(&[name]), before, after: Some(after) }
}
