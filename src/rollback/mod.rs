//! Undoes one deploy in the cluster. `drift::repair` then brings the tool's state up to date.
//!
//! `timeline` reads from the ledger what happened to each object name, and `scope` decides which of
//! those writes were the deploy's own. `plan` compares that with the snapshot and the live object,
//! and `order` sorts the steps. `undo` and `recreate` work out what a step writes. None of those do
//! I/O: `gather` reads their inputs, and `execute` takes each step through `write`.
//!
//! A plan is made from how things stand, never from a record of progress. So a rollback that was
//! interrupted is simply planned again, and the plan of a finished one is empty.

mod execute;
mod gather;
mod order;
mod plan;
mod raw;
mod recreate;
mod report;
mod revisions;
mod scope;
mod timeline;
mod undo;
mod write;

pub use self::gather::{plan, plan_as};
pub use self::report::{Action, Outcome, Plan, Reason, Skip};
pub use self::scope::{Scope, StateObjects, may_have_written};
use crate::api::Deploy;
use crate::k8s::ApiError;
use crate::ledger::{LedgerError, ToolProcess};
use crate::snapshots::KEPT_DEPLOYS;

/// What a rollback leaves alone unless it is told otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Hazard {
    /// Delete volume claims and volumes, and so their data
    Volumes,
    /// Delete Namespaces, and all that is in them
    Namespaces,
    /// Delete CRDs, and all objects of their kinds
    Crds,
    /// Create Jobs and Pods again, which runs them again
    Jobs,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub include: Vec<Hazard>,
    /// What the caller knows of the deploy's command, beyond what its run recorded.
    pub target: Option<Scope>,
    /// The processes of the deploy's tool, where they are known.
    pub seen: Vec<ToolProcess>,
}

#[derive(Debug, thiserror::Error)]
pub enum RollbackError {
    #[error(
        "stack {0} keeps no before-images, so it cannot be rolled back. For later deploys, set \
         `rollback: {{}}` in its spec"
    )]
    Off(String),
    #[error(
        "stack {stack} has had no deploy {deploy}; `driftgate log --stack {stack}` shows its deploys"
    )]
    NoSuchDeploy { stack: String, deploy: Deploy },
    #[error(
        "the before-images of deploy {deploy} of stack {stack} are gone, or were never stored: \
         they are kept for the last {KEPT_DEPLOYS} deploys that were made with `rollback` set, \
         and for a limited time if their objects are all gone. Deploy the earlier source instead"
    )]
    SnapshotsGone { stack: String, deploy: Deploy },
    #[error(
        "the ledger of stack {stack} no longer has every entry from deploy {deploy} on, so what \
         has changed since cannot be told. Deploy the earlier source instead"
    )]
    EntriesGone { stack: String, deploy: Deploy },
    #[error(
        "several releases or states may share stack {stack}, and which of them deploy {deploy} \
         was of is not known here. Name it with the tool's command: driftgate rollback --stack \
         {stack} --deploy {deploy} -- CMD. Or add --everything, to undo what any of them wrote"
    )]
    Shared { stack: String, deploy: Deploy },
    #[error(
        "the run did not see its tool at work, so the changes of deploy {deploy} may be someone \
         else's; `driftgate log --stack {stack} --deploy {deploy}` shows them"
    )]
    NeverRan { stack: String, deploy: Deploy },
    #[error(
        "someone else may have changed release {release} during deploy {deploy}, or be changing \
         it: {why}. To undo the deploy all the same: driftgate rollback --stack {stack} --deploy \
         {deploy} --everything"
    )]
    ConcurrentWriter { stack: String, deploy: Deploy, release: String, why: String },
    #[error("failed to read the ledger: {0}")]
    Ledger(#[from] LedgerError),
    #[error("failed to get the before-images: {0}")]
    Snapshots(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("failed to read {what}: {source}")]
    Cluster { what: String, source: ApiError },
}

#[cfg(test)]
mod tests;
