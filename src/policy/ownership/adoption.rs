//! Taking an object into a stack on a deployer's word.

use super::Candidate;
use crate::api::{Declared, Extent, Ownership};
use crate::object::{FieldSet, Manager, Object, printable};
use crate::tools::{self, release_tool};

#[derive(Debug, thiserror::Error)]
pub enum AdoptionError {
    #[error("it is a tool's own record, which is never owned")]
    Bookkeeping,
    #[error("it is being deleted")]
    Terminating,
    #[error("the tool marked it as {}'s, not {wanted}'s", printable(mark))]
    OtherMark { mark: String, wanted: String },
    #[error("stack {stack} owns it; release it there first, or use `driftgate move`")]
    OwnedElsewhere { stack: String },
    #[error(
        "stack {stack} comes first for it, and would take it back; delete or narrow that stack"
    )]
    Outranked { stack: String },
    #[error("the tool holds no field of it")]
    NoFields,
}

/// The ownership that the stack `own` gets by adopting an object in its scope, which it may take even
/// from the stack `from`.
pub fn adopt(
    own: Candidate<'_>,
    rivals: &[Candidate<'_>],
    object: &Object,
    extent: Extent,
    from: Option<&str>,
) -> Result<Ownership, AdoptionError> {
    let (stack, uid) = (own.stack, &object.id.uid);
    if tools::is_bookkeeping(object) {
        return Err(AdoptionError::Bookkeeping);
    }
    if object.deleting {
        return Err(AdoptionError::Terminating);
    }
    let mark = tools::mark(stack, object);
    if let Some((mark, name)) = mark.as_deref().zip(stack.mark())
        && stack.excludes(mark)
    {
        return Err(AdoptionError::OtherMark { mark: mark.to_owned(), wanted: name.to_owned() });
    }
    // One stack's deployer may settle a doubt, but not take what is plainly another's. Not even
    // a part: field managers name the tool, so it would take in the other stack's fields too.
    let is_giver = |rival: &&Candidate<'_>| Some(rival.stack.name.as_str()) == from;
    if let Some(rival) = rivals.iter().find(|it| it.state.is_certain_of(uid) && !is_giver(it)) {
        return Err(AdoptionError::OwnedElsewhere { stack: rival.stack.name.clone() });
    }
    let giver = rivals.iter().find(is_giver);
    if let Some(giver) = giver.filter(|giver| giver.stack.outranks(stack)) {
        return Err(AdoptionError::Outranked { stack: giver.stack.name.clone() });
    }

    let mut holders = [&own].into_iter().chain(giver);
    let held = holders.find_map(|holder| holder.state.ownership(uid, object.version));
    let declared: Declared =
        held.map_or_else(|| declared(own, object, extent).into(), |o| o.declared.clone());
    let mark = mark.or_else(|| held?.mark.clone());
    let release = release_tool::declared_release(object, &declared.fields());
    let ownership =
        Ownership { extent, declared, mark, release, ambiguous: false, presumed: false };
    if ownership.is_spent() {
        return Err(AdoptionError::NoFields);
    }
    Ok(ownership)
}

/// An imported object has no field of the tool's. What its maker set stands in for them.
fn declared(own: Candidate<'_>, object: &Object, extent: Extent) -> FieldSet {
    let held = tools::held_fields(own.stack, object);
    if extent == Extent::Part || !held.is_empty() {
        held
    } else if object.managed.is_empty() {
        FieldSet::all_of(&object.content)
    } else {
        object.held_by(|entry| Manager::is_by_hand(&entry.name))
    }
}
