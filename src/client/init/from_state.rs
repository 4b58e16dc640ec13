//! A stack, as its tool's state shows it.

use std::collections::BTreeSet;

use super::draft::StackDraft;
use crate::k8s::Catalog;
use crate::object::ObjectRef;
use crate::tools::state::{Role, ToolState};

/// Built-in kinds with no namespace, for when there is no cluster to ask. Others start `Cluster`.
const CLUSTER_SCOPED: [&str; 13] = [
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

pub fn draft(state: &ToolState, kinds: Option<&Catalog>) -> StackDraft {
    let mut draft = StackDraft::new(state.tool);
    draft.state = state.identity.clone();
    for resource in &state.resources {
        let id = &resource.id;
        draft.cover(&kinds.and_then(|kinds| kinds.place(id)).unwrap_or_else(|| guess_place(id)));
    }

    let has_release = state.resources.iter().any(|r| matches!(r.role, Role::Release { .. }));
    if has_release && !state.is_releases() {
        let remark =
            "The state does not list its Helm releases' objects, which may need more scope.";
        draft.remarks.push(remark.to_owned());
    }
    let providers: BTreeSet<_> = state.resources.iter().map(|r| &r.provider).collect();
    let plugins: BTreeSet<_> = providers.iter().map(|provider| provider.plugin).collect();
    if providers.len() > plugins.len() {
        let remark = "The state has several providers. Remove the namespaces of other clusters.";
        draft.remarks.push(remark.to_owned());
    }
    draft
}

/// A uid came from the API server, and so did the namespace that goes with it.
fn guess_place(id: &ObjectRef) -> ObjectRef {
    let kind = id.kind.as_str();
    let namespace = if !id.uid.as_str().is_empty() {
        id.namespace.clone()
    } else if CLUSTER_SCOPED.contains(&kind) || kind.strip_prefix("Cluster") > Some("") {
        None
    } else {
        id.namespace.clone().or_else(|| Some("default".to_owned()))
    };
    ObjectRef { namespace, ..id.clone() }
}
