//! Helm keeps its state in the cluster, as one Secret for each revision of a release.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use http::StatusCode;
use serde_json::{Value, json};

use super::CheckError;
use crate::api::{Stack, Tool};
use crate::drift::assessment::ReleaseStatus;
use crate::k8s::{Api, ApiError, Resource};
use crate::ledger::LedgerView;
use crate::object::Glob;
use crate::tools::driver::StateExport;
use crate::tools::helm::secret::Record;
use crate::tools::helm::{
    Release, {self},
};
use crate::tools::state::ToolState;
use crate::tools::{self};

fn failed(namespace: &str) -> impl Fn(ApiError) -> CheckError {
    move |source| CheckError::Releases { namespace: namespace.to_owned(), source }
}

/// The releases of a namespace by name, with only the metadata of their Secrets.
async fn list(api: &Api, namespace: &str) -> Result<BTreeMap<String, Release>, ApiError> {
    let mut releases = BTreeMap::<_, BTreeMap<_, _>>::new();
    let note = |secret: Value| {
        let record = Record(&secret);
        if let Some((name, revision)) = record.label("name").zip(record.revision()) {
            releases.entry(name.to_owned()).or_default().insert(revision, secret);
        }
        true
    };
    api.each_metadata(&Resource::SECRET.within(Some(namespace)).labelled("owner=helm"), note)
        .await?;
    let release = |secrets: BTreeMap<_, _>| Release { secrets: secrets.into_values().collect() };
    Ok(releases.into_iter().map(|(name, secrets)| (name, release(secrets))).collect())
}

/// Reads whole the revisions that may still have objects, and the one that is `also` wanted.
pub(super) async fn complete(
    api: &Api,
    namespace: &str,
    release: &mut Release,
    also: Option<u64>,
) -> Result<(), CheckError> {
    let first = release.last_good().and_then(Record::revision);
    for secret in &mut release.secrets {
        let record = Record(secret);
        if !record.is_whole() && (record.revision() >= first || record.revision() == also) {
            let name = secret["metadata"]["name"].as_str().unwrap_or_default();
            let whole = api.get(&Resource::SECRET.within(Some(namespace)).path_of(name)).await;
            if let Some(whole) = whole.map_err(failed(namespace))? {
                *secret = whole;
            }
        }
    }
    Ok(())
}

/// The release `NAMESPACE/NAME`. It has no Secrets if there is no such release.
pub async fn release(api: &Api, address: &str) -> Result<Release, CheckError> {
    let (namespace, name) = address.split_once('/').unwrap_or(("default", address));
    let found = list(api, namespace).await.map_err(failed(namespace))?.remove(name);
    let mut release = found.unwrap_or(Release { secrets: Vec::new() });
    complete(api, namespace, &mut release, None).await?;
    Ok(release)
}

/// Each release's latest revision. `None` if the caller may not list them.
pub(super) async fn latest(
    api: &Api,
    namespace: &str,
) -> Result<Option<HashMap<String, ReleaseStatus>>, CheckError> {
    let releases = match list(api, namespace).await {
        Err(error) if error.is(StatusCode::FORBIDDEN) => return Ok(None),
        releases => releases.map_err(failed(namespace))?,
    };
    let latest = releases.into_iter().filter_map(|(name, release)| {
        let record = release.latest()?;
        let status = ReleaseStatus {
            revision: record.revision()?,
            status: record.status().to_owned(),
            created: record.created(),
            is_recorded: record.is_recorded(),
            was_installed: release.was_installed(),
            writers: release
                .records()
                .flat_map(Record::writers)
                .map(|it| it.0.to_owned())
                .collect(),
            findings: Vec::new(),
        };
        Some((name, status))
    });
    Ok(Some(latest.collect()))
}

/// The state of one release, which is empty if there is no such release.
pub async fn release_state(api: &Api, address: &str) -> Result<StateExport, CheckError> {
    let none = || StateExport { text: String::new(), state: ToolState::empty(Tool::Helm) };
    Ok(snapshot(&release(api, address).await?.secrets)?.unwrap_or_else(none))
}

/// The state of all of a Helm stack's releases. `None` if it has none.
pub async fn helm_state(
    api: &Api,
    stack: &Stack,
    ledger: &LedgerView,
) -> Result<Option<StateExport>, CheckError> {
    let owned = ledger.owned().filter(|(_, ownership)| !ownership.ambiguous);
    let marks: BTreeSet<_> = owned.filter_map(|(_, it)| it.mark.as_deref()).collect();
    let marked = marks.iter().copied().chain(stack.mark());
    let marked = marked.filter_map(|mark| Some(mark.split_once('/')?.0));
    let literal = stack.namespaces.iter().filter(|glob| glob.is_literal()).map(Glob::as_str);
    let is_own = |mark: &str| match stack.mark() {
        Some(name) => tools::mark_names(mark, name),
        None => {
            marks.contains(mark) || ledger.has_mark(mark) || tools::mark_names(mark, &stack.name)
        }
    };

    // An install that is stuck in its hooks has made nothing else, and they name no release.
    let unseen = ledger.lagging().map(|known| &known.tracking).filter(|_| stack.mark().is_none());
    let hooks = unseen.filter(|it| it.ownership().is_some_and(|it| it.mark.is_none()));
    let hooked: BTreeSet<_> = hooks.filter_map(|it| it.object.namespace.as_deref()).collect();

    let mut secrets = Vec::new();
    for namespace in marked.chain(literal).chain(hooked.iter().copied()).collect::<BTreeSet<_>>() {
        for (name, mut release) in list(api, namespace).await.map_err(failed(namespace))? {
            let is_installing = release.latest().is_some_and(|it| it.status() == "pending-install");
            if is_own(&format!("{namespace}/{name}"))
                || (is_installing && hooked.contains(namespace))
            {
                complete(api, namespace, &mut release, None).await?;
                secrets.append(&mut release.secrets);
            }
        }
    }
    snapshot(&secrets)
}

fn snapshot(secrets: &[Value]) -> Result<Option<StateExport>, CheckError> {
    if secrets.is_empty() {
        return Ok(None);
    }
    let text = json!({"apiVersion": "v1", "kind": "List", "items": secrets}).to_string();
    Ok(Some(StateExport { text, state: helm::from_secrets(secrets)? }))
}
