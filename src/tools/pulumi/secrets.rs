//! Between Pulumi's properties and plain Kubernetes JSON: secrets are wrapped, and keys respelt.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// The key that marks a special value, and the mark of a secret.
pub const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
/// Stands in plain JSON for what cannot be read.
const ENCRYPTED: &str = "(encrypted)";

/// Keys as Kubernetes spells them, and as the provider stores them.
const SPELLINGS: [(&str, &str); 7] = [
    ("x-kubernetes-embedded-resource", "x_kubernetes_embedded_resource"),
    ("x-kubernetes-int-or-string", "x_kubernetes_int_or_string"),
    ("x-kubernetes-list-map-keys", "x_kubernetes_list_map_keys"),
    ("x-kubernetes-list-type", "x_kubernetes_list_type"),
    ("x-kubernetes-map-type", "x_kubernetes_map_type"),
    ("x-kubernetes-preserve-unknown-fields", "x_kubernetes_preserve_unknown_fields"),
    ("x-kubernetes-validations", "x_kubernetes_validations"),
];

pub fn kubernetes_spelling(key: &str) -> &str {
    SPELLINGS.iter().find(|(_, stored)| *stored == key).map_or(key, |(own, _)| own)
}

fn stored_spelling(key: &str) -> &str {
    SPELLINGS.iter().find(|(own, _)| *own == key).map_or(key, |(_, stored)| stored)
}

/// Field names from the root. It ends at the first list, since positions do not outlast a change.
pub type Place = Vec<String>;

/// Where some properties were secret. An encrypted place keeps its stored form.
#[derive(Clone, Debug, Default)]
pub struct Secrets(BTreeMap<Place, Option<Value>>);

impl Secrets {
    /// Takes the secrets' wrappers off.
    pub fn open(mut properties: Value) -> (Value, Self) {
        let mut secrets = Self::default();
        secrets.find(&mut properties, &mut Vec::new());
        respell(&mut properties, kubernetes_spelling);
        (properties, secrets)
    }

    fn find(&mut self, value: &mut Value, place: &mut Place) {
        if let Some(fields) = value.as_object_mut().filter(|fields| !is_wrapper(fields)) {
            for (name, field) in fields {
                place.push(kubernetes_spelling(name).to_owned());
                self.find(field, place);
                place.pop();
            }
        } else if has_wrapper(value) {
            let stored = value.clone();
            let is_readable = unwrap(value);
            self.0.insert(place.clone(), (!is_readable).then_some(stored));
        }
    }

    /// Puts them on again. What was encrypted comes back as it was, whatever `plain` has there.
    pub fn close(&self, mut plain: Value) -> Value {
        respell(&mut plain, stored_spelling);
        // The deepest first, while the way to it is still open.
        for (place, encrypted) in self.0.iter().rev() {
            let mut names = place.iter().map(|name| stored_spelling(name));
            if let Some(value) = names.try_fold(&mut plain, |value, name| value.get_mut(name)) {
                *value = encrypted.clone().unwrap_or_else(|| wrap(value));
            }
        }
        plain
    }

    /// Makes `place` secret, unless it is within a secret already.
    pub fn include(&mut self, place: &[String]) {
        let mut prefixes = (0..=place.len()).filter_map(|length| place.get(..length));
        if !prefixes.any(|prefix| self.0.contains_key(prefix)) {
            self.0.insert(place.to_vec(), None);
        }
    }

    /// Has [`Self::close`] wrap the values that it is given, where it would have put back the old.
    pub fn forget_ciphertexts(&mut self) {
        self.0.values_mut().for_each(|stored| *stored = None);
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.keys()
    }

    pub fn encrypted(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().filter(|(_, stored)| stored.is_some()).map(|(place, _)| place)
    }
}

/// `value` as a secret, which an import encrypts.
pub fn wrap(value: &Value) -> Value {
    json!({SIGNATURE: SECRET, "plaintext": value.to_string()})
}

/// Whether an export shows any secret. Pulumi writes a secret's mark first.
pub fn are_shown(export: &str) -> bool {
    let is_between = |c: char| c == '"' || c == ',' || c.is_whitespace();
    let mut after_marks = export.split(SECRET).skip(1);
    after_marks.any(|rest| rest.trim_start_matches(is_between).starts_with("plaintext"))
}

/// Whether an export holds a secret, shown or encrypted.
pub fn has_any(export: &str) -> bool {
    export.contains(SECRET)
}

fn is_wrapper(fields: &Map<String, Value>) -> bool {
    fields.get(SIGNATURE).is_some_and(|mark| mark == SECRET)
}

fn has_wrapper(value: &Value) -> bool {
    match value {
        Value::Object(fields) => is_wrapper(fields) || fields.values().any(has_wrapper),
        Value::Array(items) => items.iter().any(has_wrapper),
        _ => false,
    }
}

/// Returns whether all of it could be read.
fn unwrap(value: &mut Value) -> bool {
    let all = |so_far: bool, inner: &mut Value| unwrap(inner) && so_far;
    match value {
        Value::Object(fields) if is_wrapper(fields) => {
            let text = fields.get("plaintext").and_then(Value::as_str);
            let plain = text.and_then(|text| serde_json::from_str(text).ok());
            let is_readable = plain.is_some();
            *value = plain.unwrap_or_else(|| ENCRYPTED.into());
            is_readable && unwrap(value)
        }
        Value::Object(fields) => fields.values_mut().fold(true, all),
        Value::Array(items) => items.iter_mut().fold(true, all),
        _ => true,
    }
}

fn respell(value: &mut Value, spelling: fn(&str) -> &str) {
    match value {
        Value::Object(fields) => {
            if fields.keys().any(|name| spelling(name) != name) {
                let old = std::mem::take(fields).into_iter();
                fields.extend(old.map(|(name, field)| (spelling(&name).to_owned(), field)));
            }
            fields.values_mut().for_each(|field| respell(field, spelling));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| respell(item, spelling)),
        _ => {}
    }
}
