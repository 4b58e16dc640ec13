//! Whether a run was alone in writing its Helm release. Nothing here does I/O.
//!
//! An object names its release, and not the upgrade that wrote it. The revisions tell those apart.

use jiff::{SignedDuration, Timestamp};

use crate::api::Runner;
use crate::ledger::ToolProcess;
use crate::tools::release_tool;
use crate::tools::releases::RevisionSummary;

/// The API server notes whole seconds, by a clock that is not the runner's.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

/// Why the release's changes during the run may be someone else's. `revisions` are oldest first,
/// `ended` is when the run did, and `seen` are its tool's processes where those are known.
pub fn concurrent_writer(
    revisions: &[RevisionSummary],
    runner: &Runner,
    ended: Timestamp,
    seen: &[ToolProcess],
) -> Option<String> {
    let is_later = |record: &RevisionSummary| {
        record.created.is_none_or(|created| created.as_second() >= ended.as_second())
    };
    let fits_a_process = |record: &RevisionSummary| {
        let created = record.created.unwrap_or_default();
        seen.is_empty()
            || seen.iter().any(|tool| {
                !tool.labelled
                    && tool.started.duration_since(created) <= SLACK
                    && (tool.ended.is_none() || created.duration_since(tool.seen) <= SLACK)
            })
    };
    let before = runner.revision.map(u64::from);
    if before.is_some() && revisions.last().and_then(|it| it.number) <= before {
        return Some("the run made no revision of it".to_owned());
    }
    revisions.iter().enumerate().find_map(|(index, record)| {
        let (revision, maker) = (record.number?, record.run.as_deref());
        let is_foreign = match before {
            _ if maker == Some(runner.id.as_str()) || record.is_recorded => false,
            // A wrapper that starts Helm by its path gets no label.
            Some(before) if revision == before + 1 => {
                maker.is_some() || !runner.wrapped || !fits_a_process(record)
            }
            _ if is_later(record) => {
                index + 1 == revisions.len() && release_tool::is_stuck(&record.status)
            }
            // An upgrade inherits the labels of the revision before it. Helm's own rollback does not.
            Some(before) if revision > before => record.inherits_run_label,
            _ => false,
        };
        let status = &record.status;
        is_foreign
            .then(|| format!("its revision {revision} ({status}) is not known to be the run's"))
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::tools::helm::secret::{RUN_LABEL, summaries};

    /// A run that began at revision 1 and ended at second 50. Each later revision is given by its
    /// status, its label and the second of its creation.
    fn is_alone(wrapped: bool, revisions: &[(&str, &str, i64)]) -> bool {
        let at = |second| Timestamp::from_second(second).unwrap();
        let all = [("deployed", "old-0", 0)].into_iter().chain(revisions.iter().copied());
        let secret = |(version, (status, run, second)): (u64, _)| {
            let labels = json!({"version": version.to_string(), "status": status, RUN_LABEL: run});
            json!({"metadata": {"labels": labels, "creationTimestamp": at(second)}})
        };
        let secrets: Vec<_> = (1..).zip(all).map(secret).collect();
        let runner = Runner::here(Duration::from_secs(30));
        let runner = Runner { id: "own".into(), revision: Some(1), wrapped, ..runner };
        let tool = ToolProcess {
            pid: 42,
            operation: String::new(),
            labelled: false,
            started: at(20),
            seen: at(30),
            working: None,
            ended: Some(crate::ledger::ToolEnd::Orderly),
        };
        concurrent_writer(&summaries(&secrets), &runner, at(50), &[tool]).is_none()
    }

    #[test]
    fn a_run_is_alone_if_each_revision_of_its_time_is_its_own() {
        let own = ("failed", "own-0", 21);
        for (what, wrapped, revisions, expected) in [
            ("its own", false, &[own][..], true),
            ("Helm's rollback of it", false, &[own, ("deployed", "old-0", 25)], true),
            ("a later deploy", false, &[own, ("deployed", "own-0", 60)], true),
            ("none", false, &[], false),
            ("another's in its place", false, &[("deployed", "old-0", 21)], false),
            ("another's after it", false, &[own, ("deployed", "own-0", 40)], false),
            ("another's in progress", false, &[own, ("pending-upgrade", "own-0", 60)], false),
            ("its own, unlabelled", true, &[("failed", "old-0", 21)], true),
            ("another's before its Helm began", true, &[("deployed", "old-0", 10)], false),
        ] {
            assert_eq!(is_alone(wrapped, revisions), expected, "{what}");
        }
    }
}
