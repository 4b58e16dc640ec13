//! The Helm releases that hold a stack's objects, whichever tool runs Helm.

use std::collections::BTreeSet;

use super::{Candidate, declared};
use crate::api::{Extent, Identity, Operation, Ownership, SubjectSpec};
use crate::ledger::LedgerView;
use crate::object::FieldPath;
use crate::policy::Attempt;
use crate::tools::{self, release_tool};

/// The releases, as `NAMESPACE/NAME`, that hold owned objects or are about to.
pub fn releases(state: &LedgerView) -> BTreeSet<&str> {
    let settled = state.objects().filter_map(|known| known.record.ownership());
    let coming = state.pending().filter_map(|intent| intent.ownership.as_ref());
    settled.chain(coming).filter_map(release_of).collect()
}

fn release_of(ownership: &Ownership) -> Option<&str> {
    ownership.release.as_deref().filter(|_| ownership.extent == Extent::Whole)
}

/// Whether `own` would stand in the way of `writer` on the objects of a release. It would not where
/// its claim is a guess, and the writer deploys a rival stack: that deploy settles the matter.
pub fn guards_release(
    own: Candidate<'_>,
    rivals: &[Candidate<'_>],
    release: &str,
    writer: &Identity,
) -> bool {
    let may_be_the_writers = !own.stack.is_for(release)
        && rivals.iter().any(|rival| writer.is_among(&rival.stack.deployers));
    own.state.owned().any(|(_, ownership)| {
        release_of(ownership) == Some(release) && (ownership.is_certain() || !may_be_the_writers)
    })
}

/// What `own` has in an object that Helm creates for one of its releases, when the holder of a grant
/// runs it.
pub fn recreated(
    own: Candidate<'_>,
    rivals: &[Candidate<'_>],
    attempt: &Attempt,
) -> Option<Ownership> {
    let object = Some(&attempt.stored).filter(|_| attempt.operation == Operation::Create)?;
    let release = release_tool::mark(object)?;
    let is_own = own.stack.covers(&object.id)
        && attempt.manager.as_deref().is_some_and(|name| tools::is_tool(own.stack, name))
        && guards_release(own, rivals, &release, &attempt.identity);
    is_own.then(|| declared::taken(own.stack, attempt))
}

/// Whether kubectl is run on a chart's object by a service account that came with that chart. A
/// hook's account names no release, so it counts for any release in its stack.
pub fn is_charts_account(own: Candidate<'_>, ownership: &Ownership, attempt: &Attempt) -> bool {
    if ownership.release.is_none() || !attempt.is_by_hand() || attempt.is_by_deployer(own.stack) {
        return false;
    }
    let SubjectSpec { namespace, name, .. } = SubjectSpec::of_user(&attempt.identity.username);
    let hook = FieldPath::annotation(release_tool::HOOK_ANNOTATION);
    namespace.is_some()
        && own.state.owned().any(|(id, account)| {
            id.is("", "ServiceAccount")
                && (&id.namespace, &id.name) == (&namespace, &name)
                && account.extent == Extent::Whole
                && (account.release == ownership.release
                    || account.declared.fields().overlaps(&hook))
        })
}
