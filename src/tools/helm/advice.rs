//! Which releases lag, and what to know before they are repaired.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::history::History;
use super::revision::is_stuck;
use crate::object::{FieldPath, printable};
use crate::tools::state::{Advice, Lag, LagKind, Role, ToolState};

/// The path under which a release inside another tool's state lists those of its objects that lag.
pub const OBJECTS: &str = "objects";

/// A release, and its latest revision when it was found to lag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lagging {
    pub namespace: String,
    pub name: String,
    pub revision: u64,
}

impl Lagging {
    /// The release whose records must be corrected for `lag`, if that is what corrects it.
    pub fn of(state: &ToolState, lag: &Lag) -> Option<Self> {
        let resource = lag.resource.and_then(|index| state.resources.get(index));
        if let Some(embedded) = resource.filter(|resource| resource.is_release()) {
            let known = if let Role::Release { revision } = embedded.role { revision } else { 0 };
            let revision = live(lag, "revision").and_then(Value::as_u64).unwrap_or(known);
            let namespace = embedded.id.namespace.as_deref().unwrap_or("default").to_owned();
            let is_needed = is_held(lag) || live(lag, OBJECTS).is_some();
            return is_needed.then(|| Self { namespace, name: embedded.id.name.clone(), revision });
        }
        // Only its marks name the release of an object that a rollback brought back.
        let mark = || super::mark(&crate::object::Object::parse(lag.live.clone()?).ok()?);
        let address = resource.map(|resource| resource.address.clone()).or_else(mark)?;
        let mut resources = state.resources.iter().filter(|_| state.backend().is_releases);
        let revision = History::of(resources.find(|it| it.address == address)?).latest;
        let (namespace, name) = address.split_once('/')?;
        Some(Self { namespace: namespace.to_owned(), name: name.to_owned(), revision })
    }

    pub fn address(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for Lagging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", printable(&self.address()), self.revision)
    }
}

impl FromStr for Lagging {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        let parse = || {
            let (address, revision) = text.split_once('@')?;
            let (namespace, name) = address.split_once('/')?;
            let (revision, is_valid) =
                (revision.parse().ok()?, is_name(namespace) && is_name(name));
            is_valid.then(|| Self { namespace: namespace.into(), name: name.into(), revision })
        };
        parse().ok_or("expected NAMESPACE/RELEASE@REVISION, as `driftgate status` prints it")
    }
}

fn live<'a>(lag: &'a Lag, field: &str) -> Option<&'a Value> {
    lag.changes.iter().find(|change| change.path == FieldPath::of(&[field]))?.after.as_ref()
}

/// Whether `lag` is that Helm is at work on a release, or was when it died.
pub fn is_held(lag: &Lag) -> bool {
    lag.live.is_none() && live(lag, "status").and_then(Value::as_str).is_some_and(is_stuck)
}

/// Puts before the tool's own `advice` the commands that correct the releases that lag. `command`
/// words one.
pub fn advise(
    state: &ToolState,
    lags: &[Lag],
    mut advice: Advice,
    command: impl Fn(&Lagging) -> String,
) -> Advice {
    let (mut commands, mut notes) = (Vec::new(), Vec::new());
    advice.fixes.resize(lags.len(), None);
    for (lag, fix) in lags.iter().zip(&mut advice.fixes) {
        let Some(release) = Lagging::of(state, lag) else {
            if state.backend().is_releases {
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
    advice.commands = distinct(commands.into_iter().chain(advice.commands));
    advice.notes = distinct(notes.into_iter().chain(advice.notes));
    advice
}

/// The first of each, in order.
pub fn distinct(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    lines.into_iter().filter(|line| seen.insert(line.clone())).collect()
}
