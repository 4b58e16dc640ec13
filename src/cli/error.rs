//! Why a command failed.

use std::io;

use crate::client::install::InstallError;
use crate::client::requests::RequestError;
use crate::client::run::RunError;
use crate::drift::check::CheckError;
use crate::k8s::ApiError;
use crate::ledger::LedgerError;
use crate::registration::SwitchError;
use crate::rollback::RollbackError;
use crate::server::ServerError;
use crate::tools::state::StateError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("failed to read the ledger of stack {stack}: {source}")]
    Ledger { stack: String, source: LedgerError },
    #[error(transparent)]
    Install(#[from] InstallError),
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
    #[error("failed to write the output: {0}")]
    Output(#[from] io::Error),
    #[error("{0}")]
    Other(String),
}
