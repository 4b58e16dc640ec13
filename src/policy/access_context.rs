//! What the ledgers say of a write, at the moment that it is made.

use super::{Attempt, ReleaseStep};
use crate::api::{Stack, Via};

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct AccessContext {
    /// How a deployer's change counts, if it is a part of the run or rollback that holds the stack.
    pub run: Option<Via>,
    /// Whether the writer holds a live break-glass grant.
    pub has_grant: bool,
    /// Whether another stack of the same tool covers the object.
    pub is_contested: bool,
    /// Whether the writer is a service account that came with the object's chart.
    pub is_charts_account: bool,
    /// Whether every owner reference that the write adds names an object that the stack guards.
    pub adds_only_guarded_owners: bool,
}

impl AccessContext {
    /// How the write counts, if it is the tool's and may be made now. A preview always may.
    pub(super) fn for_tool(self, stack: &Stack, attempt: &Attempt) -> Option<Via> {
        // A `helm rollback` under a grant is an emergency fix, even if a deployer makes it.
        let is_a_fix = self.has_grant && attempt.release_step == Some(ReleaseStep::RollsBack);
        let needs_no_run = (!stack.spec.require_run || attempt.is_dry_run) && !is_a_fix;
        self.run.or(needs_no_run.then_some(Via::Deploy)).filter(|_| attempt.is_deploy(stack))
    }

    /// A chart's own Jobs run kubectl with nobody at the keyboard.
    pub(super) fn is_by_hand(self, attempt: &Attempt) -> bool {
        attempt.is_by_hand() && !self.is_charts_account
    }
}
