//! Why a command failed.

use std::io;

use crate::client::install::switch::DisableError;
use crate::client::install::{ManifestError, UninstallError};
use crate::client::queries::QueryError;
use crate::client::requests::RequestError;
use crate::client::run::RunError;
use crate::drift::check::CheckError;
use crate::k8s::ApiError;
use crate::ledger::Damage;
use crate::registration::SwitchError;
use crate::rollback::RollbackError;
use crate::server::ServerError;
use crate::tools::state::StateError;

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
    Rollback(#[from] RollbackError),
    #[error(transparent)]
    StateChecker(#[from] CheckError),
    #[error(transparent)]
    Switch(#[from] SwitchError),
    #[error("failed to use {file}: {source}")]
    State { file: String, source: StateError },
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
    #[error("{0}")]
    Other(String),
}
