//! Reads what an assessment needs from the ledger and the cluster. `status`, `repair` and `run` all
//! check a state through [`StateChecker`].

mod acknowledge;
mod objects;
mod proof;
mod releases;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

pub use self::releases::state_of_releases;
use super::assessment::{
    self, Assessment, Evidence, Live, Notice, NoticeKind, ProviderError, Trust,
};
use crate::api::{Ownership, Stack, short_username};
use crate::k8s::{Api, ApiError, Catalog, Discovery};
use crate::ledger::{
    ConfigMaps, HistoryReader, Journal, LedgerError, LedgerView, OpenRun, SegmentCache,
};
use crate::object::{Glob, ObjectRef, printable};
use crate::tools::driver::StateExport;
use crate::tools::release_store::ReleaseError;
use crate::tools::state::{Recorded, Role, ToolState, release_address};
use crate::tools::{self, release_store, release_tool};

/// How long to wait for the watcher to settle the writes of a run that has just ended.
const SETTLING: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("failed to read {what}: {source}")]
    Cluster { what: String, source: ApiError },
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error("nothing was acknowledged: the state holds {0}, which is being deleted")]
    Terminating(Box<ObjectRef>),
}

impl CheckError {
    pub(super) fn discovery(source: ApiError) -> Self {
        Self::Cluster { what: "which kinds are served".to_owned(), source }
    }
}

/// The settled ledger, and the tool's state if there is one.
pub struct CheckInput {
    pub ledger: LedgerView,
    pub state: Option<StateExport>,
}

/// The result of comparing a state with the ledger and the cluster.
pub struct Check {
    pub ledger: LedgerView,
    pub state: Option<StateExport>,
    pub assessment: Assessment,
}

/// Is told how many objects have been read, of how many.
pub type Progress<'a> = &'a dyn Fn(usize, usize);

/// The sentence that tells a user who holds the stack.
pub fn in_progress(run: &OpenRun) -> String {
    let what = if run.rolling_back { "A rollback" } else { "A run" };
    let host = run.runner.as_ref().map(|it| format!(" on {}", it.host)).unwrap_or_default();
    printable(&format!("{what} is in progress, by {}{host}.", short_username(&run.user)))
        .into_owned()
}

/// Reads the ledger, and waits briefly for its open entries to settle. Call it before reading the
/// cluster: only entries that were settled by then are safe to acknowledge.
pub async fn settled_ledger(storage: &ConfigMaps) -> Result<LedgerView, LedgerError> {
    let mut journal = Journal::read(storage.clone()).await?;
    let (recorded, deadline) = (journal.head().header.seq, Instant::now() + SETTLING);
    while journal.state().read().settled_through() < recorded && Instant::now() < deadline {
        sleep(Duration::from_millis(10)).await;
        journal.sync().await?;
    }
    Ok(journal.into_view())
}

#[derive(Clone, Copy)]
pub struct StateChecker<'a> {
    pub api: &'a Api,
    pub stack: &'a Stack,
    pub progress: Progress<'a>,
    /// The one release to look at, as `NAMESPACE/NAME`, if not the whole stack.
    pub release: Option<&'a str>,
    /// A check reads the ledger twice, and a run checks twice.
    pub cache: Option<&'a SegmentCache>,
}

impl<'a> StateChecker<'a> {
    /// Checks the whole stack, and reports no progress.
    pub fn new(api: &'a Api, stack: &'a Stack) -> Self {
        Self { api, stack, progress: &|_, _| (), release: None, cache: None }
    }

    pub fn storage(&self) -> ConfigMaps {
        ConfigMaps::of(self.api, self.stack).through(self.cache.cloned())
    }

    pub async fn ledger(&self) -> Result<LedgerView, CheckError> {
        Ok(settled_ledger(&self.storage()).await?)
    }

    /// Checks a state that the user supplied. Without one, it checks the stack's releases if they are
    /// its state and `may_read_releases`, and otherwise reports what is unacknowledged.
    pub async fn check_supplied(
        &self,
        CheckInput { ledger, mut state }: CheckInput,
        providers: &[String],
        may_read_releases: bool,
    ) -> Result<Check, CheckError> {
        let mut trust = Trust::Named(providers);
        if state.is_none() && may_read_releases && tools::of(self.stack).state_is_releases {
            (state, trust) = (state_of_releases(self.api, self.stack, &ledger).await?, Trust::All);
        }
        self.check(CheckInput { ledger, state }, trust).await
    }

    pub async fn check(
        &self,
        CheckInput { ledger, mut state }: CheckInput,
        trust: Trust<'_>,
    ) -> Result<Check, CheckError> {
        let assessment =
            Box::pin(self.assess(&ledger, state.as_mut().map(|it| &mut it.state), trust)).await?;
        Ok(Check { ledger, state, assessment })
    }

    /// Compares `given` with the cluster. It also gives each of the state's resources the namespace
    /// that its kind calls for, and marks those that were checked.
    pub async fn assess(
        &self,
        ledger: &LedgerView,
        mut given: Option<&mut ToolState>,
        trust: Trust<'_>,
    ) -> Result<Assessment, CheckError> {
        let discovery = Discovery::new(self.api.clone());
        let catalog = place(&discovery, given.as_deref_mut()).await?;
        let state = given.as_deref();

        let resources = state.iter().flat_map(|state| &state.resources);
        let objects = resources.filter(|it| it.role != Role::Stuck && !it.is_release());
        let owned = ledger.owned().filter(|(_, ownership)| self.may_concern(ownership));
        let owned = owned.map(|(id, _)| id).filter(|_| state.is_some());
        let mut seen = HashSet::new();
        let wanted = objects.map(|recorded| &recorded.id).chain(owned);
        let wanted: Vec<_> =
            wanted.filter(|id| !id.name.is_empty() && seen.insert(id.key())).collect();

        let (mut live, storage) = (Live::default(), self.storage());
        let early = async move { HistoryReader::default().catch_up(&storage).await };
        let early = AbortOnDropHandle::new(tokio::spawn(early));
        objects::read(self, &discovery, &catalog, &wanted, &mut live).await?;

        // A write is recorded before it lands, so the history read now explains all that was seen.
        let early = early.await.ok().and_then(Result::ok).unwrap_or_default();
        let history = early.catch_up(&self.storage()).await?.history;
        let evidence =
            Evidence { release: self.release, ..Evidence::new(self.stack, ledger, &history) };
        if let Some(state) = state {
            self.read_releases(&evidence, state, &mut live).await?;
        }
        let mut workloads = assessment::workloads_to_check(&evidence);
        workloads.retain(|id| self.release.is_none() && seen.insert(id.key()));
        objects::read(self, &discovery, &catalog, &workloads, &mut live).await?;

        let mut assessment = assessment::assess(&evidence, state, &live, trust)?;
        for (index, recorded) in given.into_iter().flat_map(|it| &mut it.resources).enumerate() {
            recorded.is_checked = assessment.checked.binary_search(&index).is_ok();
            recorded.tolerated = assessment.tolerated.remove(&index).map(Box::new);
        }
        for damage in &history.damage {
            let message = format!("the ledger is incomplete: {damage}");
            assessment.notices.push(Notice::new(NoticeKind::Unchecked, None, message));
        }
        Ok(assessment)
    }

    fn may_concern(&self, ownership: &Ownership) -> bool {
        let is_of_releases = tools::of(self.stack).state_is_releases;
        self.release.is_none() || !is_of_releases || ownership.mark.as_deref() == self.release
    }

    /// Reads where the releases that matter stand. Those inside `state` have their objects
    /// checked too, if something may have come between them and the cluster.
    async fn read_releases(
        &self,
        evidence: &Evidence<'_>,
        state: &ToolState,
        live: &mut Live,
    ) -> Result<(), CheckError> {
        let embedded: Vec<_> = state.resources.iter().filter(|it| it.is_release()).collect();
        let mut namespaces: HashSet<_> =
            embedded.iter().map(|it| it.id.namespace_or_default()).collect();
        let has_outside_changes = evidence.has_outside_changes();
        if !state.is_releases() && state.tool().plan_reader.is_some() {
            // An install that got no further than its hooks has left nothing but its Secret.
            let literal = self.stack.namespaces.iter().filter(|glob| glob.is_literal());
            namespaces.extend(literal.map(Glob::as_str));
        } else if state.is_releases() && has_outside_changes {
            let addresses = state.resources.iter().filter_map(|it| it.address.split_once('/'));
            namespaces.extend(addresses.map(|(namespace, _)| namespace));
        }
        for namespace in namespaces {
            let found = release_store::statuses(self.api, namespace).await?;
            live.releases.extend(found.map(|found| (namespace.to_owned(), found)));
        }

        for Recorded { id, .. } in embedded {
            let latest = live.release(id.namespace_or_default(), &id.name);
            if !latest.is_some_and(|it| has_outside_changes || it.status != "deployed") {
                continue;
            }
            let address = release_address(id);
            // The tool's own state can be checked without it, and the ledger still tells of drift.
            let mut state = match release_store::state(self.api, &address).await {
                Err(ReleaseError::Damaged(_)) => continue,
                Err(ReleaseError::Read { source, .. }) if source.is(StatusCode::FORBIDDEN) => {
                    continue;
                }
                read => read?.state,
            };
            let checker = StateChecker { release: Some(&address), ..*self };
            let Assessment { findings, lags, .. } =
                Box::pin(checker.assess(evidence.ledger, Some(&mut state), Trust::All)).await?;
            let objects =
                findings.into_iter().zip(&lags).filter(|(_, lag)| !release_tool::is_held(lag));
            live.release_findings.insert(address, objects.map(|(finding, _)| finding).collect());
        }
        Ok(())
    }
}

/// Gives each of the state's resources the namespace that its kind calls for.
async fn place(
    discovery: &Discovery,
    state: Option<&mut ToolState>,
) -> Result<Arc<Catalog>, CheckError> {
    let catalog = discovery.catalog(Duration::ZERO).await.map_err(CheckError::discovery)?;
    for Recorded { id, .. } in state.into_iter().flat_map(|state| &mut state.resources) {
        if let Some(placed) = catalog.place(id) {
            *id = placed;
        }
    }
    Ok(catalog)
}
