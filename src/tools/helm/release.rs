//! A release's Secrets, and the revision that brings them into step with the cluster.
//!
//! Helm upgrades from the manifest of the last deployed revision. With a manifest of what is live,
//! its next upgrade goes from there straight to what the chart says, and nothing has to go back first.

use itertools::Itertools as _;
use jiff::Timestamp;
use serde_json::Value;

use super::amend::{amend, from_live};
use super::manifest::Manifest;
use super::revision::Revision;
use super::secret::Record;
use super::state::{as_sent, with_marks};
use crate::object::{Manager, Object, diff};
use crate::tools::releases::ReleaseStatus;
use crate::tools::state::align::{align, content_of};
use crate::tools::state::{Lag, LagKind, StateError};

/// The Secrets of one release, oldest first. Those from [`Self::last_good`] on are whole.
pub struct Release {
    pub secrets: Vec<Value>,
}

impl Release {
    pub fn records(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        self.secrets.iter().map(Record)
    }

    pub fn latest(&self) -> Option<Record<'_>> {
        self.records().next_back()
    }

    /// The revision from which Helm upgrades.
    pub fn current(&self) -> Option<Record<'_>> {
        self.deployed().or_else(|| self.latest())
    }

    fn deployed(&self) -> Option<Record<'_>> {
        self.records().rfind(|record| record.status() == "deployed")
    }

    /// The last revision that was all that the release had. What came after it may have left objects.
    pub fn last_good(&self) -> Option<Record<'_>> {
        self.deployed().or_else(|| self.records().rfind(|record| record.is_good()))
    }

    /// Whether Helm ever finished deploying it.
    pub fn was_installed(&self) -> bool {
        self.records().any(|record| record.is_good() && !record.is_recorded())
    }

    pub fn status(&self) -> Option<ReleaseStatus> {
        let latest = self.latest()?;
        let name = |(name, _): (&str, bool)| name.to_owned();
        let set_status = |(_, set_status): &(&str, bool)| *set_status;
        Some(ReleaseStatus {
            revision: latest.revision()?,
            status: latest.status().to_owned(),
            created: latest.created(),
            is_recorded: latest.is_recorded(),
            was_installed: self.was_installed(),
            writers: self.records().flat_map(Record::writers).map(name).collect(),
            status_writers: latest.writers().filter(set_status).map(name).collect(),
        })
    }

    /// The last good revision before the one that wrote at `time`.
    pub fn good_before(&self, time: Timestamp) -> Option<u64> {
        let mut earlier =
            self.records().rev().skip_while(|it| it.created().is_none_or(|at| at > time)).skip(1);
        earlier.find(|record| record.is_good())?.revision()
    }

    /// The current manifest with `lags` corrected, and whether Helm needs telling of it.
    pub fn live_manifest(
        &self,
        lags: &[&Lag],
        is_tool: &dyn Fn(&Manager) -> bool,
    ) -> Result<(String, bool), StateError> {
        let Some(current) = self.current() else { return Ok((String::new(), false)) };
        let current = Revision::unpack(current.0)?;
        let whole = self.records().filter(|record| record.is_whole());
        let others = whole.map(|record| Revision::unpack(record.0));
        let others: Vec<_> = others.map_ok(|revision| revision.manifest()).try_collect()?;

        let (before, mut after) = (current.manifest(), current.manifest());
        for lag in lags {
            match (lag.kind, &lag.live) {
                (LagKind::Ghost, _) => after.set(&lag.object, None),
                // Once it is recorded, an upgrade of a chart that lacks it would delete it.
                (LagKind::Orphan, _) if lag.object.holds_data() => {}
                (LagKind::Orphan, Some(live)) => {
                    let listed = closest(&others, live).map(|it| with_marks(&current, it.clone()));
                    after.set(&lag.object, listed.or_else(|| from_live(live, is_tool)));
                }
                _ => correct(&mut after, &current, lag, is_tool),
            }
        }
        // What is left out stops being an orphan with the next good revision.
        let leaves_out = lags.iter().any(|it| it.kind == LagKind::Orphan && it.object.holds_data());
        Ok((after.text(), leaves_out || after.text() != before.text()))
    }
}

/// Makes `manifest`, which is that of `revision`, agree with the live object in what `lag` lists.
pub(super) fn correct(
    manifest: &mut Manifest,
    revision: &Revision,
    lag: &Lag,
    is_tool: &dyn Fn(&Manager) -> bool,
) {
    let Some((listed, live)) = manifest.find(&lag.object).zip(lag.live.as_ref()) else { return };
    let object = if listed.id.api_version == lag.object.api_version {
        Some(amend(&lag.object, as_sent(revision, &listed), &lag.changes, live))
    } else {
        from_live(live, is_tool)
    };
    if object.is_some() {
        manifest.set(&lag.object, object);
    }
}

/// Of the ways in which the manifests list an object, the one that differs least from `live`.
fn closest<'a>(manifests: &'a [Manifest], live: &Value) -> Option<&'a Value> {
    let live = Object::parse(live.clone()).ok()?;
    let listed = manifests.iter().rev().filter_map(|manifest| manifest.find(&live.id));
    let distance = |object: &&Value| {
        let view = align(&content_of(&live.id, (*object).clone()), &live);
        diff(&view.content, &live.content, &live.managed.sets()).len()
    };
    let listed = listed.filter(|listed| listed.id.api_version == live.id.api_version);
    listed.map(|listed| listed.object).min_by_key(distance)
}
