//! What can go wrong that is peculiar to Terraform and OpenTofu.

use std::io;
use std::path::PathBuf;

use crate::object::{ObjectRef, printable};
use crate::tools::driver::without_secrets;
use crate::tools::state::ToolError;

/// `program` is `terraform` or `tofu`.
#[derive(Debug, thiserror::Error)]
pub enum TerraformError {
    #[error("it is a Terraform state of version {version}, and only version 4 is known; {remedy}")]
    UnknownVersion { version: u64, remedy: &'static str },
    #[error("a plan goes only with a state of Terraform or OpenTofu")]
    PlanForOtherTool,
    #[error("it is not a plan; run `terraform plan -out=FILE`, then `terraform show -json FILE`")]
    NotAPlan,
    #[error("it is a plan in a format after version 1; upgrade driftgate")]
    UnknownPlanFormat,
    #[error("an argument of {program} is not valid UTF-8")]
    InvalidArgument { program: &'static str },
    #[error("{variable} has a quote that is never closed")]
    UnclosedQuote { variable: String },
    #[error("-{flag} lacks its value")]
    MissingValue { flag: String },
    #[error(
        "-state-out leaves the state that the next run reads behind the cluster; give -state alone"
    )]
    StateOut,
    #[error(
        "the root module is not initialised; run `{init}` first. {program} said:\n{}",
        without_secrets(stderr)
    )]
    NotInitialised { program: &'static str, init: String, stderr: String },
    #[error("{} is locked by a {program} that is still running; wait for it, or end it", state.display())]
    LockedByLiveProcess { state: PathBuf, program: &'static str },
    #[error(
        "{} is empty or cut short, as when the tool is killed while it writes. Put the latest \
         whole copy there, which may be {}, and run with --repair",
        state.display(), backup.display()
    )]
    TruncatedState { state: PathBuf, backup: PathBuf },
    #[error("failed to {verb} {}: {source}", path.display())]
    File { verb: &'static str, path: PathBuf, source: io::Error },
    #[error(
        "{} is a later state than the backend has, but it lacks the backend's {}. If the failed \
         apply destroyed that, run `{push}`. If someone has applied since, import what only the \
         file holds and delete the file. Then run again",
        file.display(), printable(address)
    )]
    ErroredStateDiverges { file: PathBuf, address: String, push: String },
    #[error("the earlier state is of another lineage, so nothing was repaired")]
    OtherLineage,
    #[error(
        "the state has moved since it was read, from serial {from} to {to}, so nothing was \
         repaired. Is something else using it? If not, run again"
    )]
    StateMoved { from: u64, to: u64 },
    #[error(
        "{0} needs an upgrade, which would drop its write-only values. Raise its set_wo_revision \
         in the program, refresh it with `apply -refresh-only`, and run again"
    )]
    WriteOnlyValues(ObjectRef),
}

impl ToolError for TerraformError {}
