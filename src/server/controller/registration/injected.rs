//! What a platform adds to the webhooks, and is allowed to.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::api::Stack;
use crate::registration::{MatchScope, NAME_LABEL, webhook_name};

/// Separates the webhooks from the namespace exclusions that a platform added to them, as AKS does
/// for its own namespaces. Removing those would only start a fight. An exclusion that names a
/// guarded namespace is no such thing.
pub(super) fn split_injected(
    webhooks: &[Value],
    stacks: &[(Arc<Stack>, MatchScope)],
) -> (Vec<Value>, BTreeMap<String, Vec<Value>>) {
    let (mut webhooks, mut injected) = (webhooks.to_vec(), BTreeMap::new());
    for webhook in &mut webhooks {
        let name = webhook["name"].as_str().unwrap_or_default().to_owned();
        let stack =
            stacks.iter().map(|(stack, _)| stack).find(|stack| webhook_name(&stack.name) == name);
        let is_injected = |term: &mut Value| {
            let mut values =
                term["values"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_spoken_for = |namespace| {
                stack.is_some_and(|s| {
                    s.covers_namespace(namespace) || s.ledger_namespace == namespace
                })
            };
            if term["key"] == NAME_LABEL {
                term["operator"] == "NotIn" && !values.any(is_spoken_for)
            } else {
                term["operator"] == "NotIn" || term["operator"] == "DoesNotExist"
            }
        };
        let Some(selector) = webhook.get_mut("namespaceSelector").and_then(Value::as_object_mut)
        else {
            continue;
        };
        let Some(terms) = selector.get_mut("matchExpressions").and_then(Value::as_array_mut) else {
            continue;
        };
        let extra: Vec<_> = terms.extract_if(.., is_injected).collect();
        if terms.is_empty() {
            selector.remove("matchExpressions");
        }
        if !extra.is_empty() {
            injected.insert(name, extra);
        }
    }
    (webhooks, injected)
}
