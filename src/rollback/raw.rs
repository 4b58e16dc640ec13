//! An object together with the JSON that it was read from, which a write has to send back.

use serde_json::{Map, Value, json};

use crate::k8s::ApiError;
use crate::object::{Object, Stamp, items};

#[derive(Clone)]
pub struct Raw {
    pub object: Object,
    json: Value,
}

impl Raw {
    pub fn parse(json: Value) -> Result<Self, ApiError> {
        let object = Object::parse(json.clone());
        Ok(Self { object: object.map_err(|error| ApiError::Garbled(error.to_string()))?, json })
    }

    /// The entries of `managedFields`.
    pub fn managers(&self) -> &[Value] {
        items(&self.json["metadata"]["managedFields"])
    }

    /// An update to `content`, which the API server takes only on this uid and version.
    pub fn updated(&self, content: Value) -> Value {
        let mut body = self.body(content, |name| self.object.annotation(name).is_none());
        for field in ["uid", "resourceVersion"] {
            body["metadata"][field] = self.json["metadata"][field].clone();
        }
        // In a custom kind with no status subresource, leaving it out would erase it.
        if let Some(status) = self.json.get("status") {
            body["status"] = status.clone();
        }
        body
    }

    /// An update of `managedFields` alone, on the same terms.
    pub fn with_managers(&self, managers: Vec<Value>) -> Value {
        let mut body = self.json.clone();
        // An empty list would leave them as they are.
        body["metadata"]["managedFields"] =
            if managers.is_empty() { json!([{}]) } else { managers.into() };
        body
    }

    /// A create under the same name. A program may have declared the stack's annotation itself.
    pub fn created(&self, content: Value) -> Value {
        self.body(content, |name| name == Stamp::STACK)
    }

    /// `content` with this object's names, and those of its annotations that `stays` picks.
    fn body(&self, content: Value, stays: impl Fn(&str) -> bool) -> Value {
        let into_map = |value| if let Value::Object(map) = value { map } else { Map::new() };
        let mut body = into_map(content);
        let mut metadata = into_map(body.remove("metadata").unwrap_or_default());
        let mut annotations = into_map(metadata.remove("annotations").unwrap_or_default());

        let own = &self.json["metadata"];
        let staying = own["annotations"].as_object().into_iter().flatten();
        let staying = staying.filter(|(name, _)| stays(name));
        annotations.extend(staying.map(|(name, value)| (name.clone(), value.clone())));
        if !annotations.is_empty() {
            metadata.insert("annotations".to_owned(), annotations.into());
        }
        for field in ["name", "generateName", "namespace"] {
            metadata.extend(own.get(field).map(|value| (field.to_owned(), value.clone())));
        }
        body.insert("metadata".to_owned(), metadata.into());
        for field in ["apiVersion", "kind"] {
            body.insert(field.to_owned(), self.json[field].clone());
        }
        body.into()
    }
}
