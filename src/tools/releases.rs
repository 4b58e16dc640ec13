//! Releases: sets of objects that are deployed together, and whose history of revisions is recorded
//! in the cluster. A release is addressed as `NAMESPACE/NAME`.
//!
//! The tool that makes them may be a stack's own, or may run inside any other. So the core asks
//! [`ReleaseTool`] about the objects of every stack, and reads and writes the records through
//! [`release_store`](super::release_store).

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::driver::DriverError;
use super::state::{Advice, Lag, Recorded, StateError, ToolState};
use super::tool::Tool;
use crate::api::Operation;
use crate::k8s::ApiError;
use crate::object::{FieldPath, FieldSet, Object, ObjectRef, printable};

/// The path under which a release inside another tool's state lists those of its objects that lag.
pub const OBJECTS: &str = "objects";

/// What objects and states say of releases. Nothing here does I/O. [`Tool::mark`] gives the release
/// that an object belongs to.
pub trait ReleaseTool: Tool {
    fn layout(&self) -> &'static ReleaseLayout;

    /// The release of which this object holds a revision.
    fn release_in_record(&self, id: &ObjectRef) -> Option<String>;

    /// The release that a hook's labels name. A hook has no mark.
    fn release_of_hook(&self, object: &Object) -> Option<String>;

    fn is_test(&self, object: &Object) -> bool;

    fn is_pre_delete_hook(&self, object: &Object) -> bool;

    /// Whether it writes as this field manager when it runs inside another tool.
    fn is_embedded_manager(&self, manager: &str) -> bool;

    /// Whether it is what wrote `object` as `manager`, on its own or inside another tool.
    fn wrote(&self, object: &Object, manager: &str) -> bool;

    /// The operation that a create or an update begins, if it leaves a record like this one.
    fn operation_begun(&self, write: Operation, record: &Object) -> Option<ReleaseOperation>;

    /// Whether a release whose latest revision has this status is being worked on, or was when its
    /// tool died. Either way, the next upgrade is refused.
    fn is_stuck(&self, status: &str) -> bool;

    /// Whether `lag` is that a release is stuck.
    fn is_held(&self, lag: &Lag) -> bool;

    /// The release whose records must be corrected for `lag`, if that is what corrects it.
    fn lagging_release(&self, state: &ToolState, lag: &Lag) -> Option<ReleaseRevision>;

    /// Where the history of its release stood when `resource` was read.
    fn history(&self, resource: &Recorded) -> ReleaseHistory;

    /// Puts the commands that correct lagging releases before a tool's own `advice`. `command`
    /// words one of them.
    fn add_advice(
        &self,
        state: &ToolState,
        lags: &[Lag],
        advice: Advice,
        command: &dyn Fn(&ReleaseRevision) -> String,
    ) -> Advice;

    /// The mark of `object`, if the annotations that make it up are among the declared `fields`.
    fn declared_release(&self, object: &Object, fields: &FieldSet) -> Option<String> {
        let is_declared = |name: &&str| fields.overlaps(&FieldPath::annotation(name));
        self.mark(object).filter(|_| self.layout().mark_annotations.iter().all(is_declared))
    }

    fn is_hook(&self, object: &Object) -> bool {
        object.annotation(self.layout().hook_annotation).is_some()
    }

    fn is_part_of_a_release(&self, object: &Object) -> bool {
        self.mark(object).is_some() || self.is_hook(object)
    }
}

/// The names by which the API server can recognise the objects and records of a release.
pub struct ReleaseLayout {
    /// The kinds, of the core group, in which revisions are stored.
    pub record_kinds: &'static [&'static str],
    /// The type of a record that is a Secret. Those are never owned, and are often the largest
    /// objects in a namespace, so lists leave them out.
    pub record_secret_type: &'static str,
    /// A record is named with this prefix, the name of its release, `.v` and its revision.
    pub record_prefix: &'static str,
    /// The annotations that hold the namespace and the name of an object's release.
    pub mark_annotations: [&'static str; 2],
    /// The annotation that lists the events on which a hook runs.
    pub hook_annotation: &'static str,
    pub pre_delete_event: &'static str,
    /// The label that, by convention, holds the name of a hook's release.
    pub hook_release_label: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseOperation {
    Install,
    Upgrade,
    Rollback,
    Uninstall,
    PruneHistory,
}

/// The words go before "the release".
impl fmt::Display for ReleaseOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Install => "installing",
            Self::Upgrade => "upgrading",
            Self::Rollback => "rolling back",
            Self::Uninstall => "uninstalling",
            Self::PruneHistory => "pruning the history of",
        })
    }
}

/// A release, and its latest revision when it was found to lag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

impl fmt::Display for ReleaseRevision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", printable(&self.address()), self.revision)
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

/// `tool` is the title of the [`ReleaseTool`].
#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error(transparent)]
    Api(ApiError),
    #[error(
        "failed to read the {tool} releases in namespace {namespace}: {source}; `status --ledger-only` does without them"
    )]
    Read { tool: &'static str, namespace: String, source: ApiError },
    #[error("failed to read a {tool} release: {source}")]
    Damaged { tool: &'static str, source: StateError },
    #[error("failed to use {tool}'s release Secrets: {source}")]
    Unusable { tool: &'static str, source: StateError },
    #[error("release {0} has changed since it was checked, so it was left alone; check it again")]
    Moved(String),
    #[error("there is no release {release}, or {tool} does not keep it in Secrets")]
    Missing { tool: &'static str, release: String },
    #[error("failed to write the record of release {release}: {source}")]
    Write { release: String, source: ApiError },
}

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(transparent)]
    Declined(#[from] NotUndone),
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    Driver(#[from] DriverError),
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
