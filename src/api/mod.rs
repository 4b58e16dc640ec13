//! The custom resources, the validated form of a stack, and the types that all modules share.
//! Nothing here does I/O.

mod action;
mod change;
mod grant;
mod ownership;
mod request;
mod resource;
mod runner;
mod subject;

use jiff::SignedDuration;
use kube::api::ObjectMeta;

pub use self::action::{Action, tally};
pub use self::change::{Deploy, Generation, Operation, Seq, Via};
pub use self::grant::{BreakGlass, BreakGlassSpec};
pub use self::ownership::{Declared, Extent, Ownership};
pub use self::request::{
    Answer, MAX_TARGETS, RequestResult, SnapshotQuery, StackRequest, StackRequestSpec, Target, Verb,
};
pub(crate) use self::resource::with_tools;
pub use self::resource::{
    AllowRule, Condition, DryRuns, FailurePolicy, GuardedStack, GuardedStackSpec,
    GuardedStackStatus, Mode, StateIdentity, SubjectKind, SubjectSpec, ToolName,
};
pub use self::runner::Runner;
pub use self::subject::{Identity, Subject, short_username};
use crate::object::{FieldPath, Glob, ObjectRef, PathError, Uid, sha256};

const DEFAULT_RETENTION: u64 = 10_000;
const DEFAULT_MAX_GRANT: SignedDuration = SignedDuration::from_hours(4);
/// The namespace of the server and the ledgers, unless `--ledger-namespace` names another.
pub const DEFAULT_NAMESPACE: &str = "driftgate-system";

/// Groups that are never guarded: reviews that are not stored, the leases that keep controllers
/// alive, events, and what driftgate needs for its own recovery.
pub const UNGUARDED_GROUPS: [&str; 5] = [
    "authentication.k8s.io",
    "authorization.k8s.io",
    "coordination.k8s.io",
    "driftgate.dev",
    "events.k8s.io",
];
/// The kinds of the core group that are never guarded.
pub const UNGUARDED_CORE_KINDS: [&str; 2] = ["Binding", "Event"];

/// Each of driftgate's own objects has this label, with [`OWN_NAME`] as its value.
pub const OWN_LABEL: &str = "app.kubernetes.io/name";
pub const OWN_NAME: &str = "driftgate";
pub const OWN_CRD_SUFFIX: &str = ".driftgate.dev";

/// The API groups of driftgate's own objects outside its namespace.
pub const OWN_GROUPS: [&str; 5] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

/// Whether this could be the name of one of driftgate's own objects. No stack ever owns those, so
/// that the gate can be upgraded while it is down.
pub fn is_own_name(name: &str) -> bool {
    name.starts_with(OWN_NAME) || name.ends_with(OWN_CRD_SUFFIX)
}

#[derive(Debug, thiserror::Error)]
pub enum StackError {
    #[error("spec.{field}: {source}")]
    Path { field: &'static str, source: PathError },
    #[error("spec.namespaces: {0} holds the ledger and cannot be guarded")]
    LedgerNamespace(String),
    #[error(
        "spec.breakGlass.maxDuration: expected hours, minutes and seconds in that order, as in 1h30m"
    )]
    MaxDuration,
}

/// `Deployment`, or `Deployment.apps` to name its group too.
#[derive(Clone, Debug)]
pub struct KindName {
    pub kind: String,
    pub group: Option<String>,
}

impl KindName {
    fn parse(text: &str) -> Self {
        let (kind, group) = text.split_once('.').map_or((text, None), |(k, g)| (k, Some(g)));
        Self { kind: kind.to_owned(), group: group.map(str::to_owned) }
    }

    /// Whether the list includes the kind. An empty list includes every kind.
    fn any(names: &[Self], group: &str, kind: &str) -> bool {
        let matches =
            |name: &Self| name.kind == kind && name.group.as_ref().is_none_or(|own| own == group);
        names.is_empty() || names.iter().any(matches)
    }
}

/// One rule of `spec.allow`.
#[derive(Clone, Debug)]
pub struct CompiledAllowRule {
    subjects: Vec<Subject>,
    kinds: Vec<KindName>,
    fields: Vec<FieldPath>,
    operations: Vec<Operation>,
}

impl CompiledAllowRule {
    pub fn applies_to(&self, identity: &Identity, object: &ObjectRef) -> bool {
        identity.is_among(&self.subjects) && self.is_for(object)
    }

    pub fn is_for(&self, object: &ObjectRef) -> bool {
        KindName::any(&self.kinds, object.group(), &object.kind)
    }

    pub fn is_for_all_kinds(&self) -> bool {
        self.kinds.is_empty()
    }

    pub fn permits_update_of(&self, path: &FieldPath) -> bool {
        if self.fields.is_empty() {
            return self.operations.is_empty() || self.operations.contains(&Operation::Update);
        }
        self.fields.iter().any(|field| field.covers(path))
    }

    pub fn permits_every_update(&self) -> bool {
        self.permits_update_of(&FieldPath::default())
    }

    pub fn permits_delete(&self) -> bool {
        self.operations.contains(&Operation::Delete)
            || (self.operations.is_empty() && self.fields.is_empty())
    }
}

/// A validated `GuardedStack`, with its patterns compiled.
#[derive(Clone, Debug)]
pub struct Stack {
    pub name: String,
    pub uid: Uid,
    /// `metadata.generation` of the resource.
    pub revision: i64,
    pub spec: GuardedStackSpec,
    pub namespaces: Vec<Glob>,
    pub kinds: Vec<KindName>,
    /// Includes the service account that the server impersonates for a rollback.
    pub deployers: Vec<Subject>,
    pub break_glass: Vec<Subject>,
    pub max_grant: SignedDuration,
    pub allow: Vec<CompiledAllowRule>,
    pub field_managers: Vec<Glob>,
    pub redact: Vec<FieldPath>,
    /// This namespace is never in scope, even if a pattern matches it.
    pub ledger_namespace: String,
    /// Why the resource's current spec is invalid. If this is set, `spec` is the last valid one.
    pub invalid: Option<String>,
}

impl Stack {
    /// Falls back to the last valid spec in the status if the current spec is invalid.
    pub fn new(resource: GuardedStack, ledger_namespace: &str) -> Result<Self, StackError> {
        let GuardedStack { metadata, spec, status } = resource;
        Self::compile(&metadata, spec, ledger_namespace).or_else(|error| {
            let spec =
                status.and_then(|status| serde_json::from_str(&status.last_valid_spec?).ok());
            match spec.map(|spec| Self::compile(&metadata, spec, ledger_namespace)) {
                Some(Ok(stack)) => Ok(Self { invalid: Some(error.to_string()), ..stack }),
                _ => Err(error),
            }
        })
    }

    fn compile(
        metadata: &ObjectMeta,
        spec: GuardedStackSpec,
        ledger_namespace: &str,
    ) -> Result<Self, StackError> {
        if spec.namespaces.iter().any(|name| name == ledger_namespace) {
            return Err(StackError::LedgerNamespace(ledger_namespace.to_owned()));
        }
        let paths = |field, texts: &[String]| -> Result<Vec<FieldPath>, StackError> {
            let paths = texts.iter().map(|text| text.parse());
            paths.collect::<Result<_, _>>().map_err(|source| StackError::Path { field, source })
        };
        let kinds = |names: &[String]| names.iter().map(|name| KindName::parse(name)).collect();
        let allow = spec.allow.iter().map(|rule| {
            Ok(CompiledAllowRule {
                subjects: rule.subjects.iter().map(Subject::from).collect(),
                kinds: kinds(&rule.kinds),
                fields: paths("allow.fields", &rule.fields)?,
                operations: rule.operations.clone(),
            })
        });
        let subjects = |specs: &[SubjectSpec]| specs.iter().map(Subject::from).collect::<Vec<_>>();
        let mut deployers = subjects(&spec.deployers);
        let account = spec.rollback.as_ref().and_then(|policy| policy.service_account.as_ref());
        deployers.extend(account.map(|it| Subject::service_account(&it.namespace, &it.name)));
        let break_glass = spec.break_glass.as_ref();
        let max_grant = break_glass.and_then(|break_glass| break_glass.max_duration.as_deref());
        let max_grant = max_grant.map_or(Ok(DEFAULT_MAX_GRANT), str::parse);
        Ok(Self {
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default().into(),
            revision: metadata.generation.unwrap_or_default(),
            namespaces: spec.namespaces.iter().map(Glob::new).collect(),
            kinds: kinds(&spec.kinds),
            deployers,
            break_glass: break_glass.map(|policy| subjects(&policy.subjects)).unwrap_or_default(),
            max_grant: max_grant.map_err(|_| StackError::MaxDuration)?,
            allow: allow.collect::<Result<_, _>>()?,
            field_managers: spec.field_managers.iter().map(Glob::new).collect(),
            redact: paths("redact", &spec.redact)?,
            ledger_namespace: ledger_namespace.to_owned(),
            invalid: None,
            spec,
        })
    }

    /// The spec that is in force, as `status.lastValidSpec` holds it.
    pub fn spec_text(&self) -> String {
        serde_json::json!(self.spec).to_string()
    }

    /// Whether any entry of `spec.namespaces` contains a wildcard.
    pub fn has_patterns(&self) -> bool {
        !self.namespaces.iter().all(Glob::is_literal)
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        namespace != self.ledger_namespace && self.namespaces.iter().any(|g| g.matches(namespace))
    }

    pub fn covers_kind(&self, group: &str, kind: &str) -> bool {
        let unguarded = UNGUARDED_GROUPS.contains(&group)
            || (group.is_empty() && UNGUARDED_CORE_KINDS.contains(&kind));
        !unguarded && KindName::any(&self.kinds, group, kind)
    }

    /// Whether the object is in this stack's scope.
    pub fn covers(&self, object: &ObjectRef) -> bool {
        let is_in_namespaces = match &object.namespace {
            Some(namespace) => self.covers_namespace(namespace),
            None if object.is_namespace() => self.covers_namespace(&object.name),
            None => self.spec.cluster_scoped,
        };
        is_in_namespaces && self.covers_kind(object.group(), &object.kind)
    }

    /// A hash of the spec fields that decide which objects the stack owns.
    pub fn scope_id(&self) -> String {
        let spec = &self.spec;
        let scope = serde_json::json!([
            spec.tool,
            spec.namespaces,
            spec.kinds,
            spec.cluster_scoped,
            spec.field_managers,
            self.mark(),
        ]);
        sha256(&[&scope.to_string()]).chars().take(12).collect()
    }

    /// The name of the release or application, from `spec.state.name`.
    pub fn mark(&self) -> Option<&str> {
        self.spec.state.as_ref()?.name.as_deref()
    }

    /// Whether guarded writes fail while the gate cannot be reached.
    pub fn fails_closed(&self) -> bool {
        self.spec.mode == Mode::Enforce && self.spec.failure_policy == FailurePolicy::Fail
    }

    /// The user that the server impersonates to roll back a run that has died.
    pub fn rollback_user(&self) -> Option<String> {
        let account = self.spec.rollback.as_ref()?.service_account.as_ref()?;
        Some(format!("{}{}:{}", subject::SERVICE_ACCOUNT, account.namespace, account.name))
    }

    /// The minimum number of entries that the stack's ledger keeps.
    pub fn retention(&self) -> u64 {
        self.spec.retention.as_ref().map_or(DEFAULT_RETENTION, |retention| retention.entries.into())
    }
}

#[cfg(test)]
impl Stack {
    /// A Helm stack over the namespace `shop`, deployed by `ci/deploy`, with `overrides` in its spec.
    pub fn example(name: &str, overrides: &serde_json::Value) -> Self {
        let mut resource = serde_json::json!({
            "metadata": {"name": name, "uid": name, "generation": 1},
            "spec": {
                "tool": "helm",
                "namespaces": ["shop"],
                "deployers": [{"kind": "ServiceAccount", "namespace": "ci", "name": "deploy"}],
            },
        });
        json_patch::merge(&mut resource["spec"], overrides);
        Self::new(serde_json::from_value(resource).unwrap(), "driftgate-system").unwrap()
    }
}
