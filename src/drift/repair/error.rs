//! Why a repair failed or stopped.

use std::io;

use crate::drift::check::CheckError;
use crate::k8s::ApiError;
use crate::object::{ObjectRef, printable, shell_word};
use crate::tools::driver::DriverError;
use crate::tools::release_store::ReleaseError;
use crate::tools::release_tool;
use crate::tools::releases::ReleaseRevision;

/// Why the server did not carry out a request.
pub type SubmitError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum RepairError {
    #[error(transparent)]
    Check(#[from] CheckError),
    #[error(transparent)]
    Driver(#[from] DriverError),
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    Submit(SubmitError),
    #[error(transparent)]
    Stopped(#[from] Obstacle),
    #[error("failed to back the state up, so it was left as it is: {0}; see --backup-dir")]
    Backup(io::Error),
    #[error("failed to release the fields of {object}: {source}")]
    Fields { object: Box<ObjectRef>, source: ApiError },
    #[error(
        "failed to release the fields of {0}: it has changed since it was read; run this again"
    )]
    ObjectMoved(Box<ObjectRef>),
    #[error("release {release} is not one of stack {stack}")]
    ForeignRelease { release: String, stack: String },
    #[error("nothing was changed, since stack {stack} is held. {holder}")]
    StackHeld { stack: String, holder: String },
    #[error(
        "nothing was changed: {} is not a deployer of stack {stack}. Run this as one of its spec.deployers",
        printable(user)
    )]
    NotDeployer { user: String, stack: String },
}

/// What keeps an unattended repair from going on. The run reports it, and the state stays lagging.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "the stack has several releases, and nothing says which is this run's. Name it in the \
         command, or for a wrapper with --tool-command."
    )]
    AmbiguousRelease,
    #[error("it takes the tool itself. Say what the wrapper runs with --tool-command.")]
    NoDriver,
    #[error(
        "something other than this run's tool is at work on release {release}, or was when it \
         died. {}",
        how_to_free(stack, release)
    )]
    ReleaseInUse { stack: String, release: ReleaseRevision },
}

/// The tool has no command that frees a stuck release, so users are pointed to driftgate's.
pub fn how_to_free(stack: &str, release: &ReleaseRevision) -> String {
    let (tool, release) = (release_tool::TITLE, shell_word(&release.to_string()));
    format!(
        "If you know that no {tool} is running: driftgate repair --stack {stack} --record {release}"
    )
}
