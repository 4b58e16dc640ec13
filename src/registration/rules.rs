//! The webhooks that the stacks call for. Each stack has its own, for its own failure policy.
//!
//! Every field is spelt out, defaults too, so that what is stored can be compared with this.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::namespaces::Namespaces;
use super::{Credentials, Phase, canary, cel};
use crate::api::{Stack, Subject};
use crate::ledger::LedgerView;
use crate::policy::ownership;
use crate::tools;

/// Beyond this many in one stack, objects that need a pin are observed only.
pub const MAX_PINS: usize = 1000;
/// Beyond this many Helm releases in one stack, its conditions match those of its namespaces alike.
const MAX_RELEASES: usize = 200;
pub(super) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
pub(super) const CANARY: &str = "canary.driftgate.dev";
const TIMEOUT_SECONDS: u64 = 10;

/// Where the API server finds the gate.
#[derive(Clone, Debug)]
pub enum Endpoint {
    Service { namespace: String, name: String, port: u16 },
    Url(http::Uri),
}

impl Endpoint {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        }
    }
}

/// What a stack's webhook must match that only its ledger knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatchScope {
    /// The uids of owned objects that carry neither the tool's manager nor a stamp.
    pub pins: BTreeSet<String>,
    /// Whether there is no room for another.
    pub is_full: bool,
    /// As `Kind.group`, so that deleting their CRDs is judged.
    pub custom_kinds: BTreeSet<String>,
    /// The Helm releases that hold owned objects, so that operations on them are judged.
    pub releases: BTreeSet<String>,
}

impl MatchScope {
    /// With at most `room` pins.
    pub fn of(state: &LedgerView, room: usize) -> Self {
        let (pins, room) = (state.pinned(), room.min(MAX_PINS));
        let kinds = state.kinds().into_iter().filter(|kind| kind.group.contains('.'));
        Self {
            is_full: pins.len() >= room,
            pins: pins.into_iter().take(room).map(|uid| uid.as_str().to_owned()).collect(),
            custom_kinds: kinds.map(|kind| kind.to_string()).collect(),
            releases: ownership::releases(state).into_iter().map(str::to_owned).collect(),
        }
    }

    /// Whether it has the kinds and releases of `other`.
    pub fn takes_in(&self, other: &Self) -> bool {
        other.custom_kinds.is_subset(&self.custom_kinds) && other.releases.is_subset(&self.releases)
    }

    pub fn lists_releases(&self) -> bool {
        self.releases.len() <= MAX_RELEASES
    }

    /// Says how many objects that need a pin there is no room for, if any.
    pub fn shortfall(&self, state: &LedgerView) -> Option<String> {
        let unpinned = state.pinned().len().saturating_sub(self.pins.len());
        (unpinned > 0 && self.is_full).then(|| format!("{unpinned} objects carry no mark of the tool, and are observed only until it writes them."))
    }
}

pub(super) fn webhook_name(stack: &str) -> String {
    format!("{stack}.stack.driftgate.dev")
}

pub(super) struct Rules<'a> {
    pub endpoint: &'a Endpoint,
    pub credentials: &'a Credentials,
    pub system: &'a [Subject],
    pub namespaces: &'a Namespaces,
}

impl Rules<'_> {
    /// `None` if the stack has nothing to do in this phase.
    pub fn for_stack(&self, phase: Phase, stack: &Stack, reach: &MatchScope) -> Option<Value> {
        let (operations, subresources): (&[&str], &[&str]) = match phase {
            Phase::Mutate if !tools::stamps(stack) => return None,
            Phase::Mutate => (&["CREATE", "UPDATE"], &["*/status", "namespaces/finalize"]),
            // Every subresource, known or not: one that takes an update can carry an edit.
            Phase::Validate => (&["CREATE", "UPDATE", "DELETE"], &["*/*"]),
        };
        let scope = if stack.spec.cluster_scoped { "*" } else { "Namespaced" };
        let mut rules =
            vec![rule("*", &["*"], operations, scope), rule("*", subresources, &["UPDATE"], scope)];
        if !stack.spec.cluster_scoped {
            rules.push(rule(
                "",
                &["namespaces", "namespaces/status", "namespaces/finalize"],
                operations,
                "Cluster",
            ));
            if phase == Phase::Validate && !reach.custom_kinds.is_empty() {
                rules.push(rule(
                    "apiextensions.k8s.io",
                    &["customresourcedefinitions"],
                    &["DELETE"],
                    "Cluster",
                ));
            }
        }

        // A selector is much cheaper than a condition, so it does as much of the work as it can.
        let namespaces = if stack.has_patterns() {
            json!({"key": NAME_LABEL, "operator": "NotIn", "values": self.namespaces.outside(stack)})
        } else {
            json!({"key": NAME_LABEL, "operator": "In", "values": stack.spec.namespaces})
        };
        let conditions = cel::conditions(stack, phase, reach, self.system);
        let conditions = conditions
            .into_iter()
            .map(|(name, expression)| json!({"name": name, "expression": expression}));

        // The revision lets a replica tell that it has not seen the stack's latest spec yet.
        let path = format!("stacks/{}/{}", stack.name, stack.revision);
        let mut webhook = self.webhook(phase, &webhook_name(&stack.name), &path, &rules);
        webhook["failurePolicy"] = if stack.fails_closed() { "Fail" } else { "Ignore" }.into();
        webhook["namespaceSelector"] = json!({"matchExpressions": [namespaces]});
        webhook["matchConditions"] = conditions.collect();
        Some(webhook)
    }

    /// The API server loads a configuration whole. So if it calls this webhook with `revision`, it
    /// has every other webhook of that revision too.
    pub fn for_canary(&self, phase: Phase, revision: &str) -> Value {
        let rules = [rule("", &["configmaps"], &["CREATE"], "Namespaced")];
        let mut webhook = self.webhook(phase, CANARY, &format!("canary/{revision}"), &rules);
        webhook["objectSelector"] = json!({"matchLabels": {canary::LABEL: "true"}});
        webhook
    }

    fn webhook(&self, phase: Phase, name: &str, path: &str, rules: &[Value]) -> Value {
        let path = format!("/{}/{phase}/{path}", self.credentials.token);
        let mut client = match self.endpoint {
            Endpoint::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
            Endpoint::Url(url) => {
                json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))})
            }
        };
        client["caBundle"] = self.credentials.ca_bundle.as_str().into();
        let mut webhook = json!({
            "name": name,
            "clientConfig": client,
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail",
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
        });
        if phase == Phase::Mutate {
            // A later webhook may make a change, or undo one, and the stamp must follow.
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        webhook
    }
}

fn rule(group: &str, resources: &[&str], operations: &[&str], scope: &str) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": resources,
        "operations": operations,
        "scope": scope,
    })
}
