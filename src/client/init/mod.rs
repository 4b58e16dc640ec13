//! Drafts a `GuardedStack` from a tool's state or from the field managers in the cluster, or drafts all
//! that a whole cluster needs.

mod controllers;
mod deployers;
mod draft;
mod from_cluster;
mod from_state;
mod plan;
mod planner;
mod rights;
#[cfg(test)]
mod tests;
mod whole_cluster;

use std::path::Path;
use std::time::Duration;

use itertools::Itertools as _;

pub use self::deployers::{Basis, Deployers};
pub use self::draft::StackDraft;
pub use self::from_cluster::{caveat, recognisable_tools, survey};
pub use self::plan::{Plan, SetDraft};
pub use self::whole_cluster::{Wanted, plan_cluster};
use super::requests::{RequestError, who_am_i};
use crate::api::{SubjectSpec, ToolName};
use crate::drift::state_file::{self, StateFileError};
use crate::k8s::{Api, ApiError};
use crate::tools;

/// A `caveat` says which objects could not be listed.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    State(#[from] StateFileError),
    /// No stack could have the namespaces that were asked for.
    #[error(transparent)]
    Scope(Box<dyn std::error::Error + Send + Sync>),
    #[error("found no object that the tool manages; try --state{}", suffix(caveat.as_deref()))]
    NoTool { caveat: Option<String> },
    #[error("found objects of {}; choose with --tool or --namespace, or take in all of them with --all{}", tools.iter().join(", "), suffix(caveat.as_deref()))]
    SeveralTools { tools: Vec<ToolName>, caveat: Option<String> },
    #[error("found no Kubernetes object to guard")]
    NoObjects,
    #[error("{0}. Name a --deployer instead")]
    NoCluster(ApiError),
    #[error("{0}. Name a --deployer instead")]
    UnknownCaller(RequestError),
}

fn suffix(caveat: Option<&str>) -> String {
    caveat.map(|caveat| format!(". {caveat}")).unwrap_or_default()
}

pub enum Source<'a> {
    State(&'a Path),
    /// With no tool or no namespaces, all of them are searched.
    Cluster {
        tool: Option<ToolName>,
        namespaces: &'a [String],
    },
}

/// `api` is the attempt to connect, since a draft from a state does without a cluster.
pub async fn draft(
    api: Result<Api, ApiError>,
    ledger_namespace: &str,
    source: Source<'_>,
) -> Result<StackDraft, InitError> {
    let mut draft = match source {
        Source::State(path) => {
            let state = state_file::read(path)?;
            // Only the cluster knows for sure which kinds have a namespace.
            let kinds = async { api?.within(Duration::from_secs(5)).catalog().await };
            from_state::draft(&state, kinds.await.ok().as_deref())
        }
        Source::Cluster { tool, namespaces } => {
            from_cluster::draft(&api?, ledger_namespace, tool, namespaces).await?
        }
    };
    if draft.settle(ledger_namespace) { Ok(draft) } else { Err(InitError::NoObjects) }
}

/// Who deploys a stack when nobody has said: the tool's controllers, or else the caller.
pub async fn deployers(api: Result<Api, ApiError>, tool: ToolName) -> Result<Deployers, InitError> {
    let api = api.map_err(InitError::NoCluster)?;
    if tools::named(tool).controllers.is_empty() {
        return Ok(Deployers { subjects: vec![caller(&api).await?], basis: Basis::Caller });
    }
    Ok(controllers::find(&api, &*api.catalog().await?, tool).await)
}

async fn caller(api: &Api) -> Result<SubjectSpec, InitError> {
    Ok(SubjectSpec::of_user(&who_am_i(api).await.map_err(InitError::UnknownCaller)?.username))
}
