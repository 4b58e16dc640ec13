//! The webhooks that the stacks call for. Each stack has its own, for its own failure policy.
//!
//! Every field is spelt out, defaults too, so that what is stored can be compared with this.

mod cel;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use crate::api::{Stack, Subject};
use crate::registration::{
    CANARY_LABEL, CANARY_WEBHOOK, Configuration, MatchScope, Phase, Webhook, webhook_name,
};
use crate::tools;

pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const TIMEOUT_SECONDS: i32 = 10;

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

pub struct Rules<'a> {
    pub endpoint: &'a Endpoint,
    /// The first step of each webhook's path.
    pub token: &'a str,
    /// In PEM.
    pub ca_bundle: &'a str,
    pub system: &'a [Subject],
    /// The cluster's namespaces, as far as they are known.
    pub namespaces: &'a [String],
}

impl Rules<'_> {
    /// `None` if the stack has nothing to do in this phase.
    pub fn for_stack(
        &self,
        phase: Phase,
        stack: &Stack,
        match_scope: &MatchScope,
    ) -> Option<Webhook> {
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
            let namespaces = ["namespaces", "namespaces/status", "namespaces/finalize"];
            rules.push(rule("", &namespaces, operations, "Cluster"));
            if phase == Phase::Validate && !match_scope.custom_kinds.is_empty() {
                let crds = ["customresourcedefinitions"];
                rules.push(rule("apiextensions.k8s.io", &crds, &["DELETE"], "Cluster"));
            }
        }

        // A selector is much cheaper than a condition, so it does as much of the work as it can.
        let (operator, values) = if stack.has_patterns() {
            ("NotIn", self.namespaces_outside(stack))
        } else {
            ("In", stack.spec.namespaces.clone())
        };
        let namespaces = LabelSelectorRequirement {
            key: NAME_LABEL.to_owned(),
            operator: operator.to_owned(),
            values: Some(values),
        };
        let conditions = cel::conditions(stack, phase, match_scope, self.system).into_iter();
        let conditions =
            conditions.map(|(name, expression)| MatchCondition { name: name.into(), expression });

        // The revision lets a replica tell that it has not seen the stack's latest spec yet.
        let path = format!("stacks/{}/{}", stack.name, stack.revision);
        Some(Webhook {
            failure_policy: Some(if stack.fails_closed() { "Fail" } else { "Ignore" }.to_owned()),
            namespace_selector: Some(LabelSelector {
                match_expressions: Some(vec![namespaces]),
                match_labels: None,
            }),
            match_conditions: Some(conditions.collect()),
            ..self.webhook(phase, webhook_name(&stack.name), &path, rules)
        })
    }

    /// The API server loads a configuration whole. So if it calls this webhook with `revision`, it
    /// has every other webhook of that revision too.
    pub fn for_canary(&self, phase: Phase, revision: &str) -> Webhook {
        let rules = vec![rule("", &["configmaps"], &["CREATE"], "Namespaced")];
        let match_labels = Some([(CANARY_LABEL.to_owned(), "true".to_owned())].into());
        Webhook {
            object_selector: Some(LabelSelector { match_labels, match_expressions: None }),
            ..self.webhook(phase, CANARY_WEBHOOK.to_owned(), &format!("canary/{revision}"), rules)
        }
    }

    /// The namespaces that are known to be outside the stack, starting with the ledger's.
    fn namespaces_outside(&self, stack: &Stack) -> Vec<String> {
        let is_other =
            |name: &&String| **name != stack.ledger_namespace && !stack.covers_namespace(name);
        let others = self.namespaces.iter().filter(is_other);
        [&stack.ledger_namespace].into_iter().chain(others).cloned().collect()
    }

    fn webhook(
        &self,
        phase: Phase,
        name: String,
        path: &str,
        rules: Vec<RuleWithOperations>,
    ) -> Webhook {
        let path = format!("/{}/{phase}/{path}", self.token);
        let (service, url) = match self.endpoint.clone() {
            Endpoint::Service { namespace, name, port } => {
                let (path, port) = (Some(path), Some(port.into()));
                (Some(ServiceReference { name, namespace, path, port }), None)
            }
            Endpoint::Url(url) => {
                (None, Some(format!("{}{path}", url.to_string().trim_end_matches('/'))))
            }
        };
        let ca_bundle = Some(ByteString(self.ca_bundle.into()));
        Webhook {
            name,
            client_config: WebhookClientConfig { ca_bundle, service, url },
            rules: Some(rules),
            admission_review_versions: vec!["v1".to_owned()],
            failure_policy: Some("Fail".to_owned()),
            match_conditions: None,
            match_policy: Some("Equivalent".to_owned()),
            namespace_selector: Some(LabelSelector::default()),
            object_selector: Some(LabelSelector::default()),
            // A later webhook may make a change, or undo one, and the stamp must follow.
            reinvocation_policy: (phase == Phase::Mutate).then(|| "IfNeeded".to_owned()),
            side_effects: "NoneOnDryRun".to_owned(),
            timeout_seconds: Some(TIMEOUT_SECONDS),
        }
    }
}

/// Whether the stack's match conditions hold `text` as a literal. True if it has no webhook.
pub fn conditions_name(configuration: &Configuration, stack: &str, text: &str) -> bool {
    let condition =
        configuration.webhook_of(stack).and_then(|it| it.match_conditions.as_ref()?.first());
    condition.is_none_or(|condition| condition.expression.contains(&cel::string(text)))
}

fn rule(group: &str, resources: &[&str], operations: &[&str], scope: &str) -> RuleWithOperations {
    let list = |words: &[&str]| Some(words.iter().map(ToString::to_string).collect());
    RuleWithOperations {
        api_groups: list(&[group]),
        api_versions: list(&["*"]),
        resources: list(resources),
        operations: list(operations),
        scope: Some(scope.to_owned()),
    }
}
