//! Which pending operations an import may erase.

use std::collections::BTreeSet;

use super::document::{Document, Pending};
use crate::object::printable;
use crate::tools::state::{Role, ToolState};

/// The pending operations of which the cluster does not show the outcome.
pub fn unsettled<'a>(document: &'a Document<'a>, state: &ToolState) -> Vec<&'a Pending<'a>> {
    let checked = state.resources.iter().filter(|own| own.is_checked);
    let shown: BTreeSet<_> =
        checked.map(|own| (&own.address, own.role == Role::Creating)).collect();
    let is_shown =
        |own: &Pending<'_>| shown.contains(&(&own.resource.head.urn, own.action == "creating"));
    document.pending.iter().filter(|own| !is_shown(own) && !is_repeatable(own)).collect()
}

/// Whether the next run does it again, with nothing left over from this time.
fn is_repeatable(Pending { action, resource, .. }: &Pending<'_>) -> bool {
    let head = &resource.head;
    let is_patch = head.is_kubernetes() && head.token.ends_with("Patch") && action == "creating";
    action == "reading" || !head.custom || head.as_provider().is_some() || is_patch
}

pub fn describe(operation: &Pending<'_>) -> String {
    format!("{} {}", printable(&operation.action), printable(&operation.resource.head.urn))
}
