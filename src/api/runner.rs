//! The process that holds a stack's Lease. Its doc comments are what `kubectl explain` prints.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A `driftgate run` or `driftgate rollback`, as it describes itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runner {
    /// Random. It is the `holderIdentity` of the stack's Lease.
    #[schemars(length(min = 16, max = 64))]
    pub id: String,
    #[schemars(length(max = 255))]
    pub host: String,
    /// When it began, by its own clock.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started: Timestamp,
    /// How long it may be silent before it is taken for dead.
    #[schemars(range(min = 2, max = 3600))]
    pub lease_seconds: u32,
    /// The commit that is being deployed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub commit: Option<String>,
    /// The CI job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub link: Option<String>,
    /// It has yet to start its command, and its deploy gets a number only if it does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checking: bool,
    /// The Helm release that its command addresses, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 320))]
    pub release: Option<String>,
    /// That release's latest revision before its command, if that is to install or upgrade it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// The stack owns objects that are not in its command's state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// Its command is a wrapper around a known tool, which it may never start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wrapped: bool,
}

impl Runner {
    /// This process.
    pub fn here(lease: Duration) -> Self {
        Self {
            id: format!("{:032x}", fastrand::u128(..)),
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            started: Timestamp::now(),
            lease_seconds: u32::try_from(lease.as_secs()).unwrap_or(u32::MAX),
            commit: None,
            link: None,
            checking: false,
            release: None,
            revision: None,
            shared: false,
            wrapped: false,
        }
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.into())
    }
}
