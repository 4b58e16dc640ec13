//! A `GuardedStack` in the form that the rest of the program uses.

use std::sync::Arc;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use kube::api::ObjectMeta;

use super::subject::SERVICE_ACCOUNT;
use super::{
    CompiledAllowRule, FailurePolicy, GuardedStack, GuardedStackSpec, KindName, Mode, Policy,
    Subject, SubjectSpec, UNGUARDED_CORE_KINDS, UNGUARDED_GROUPS,
};
use crate::object::{FieldPath, Glob, ObjectRef, PathError, Uid, mark_names, sha256};

const DEFAULT_RETENTION: u64 = 10_000;
const MIN_RETENTION: u64 = 10;
const DEFAULT_MAX_GRANT: SignedDuration = SignedDuration::from_hours(4);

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
    #[error("spec.retention.age: expected a number of days, hours, minutes or seconds, as in 90d")]
    RetentionAge,
    #[error("spec.retireAfter: expected hours, minutes and seconds in that order, as in 1h30m")]
    RetireAfter,
    #[error("spec.per: the objects of {0} name no release, so use `per: namespace`")]
    NoMarks(&'static str),
}

/// A validated `GuardedStack`, with its patterns compiled.
#[derive(Clone, Debug)]
pub struct Stack {
    pub name: String,
    pub uid: Uid,
    /// `metadata.generation` of the resource.
    pub revision: i64,
    pub created: Option<Timestamp>,
    pub spec: GuardedStackSpec,
    pub namespaces: Vec<Glob>,
    pub kinds: Vec<KindName>,
    /// Includes the service account that the server impersonates for a rollback.
    pub deployers: Vec<Subject>,
    pub break_glass: Vec<Subject>,
    pub max_grant: SignedDuration,
    pub retention_age: Option<SignedDuration>,
    allow: Vec<CompiledAllowRule>,
    policies: Vec<Arc<Policy>>,
    /// The uid of the set that made it. `None` if it was declared by hand.
    pub set: Option<Uid>,
    pub field_managers: Vec<Glob>,
    pub redact: Vec<FieldPath>,
    /// This namespace is never in scope, even if a pattern matches it.
    pub ledger_namespace: String,
    /// Whether its status, when it was read, said that every guarded kind is being watched.
    pub is_watched: bool,
    /// Why the resource's current spec is invalid. If this is set, `spec` is the last valid one.
    pub invalid: Option<String>,
}

impl Stack {
    /// Falls back to the last valid spec in the status if the current spec is invalid.
    pub fn new(resource: GuardedStack, ledger_namespace: &str) -> Result<Self, StackError> {
        let GuardedStack { metadata, spec, status } = resource;
        let mut conditions = status.iter().flat_map(|status| &status.conditions);
        let is_watched = conditions.any(|it| it.name == "Watching" && it.status == "True");
        Self::compile(&metadata, spec, ledger_namespace)
            .map(|it| Self { is_watched, ..it })
            .or_else(|error| {
                let spec =
                    status.and_then(|status| serde_json::from_str(&status.last_valid_spec?).ok());
                match spec.map(|spec| Self::compile(&metadata, spec, ledger_namespace)) {
                    Some(Ok(stack)) => Ok(Self { invalid: Some(error.to_string()), ..stack }),
                    _ => Err(error),
                }
            })
    }

    pub(super) fn compile(
        metadata: &ObjectMeta,
        spec: GuardedStackSpec,
        ledger_namespace: &str,
    ) -> Result<Self, StackError> {
        if spec.namespaces.iter().any(|name| name == ledger_namespace) {
            return Err(StackError::LedgerNamespace(ledger_namespace.to_owned()));
        }
        let bad_path = |field| move |source| StackError::Path { field, source };
        let allow = spec.allow.iter().map(CompiledAllowRule::new);
        let redact = spec.redact.iter().map(|text| text.parse());
        let mut owners = metadata.owner_references.iter().flatten();
        let subjects = |specs: &[SubjectSpec]| specs.iter().map(Subject::from).collect::<Vec<_>>();
        let mut deployers = subjects(&spec.deployers);
        let account = spec.rollback.as_ref().and_then(|policy| policy.service_account.as_ref());
        deployers.extend(account.map(|it| Subject::service_account(&it.namespace, &it.name)));
        let break_glass = spec.break_glass.as_ref();
        let max_grant = break_glass.and_then(|break_glass| break_glass.max_duration.as_deref());
        let max_grant = max_grant.map_or(Ok(DEFAULT_MAX_GRANT), str::parse);
        let age = spec
            .retention
            .as_ref()
            .and_then(|it| it.age.as_deref())
            .map(|text| text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours()));
        Ok(Self {
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            retention_age: age.transpose().map_err(|_| StackError::RetentionAge)?,
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default().into(),
            revision: metadata.generation.unwrap_or_default(),
            namespaces: spec.namespaces.iter().map(Glob::new).collect(),
            kinds: spec.kinds.iter().map(|name| KindName::parse(name)).collect(),
            deployers,
            break_glass: break_glass.map(|policy| subjects(&policy.subjects)).unwrap_or_default(),
            max_grant: max_grant.map_err(|_| StackError::MaxDuration)?,
            allow: allow.collect::<Result<_, _>>().map_err(bad_path("allow.fields"))?,
            policies: Vec::new(),
            set: owners.find(|it| it.kind == "GuardedStackSet").map(|it| it.uid.as_str().into()),
            field_managers: spec.field_managers.iter().map(Glob::new).collect(),
            redact: redact.collect::<Result<_, _>>().map_err(bad_path("redact"))?,
            ledger_namespace: ledger_namespace.to_owned(),
            is_watched: false,
            invalid: None,
            spec,
        })
    }

    /// The same stack, under those of `policies` that are for it and no others.
    pub fn under<'a>(mut self, policies: impl IntoIterator<Item = &'a Arc<Policy>>) -> Self {
        self.policies = policies.into_iter().filter(|it| it.is_for(&self.name)).cloned().collect();
        self
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    /// Its own `allow` rules, and those of its policies.
    pub fn rules(&self) -> impl Iterator<Item = &CompiledAllowRule> {
        self.allow.iter().chain(self.policies.iter().flat_map(|policy| &policy.rules))
    }

    /// Whether it comes first where both could own an object. A stack that is declared by hand comes
    /// before a set's, and then one that names a release comes before one that takes in any.
    pub fn outranks(&self, other: &Self) -> bool {
        let rank = |stack: &Self| (stack.set.is_none(), stack.mark().is_some());
        rank(self) > rank(other)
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

    /// Whether it covers a namespace or, for `None`, cluster-scoped objects.
    pub fn covers_place(&self, place: Option<&str>) -> bool {
        place.map_or(self.spec.cluster_scoped, |namespace| self.covers_namespace(namespace))
    }

    pub fn covers_kind(&self, group: &str, kind: &str) -> bool {
        let unguarded = UNGUARDED_GROUPS.contains(&group)
            || (group.is_empty() && UNGUARDED_CORE_KINDS.contains(&kind));
        !unguarded && KindName::any(&self.kinds, group, kind)
    }

    /// Whether the object is in this stack's scope.
    pub fn covers(&self, object: &ObjectRef) -> bool {
        self.covers_place(object.place()) && self.covers_kind(object.group(), &object.kind)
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
        let scope = scope.to_string() + spec.tracking_label.as_deref().unwrap_or_default();
        sha256(&[&scope]).chars().take(12).collect()
    }

    /// The name of the release or application, from `spec.state.name`.
    pub fn mark(&self) -> Option<&str> {
        self.spec.state.as_ref()?.name.as_deref()
    }

    /// Whether it is declared for this release or application.
    pub fn is_for(&self, mark: &str) -> bool {
        self.mark().is_some_and(|name| mark_names(mark, name))
    }

    /// Whether it is declared for one release or application, and not for this one.
    pub fn excludes(&self, mark: &str) -> bool {
        self.mark().is_some() && !self.is_for(mark)
    }

    /// Whether it takes in an object with this mark, or with none.
    pub fn admits(&self, mark: Option<&str>) -> bool {
        self.mark().is_none() || mark.is_some_and(|mark| self.is_for(mark))
    }

    /// Whether guarded writes fail while the gate cannot be reached.
    pub fn fails_closed(&self) -> bool {
        self.spec.mode == Mode::Enforce && self.spec.failure_policy == FailurePolicy::Fail
    }

    /// The user that the server impersonates to roll back a run that has died.
    pub fn rollback_user(&self) -> Option<String> {
        let account = self.spec.rollback.as_ref()?.service_account.as_ref()?;
        Some(format!("{}{}:{}", SERVICE_ACCOUNT, account.namespace, account.name))
    }

    /// The minimum number of entries that the stack's ledger keeps.
    pub fn retention(&self) -> u64 {
        let default = self.retention_age.map_or(DEFAULT_RETENTION, |_| MIN_RETENTION);
        self.spec.retention.as_ref().and_then(|it| it.entries).map_or(default, u64::from)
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
