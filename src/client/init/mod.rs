//! Drafts a `GuardedStack` from a tool's state, or from the field managers in the cluster.

mod draft;
mod from_cluster;
mod from_state;

use std::path::Path;
use std::time::Duration;

use itertools::Itertools as _;

pub use self::draft::StackDraft;
pub use self::from_cluster::recognisable_tools;
use super::requests::{RequestError, who_am_i};
use crate::api::{SubjectSpec, ToolName};
use crate::drift::state_file::{self, StateFileError};
use crate::k8s::{Api, ApiError};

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
    #[error("found objects of {}; choose with --tool or --namespace{}", tools.iter().join(", "), suffix(caveat.as_deref()))]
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
            let state = state_file::read(path, None)?.state;
            // Only the cluster knows for sure which kinds have a namespace.
            let kinds = async { api?.within(Duration::from_secs(5)).catalog().await };
            from_state::draft(&state, kinds.await.ok().as_deref())
        }
        Source::Cluster { tool, namespaces } => {
            from_cluster::draft(&api?, ledger_namespace, tool, namespaces).await?
        }
    };
    if draft.namespaces.remove(ledger_namespace) {
        let remark = format!("Namespace {ledger_namespace} holds the ledger, and is left out.");
        draft.remarks.push(remark);
    }
    if draft.namespaces.is_empty() {
        if !draft.cluster_scoped {
            return Err(InitError::NoObjects);
        }
        draft.namespaces.insert("default".to_owned());
        draft.remarks.push("No object has a namespace, but a stack must name one.".to_owned());
    }
    Ok(draft)
}

/// The caller, who is the stack's deployer unless another is named.
pub async fn caller(api: Result<Api, ApiError>) -> Result<SubjectSpec, InitError> {
    let identity = who_am_i(&api.map_err(InitError::NoCluster)?).await;
    Ok(SubjectSpec::of_user(&identity.map_err(InitError::UnknownCaller)?.username))
}
