//! Why a command failed.

use std::io;
use std::path::PathBuf;

use crate::client::acknowledge::AcknowledgeError;
use crate::client::adopt::AdoptError;
use crate::client::init::InitError;
use crate::client::install::switch::DisableError;
use crate::client::install::{ManifestError, UninstallError};
use crate::client::kinds::ObjectNameError;
use crate::client::queries::QueryError;
use crate::client::requests::RequestError;
use crate::client::run::RunError;
use crate::drift::check::CheckError;
use crate::drift::repair::RepairError;
use crate::drift::repair::manual::ManualRepairError;
use crate::drift::state_file::StateFileError;
use crate::k8s::ApiError;
use crate::ledger::Damage;
use crate::registration::SwitchError;
use crate::server::ServerError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error("the log of stack {stack} is incomplete; run `driftgate verify --stack {stack}`")]
    IncompleteLog { stack: String },
    #[error("the ledger of stack {stack} is not intact: {first}")]
    DamagedLedger { stack: String, first: Damage },
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Uninstall(#[from] UninstallError),
    #[error(transparent)]
    Disable(#[from] DisableError),
    #[error(transparent)]
    Server(#[from] ServerError),

    #[error(transparent)]
    Check(#[from] CheckError),
    #[error(transparent)]
    Switch(#[from] SwitchError),
    #[error(transparent)]
    StateFile(#[from] StateFileError),
    #[error(transparent)]
    Repair(#[from] RepairError),
    #[error(transparent)]
    ManualRepair(#[from] ManualRepairError),
    #[error(transparent)]
    Acknowledge(#[from] AcknowledgeError),
    #[error(transparent)]
    Adopt(#[from] AdoptError),
    #[error(transparent)]
    ObjectName(#[from] ObjectNameError),
    #[error(transparent)]
    Init(#[from] InitError),

    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("failed to start: {0}")]
    Runtime(io::Error),
    /// The user answered no.
    #[error("nothing was changed")]
    Cancelled,
    #[error("failed to write the output: {0}")]
    Output(#[from] io::Error),
    #[error("failed to open {}: {source}", path.display())]
    Summary { path: PathBuf, source: io::Error },
    #[error("nothing was changed: there is no terminal to ask at. To go ahead, add --yes")]
    NoTerminal,
    #[error("the rollback is not finished; it is safe to run again")]
    RollbackUnfinished,
    #[error("skipped {count} of {total} objects")]
    Skipped { count: usize, total: usize },
}
