//! Whether an object that the state lacks is this stack's at all.
//!
//! No request names its Pulumi stack. To the gate, what a neighbour with the same identity creates,
//! and what `pulumi state move` takes away, look like a create that the state never heard of.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::backend;
use super::command::Invocation;
use super::read::read;
use crate::tools::driver::{DriverError, Killed, Shell};
use crate::tools::json::{created, metadata};
use crate::tools::state::Role;

/// Pulumi and the API server note times to the second. More would take in a neighbour's next job.
const SKEW: SignedDuration = SignedDuration::from_secs(1);

/// Those that were created during an `up` of this stack that failed. No other can have lost one.
///
/// An `up` that is cancelled drops the pending operations of the creates that it cuts off. If it is
/// then killed, it is not in the history either.
pub fn during_a_failure<'a>(
    pulumi: &Invocation,
    shell: &dyn Shell,
    objects: &'a [Value],
    killed: &[Killed],
) -> Result<Vec<&'a Value>, DriverError> {
    let history = backend::history(pulumi, shell)?.into_iter();
    let failed = history.filter(|update| update.kind == "update" && update.result != "succeeded");
    let failed = failed.filter_map(|update| Some((update.start_time, update.end_time?)));
    let killed = killed.iter().filter(|it| it.operation.ends_with("update")).map(|it| it.life);
    let failures: Vec<_> = failed.chain(killed).collect();
    let is_during = |time: Timestamp| {
        failures.iter().any(|(start, end)| {
            start.duration_since(time) <= SKEW && time.duration_since(*end) <= SKEW
        })
    };
    Ok(objects.iter().filter(|object| created(object).is_some_and(is_during)).collect())
}

/// The uids of those objects that some stack of the backend holds.
pub fn held_uids(
    pulumi: &Invocation,
    shell: &dyn Shell,
    objects: &[&Value],
) -> Result<HashSet<String>, DriverError> {
    let wanted: HashSet<_> = objects.iter().map(|object| metadata(object, "uid")).collect();
    let Some(oldest) = objects.iter().map(|object| created(object)).min() else {
        return Ok(HashSet::new());
    };
    // Only Pulumi Cloud notes an edit of the state, such as a move, as a stack's last update.
    let oldest = if backend::is_cloud(pulumi, shell)? { oldest } else { None };
    let mut uids = HashSet::new();
    for stack in backend::stacks(pulumi, shell)? {
        // An organization may have thousands, of which few have been written since.
        let age = oldest.zip(stack.last_update).map(|(oldest, last)| oldest.duration_since(last));
        if !stack.update_in_progress && age.is_some_and(|age| age > SKEW) {
            continue;
        }
        let export = pulumi.plain(&["stack", "export", &format!("--stack={}", stack.name)]);
        let state = read(&String::from_utf8_lossy(&shell.read(&export)?))?;
        let held = state.resources.iter().filter(|own| own.role != Role::Patch);
        let held = held.map(|own| own.id.uid.as_str()).filter(|uid| wanted.contains(uid));
        uids.extend(held.map(str::to_owned));
    }
    Ok(uids)
}
