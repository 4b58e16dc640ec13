//! The Kubernetes provider's names for kinds and fields.

const ADMISSION: &str = "admissionregistration.k8s.io";
const NETWORKING: &str = "networking.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Each kind that has a typed resource, and its group.
const KINDS: &[(&str, &str)] = &[
    ("APIService", "apiregistration.k8s.io"),
    ("CSIDriver", "storage.k8s.io"),
    ("ClusterRole", RBAC),
    ("ClusterRoleBinding", RBAC),
    ("ConfigMap", ""),
    ("CronJob", "batch"),
    ("DaemonSet", "apps"),
    ("Deployment", "apps"),
    ("EndpointSlice", "discovery.k8s.io"),
    ("Endpoints", ""),
    ("HorizontalPodAutoscaler", "autoscaling"),
    ("Ingress", NETWORKING),
    ("IngressClass", NETWORKING),
    ("Job", "batch"),
    ("LimitRange", ""),
    ("MutatingWebhookConfiguration", ADMISSION),
    ("Namespace", ""),
    ("NetworkPolicy", NETWORKING),
    ("PersistentVolume", ""),
    ("PersistentVolumeClaim", ""),
    ("Pod", ""),
    ("PodDisruptionBudget", "policy"),
    ("PriorityClass", "scheduling.k8s.io"),
    ("ReplicationController", ""),
    ("ResourceQuota", ""),
    ("Role", RBAC),
    ("RoleBinding", RBAC),
    ("RuntimeClass", "node.k8s.io"),
    ("Secret", ""),
    ("Service", ""),
    ("ServiceAccount", ""),
    ("StatefulSet", "apps"),
    ("StorageClass", "storage.k8s.io"),
    ("ValidatingAdmissionPolicy", ADMISSION),
    ("ValidatingWebhookConfiguration", ADMISSION),
];

/// Blocks that are lists in Kubernetes too, and their fields. Most others hold one item.
const LISTS: &[(&str, &str)] = &[
    ("container", "containers"),
    ("env", "env"),
    ("env_from", "envFrom"),
    ("init_container", "initContainers"),
    ("port", "ports"),
    ("rule", "rules"),
    ("subject", "subjects"),
    ("toleration", "tolerations"),
    ("volume", "volumes"),
    ("volume_mount", "volumeMounts"),
];

/// The `apiVersion` and `kind` of a type such as `kubernetes_config_map_v1`.
pub fn of_type(name: &str) -> Option<(String, &'static str)> {
    let name = name.strip_prefix("kubernetes_")?;
    let is_version = |text: &str| text.starts_with("v1") || text.starts_with("v2");
    let split = name.rsplit_once('_').filter(|(_, version)| is_version(version));
    let (name, version) = split.unwrap_or((name, "v1"));
    let name = fold(name.strip_prefix("default_").unwrap_or(name));
    let (kind, group) = KINDS.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(&name))?;
    Some((if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }, kind))
}

pub fn list_field(block: &str) -> Option<&'static str> {
    LISTS.iter().find(|(name, _)| *name == block).map(|(_, field)| *field)
}

/// What `clusterIP` and `cluster_ip` have in common.
pub fn fold(name: &str) -> String {
    name.chars().filter(|c| *c != '_').map(|c| c.to_ascii_lowercase()).collect()
}

/// The folded names that a field's attribute may have, best first. A block is named for one item.
pub fn attribute_names(field: &str) -> impl Iterator<Item = String> {
    let name = fold(field);
    let endings = [("", ""), ("s", ""), ("es", ""), ("ies", "y")].into_iter();
    endings.filter_map(move |(plural, one)| Some(format!("{}{one}", name.strip_suffix(plural)?)))
}
