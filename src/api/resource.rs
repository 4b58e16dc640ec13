//! The `GuardedStack` custom resource. Its doc comments are what `kubectl explain` prints.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Operation;

const NAMESPACE: &str = r"^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$";
const KIND: &str = r"^[A-Z][A-Za-z0-9]{0,62}(\.[-a-z0-9.]{1,253})?$";
const NAME: &str = r"^[^\x00-\x1f\x7f]{1,256}$";
const ACCOUNT: &str = r"^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$";
pub(super) const DURATION: &str =
    r"^([0-9]{1,5}h([0-9]{1,6}m)?([0-9]{1,8}s)?|[0-9]{1,6}m([0-9]{1,8}s)?|[0-9]{1,8}s)$";
/// The grammar of a field path, so that a typo is refused when the stack is applied.
const PATH: &str = concat!(
    r"^\.?([-\w]+|\*)(\.([-\w]+|\*)|\[(\*|[0-9]{1,9}|",
    r#""([^"\\]|\\.)*"|=([-\w./:@]+|"([^"\\]|\\.)*")|"#,
    r#"[-\w./:@]+=([-\w./:@]+|"([^"\\]|\\.)*")(,[-\w./:@]+=([-\w./:@]+|"([^"\\]|\\.)*"))*"#,
    r")\])*$",
);

/// One deployment unit of an infrastructure-as-code tool, whose objects driftgate guards.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "driftgate.dev",
    version = "v1alpha1",
    kind = "GuardedStack",
    shortname = "gstack",
    status = "GuardedStackStatus",
    doc = "One deployment unit of an infrastructure-as-code tool, whose objects driftgate guards.",
    printcolumn = r#"{"name":"Tool","type":"string","jsonPath":".spec.tool"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Current","type":"string","jsonPath":".status.conditions[?(@.type==\"StateCurrent\")].status"}"#,
    printcolumn = r#"{"name":"Objects","type":"integer","jsonPath":".status.objects"}"#,
    printcolumn = r#"{"name":"Deploy","type":"integer","jsonPath":".status.deploy"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GuardedStackSpec {
    /// The tool that deploys the stack. `terraform` covers OpenTofu.
    pub tool: ToolName,

    /// The namespaces that the stack deploys to, and those Namespace objects. A name may hold `*`.
    #[schemars(length(min = 1, max = 200), inner(regex(pattern = NAMESPACE)))]
    pub namespaces: Vec<String>,

    /// Who runs the tool.
    #[schemars(length(min = 1, max = 50))]
    pub deployers: Vec<SubjectSpec>,

    /// What becomes of a write that has no right to be made: `enforce` refuses it, `warn` records
    /// it and warns the writer, `audit` records it.
    #[serde(default)]
    pub mode: Mode,

    /// What becomes of a dry run of a write that would be refused: `refuse` fails it, and `warn`
    /// lets it pass with a warning, so that `kubectl diff` and previews work for anyone.
    #[serde(default)]
    pub dry_runs: DryRuns,

    /// Other writers, and what is theirs to change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub allow: Vec<AllowRule>,

    /// The kinds to guard, as `Deployment` or `Deployment.apps`. By default, all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200), inner(regex(pattern = KIND)))]
    pub kinds: Vec<String>,

    /// Whether to guard the tool's cluster-scoped objects too.
    #[serde(default)]
    pub cluster_scoped: bool,

    /// Field managers that the tool writes as, besides its usual ones. A name may hold `*`. With
    /// the `custom` tool and none here, every write by a deployer counts as the tool's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), inner(regex(pattern = NAME)))]
    pub field_managers: Vec<String>,

    /// What the tool calls this stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateIdentity>,

    /// Whether to annotate changed objects. By default true, but false for `terraform`, whose
    /// provider needs `ignore_annotations` first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<bool>,

    /// Field paths to show only as keyed digests, as secrets always are. `*` alone hides every value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 512), regex(pattern = PATH)))]
    pub redact: Vec<String>,

    /// Whether guarded writes wait (`Fail`) or pass (`Ignore`) while no replica answers. The
    /// `warn` and `audit` modes always let them pass.
    #[serde(default)]
    pub failure_policy: FailurePolicy,

    /// How much history the ledger keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,

    /// Who may unlock the stack for a while, to edit its objects by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub break_glass: Option<BreakGlassPolicy>,

    /// Whether to refuse the tool's changes outside `driftgate run`. Previews always pass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_run: bool,

    /// Keeps what is needed to roll back the last three deploys. `{}` turns it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<RollbackPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolName {
    Pulumi,
    Terraform,
    Helm,
    Flux,
    ArgoCd,
    Custom,
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
    Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DryRuns {
    #[default]
    Refuse,
    Warn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

/// A subject as in a role binding. Its name and namespace may hold `*`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// CEL spells the reserved word `namespace` with underscores.
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.kind == 'ServiceAccount') == has(self.__namespace__)",
    "message": "a ServiceAccount needs a namespace, and a User or Group takes none",
}]))]
pub struct SubjectSpec {
    pub kind: SubjectKind,
    #[schemars(regex(pattern = NAME))]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = NAMESPACE))]
    pub namespace: Option<String>,
    /// Accepted and ignored, so that a subject can be copied from a role binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
}

/// Lets subjects make changes that are recorded and are no drift. With neither `fields` nor
/// `operations`, it allows every change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AllowRule {
    #[schemars(length(min = 1, max = 50))]
    pub subjects: Vec<SubjectSpec>,

    /// The kinds that the rule is for. By default, all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 200), inner(regex(pattern = KIND)))]
    pub kinds: Vec<String>,

    /// The fields that may be updated, each with all below it, such as `spec.replicas` or
    /// `spec.template.spec.containers[*].image`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 100), inner(length(max = 512), regex(pattern = PATH)))]
    pub fields: Vec<String>,

    /// `delete` allows deletes. `update` allows updates of any field, unless `fields` is set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 3))]
    pub operations: Vec<Operation>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StateIdentity {
    /// The Helm release, Flux Kustomization or Argo CD application, as `NAME` or `NAMESPACE/NAME`.
    /// Objects that the tool marked as another's are then not this stack's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = NAME))]
    pub name: Option<String>,
    /// The Pulumi project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The Pulumi stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// The `lineage` of the Terraform state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retention {
    /// The ledger keeps at least this many of the newest entries. Without `retention`, 10,000.
    #[schemars(range(min = 10, max = 1_000_000))]
    pub entries: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BreakGlassPolicy {
    #[schemars(length(min = 1, max = 50))]
    pub subjects: Vec<SubjectSpec>,
    /// How long one grant may last, as `1h30m`. By default, 4h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION))]
    pub max_duration: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollbackPolicy {
    /// The account that the server impersonates to roll back a run whose runner has died. It counts
    /// as a deployer. Without it, the server rolls nothing back.

    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountName {
    #[schemars(regex(pattern = ACCOUNT))]
    pub namespace: String,
    #[schemars(regex(pattern = ACCOUNT))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GuardedStackStatus {
    pub observed_generation: i64,
    /// `Ready`: the API server enforces the current spec. `Watching`: every kind can be read.
    /// `LedgerIntact`: the ledger was read whole. `StateCurrent`: every change that counts has been
    /// acknowledged.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many objects the stack owns.
    pub objects: u64,
    /// The number of the latest deploy.
    pub deploy: u64,
    /// The seq of the latest entry.
    pub seq: u64,
    /// The seq up to which the tool's state was checked and found to agree.
    pub acknowledged: u64,
    /// How many objects have later changes that count.
    pub unacknowledged: u64,
    /// The spec that is in force, as JSON. It stays in force if an edit makes `spec` invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_valid_spec: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}
