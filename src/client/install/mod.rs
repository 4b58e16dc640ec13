//! Putting driftgate in a cluster, checking on it there, and taking it out.

pub mod doctor;
mod manifests;
#[cfg(test)]
mod reference;
mod uninstall;

use serde_json::Value;

pub use self::manifests::{InstallError, manifests};
pub use self::uninstall::{Part, SAVED_STACKS, Uninstall};
use crate::k8s::{Api, ApiError, Resource};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const CLUSTER_BINDING: Resource =
    Resource::fixed(RBAC, "ClusterRoleBinding", "clusterrolebindings", false);
const POLICY_BINDING: Resource = Resource::fixed(
    ADMISSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    false,
);

/// The namespace that the server is installed in, if it is.
pub async fn home(api: &Api) -> Result<Option<String>, ApiError> {
    let binding: Option<Value> =
        api.get(&CLUSTER_BINDING.within(None).path_of("driftgate")).await?;
    Ok(binding.and_then(|binding| Some(binding["subjects"][0]["namespace"].as_str()?.to_owned())))
}
