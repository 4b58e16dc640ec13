//! Where a release's history stood when its state was read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::tools::state::Recorded;

/// What each of a release's resources holds, in place of a value of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The last deployed revision.
    pub deployed: Option<u64>,
    pub latest: u64,
    /// That of the latest revision.
    pub status: String,
    /// When Helm gave it that status, by its own clock.
    pub touched: Option<Timestamp>,
    /// The id of the run that made the latest revision.
    pub run: Option<String>,
}

impl History {
    pub fn of(resource: &Recorded) -> Self {
        Self::deserialize(&resource.held).unwrap_or_default()
    }
}
