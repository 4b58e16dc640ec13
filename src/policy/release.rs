//! A write's part in an operation on a Helm release.

use super::Attempt;
use crate::api::Operation;
use crate::tools::helm::guard;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReleaseStep {
    /// It is the first trace of an operation, such as `upgrading`, on the release `NAMESPACE/NAME`.
    Starts { release: String, operation: &'static str },
    /// It changes one of the release's objects during a `helm rollback`.
    RollsBack,
}

impl ReleaseStep {
    pub const UNINSTALLING: &str = "uninstalling";

    /// The operation that a write to a release's record starts, if any. What ends one is no start,
    /// so an operation that was let in can always finish. Nor is mending a record with kubectl.
    pub fn of_record(attempt: &Attempt) -> Option<Self> {
        let release = guard::release_in_record(&attempt.stored.id)?;
        let status = attempt.result().and_then(|record| record.label("status"));
        let operation = match (attempt.operation, status) {
            // Helm prunes old revisions before it records a new one, and names no propagation policy.
            (Operation::Delete, _) if !attempt.names_propagation => "pruning the history of",
            (Operation::Update, Some(Self::UNINSTALLING)) => Self::UNINSTALLING,
            (Operation::Create, Some("pending-install")) => "installing",
            (Operation::Create, Some("pending-upgrade")) => "upgrading",
            (Operation::Create, Some("pending-rollback")) => "rolling back",
            _ => return None,
        };
        Some(Self::Starts { release, operation })
    }
}
