//! What the API server fills in for built-in kinds, and what it leaves out.
//!
//! `managedFields` cannot tell: a client that does not apply server-side is credited with every
//! default, and one that does with those inside an atomic list or map.

use serde_json::{Map, Value};

use super::place::Place;
use crate::object::scalar;

/// Fields, and the values that they default to in one kind or another.
const DEFAULTS: &[(&str, &[&str])] = &[
    ("allocateLoadBalancerNodePorts", &["true"]),
    ("apiGroup", &["", "rbac.authorization.k8s.io"]),
    ("apiVersion", &["v1"]),
    ("attachRequired", &["true"]),
    ("backoffLimit", &["6", "2147483647"]),
    ("completionMode", &["NonIndexed"]),
    ("completions", &["1"]),
    ("concurrencyPolicy", &["Allow"]),
    ("defaultMode", &["420"]),
    ("divisor", &["0"]),
    ("dnsPolicy", &["ClusterFirst"]),
    ("enableServiceLinks", &["true"]),
    ("expirationSeconds", &["3600"]),
    ("externalTrafficPolicy", &["Cluster"]),
    ("failedJobsHistoryLimit", &["1"]),
    ("failurePolicy", &["Fail"]),
    ("failureThreshold", &["3"]),
    ("fsGroupPolicy", &["ReadWriteOnceWithFSType"]),
    ("imagePullPolicy", &["IfNotPresent", "Always"]),
    ("internalTrafficPolicy", &["Cluster"]),
    ("ipFamilyPolicy", &["SingleStack"]),
    ("kind", &["PersistentVolumeClaim"]),
    ("manualSelector", &["false"]),
    ("matchPolicy", &["Equivalent"]),
    ("maxSurge", &["25%", "0"]),
    ("maxUnavailable", &["25%", "1"]),
    ("minReplicas", &["1"]),
    ("parallelism", &["1"]),
    ("partition", &["0"]),
    ("periodSeconds", &["10"]),
    ("persistentVolumeReclaimPolicy", &["Retain"]),
    ("phase", &["Pending"]),
    ("podInfoOnMount", &["false"]),
    ("podManagementPolicy", &["OrderedReady"]),
    ("podReplacementPolicy", &["TerminatingOrFailed", "Failed"]),
    ("preemptionPolicy", &["PreemptLowerPriority"]),
    ("progressDeadlineSeconds", &["600"]),
    ("protocol", &["TCP"]),
    ("reclaimPolicy", &["Delete"]),
    ("reinvocationPolicy", &["Never"]),
    ("replicas", &["1"]),
    ("requiresRepublish", &["false"]),
    ("restartPolicy", &["Always"]),
    ("revisionHistoryLimit", &["10"]),
    ("schedulerName", &["default-scheduler"]),
    ("scheme", &["HTTP"]),
    ("scope", &["*"]),
    ("seLinuxMount", &["false"]),
    ("selectPolicy", &["Max"]),
    ("service", &[""]),
    ("sessionAffinity", &["None"]),
    ("stabilizationWindowSeconds", &["0"]),
    ("storageCapacity", &["false"]),
    ("strategy", &["None"]),
    ("successThreshold", &["1"]),
    ("successfulJobsHistoryLimit", &["3"]),
    ("suspend", &["false"]),
    ("terminationGracePeriodSeconds", &["30"]),
    ("terminationMessagePath", &["/dev/termination-log"]),
    ("terminationMessagePolicy", &["File"]),
    ("timeoutSeconds", &["1", "10", "10800"]),
    ("type", &["ClusterIP", "Opaque", "RollingUpdate", ""]),
    ("volumeBindingMode", &["Immediate"]),
    ("volumeMode", &["Filesystem"]),
    ("whenDeleted", &["Retain"]),
    ("whenScaled", &["Retain"]),
];

/// Fields that the server assigns or derives, and that mean nothing if the program left them out.
const ASSIGNED: &[&str] = &[
    "clusterIP",
    "clusterIPs",
    "healthCheckNodePort",
    "ipFamilies",
    "listKind",
    "nodePort",
    "policyTypes",
    "singular",
    "volumeLifecycleModes",
];

/// Fields for which `false`, `0` or `{}` is stored, and differs from nothing.
const POINTERS: &[&str] = &[
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "backoffLimit",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "maxSurge",
    "maxUnavailable",
    "minAvailable",
    "namespaceSelector",
    "podSelector",
    "replicas",
    "revisionHistoryLimit",
    "runAsGroup",
    "runAsUser",
    "storageClassName",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
    "ttlSecondsAfterFinished",
];

/// Whether the API server itself serves this group. Not all of `k8s.io` is built in.
pub fn knows_group(group: &str) -> bool {
    const BUILT_IN: [&str; 13] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
}

pub fn keeps_zero(place: Place) -> bool {
    POINTERS.contains(&place.name)
}

pub fn is_default(place: Place, value: &Value) -> bool {
    let listed = |text: String| {
        DEFAULTS.iter().any(|(name, values)| *name == place.name && values.contains(&text.as_str()))
    };
    match (place.parent, place.name) {
        ("httpGet", "path") => value == "/",
        ("service", "port") => value == 443,
        ("scaleUp" | "scaleDown", "policies") => true,
        (_, name) => ASSIGNED.contains(&name) || scalar(value).is_some_and(listed),
    }
}

/// As much of `live` as is a default, for a field that is missing among `siblings`.
pub fn part_of(place: Place, live: &Value, siblings: &Map<String, Value>) -> Option<Value> {
    let copies =
        |name| siblings.get(name).and_then(scalar).is_some_and(|own| Some(own) == scalar(live));
    let is_copy = match place.name {
        "targetPort" => copies("port"),
        "serviceAccount" => copies("serviceAccountName"),
        "serviceAccountName" => copies("serviceAccount"),
        _ => false,
    };
    if is_copy || is_default(place, live) {
        return Some(live.clone());
    }
    let fields = live.as_object()?;
    if ["labels", "annotations", "data"].contains(&place.name) {
        // Every Namespace is labelled with its name.
        let (key, value) = fields.get_key_value("kubernetes.io/metadata.name")?;
        return Some(Map::from_iter([(key.clone(), value.clone())]).into());
    }
    let none = Map::new();
    let parts = fields.iter().filter_map(|(name, value)| {
        Some((name.clone(), part_of(place.child(name), value, &none)?))
    });
    let parts: Map<_, _> = parts.collect();
    (fields.is_empty() || !parts.is_empty()).then(|| parts.into())
}

/// A `LimitRange` takes a container's missing defaults from its bounds.
pub fn derive_limits(range: &mut Value) {
    let Some(Value::Array(limits)) = range.pointer_mut("/spec/limits") else { return };
    let limits = limits.iter_mut().filter(|limit| limit["type"] == "Container");
    let sources = [("max", "default"), ("default", "defaultRequest"), ("min", "defaultRequest")];
    for limit in limits.filter_map(Value::as_object_mut) {
        for (from, to) in sources {
            let map =
                |name| limit.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
            let mut derived = map(from);
            derived.extend(map(to));
            if !derived.is_empty() {
                limit.insert(to.to_owned(), derived.into());
            }
        }
    }
}

/// Whether an admission plugin adds this item to every Pod.
pub fn is_injected(place: Place, item: &Value) -> bool {
    let begins =
        |field: &str, prefix| item[field].as_str().is_some_and(|text| text.starts_with(prefix));
    match place.name {
        "tolerations" => begins("key", "node.kubernetes.io/") && item["tolerationSeconds"] == 300,
        "volumes" | "volumeMounts" => begins("name", "kube-api-access-"),
        _ => false,
    }
}
