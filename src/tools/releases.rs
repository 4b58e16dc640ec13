//! Releases: sets of objects that are deployed together, and whose history of revisions is recorded
//! in the cluster. A release is addressed as `NAMESPACE/NAME`.
//!
//! The tool that makes them may be a stack's own, or may run inside any other. So the core asks
//! [`release_tool`](super::release_tool) about the objects of every stack, and reads and writes the
//! records through [`release_store`](super::release_store).

use std::str::FromStr;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::{Lag, ToolState};
use crate::object::{ObjectRef, printable};

/// The path under which a release inside another tool's state lists those of its objects that lag.
pub const OBJECTS: &str = "objects";

/// Its words go before "the release".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum ReleaseOperation {
    #[display("installing")]
    Install,
    #[display("upgrading")]
    Upgrade,
    #[display("rolling back")]
    Rollback,
    #[display("uninstalling")]
    Uninstall,
    #[display("pruning the history of")]
    PruneHistory,
}

/// A release, and its latest revision when it was found to lag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{}@{revision}", printable(&self.address()))]
pub struct ReleaseRevision {
    pub namespace: String,
    pub name: String,
    pub revision: u64,
}

impl ReleaseRevision {
    /// `NAMESPACE/NAME`
    pub fn address(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl FromStr for ReleaseRevision {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        let parse = || {
            let (address, revision) = text.split_once('@')?;
            let (namespace, name) = address.split_once('/')?;
            let (revision, is_valid) =
                (revision.parse().ok()?, is_name(namespace) && is_name(name));
            is_valid.then(|| Self { namespace: namespace.into(), name: name.into(), revision })
        };
        parse().ok_or("expected NAMESPACE/RELEASE@REVISION, as `driftgate status` prints it")
    }
}

/// Where a release's history stood when its state was read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReleaseHistory {
    /// The last deployed revision.
    pub deployed: Option<u64>,
    pub latest: u64,
    /// The status of the latest revision.
    pub status: String,
    /// When the tool gave it that status, by its own clock.
    pub touched: Option<Timestamp>,
    /// The id of the run that made the latest revision.
    pub run: Option<String>,
}

/// How a release stands, going by its latest revision.
#[derive(Clone, Debug)]
pub struct ReleaseStatus {
    pub revision: u64,
    pub status: String,
    pub created: Option<Timestamp>,
    /// Whether a repair appended the revision.
    pub is_recorded: bool,
    /// Whether the release was ever deployed to the end.
    pub was_installed: bool,
    /// The field managers of all the release's records.
    pub writers: Vec<String>,
    /// The field managers that set the status.
    pub status_writers: Vec<String>,
}

/// What a record says of who made its revision.
pub struct RevisionSummary {
    pub number: Option<u64>,
    pub status: String,
    /// By the API server's clock.
    pub created: Option<Timestamp>,
    /// The id of the run that made it.
    pub run: Option<String>,
    /// Whether a repair appended it.
    pub is_recorded: bool,
    /// Whether it has the run label of the revision before it, as after an upgrade outside `run`.
    pub inherits_run_label: bool,
}

pub struct FailedUpgrade<'a> {
    pub latest: ReleaseRevision,
    /// The id of the run that means to undo it.
    pub run: &'a str,
    /// The release's checked state when that run began.
    pub before: &'a ToolState,
    /// Its checked state now, and how that lags.
    pub after: &'a ToolState,
    pub lags: &'a [Lag],
}

/// Why a failed upgrade is left as it is.
#[derive(Debug, thiserror::Error)]
pub enum NotUndone {
    #[error("something else has changed {0} too")]
    OtherWriter(Box<ObjectRef>),
    #[error("the revision that was deployed before it is so no longer")]
    NoLongerDeployed,
    #[error("nothing shows that this run made revision {}", printable(.0))]
    ForeignRevision(String),
    #[error("a document of its manifest cannot be read")]
    UnreadableManifest,
}
