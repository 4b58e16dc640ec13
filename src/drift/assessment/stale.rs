//! Workloads whose ConfigMap or Secret changed after their last rollout. Their pods read it when
//! they started, and may be running on the old values.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools as _;
use serde_json::Value;

use super::evidence::{is, touches};
use super::{Evidence, Live, Notice, NoticeKind};
use crate::api::Operation;
use crate::ledger::{Entry, Outcome};
use crate::object::{FieldPath, ObjectKey, ObjectRef, shell_word};

/// The latest change to the values under each name. Creating a name again is one, creating it first is not.
fn config_changes<'a>(evidence: &Evidence<'a>) -> HashMap<ObjectKey<'a>, &'a Entry> {
    let data = ["data", "binaryData"].map(|name| FieldPath::of(&[name]));
    let is_config =
        |it: &ObjectKey| it.group.is_empty() && ["ConfigMap", "Secret"].contains(&it.kind);
    let configs = evidence.by_name.iter().filter(|(key, _)| is_config(key));
    let latest = configs.filter_map(|(key, entries)| {
        let landed = entries.iter().filter(|entry| entry.outcome == Outcome::Committed);
        let changes = landed.enumerate().filter(|(index, entry)| {
            (*index > 0 && is(entry, Operation::Create))
                || data.iter().any(|path| touches(entry, path))
        });
        Some((*key, *changes.last()?.1))
    });
    latest.collect()
}

/// The owned workloads in the namespaces where some config has changed.
pub fn workloads_to_check<'a>(evidence: &Evidence<'a>) -> Vec<&'a ObjectRef> {
    let namespaces: HashSet<_> =
        config_changes(evidence).into_keys().map(|key| key.namespace).collect();
    let is_workload = |id: &&ObjectRef| {
        ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| id.is("apps", kind))
    };
    let workloads = evidence.owned().filter(is_workload);
    let workloads = workloads.filter(|id| namespaces.contains(&id.namespace.as_deref()));
    workloads.sorted_by_key(|id| id.key()).collect()
}

pub(super) fn notices(evidence: &Evidence<'_>, live: &Live) -> Vec<Notice> {
    let (changes, template) = (config_changes(evidence), FieldPath::of(&["spec", "template"]));
    let notice = |id: &ObjectRef| {
        let workload =
            live.object(id).filter(|workload| workload.content["spec"]["replicas"] != 0)?;
        let rolls = |entry: &&Entry| {
            entry.outcome == Outcome::Committed
                && (is(entry, Operation::Create) || touches(entry, &template))
        };
        let rolled_out = evidence.of_uid(id).into_iter().rfind(rolls).map(|entry| entry.seq);

        let mut references = BTreeSet::new();
        collect_references(&workload.content["spec"]["template"]["spec"], &mut references);
        let mut stale = references.into_iter().filter_map(|(kind, name)| {
            let change = changes.get(&ObjectKey { group: "", kind, name, ..id.key() })?;
            let is_later = Some(change.seq) > rolled_out && Some(change.time) >= workload.created;
            is_later.then(|| format!("{kind} {name} (entry {})", change.seq))
        });
        let stale = Some(stale.join(" and ")).filter(|stale| !stale.is_empty())?;
        let message = format!(
            "has not been rolled out since a change to {stale}; its pods may run the old values"
        );
        let namespace = shell_word(id.namespace.as_deref()?);
        let target = shell_word(&format!("{}/{}", id.kind.to_lowercase(), id.name));
        let fix = format!("kubectl --namespace {namespace} rollout restart {target}");
        Some(Notice { fix: Some(fix), ..Notice::new(NoticeKind::StaleConfig, Some(id), message) })
    };
    workloads_to_check(evidence).into_iter().filter_map(notice).collect()
}

/// The ConfigMaps and Secrets that a pod spec names, in env vars and in volumes.
fn collect_references<'a>(value: &'a Value, found: &mut BTreeSet<(&'static str, &'a str)>) {
    for (field, inner) in value.as_object().into_iter().flatten() {
        let kind = match field.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => Some("ConfigMap"),
            "secret" | "secretRef" | "secretKeyRef" => Some("Secret"),
            _ => None,
        };
        found.extend(kind.zip(inner["name"].as_str().or(inner["secretName"].as_str())));
        collect_references(inner, found);
    }
    for item in value.as_array().into_iter().flatten() {
        collect_references(item, found);
    }
}
