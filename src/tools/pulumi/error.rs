//! What can go wrong that is peculiar to Pulumi.

use std::io;
use std::path::PathBuf;

use crate::object::{ObjectRef, printable};
use crate::tools::state::ToolError;

#[derive(Debug, thiserror::Error)]
pub enum PulumiError {
    #[error("{part} is not as Pulumi writes it")]
    Malformed { part: String },
    #[error(
        "it is a Pulumi state of {}, and only versions 3 and 4 are known; {remedy}",
        version.map_or("no version".to_owned(), |number| format!("version {number}"))
    )]
    UnknownVersion { version: Option<u64>, remedy: &'static str },
    #[error("the earlier state is another stack's")]
    ForeignEarlierState,
    #[error(
        "Pulumi would refuse to import it, since the manifest's magic does not fit its version"
    )]
    WrongMagic,
    #[error("Pulumi would refuse to import it, since {} {problem}", printable(urn))]
    InvalidResource { urn: String, problem: String },
    #[error("`{command}` printed secrets in plain text, so no copy of the state was written")]
    PlainSecrets { command: String },
    #[error(
        "Pulumi's state has changed since it was read, so nothing was repaired; run this again \
         once nothing else is using the stack"
    )]
    StateMoved,
    #[error(
        "Pulumi was interrupted while {}. This cluster does not show what became of that, and an \
         import would erase the record of it, so nothing was repaired. Settle it with an \
         interactive `pulumi refresh`, and run this again",
        operations.join(", and while ")
    )]
    WouldForget { operations: Vec<String> },
    #[error("nothing was repaired: Helm's record of {0} is still that of an unfinished operation")]
    StuckRelease(ObjectRef),
    #[error(
        "nothing was repaired: the state has the inputs of {0} encrypted. Have it printed with \
         --show-secrets"
    )]
    EncryptedInputs(ObjectRef),
    #[error(
        "nothing was repaired: a rollback restored {0}, and nothing says what Pulumi calls it. \
         Give `driftgate rollback` an export from before that deploy with --earlier-state, or put \
         the resource back in the program"
    )]
    Unnamed(ObjectRef),
    #[error(
        "Pulumi's stack has just been locked by {}; run this again once that has ended",
        printable(holder)
    )]
    JustLocked { holder: String },
    #[error("failed to delete the lock {}: {source}", file.display())]
    DeleteLock { file: PathBuf, source: io::Error },
    #[error(
        "one of the stack's lock files is empty, so nothing says whose it is. Once no Pulumi is \
         using the stack, lift it with `pulumi cancel`"
    )]
    EmptyLock,
}

impl ToolError for PulumiError {}
