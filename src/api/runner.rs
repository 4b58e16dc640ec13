//! The process that holds a stack's Lease. Its doc comments are what `kubectl explain` prints.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};

/// A `driftgate run` or `driftgate rollback` process, as it describes itself.
#[skip_serializing_none]
#[apply(bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runner {
    /// A random identifier of the process. It is the `holderIdentity` of the stack's Lease.
    #[schemars(length(min = 16, max = 64))]
    pub id: String,
    /// The name of the machine that the process runs on.
    #[schemars(length(max = 255))]
    pub host: String,
    /// When the run started, by the clock of its own machine.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started: Timestamp,
    /// How many seconds the process may go without renewing its Lease before it counts as dead.
    #[schemars(range(min = 2, max = 3600))]
    pub lease_seconds: u32,
    /// The commit that is being deployed.
    #[schemars(length(max = 128))]
    pub commit: Option<String>,
    /// A link to the CI job.
    #[schemars(length(max = 1024))]
    pub link: Option<String>,
    /// True while the run is checking the state and has not started its command. The deploy gets a
    /// number only if the command starts.
    pub checking: bool,
    /// The Helm release that the command acts on, as `NAMESPACE/NAME`.
    #[schemars(length(max = 320))]
    pub release: Option<String>,
    /// The latest revision of that release before the command started, if the command installs or
    /// upgrades it.
    pub revision: Option<u32>,
    /// True if the stack also owns objects that are not in the state that the command uses.
    pub shared: bool,
    /// True if the command is a wrapper around a known tool, and so may never start that tool.
    pub wrapped: bool,
}

impl Runner {
    /// Describes the current process.
    pub fn here(lease: Duration) -> Self {
        Self {
            id: format!("{:032x}", fastrand::u128(..)),
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            started: Timestamp::now(),
            lease_seconds: u32::try_from(lease.as_secs()).unwrap_or(u32::MAX),
            ..Self::default()
        }
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.into())
    }
}
