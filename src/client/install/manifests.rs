//! The plain install. It shares its files with the chart, where no value changes them.

use kube::CustomResourceExt as _;
use serde_json::{Value, json};

use crate::api::{BreakGlass, GuardedStack, OWN_LABEL, OWN_NAME, StackRequest};

pub(super) const RIGHTS: &str = include_str!("../../../deploy/helm/driftgate/files/rights.yaml");
pub(super) const POLICIES: &str =
    include_str!("../../../deploy/helm/driftgate/files/policies.yaml");
/// Each placeholder stands inside a double-quoted string.
const TEMPLATES: [&str; 5] = [
    include_str!("namespace.yaml"),
    RIGHTS,
    include_str!("../../../deploy/helm/driftgate/files/fairness.yaml"),
    POLICIES,
    include_str!("plain.yaml"),
];
const IMPERSONATION: &str = include_str!("../../../deploy/helm/driftgate/files/impersonation.yaml");

#[derive(Debug, thiserror::Error)]
#[error("failed to write a CRD: {0}")]
pub struct InstallError(String);

/// One YAML stream, in an order that `kubectl apply` accepts. No argument may need escaping.
/// `accounts` are the namespaces and names of the service accounts that the server may roll back as.
pub fn manifests(
    namespace: &str,
    image: &str,
    accounts: &[(String, String)],
) -> Result<String, InstallError> {
    let rights = accounts.iter().map(|(namespace, name)| {
        IMPERSONATION.replace("${ACCOUNT_NAMESPACE}", namespace).replace("${ACCOUNT}", name)
    });
    let rest: String = TEMPLATES.map(str::to_owned).into_iter().chain(rights).collect();
    Ok(definitions()? + &rest.replace("${NAMESPACE}", namespace).replace("${IMAGE}", image))
}

pub(super) fn definitions() -> Result<String, InstallError> {
    let document = |crd| serde_saphyr::to_string(&crd).map(|yaml| format!("---\n{yaml}"));
    crds()
        .into_iter()
        .map(document)
        .collect::<Result<_, _>>()
        .map_err(|error| InstallError(error.to_string()))
}

pub(super) fn crds() -> [Value; 3] {
    let mut crds =
        [GuardedStack::crd(), StackRequest::crd(), BreakGlass::crd()].map(|crd| json!(crd));
    for crd in &mut crds {
        crd["metadata"]["labels"] = json!({OWN_LABEL: OWN_NAME});
        // `helm uninstall` would take every stack with them.
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    }
    crds[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = json!([{
        "rule": "self.metadata.name.size() <= 63",
        "message": "a stack's name labels its ledger, and so holds at most 63 characters",
    }]);
    crds
}

/// The objects of one of the templates, with its placeholders as they are.
pub(super) fn objects(template: &str) -> impl Iterator<Item = Value> {
    template.split("---\n").filter_map(|document| serde_saphyr::from_str(document).ok())
}
