//! What a platform adds to the webhooks, and is allowed to.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;

use crate::api::Stack;
use crate::registration::{MatchScope, Webhook, webhook_name};
use crate::server::rules::NAME_LABEL;

/// Separates the webhooks from the namespace exclusions that a platform added to them, as AKS does
/// for its own namespaces. Removing those would only start a fight. An exclusion that names a
/// guarded namespace is no such thing.
pub(super) fn split_injected(
    webhooks: &[Webhook],
    stacks: &[(Arc<Stack>, MatchScope)],
) -> (Vec<Webhook>, BTreeMap<String, Vec<LabelSelectorRequirement>>) {
    let (mut webhooks, mut injected) = (webhooks.to_vec(), BTreeMap::new());
    for Webhook { name, namespace_selector, .. } in &mut webhooks {
        let Some(selector) = namespace_selector else { continue };
        let stack = stacks.iter().find(|(stack, _)| webhook_name(&stack.name) == *name);
        let is_ours = |namespace: &String| {
            stack.is_some_and(|(s, _)| {
                s.covers_namespace(namespace) || s.ledger_namespace == *namespace
            })
        };
        let is_injected = |term: &LabelSelectorRequirement| {
            if term.key == NAME_LABEL {
                term.operator == "NotIn" && !term.values.iter().flatten().any(is_ours)
            } else {
                term.operator == "NotIn" || term.operator == "DoesNotExist"
            }
        };
        let terms = selector.match_expressions.take().into_iter().flatten();
        let (extra, own): (Vec<_>, Vec<_>) = terms.partition(is_injected);
        selector.match_expressions = Some(own).filter(|own| !own.is_empty());
        if !extra.is_empty() {
            injected.insert(name.clone(), extra);
        }
    }
    (webhooks, injected)
}
