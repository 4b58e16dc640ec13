//! A `kubernetes_manifest` takes a field that it never declared for a default, and keeps it for
//! ever. Once its last `manifest` has the field and the program does not, an apply removes it.

use std::ptr;

use serde_json::{Map, Value, json};

use crate::object::{FieldPath, Step};
use crate::tools::state::Lag;

/// Adds the fields that the object has gained to a state's `manifest`. Says whether there are any.
pub fn declare(manifest: &mut Value, lag: &Lag) -> bool {
    let Some((live, before)) = lag.live.as_ref().zip(manifest.get("value")) else { return false };
    let mut value = before.clone();
    for change in lag.changes.iter().filter(|change| change.before.is_none()) {
        copy(&mut value, live, &change.path.0);
    }
    let has_grown = value != *before;
    if has_grown {
        *manifest = json!({"type": type_of(&value), "value": value});
    }
    has_grown
}

/// The provider matches the items of a list by position.
fn copy(into: &mut Value, from: &Value, path: &[Step]) {
    let Some((step, rest)) = path.split_first() else { return };
    let Some(next) = FieldPath(vec![step.clone()]).find(from) else { return };
    match (into, from, step) {
        (Value::Object(into), _, Step::Field(name)) => {
            match into.entry(name).or_insert(Value::Null) {
                lacking @ Value::Null => *lacking = next.clone(),
                held => copy(held, next, rest),
            }
        }
        (Value::Array(into), Value::Array(from), _) => {
            let index = from.iter().position(|item| ptr::eq(item, next));
            match index.and_then(|index| into.get_mut(index)) {
                Some(held) => copy(held, next, rest),
                None => into.push(next.clone()),
            }
        }
        _ => {}
    }
}

/// As the tool types a literal.
fn type_of(value: &Value) -> Value {
    match value {
        Value::Null => json!("dynamic"),
        Value::Bool(_) => json!("bool"),
        Value::Number(_) => json!("number"),
        Value::String(_) => json!("string"),
        Value::Array(items) => json!(["tuple", items.iter().map(type_of).collect::<Vec<_>>()]),
        Value::Object(fields) => {
            let types = fields.iter().map(|(name, value)| (name.clone(), type_of(value)));
            json!(["object", types.collect::<Map<_, _>>()])
        }
    }
}
