//! The identities whose writes never reach the gate, so that it can never stall the cluster.
//!
//! Controllers are listed by name: other accounts in `kube-system` belong to add-ons and
//! administrators, and are judged like any other.

use crate::api::Subject;
use crate::object::Glob;

/// The control plane, with the cloud controllers of k3s, RKE2 and GKE.
const USERS: [&str; 9] = [
    "k3s-cloud-controller-manager",
    "rke2-cloud-controller-manager",
    "system:apiserver",
    "system:cloud-controller-manager",
    "system:controller:glbc",
    "system:k3s-controller",
    "system:kube-controller-manager",
    "system:kube-proxy",
    "system:kube-scheduler",
];

/// The service accounts of the controller managers, in `kube-system`.
const CONTROLLERS: [&str; 43] = [
    "attachdetach-controller",
    "bootstrap-signer",
    "certificate-controller",
    "cloud-controller-manager",
    "cloud-node-controller",
    "cloud-provider",
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "device-taint-eviction-controller",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "legacy-service-account-token-cleaner",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "pv-protection-controller",
    "pvc-protection-controller",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "route-controller",
    "service-account-controller",
    "service-cidrs-controller",
    "service-controller",
    "statefulset-controller",
    "storage-version-migrator-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
    "volumeattributesclass-protection-controller",
];

/// The users that the managed parts of EKS, GKE and AKS write as.
pub const PLATFORM_USERS: [&str; 9] = [
    "eks:*",
    "system:addon-manager",
    "system:cluster-autoscaler",
    "system:gcp-controller-manager",
    "system:gke-*",
    "system:l7-lb-controller",
    "system:vpa-*",
    "aksService",
    "hcpService",
];

/// Kubernetes' own identities, and the given users of the platform.
pub fn system_identities(platform_users: &[String]) -> Vec<Subject> {
    let users = USERS.into_iter().chain(platform_users.iter().map(String::as_str));
    users
        .map(|name| Subject::User(Glob::new(name)))
        .chain(CONTROLLERS.iter().map(|name| Subject::service_account("kube-system", name)))
        .chain([Subject::Group(Glob::new("system:nodes"))])
        .collect()
}
