//! Helm releases inside another tool's state, and break-glass fixes that a release's record has taken in.

use itertools::Itertools as _;
use serde_json::json;

use super::evidence::{Inputs, is, net_changes};
use super::result::{Subject, field};
use super::{Assessment, Cause, Finding, Notice, NoticeKind};
use crate::api::{Operation, Stack, Via};
use crate::ledger::Entry;
use crate::object::{Change, Object, ObjectRef};
use crate::tools::release_tool;
use crate::tools::releases::{OBJECTS, ReleaseStatus};
use crate::tools::state::{Lag, LagKind, release_address};
use crate::{policy, tools};

impl Assessment {
    /// A release that the state holds at `revision`.
    pub(super) fn check_release(&mut self, inputs: Inputs, subject: Subject, revision: u64) {
        let Inputs { evidence, live, .. } = inputs;
        let id = &subject.recorded.id;
        let Some(releases) = id.namespace.as_ref().and_then(|name| live.releases.get(name)) else {
            let message = "was not checked: its release Secrets cannot be listed";
            return self.notice(subject, NoticeKind::Unchecked, message);
        };
        let Some(latest) = releases.get(&id.name) else {
            // Helm can keep releases in ConfigMaps or a database, so a missing Secret is no proof.
            let was_uninstalled = |entries: &Vec<&Entry>| {
                let mut managers = entries.iter().filter_map(|entry| entry.manager.as_deref());
                managers.any(release_tool::is_embedded_manager)
                    && entries.last().is_some_and(|last| {
                        is(last, Operation::Delete)
                            && evidence.is_unacknowledged(last)
                            && last.object.as_ref().is_some_and(|it| it.namespace == id.namespace)
                    })
            };
            if evidence.by_name.values().any(was_uninstalled) && !has_objects(inputs, id) {
                return self.found(subject.lag(LagKind::Ghost, id), Some(subject), Vec::new(), &[]);
            }
            let message = "has no release Secret; if it was uninstalled, refresh it";
            return self.notice(subject, NoticeKind::Unchecked, message);
        };
        let mut changes = Vec::new();
        if latest.revision != revision {
            changes.push(field("revision", Some(json!(revision)), json!(latest.revision)));
        }
        if release_tool::is_stuck(&latest.status) {
            changes.push(field("status", None, json!(latest.status)));
        }
        let within = live.findings_in(id);
        if changes.is_empty() && within.is_empty() {
            return self.in_step.push((id.clone(), subject.recorded.address.clone()));
        }
        let is_drift = |cause: &Cause| !cause.via.is_deploy_or_rollback();
        let is_drifted = within.iter().any(|it| it.entries.iter().any(is_drift));
        let kind = if is_drifted { LagKind::Drifted } else { LagKind::Behind };
        self.found_release(subject, kind, changes, within);
    }

    /// A release that is to be created, and exists already. It is this stack's if one of its objects
    /// is, or if the stack's tool began to install it and got no further.
    pub(super) fn find_release(&mut self, inputs: Inputs, subject: Subject) {
        let Inputs { evidence, live, .. } = inputs;
        let id = &subject.recorded.id;
        let namespace = id.namespace_or_default();
        let Some(latest) = live.release(namespace, &id.name) else { return };
        if is_unfinished(evidence.stack, namespace, latest) || has_objects(inputs, id) {
            let changes = vec![
                field("revision", None, latest.revision.into()),
                field("status", None, latest.status.as_str().into()),
            ];
            self.found_release(subject, LagKind::Orphan, changes, live.findings_in(id));
        }
    }

    fn found_release(
        &mut self,
        subject: Subject<'_>,
        kind: LagKind,
        mut changes: Vec<Change>,
        within: &[Finding],
    ) {
        if !within.is_empty() {
            let objects = within.iter().map(|it| format!("{} {}", it.kind, it.object));
            changes.push(field(OBJECTS, None, objects.collect()));
        }
        let lag = Lag { changes: changes.clone(), ..subject.lag(kind, &subject.recorded.id) };
        self.found(lag, Some(subject), changes, &[]);
        if let Some(finding) = self.findings.last_mut() {
            finding.entries = within.iter().flat_map(|it| it.entries.clone()).collect();
            finding.entries.sort_by_key(|cause| cause.seq);
        }
    }

    /// Finds the break-glass fixes that no finding shows, because a release's record has them
    /// already: one made with Helm itself, or one that a repair has recorded.
    pub(super) fn find_fixes(&mut self, inputs: Inputs) {
        let evidence = inputs.evidence;
        for (key, entries) in evidence.by_name.iter().sorted_by_key(|(key, _)| **key) {
            let unseen = entries.iter().copied().filter(|entry| evidence.is_unacknowledged(entry));
            let mut fix: Vec<_> = unseen.rev().take_while(|it| it.via == Via::BreakGlass).collect();
            fix.reverse();
            let Some((last, object)) = fix.last().and_then(|it| Some((*it, it.object.as_ref()?)))
            else {
                continue;
            };
            let mut changes = net_changes(&fix);
            changes.retain(|change| !policy::is_restart(&change.path));
            let is_change = !changes.is_empty() || !is(last, Operation::Update);
            let is_shown = self.findings.iter().any(|finding| finding.object.key() == *key);
            if is_change && !is_shown && is_in_a_record(inputs, object, last) {
                let message = format!(
                    "was changed under break-glass by entry {}, and a deploy may undo that",
                    last.seq
                );
                self.notices.push(Notice::new(NoticeKind::Remark, Some(object), message));
                self.fixes.push(Finding::new(LagKind::Drifted, object, changes, &fix));
            }
        }
    }
}

fn has_objects(inputs: Inputs, release: &ObjectRef) -> bool {
    owned_objects(inputs, release).next().is_some()
}

/// The objects of the release that the stack owns.
pub(super) fn owned_objects<'a>(
    Inputs { evidence, live, .. }: Inputs<'a>,
    release: &ObjectRef,
) -> impl Iterator<Item = &'a ObjectRef> {
    let mark = Some(release_address(release));
    let is_its = move |object: Object| release_tool::mark(&object) == mark;
    evidence.owned().filter(move |id| live.object(id).is_some_and(&is_its))
}

/// Whether the stack's tool wrote a release that was never installed whole.
pub(super) fn is_unfinished(stack: &Stack, namespace: &str, latest: &ReleaseStatus) -> bool {
    !latest.was_installed
        && stack.covers_namespace(namespace)
        && latest.writers.iter().any(|name| tools::is_tool(stack, name))
}

fn is_in_a_record(Inputs { evidence, state, live }: Inputs, id: &ObjectRef, fix: &Entry) -> bool {
    let is_releases = state.is_releases();
    let mark = match live.object(id) {
        Some(object) => release_tool::mark(&object),
        // What is gone has no mark, so it counts only where no other release can be meant.
        None if is_releases && is(fix, Operation::Delete) && !id.runs_once() => {
            let mut marks = evidence.ledger.owned().filter_map(|(_, it)| it.mark.as_deref());
            let own = evidence.release.or(state.identity.name.as_deref());
            own.filter(|own| marks.all(|mark| mark == *own)).map(str::to_owned)
        }
        None => None,
    };
    let Some(mark) = mark.filter(|mark| evidence.release.is_none_or(|own| own == mark)) else {
        return false;
    };
    let latest = mark.split_once('/').and_then(|(namespace, name)| live.release(namespace, name));
    let is_deployed_over = latest.is_some_and(|it| {
        it.status == "deployed" && !it.is_recorded && it.created.is_some_and(|at| at > fix.time)
    });
    let is_by_tool = fix.manager.as_ref().is_none_or(|name| tools::is_tool(evidence.stack, name));
    !is_deployed_over && (!is_releases || is_by_tool || latest.is_some_and(|it| it.is_recorded))
}
