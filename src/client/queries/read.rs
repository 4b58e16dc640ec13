//! Reads stacks, sets and policies from the cluster.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::api::{AllowPolicy, Policy, Stack, StackError, StackSet};
use crate::k8s::{Api, ApiError, Resource, Unparsed};
use crate::ledger::LedgerError;
use crate::policy::sets;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there is no stack {stack}; `kubectl get guardedstacks` lists them")]
    NoStack { stack: String },
    #[error("stack {stack} is invalid: {source}")]
    InvalidStack { stack: String, source: StackError },
    #[error("stack {stack} has no ledger in namespace {namespace}. {}", ledger_hint(others))]
    NoLedger { stack: String, namespace: String, others: Vec<String> },
    #[error("failed to read the ledger of stack {stack}: {source}")]
    Ledger { stack: String, source: LedgerError },
}

fn ledger_hint(stacks: &[String]) -> String {
    if stacks.is_empty() {
        "It holds no ledger at all: is the server running, and is --ledger-namespace right?".into()
    } else {
        format!("These stacks have one: {}", stacks.join(", "))
    }
}

/// Reads and validates the `GuardedStack` of this name, with the policies that hold in it.
pub async fn stack(api: &Api, namespace: &str, name: &str) -> Result<Stack, QueryError> {
    let path = Resource::STACK.within(None).path_of(name);
    let (resource, policies) = tokio::try_join!(api.get(&path), visible_policies(api))?;
    let resource = resource.ok_or_else(|| QueryError::NoStack { stack: name.to_owned() })?;
    Stack::new(resource, namespace)
        .map(|stack| stack.under(&policies))
        .map_err(|source| QueryError::InvalidStack { stack: name.to_owned(), source })
}

/// The same for every stack that has a valid spec.
pub async fn stacks(api: &Api, namespace: &str) -> Result<Vec<Stack>, ApiError> {
    let policies = visible_policies(api).await?;
    list(api, &Resource::STACK, |it| Some(Stack::new(it, namespace).ok()?.under(&policies))).await
}

/// Every set that has a valid spec.
pub async fn sets(api: &Api, namespace: &str) -> Result<Vec<StackSet>, ApiError> {
    list(api, &Resource::STACK_SET, |resource| sets::compile(resource, namespace).ok()).await
}

/// A caller whose role predates policies sees none. That can only show more changes as drift.
async fn visible_policies(api: &Api) -> Result<Vec<Arc<Policy>>, ApiError> {
    let policies = policies(api).await;
    policies
        .or_else(|error| if error.is_for_lack_of_rights() { Ok(Vec::new()) } else { Err(error) })
}

pub async fn policies(api: &Api) -> Result<Vec<Arc<Policy>>, ApiError> {
    let compile = |it: AllowPolicy| Some(Arc::new(Policy::new(&it.spec)));
    list(api, &Resource::ALLOW_POLICY, compile).await
}

/// A kind that is not installed has no objects.
async fn list<K: DeserializeOwned, T>(
    api: &Api,
    resource: &Resource,
    compile: impl Fn(K) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    match api.list(&resource.within(None), |it: Unparsed| compile(it.parse().ok()?)).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => listed,
    }
}
