//! Objects that a state holds, and that are rightly no longer its own: expired, or another's now.

use serde_json::Value;

use super::evidence::Inputs;
use crate::api::Via;
use crate::ledger::Entry;
use crate::object::{Object, printable};
use crate::tools::release_tool;
use crate::tools::state::{Recorded, Role};

/// Whether a missing object went as it was declared to. To forget a Job that has, would have the
/// tool run it again. `deleted` is the ledger's entry for that, if it has one.
pub(super) fn has_expired(recorded: &Recorded, deleted: Option<&Entry>) -> bool {
    let is_by_controller = deleted.is_none_or(|it| matches!(it.via, Via::Observed | Via::Allowed));
    is_by_controller && [&*recorded.declared, &recorded.held].into_iter().any(declares_expiry)
}

fn declares_expiry(object: &Value) -> bool {
    // Terraform's typed resources hold a block as a list of one, and an unset number as "".
    let block = |value: &'_ Value| value.get(0).unwrap_or(value).clone();
    let (spec, metadata) = (block(&object["spec"]), block(&object["metadata"]));
    let is_set = |value: &Value| !value.is_null() && value != "";
    let fields = [
        &spec["ttlSecondsAfterFinished"],
        &spec["ttl_seconds_after_finished"],
        // Argo Workflows, and Kubeflow's training jobs.
        &spec["ttlStrategy"],
        &spec["runPolicy"]["ttlSecondsAfterFinished"],
        // Kyverno's and kube-janitor's.
        &metadata["labels"]["cleanup.kyverno.io/ttl"],
        &metadata["annotations"]["janitor/ttl"],
        &metadata["annotations"]["janitor/expires"],
    ];
    let is_bootstrap_token = object["type"] == "bootstrap.kubernetes.io/token";
    fields.into_iter().any(is_set) || (is_bootstrap_token && is_set(&object["data"]["expiration"]))
}

/// The other release or stack that holds the object under one of the state's names, in words.
pub(super) fn other_holder(inputs: Inputs, recorded: &Recorded, object: &Object) -> Option<String> {
    let Inputs { evidence, state, .. } = inputs;
    if recorded.role == Role::Patch {
        return None;
    }
    let mark = release_tool::mark(object);
    let [_, name] = release_tool::MARK_ANNOTATIONS;
    let is_declared = || recorded.declared["metadata"]["annotations"].get(name).is_some();
    let is_anothers = |mark: &String| {
        if state.is_releases() { *mark != recorded.address } else { !is_declared() }
    };
    // Outside Helm, a mark may be left from before the tool took the object over.
    let is_owned = evidence.ownership(object).is_some();
    let is_replaced = recorded.id.uid != object.id.uid;
    let mark = mark.filter(|_| state.is_releases() || (is_replaced && !is_owned));
    if let Some(mark) = mark.filter(is_anothers) {
        return Some(format!("release {}", printable(&mark)));
    }
    let stamp = object.stamp.stack.as_ref().filter(|_| !object.stamp.names(&evidence.stack.name));
    stamp.filter(|_| !is_owned).map(|stack| format!("stack {}", printable(stack)))
}
