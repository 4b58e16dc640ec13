//! What a run has Helm go back to after its own upgrade failed: what was live when the run began.
//!
//! `helm rollback` applies the target's manifest, and deletes what only the latest one lists. Neither
//! is safe as it stands, so each loses the objects that the rollback must not touch.

use super::error::UndoError;
use super::release::{Release, correct};
use super::revision::Revision;
use super::secret::{Draft, Record, with_previous};
use super::state::history;
use crate::tools::driver::DriverError;
use crate::tools::json;
use crate::tools::releases::{FailedUpgrade, NotUndone};
use crate::tools::state::{Lag, LagKind, ToolState};

pub struct Undo<'a> {
    /// The revision that was deployed when the run began.
    pub revision: u64,
    /// If the revisions will not do as they are, two to append: the target, and the one to leave.
    pub drafts: Option<[Draft<'a>; 2]>,
}

impl<'a> Undo<'a> {
    pub fn plan(release: &'a Release, upgrade: &FailedUpgrade<'_>) -> Result<Self, UndoError> {
        let FailedUpgrade { run, before, after, lags, .. } = *upgrade;
        let began = before.resources.first().map(history).unwrap_or_default();
        let current = release.current().filter(|it| it.revision() == began.deployed);
        let Some((current, failed)) = current.zip(release.latest()) else {
            return Err(NotUndone::NoLongerDeployed.into());
        };
        if let Some((other, _)) = with_previous(&release.secrets).find(|(it, previous)| {
            it.revision() > Some(began.latest) && it.run(*previous) != Some(run)
        }) {
            let revision = other.label("version").unwrap_or_default();
            return Err(NotUndone::ForeignRevision(revision.to_owned()).into());
        }

        let unpack = |record: Record<'_>| Revision::unpack(record.0).map_err(DriverError::from);
        let (good, bad) = (unpack(current)?, unpack(failed)?);
        let (mut target, mut source) = (good.manifest(), bad.manifest());
        if target.unread() + source.unread() > 0 {
            return Err(NotUndone::UnreadableManifest.into());
        }
        let unchanged = (target.text(), source.text());
        // A client-side patch of a custom kind sets only what differs between the two manifests.
        let is_reset = |lag: &&Lag| good.is_server_side() || !lag.object.may_be_custom();
        for lag in tolerated(before).filter(is_reset) {
            correct(&mut target, &good, lag, &|_| false);
        }
        let gone = tolerated(before).chain(tolerated(after)).filter(|it| it.kind == LagKind::Ghost);
        let unchecked = after.resources.iter().filter(|it| !it.is_checked).map(|it| &it.id);
        let risky = lags.iter().filter(|lag| is_risky(lag, failed));
        for id in gone.chain(risky).map(|lag| &lag.object).chain(unchecked) {
            target.set(id, None);
            source.set(id, None);
        }

        let (target, source, revision) = (target.text(), source.text(), good.version);
        let drafts = (target != unchanged.0 || source != unchanged.1).then(|| {
            let draft = |Record(like): Record<'a>, manifest, status, what| {
                let description = format!("{what} revision {}; recorded by driftgate", bad.version);
                Draft { like, keeps_values: true, manifest, status, description }
            };
            [
                draft(current, target, "superseded", "What was live before"),
                draft(failed, source, "failed", "What is to be undone of"),
            ]
        });
        Ok(Self { revision, drafts })
    }
}

fn tolerated(state: &ToolState) -> impl Iterator<Item = &Lag> {
    state.resources.iter().filter_map(|resource| resource.tolerated.as_deref())
}

/// Whether going back would run a Job again, or delete data or an object that `failed` did not create.
fn is_risky(lag: &Lag, failed: Record<'_>) -> bool {
    let created = lag.live.as_ref().and_then(json::created);
    match lag.kind {
        LagKind::Ghost => lag.object.runs_once(),
        LagKind::Orphan => lag.object.holds_data() || created < failed.created(),
        LagKind::Behind | LagKind::Drifted => false,
    }
}
