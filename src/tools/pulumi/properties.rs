//! A Kubernetes resource's inputs and outputs, in each form that the provider has stored them in.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::document::Resource;
use super::secrets::{Place, Secrets};
use crate::object::Redactor;

/// Holds a copy of the whole object, secrets included.
pub const LAST_APPLIED: [&str; 3] = ["metadata", "annotations", Redactor::LAST_APPLIED];

/// One copy of an object, as plain Kubernetes JSON.
#[derive(Clone, Debug, Default)]
pub struct Opened {
    pub plain: Value,
    pub secrets: Secrets,
}

impl Opened {
    pub fn new(properties: Value) -> Self {
        let (plain, secrets) = Secrets::open(properties);
        Self { plain, secrets }
    }

    /// The properties again, with `secret` places wrapped as well as its own.
    pub fn close<'a>(mut self, secret: impl IntoIterator<Item = &'a Place>) -> Value {
        for place in secret {
            self.secrets.include(place);
        }
        self.secrets.close(self.plain)
    }

    /// Moves a Secret's readable `stringData` into `data`, as the API server does.
    pub fn encode_string_data(&mut self) {
        let is_encrypted = self.secrets.encrypted().any(is_secret_data);
        if !is_secret(&self.plain) || is_encrypted {
            return;
        }
        let Some(object) = self.plain.as_object_mut() else { return };
        let Some(Value::Object(texts)) = object.remove("stringData") else { return };
        if let Value::Object(data) = object.entry("data").or_insert_with(|| Map::new().into()) {
            let encode = |text: Value| STANDARD.encode(text.as_str().unwrap_or_default()).into();
            data.extend(texts.into_iter().map(|(key, text)| (key, encode(text))));
        }
    }
}

pub struct Properties {
    pub inputs: Opened,
    /// The object as the API server returned it. Null for one that is yet to be created.
    pub live: Opened,
    /// The inputs that were last sent, which decide what Pulumi compares. Null in some old states.
    pub applied: Opened,
    /// The provider's other notes among the outputs, such as `__fieldManager`.
    pub notes: Map<String, Value>,
    /// Whether the outputs have the oldest form, `{inputs, live}`.
    is_nested: bool,
}

impl Properties {
    pub fn of(resource: &Resource<'_>) -> serde_json::Result<Self> {
        let members = resource.members()?;
        let outputs: Option<Map<_, _>> = serde_json::from_value(members.value("outputs")?)?;
        let mut notes = outputs.unwrap_or_default();
        let is_nested = notes.contains_key("inputs") && notes.contains_key("live");
        let applied = notes.remove(if is_nested { "inputs" } else { "__inputs" });
        let live = if is_nested {
            notes.remove("live")
        } else {
            let live: Map<_, _>;
            (notes, live) = notes.into_iter().partition(|(name, _)| name.starts_with("__"));
            (!live.is_empty()).then(|| live.into())
        };
        Ok(Self {
            inputs: Opened::new(members.value("inputs")?),
            live: Opened::new(live.unwrap_or_default()),
            applied: Opened::new(applied.unwrap_or_default()),
            notes,
            is_nested,
        })
    }

    /// The inputs and the outputs, to be stored.
    pub fn close(self, secret: &BTreeSet<Place>) -> (Value, Value) {
        let (live, applied) = (self.live.close(secret), self.applied.close(secret));
        let mut outputs = self.notes;
        if self.is_nested {
            outputs.extend([("inputs".to_owned(), applied), ("live".to_owned(), live)]);
        } else {
            if let Value::Object(fields) = live {
                outputs.extend(fields);
            }
            outputs.extend((!applied.is_null()).then(|| ("__inputs".to_owned(), applied)));
        }
        (self.inputs.close(secret), outputs.into())
    }

    /// The field manager. With client-side apply the provider has one fixed name, and this is `None`.
    pub fn applies_as(&self) -> Option<&str> {
        self.notes.get("__fieldManager")?.as_str().filter(|name| *name != "pulumi-kubernetes")
    }

    /// Where the object is secret in any copy.
    pub fn secret(&self) -> BTreeSet<Place> {
        let is_secret = self.copies().any(|copy| is_secret(&copy.plain));
        let data = is_secret.then(|| vec!["data".to_owned()]);
        in_cluster(self.copies().flat_map(|copy| copy.secrets.places()).chain(&data))
    }

    /// Where it is encrypted in any copy.
    pub fn encrypted(&self) -> BTreeSet<Place> {
        in_cluster(self.copies().flat_map(|copy| copy.secrets.encrypted()))
    }

    fn copies(&self) -> impl Iterator<Item = &Opened> {
        [&self.inputs, &self.live, &self.applied].into_iter()
    }
}

/// Where the values at `places` end up in the stored object.
fn in_cluster<'a>(places: impl Iterator<Item = &'a Place>) -> BTreeSet<Place> {
    let stored = |place: &Place| {
        let mut place = place.clone();
        if let Some(first) = place.first_mut().filter(|name| *name == "stringData") {
            "data".clone_into(first);
        }
        place
    };
    let mut places: BTreeSet<Place> = places.map(stored).collect();
    if !places.is_empty() {
        places.insert(LAST_APPLIED.map(str::to_owned).into());
    }
    places
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

fn is_secret_data(place: &Place) -> bool {
    place.first().is_some_and(|name| name == "data" || name == "stringData")
}

/// `object`, with a `metadata` that [`crate::object::Object`] can read even if it is encrypted.
pub fn with_metadata(mut object: Value) -> Value {
    if !object.is_object() {
        object = json!({});
    }
    if !object["metadata"].is_object() {
        object["metadata"] = json!({});
    }
    object
}
