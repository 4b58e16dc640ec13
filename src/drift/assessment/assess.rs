//! The whole assessment: every resource of the state, then every owned object that it lacks.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools as _;
use serde_json::json;

use super::compare::Comparison;
use super::evidence::{Inputs, is};
use super::result::{Assessment, Subject, field};
use super::{
    Evidence, Live, Notice, NoticeKind, Presence, ProviderError, Trust, absence, conflict, hooks,
    orphans, providers, stale, unacknowledged,
};
use crate::api::{Extent, Operation};
use crate::object::{FieldPath, Key, Object, Redactor};
use crate::tools::state::{Lag, LagKind, Recorded, Role, ToolState};

/// With no state, the findings are what nobody has acknowledged.
pub fn assess(
    evidence: &Evidence<'_>,
    state: Option<&ToolState>,
    live: &Live,
    trust: Trust<'_>,
) -> Result<Assessment, ProviderError> {
    let mut assessment = Assessment::default();
    match state {
        Some(state) => assessment.compare_state(Inputs { evidence, state, live }, trust)?,
        None => unacknowledged::find(evidence, &mut assessment),
    }
    assessment.notices.extend(stale::notices(evidence, live));
    assessment.notices.sort_by_key(|notice| notice.kind);
    Ok(assessment)
}

impl Assessment {
    fn compare_state(&mut self, inputs: Inputs, trust: Trust) -> Result<(), ProviderError> {
        let Inputs { evidence, state, live } = inputs;
        let confirmed = providers::confirm(inputs, trust)?;
        let (mut subjects, mut elsewhere) = (Vec::new(), BTreeMap::<_, usize>::new());
        let mut patchers = HashMap::<_, Vec<_>>::new();
        for (index, recorded) in state.resources.iter().enumerate() {
            if !confirmed.contains(&recorded.provider) {
                *elsewhere.entry(&recorded.provider.name).or_default() += 1;
                continue;
            }
            subjects.push(Subject { index, recorded });
            let namespace = recorded.id.namespace_or_default();
            let is_known = match live.presence(&recorded.id) {
                _ if recorded.is_release() => live.releases.contains_key(namespace),
                presence => matches!(presence, Some(Presence::Found { .. } | Presence::Absent)),
            };
            if is_known {
                self.checked.push(index);
            }
            if recorded.role == Role::Patch {
                patchers.entry(recorded.id.key()).or_default().extend(recorded.manager.as_deref());
            }
        }

        for &subject in &subjects {
            let recorded = subject.recorded;
            match recorded.role {
                Role::Whole | Role::Patch => {
                    let mut others = patchers.get(&recorded.id.key()).cloned().unwrap_or_default();
                    others.retain(|name| Some(*name) != recorded.manager.as_deref());
                    self.check_object(inputs, subject, &others);
                }
                Role::Release { revision } => self.check_release(inputs, subject, revision),
                Role::Stuck => {
                    let change = field("status", None, recorded.held["status"].clone());
                    let lag = subject.lag(LagKind::Behind, &recorded.id);
                    let lag = Lag { changes: vec![change.clone()], ..lag };
                    self.found(lag, Some(subject), vec![change], &[]);
                }
                Role::Leaving if is_last_copy(state, live, recorded) => {
                    self.check_object(inputs, subject, &[]);
                }
                Role::Creating | Role::Leaving => {}
            }
        }
        orphans::find(inputs, &subjects, self);
        self.find_fixes(inputs);
        for lag in &mut self.lags {
            lag.undone = evidence.undone(&lag.object);
        }

        for (provider, count) in elsewhere {
            let message = format!(
                "{count} resources of provider {provider} were not checked: nothing shows that it reaches this \
                 cluster. If it does, name it with --provider"
            );
            self.notices.push(Notice::new(NoticeKind::Unchecked, None, message));
        }
        let remark = |(address, message): &(String, String)| Notice {
            address: Some(address.clone()),
            ..Notice::new(NoticeKind::Remark, None, message)
        };
        self.notices.extend(state.remarks.iter().map(remark));
        Ok(())
    }

    fn check_object(&mut self, inputs: Inputs, subject: Subject, patchers: &[&str]) {
        let Inputs { evidence, state, live } = inputs;
        let (recorded, id) = (subject.recorded, &subject.recorded.id);
        let object = live.object(id);
        if object.as_ref().is_some_and(|object| self.is_anothers(inputs, subject, object)) {
            return;
        }
        match (live.presence(id), object) {
            (Some(Presence::Absent), _) => {
                let mut entries = evidence.of_name(id).into_iter();
                let deleted = entries.rfind(|entry| is(entry, Operation::Delete));
                let ghost = subject.lag(LagKind::Ghost, id);
                if absence::has_expired(recorded, deleted)
                    || deleted.is_some_and(|entry| hooks::made(recorded, entry))
                {
                    self.tolerated.insert(subject.index, ghost);
                    return self.in_step.push((id.clone(), recorded.address.clone()));
                }
                self.found(ghost, Some(subject), Vec::new(), deleted.as_slice());
            }
            (Some(Presence::Unknown(cause)), _) => {
                self.notice(subject, NoticeKind::Unchecked, format!("was not checked: {cause}"));
            }
            (_, Some(object)) if object.deleting => {
                let message = "is being deleted, and will be a ghost once it is gone";
                self.notice(subject, NoticeKind::Terminating, message);
            }
            // Helm refuses to upgrade from a manifest in a version that is no longer served.
            (_, Some(object)) if object.id.api_version != id.api_version && state.is_releases() => {
                let (held, served) = (json!(id.api_version), json!(object.id.api_version));
                let changes = vec![field("apiVersion", Some(held), served)];
                let lag = Lag { live: live.value(id), ..subject.lag(LagKind::Behind, &object.id) };
                self.found(lag, Some(subject), changes, &[]);
            }
            (_, Some(object)) if object.id.api_version != id.api_version => {
                let message = format!("exists, but {} is no longer served", id.api_version);
                self.notice(subject, NoticeKind::Unchecked, message);
            }
            (_, Some(object)) => self.compare(inputs, subject, &object, patchers),
            (_, None) => {
                self.notice(subject, NoticeKind::Unchecked, "was not checked: it cannot be read");
            }
        }
    }

    fn compare(&mut self, inputs: Inputs, subject: Subject, object: &Object, patchers: &[&str]) {
        let Inputs { evidence, state, live } = inputs;
        let (recorded, id, tool) = (subject.recorded, &object.id, state.tool());
        let comparison = Comparison::new(evidence, recorded, object, patchers);
        let difference = comparison.difference();
        let changes = difference.as_ref().map_or(&[][..], |difference| &difference.changes);
        let redacted = |path: &FieldPath| {
            Redactor { key: &Key::blank(), paths: &evidence.stack.redact }.path(path)
        };
        if let Some(conflict) = conflict::find(&comparison, tool, changes, || live.value(id)) {
            let message = format!(
                "has {} held by {}; the next run would fail on a field conflict, or leave the field as it is",
                conflict.paths.iter().map(redacted).join(", "),
                conflict.managers.join(" and "),
            );
            self.notice(subject, NoticeKind::Conflict, message);
            self.conflicts.push(conflict);
        }
        if evidence.ownership(object).is_some_and(|ownership| ownership.ambiguous) {
            let extent = if recorded.role == Role::Patch { Extent::Part } else { Extent::Whole };
            self.claims.push((id.clone(), extent));
        }
        let (tolerated, doubtful) = comparison.tolerated();
        if let Some(path) = doubtful.map(redacted) {
            let message =
                format!("has {path} set, perhaps by a hook of its chart; it is left alone");
            self.notice(subject, NoticeKind::Remark, message);
        }
        if !tolerated.is_empty() && tool.state_is_releases {
            let lag = subject.lag(LagKind::Drifted, id);
            let lag = Lag { live: live.value(id), changes: tolerated, ..lag };
            self.tolerated.insert(subject.index, lag);
        }
        let Some(difference) = difference else {
            return self.in_step.push((id.clone(), recorded.address.clone()));
        };
        let lag = Lag {
            live: live.value(id),
            changes: difference.changes,
            is_opaque: difference.is_opaque,
            ..subject.lag(difference.kind, id)
        };
        self.found(lag, Some(subject), difference.shown, &difference.entries);
    }
}

/// Whether what replaced an old copy is gone, as after a rollback. A corrected state makes
/// that copy the resource again, so it has to be checked like one.
fn is_last_copy(state: &ToolState, live: &Live, copy: &Recorded) -> bool {
    let is_gone = |own: &Recorded| matches!(live.presence(&own.id), Some(Presence::Absent));
    let mut successors =
        state.resources.iter().filter(|own| own.role == Role::Whole && own.address == copy.address);
    state.tool().state_import.is_some() && successors.any(is_gone)
}
