//! Whose object it is. No request names its stack, so stacks of one tool can have equal claims.

use super::declared;
use crate::api::{Extent, Operation, Ownership, Stack};
use crate::ledger::LedgerView;
use crate::object::{FieldPath, Object, ResourceVersion, Stamp, Uid, mark_names};
use crate::policy::Attempt;
use crate::tools::{self, release_tool};

/// A stack, with what its ledger says.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub stack: &'a Stack,
    /// Has at least what is known of the object in question.
    pub state: &'a LedgerView,
    /// Has what is known of the stack's other objects.
    pub precedents: &'a LedgerView,
}

impl<'a> Candidate<'a> {
    pub fn new(stack: &'a Stack, state: &'a LedgerView) -> Self {
        Self { stack, state, precedents: state }
    }
}

/// What `own` has in the stored `object`, if anything. `rivals` are the other stacks of its tool
/// that cover the object; `attempt` is the write that is being judged, if one is.
pub fn attribute(
    own: Candidate<'_>,
    rivals: &[Candidate<'_>],
    object: &Object,
    attempt: Option<&Attempt>,
) -> Option<Ownership> {
    if !own.stack.covers(&object.id) {
        return None;
    }
    if yields(own.stack, own.state.is_certain_of(&object.id.uid), rivals, &object.id.uid) {
        return None;
    }
    if let Some(inherited) = own.inheritance(rivals, object) {
        return Some(inherited);
    }
    let is_contested = !rivals.is_empty();
    let ownership = own.claim(object, attempt, is_contested)?;
    if own.state.ownership(&object.id.uid, object.version).is_some_and(Ownership::is_certain) {
        return Some(ownership);
    }
    if rivals.iter().any(|rival| rival.state.is_certain_of(&object.id.uid)) {
        return None;
    }

    let mut candidates = vec![own];
    candidates.extend(rivals.iter().filter(|rival| rival.claim(object, attempt, true).is_some()));
    // Only a deploy is believed about whose object it writes.
    let deploy = attempt.filter(|attempt| candidates.iter().any(|c| attempt.is_deploy(c.stack)));
    let sent = deploy.and_then(Attempt::result).unwrap_or(object);
    let mark = tools::origin(own.stack, sent);
    // Anyone may annotate an object that the tool only patches.
    let has_true_stamp = || {
        ownership.extent == Extent::Whole
            || tools::listed_fields(own.stack, sent, None)
                .overlaps(&FieldPath::annotation(Stamp::STACK))
    };
    let is_declared_to_hold = |stack: &Stack| {
        let exists = attempt.is_none_or(|attempt| attempt.operation != Operation::Create);
        exists && tools::origin(stack, object).is_some_and(|mark| stack.is_for(&mark))
    };
    let tie_breaks: [&dyn Fn(&Candidate<'_>) -> bool; 9] = [
        &|c| c.stack.set.is_none(),
        &|c| is_declared_to_hold(c.stack),
        &|c| attempt.is_some_and(|attempt| attempt.is_deploy(c.stack)),
        &|c| c.held_the_name(object),
        &|c| sent.stamp.names(&c.stack.name) && has_true_stamp(),
        &|c| mark.as_deref().is_some_and(|mark| c.stack.is_for(mark)),
        &|c| mark.as_deref().is_some_and(|mark| c.precedents.has_mark(mark)),
        &|c| mark.as_deref().is_some_and(|mark| mark_names(mark, &c.stack.name)),
        &|c| attempt.is_some_and(|a| a.is_deploy(c.stack)) && c.precedents.summary.run.is_some(),
    ];
    for fits in tie_breaks {
        if candidates.len() > 1 && candidates.iter().any(fits) {
            candidates.retain(fits);
        }
    }
    let is_among = candidates.iter().any(|candidate| candidate.stack.name == own.stack.name);
    is_among.then_some(Ownership { ambiguous: candidates.len() > 1, ..ownership })
}

/// Whether a stack that outranks `own` has taken the object over.
pub fn yields(own: &Stack, is_certain: bool, rivals: &[Candidate<'_>], uid: &Uid) -> bool {
    rivals.iter().filter(|rival| rival.stack.outranks(own)).any(|rival| {
        rival.state.ownership(uid, ResourceVersion(u64::MAX)).is_some_and(|held| {
            held.is_certain() || own.set.is_some() || !(held.ambiguous || is_certain)
        })
    })
}

impl Candidate<'_> {
    /// What it takes over from a stack that it outranks. The other lets go only afterwards, so the
    /// object is guarded throughout. The mark is the recorded one, which no other writer can set.
    fn inheritance(&self, rivals: &[Candidate<'_>], object: &Object) -> Option<Ownership> {
        let (stack, uid) = (self.stack, &object.id.uid);
        let holders: Vec<_> = rivals.iter().filter(|it| it.state.is_certain_of(uid)).collect();
        let held = holders.first()?.state.ownership(uid, object.version)?;
        let of_hook = || tools::origin(stack, object).filter(|_| release_tool::is_hook(object));
        let mark = held.mark.clone().or_else(of_hook);
        let is_heir = holders.iter().all(|holder| stack.outranks(holder.stack))
            && !(self.state.is_certain_of(uid) || self.state.is_released(uid))
            && stack.admits(mark.as_deref());
        // A stack that names no release may yet have a neighbour with a better claim.
        is_heir.then(|| Ownership { presumed: stack.mark().is_none(), ..held.clone() })
    }

    /// What it would have in the object, if no other stack had a better claim.
    fn claim(
        &self,
        object: &Object,
        attempt: Option<&Attempt>,
        is_contested: bool,
    ) -> Option<Ownership> {
        let (stack, uid) = (self.stack, &object.id.uid);
        let is_create = attempt.is_some_and(|attempt| attempt.operation == Operation::Create);
        let is_untraceable = |object| tools::is_untraceable(stack, object, is_contested);
        let may_become_owned = |object| {
            !tools::is_bookkeeping(object)
                && !tools::is_only_reconciled(stack, object)
                && !tools::is_from_elsewhere(stack, object)
                && !is_untraceable(object)
        };
        let held = self.state.ownership(uid, object.version);
        let held =
            held.filter(|held| held.is_certain() || held.mark.is_some() || !is_untraceable(object));
        let found = || {
            let is_found = !is_create
                && tools::manages(stack, object)
                && may_become_owned(object)
                && !self.state.is_released(uid);
            is_found.then(|| declared::found(stack, object))
        };
        let taken = || {
            // An update that shows no manager may be anything that the deployer runs.
            let takes = |attempt: &&Attempt| {
                attempt.is_deploy(stack)
                    && (is_create || (attempt.manager.is_some() && !attempt.changes.is_empty()))
            };
            let attempt = attempt.filter(takes)?;
            may_become_owned(attempt.result()?).then(|| declared::taken(stack, attempt))
        };
        let ownership = held.cloned().or_else(found).or_else(taken)?;
        Some(ownership).filter(|it| !it.mark.as_ref().is_some_and(|mark| stack.excludes(mark)))
    }

    /// Whether an earlier object of the same name was this stack's, as in a replacement.
    fn held_the_name(&self, object: &Object) -> bool {
        self.precedents.holder_of(object.id.key()).is_some_and(|known| {
            known.record.object.uid != object.id.uid
                && known.record.ownership().is_none_or(Ownership::is_certain)
        })
    }
}
