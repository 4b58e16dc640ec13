//! The webhooks that the stacks call for. Each stack has its own, for its own failure policy.
//!
//! Every field is spelt out, defaults too, so that what is stored can be compared with this.

use serde_json::{Value, json};

use super::{MatchScope, Phase, canary, cel};
use crate::api::{Stack, Subject};
use crate::tools;

pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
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

pub fn webhook_name(stack: &str) -> String {
    format!("{stack}.stack.driftgate.dev")
}

pub struct Rules<'a> {
    pub endpoint: &'a Endpoint,
    /// The first step of each webhook's path.
    pub token: &'a str,
    pub ca_bundle: &'a str,
    pub system: &'a [Subject],
    /// The cluster's namespaces, as far as they are known.
    pub namespaces: &'a [String],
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
            json!({"key": NAME_LABEL, "operator": "NotIn", "values": self.namespaces_outside(stack)})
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

    /// The namespaces that are known to be outside the stack, starting with the ledger's.
    fn namespaces_outside<'a>(&'a self, stack: &'a Stack) -> Vec<&'a String> {
        let is_other =
            |name: &&String| **name != stack.ledger_namespace && !stack.covers_namespace(name);
        [&stack.ledger_namespace]
            .into_iter()
            .chain(self.namespaces.iter().filter(is_other))
            .collect()
    }

    fn webhook(&self, phase: Phase, name: &str, path: &str, rules: &[Value]) -> Value {
        let path = format!("/{}/{phase}/{path}", self.token);
        let mut client = match self.endpoint {
            Endpoint::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
            Endpoint::Url(url) => {
                json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))})
            }
        };
        client["caBundle"] = self.ca_bundle.into();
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
