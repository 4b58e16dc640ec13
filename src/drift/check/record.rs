//! Corrects a Helm release's record: appends a revision of what is live. No Secret is ever deleted.

use http::StatusCode;
use serde_json::Value;

use super::{CheckError, StateChecker, release_fields, releases};
use crate::api::Tool;
use crate::drift::assessment::Trust;
use crate::k8s::{Api, ApiError, Named, Resource};
use crate::object::{Manager, ObjectRef};
use crate::tools::helm::secret::{
    Draft, Record, {self},
};
use crate::tools::helm::{
    Lagging, Release, {self},
};
use crate::tools::state::Lag;
use crate::tools::{self};

/// Recording an orphan can bring to light what has changed in it since.
const ROUNDS: usize = 3;

/// What [`StateChecker::repair_release`] did.
#[derive(Default)]
pub struct Repaired {
    /// The objects whose fields were credited to Helm.
    pub released: Vec<ObjectRef>,
    /// A line for each write to the release's Secrets.
    pub steps: Vec<String>,
}

impl StateChecker<'_> {
    /// Checks one release, hands its fields back and records it, until nothing more can be done.
    /// The caller knows that no Helm is at work on `lagging`'s revision.
    pub async fn repair_release(&self, lagging: &Lagging) -> Result<Repaired, CheckError> {
        let (address, mut lagging, mut repaired) =
            (lagging.address(), lagging.clone(), Repaired::default());
        let checker = StateChecker { release: Some(&address), ..*self };
        for _ in 0..ROUNDS {
            let mut snapshot = releases::release_state(self.api, &address).await?;
            ensure_latest(&releases::release(self.api, &address).await?, &lagging)?;
            let assessment =
                Box::pin(checker.assess(Some(&mut snapshot.state), Trust::All)).await?;
            let released = release_fields(self.api, &assessment.conflicts).await?;
            repaired.released.extend(released.into_iter().cloned());
            let lags: Vec<_> = assessment.lags.iter().collect();
            let revision = lagging.revision;
            repaired.steps.extend(self.record(&mut lagging, &lags).await?);
            if lagging.revision == revision {
                break;
            }
        }
        Ok(repaired)
    }

    /// Appends the revision that corrects `lags`, and moves `lagging` on to it. Returns a line for
    /// each write. A revision that `lags` show as stuck is marked as failed, so its Helm must be
    /// known to be dead.
    pub async fn record(
        &self,
        lagging: &mut Lagging,
        lags: &[&Lag],
    ) -> Result<Vec<String>, CheckError> {
        let (api, address) = (self.api, lagging.address());
        let mut release = releases::release(api, &address).await?;
        let undone = lags.iter().filter_map(|lag| lag.undone).min();
        // After a rollback, `--reuse-values` must not bring the undone deploy's values back.
        let good = undone.and_then(|time| release.good_before(time));
        releases::complete(api, &lagging.namespace, &mut release, good).await?;
        let latest = ensure_latest(&release, lagging)?;
        let is_helm = |entry: &Manager| tools::is_tool(self.stack, &entry.name);
        let (manifest, is_changed) = release.live_manifest(lags, &is_helm)?;
        let as_failed = secret::as_failed(latest.0);
        if as_failed.is_some() != lags.iter().any(|lag| helm::is_held(lag)) {
            return Err(CheckError::ReleaseMoved(address));
        }
        if !is_changed && as_failed.is_none() {
            return Ok(Vec::new());
        }

        let mut steps = Vec::new();
        if let Some(patch) = &as_failed {
            patch_record(api, latest, patch).await?;
            steps.push(format!("marked revision {} of {address} as failed", lagging.revision));
        }
        // A tool that embeds Helm upgrades only if its own inputs changed, or the release has failed.
        let is_embedded = matches!(self.stack.spec.tool, Tool::Pulumi | Tool::Terraform);
        let like = release.records().find(|it| it.revision() == good && it.is_whole());
        let like = like.or(release.last_good());
        let draft = Draft {
            like: like.unwrap_or(latest).0,
            // Such a tool would take up the values of an install that it no longer asks for.
            keeps_values: like.is_some() || !is_embedded,
            manifest,
            status: if is_embedded { "failed" } else { "deployed" },
            description: "What was live; recorded by driftgate".to_owned(),
        };
        append(api, lagging, &draft).await?;
        steps.push(format!("recorded what is live as revision {} of {address}", lagging.revision));
        for earlier in release.records().filter(|it| it.status() == "deployed" && it.is_whole()) {
            patch_record(api, earlier, &secret::with_status(earlier.0, "superseded", None)?)
                .await?;
        }
        Ok(steps)
    }
}

fn ensure_latest<'a>(release: &'a Release, lagging: &Lagging) -> Result<Record<'a>, CheckError> {
    let latest = release.latest().ok_or_else(|| CheckError::NoRelease(lagging.address()))?;
    let is_same = latest.revision() == Some(lagging.revision) && latest.is_whole();
    is_same.then_some(latest).ok_or_else(|| CheckError::ReleaseMoved(lagging.address()))
}

/// Creates the revision after `lagging`'s, and moves that on to it. Helm begins an upgrade in the
/// same way, so of two that try at once, one is refused.
pub async fn append(api: &Api, lagging: &mut Lagging, draft: &Draft<'_>) -> Result<(), CheckError> {
    let revision = lagging.revision.saturating_add(1);
    let path = Resource::SECRET.within(Some(&lagging.namespace)).path();
    let created = api.create::<Named>(&path, &draft.secret(revision)?).await;
    created.map_err(not_written(lagging.address()))?;
    lagging.revision = revision;
    Ok(())
}

pub async fn patch_record(api: &Api, record: Record<'_>, patch: &Value) -> Result<(), CheckError> {
    let text = |field| record.0["metadata"][field].as_str().unwrap_or_default();
    let path = Resource::SECRET.within(Some(text("namespace"))).path_of(text("name"));
    let address = format!("{}/{}", text("namespace"), record.label("name").unwrap_or_default());
    api.merge(&path, patch).await.map(drop).map_err(not_written(address))
}

fn not_written(release: String) -> impl FnOnce(ApiError) -> CheckError {
    |source| {
        if source.is(StatusCode::CONFLICT) {
            CheckError::ReleaseMoved(release)
        } else {
            CheckError::Record { release, source }
        }
    }
}
