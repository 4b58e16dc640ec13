//! Which releases lag, and what to know before they are repaired.

use itertools::Itertools as _;
use serde_json::Value;

use super::revision::is_stuck;
use super::state::history;
use crate::api::ToolName;
use crate::object::printable;
use crate::tools::releases::{OBJECTS, ReleaseRevision};
use crate::tools::state::{Advice, Lag, LagKind, Role, ToolState};

/// The release whose records must be corrected for `lag`, if that is what corrects it.
pub fn lagging_release(state: &ToolState, lag: &Lag) -> Option<ReleaseRevision> {
    let resource = state.resource_of(lag);
    if let Some(embedded) = resource.filter(|resource| resource.is_release()) {
        let known = if let Role::Release { revision } = embedded.role { revision } else { 0 };
        let revision = lag.live_value("revision").and_then(Value::as_u64).unwrap_or(known);
        let (namespace, name) =
            (embedded.id.namespace_or_default().to_owned(), embedded.id.name.clone());
        let is_needed = is_held(lag) || lag.live_value(OBJECTS).is_some();
        return is_needed.then_some(ReleaseRevision { namespace, name, revision });
    }
    // Only its marks name the release of an object that a rollback brought back.
    let mark = || super::mark(&lag.live_object()?);
    let address = resource.map(|resource| resource.address.clone()).or_else(mark)?;
    let mut resources = state.resources.iter().filter(|_| state.tool == ToolName::Helm);
    let revision = history(resources.find(|it| it.address == address)?).latest;
    let (namespace, name) = address.split_once('/')?;
    Some(ReleaseRevision { namespace: namespace.to_owned(), name: name.to_owned(), revision })
}

/// Whether `lag` is that Helm is at work on a release, or was when it died.
pub fn is_held(lag: &Lag) -> bool {
    lag.live.is_none() && lag.live_value("status").and_then(Value::as_str).is_some_and(is_stuck)
}

/// Puts before the tool's own `advice` the commands that correct the releases that lag. `command`
/// words one.
pub fn advise(
    state: &ToolState,
    lags: &[Lag],
    mut advice: Advice,
    command: impl Fn(&ReleaseRevision) -> String,
) -> Advice {
    let (mut commands, mut notes) = (Vec::new(), Vec::new());
    advice.fixes.resize(lags.len(), None);
    for (lag, fix) in lags.iter().zip(&mut advice.fixes) {
        let Some(release) = lagging_release(state, lag) else {
            if state.tool == ToolName::Helm {
                notes.push(
                    "No release names some of these objects. If one is not wanted, delete it as a \
                     deployer; if it is, add it to the chart."
                        .to_owned(),
                );
            }
            continue;
        };
        if is_held(lag) {
            notes.push(
                "Make sure that no Helm is still running: a run in progress looks the same as one \
                 that was killed."
                    .to_owned(),
            );
        }
        notes.push(format!(
            "The repair appends a revision to {} that records what is live, and changes no value in \
             the cluster. The next deploy then sets the cluster to what the chart says. To keep a \
             change, put it in the chart or its values first.",
            printable(&release.address())
        ));
        if lag.kind == LagKind::Orphan && lag.object.holds_data() {
            notes.push(format!(
                "{} is left out of that revision, so that no upgrade deletes it. An upgrade whose \
                 chart has it takes it in.",
                lag.object
            ));
        }
        let first = command(&release);
        *fix = Some(fix.take().map_or_else(|| first.clone(), |then| format!("{first} && {then}")));
        commands.push(first);
    }
    advice.commands = commands.into_iter().chain(advice.commands).unique().collect();
    advice.notes = notes.into_iter().chain(advice.notes).unique().collect();
    advice
}
