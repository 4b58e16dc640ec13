//! The `ignoreChanges` option, whose paths name list items by position.

use itertools::Itertools as _;
use serde_json::{Map, Value};

use super::edit;
use super::secrets::kubernetes_spelling;
use crate::object::{FieldPath, Step};

/// Reads a Pulumi property path, such as `spec.containers[0].image` or `metadata.labels["a.b"]`.
pub fn parse(mut text: &str) -> Option<FieldPath> {
    let field = |name: &str| match name {
        "*" => Step::Any,
        _ => Step::Field(kubernetes_spelling(name).to_owned()),
    };
    let mut steps = Vec::new();
    while !text.is_empty() {
        text = text.strip_prefix('.').unwrap_or(text);
        if let Some(quoted) = text.strip_prefix("[\"") {
            let (name, rest) = quoted.split_once("\"]")?;
            steps.push(field(&name.replace("\\\"", "\"")));
            text = rest;
        } else if let Some(bracketed) = text.strip_prefix('[') {
            let (index, rest) = bracketed.split_once(']')?;
            steps.push(if index == "*" { Step::Any } else { Step::Index(index.parse().ok()?) });
            text = rest;
        } else {
            let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
            steps.push(field(Some(name).filter(|name| !name.is_empty())?));
            text = rest;
        }
    }
    (!steps.is_empty()).then_some(FieldPath(steps))
}

/// Names by key those items of `pattern` that `held` has, as the ledger and `managedFields` do.
pub fn keyed(pattern: FieldPath, held: &Value) -> FieldPath {
    let mut path = Vec::new();
    for step in pattern.0 {
        path.push(match step {
            Step::Index(index) => item_at(index, edit::get(held, &path)),
            other => other,
        });
    }
    FieldPath(path)
}

/// Gives `held` the live values wherever `pattern` points, so that no difference shows there.
pub fn mask_ignored(held: &mut Value, live: &Value, pattern: &FieldPath) {
    let mut paths = vec![Vec::new()];
    for step in &pattern.0 {
        let extend = |path: &Vec<Step>| {
            let steps = resolve(step, edit::get(held, path), edit::get(live, path));
            steps.into_iter().map(|step| [path.as_slice(), &[step]].concat()).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(extend).collect();
    }
    for path in paths {
        edit::copy(held, live, &path);
    }
}

/// A position means the item that the state has there, wherever the cluster has put it since.
fn item_at(index: usize, held: Option<&Value>) -> Step {
    let name = held.and_then(|items| items.get(index)?.get("name")?.as_str());
    name.map_or(Step::Index(index), |name| Step::Item(vec![("name".into(), name.into())]))
}

fn resolve(step: &Step, held: Option<&Value>, live: Option<&Value>) -> Vec<Step> {
    match (step, held) {
        (Step::Index(index), _) => vec![item_at(*index, held)],
        (Step::Any, Some(Value::Array(items))) => {
            (0..items.len()).map(|at| item_at(at, held)).collect()
        }
        (Step::Any, _) => {
            let sides = [held, live].into_iter().filter_map(|side| side?.as_object());
            sides.flat_map(Map::keys).sorted().dedup().cloned().map(Step::Field).collect()
        }
        _ => vec![step.clone()],
    }
}
