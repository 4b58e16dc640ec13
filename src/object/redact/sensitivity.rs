//! Decides how sensitive a value is, from the names of its parent and sibling fields.

use serde_json::{Map, Value};

use crate::object::Step;
use crate::object::sensitive::{Name, credentials_start, is_variable, secret_start};

/// In a name-value pair, these fields hold the name.
const LABELS: [&str; 4] = ["name", "key", "header", "path"];
const VALUES: [&str; 8] =
    ["content", "contents", "data", "default", "text", "val", "value", "values"];

/// A larger map is not treated as a name-value pair. Without this limit, the check would take
/// quadratic time.
const MAX_PAIR_FIELDS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sensitivity {
    /// A value is hidden only where its own text gives a secret away.
    #[default]
    Plain,
    /// An image reference. A name such as `secrets:1` is not a secret here.
    Image,
    /// Below a name such as `password`.
    Secret,
    /// Below a name such as `tokenSecret`, which may hold a secret or only a Secret's name and key.
    SecretOrSelector,
    /// Below a name such as `env`.
    Environment,
}

impl Sensitivity {
    /// The sensitivity of the field `name` in `map`, where `self` is the sensitivity of `map`.
    pub fn of(self, name: &str, map: &Map<String, Value>, is_item: bool) -> Self {
        let (words, value) = (Name::new(name), map.get(name).unwrap_or(&Value::Null));
        let is_nested = value.is_object() || value.is_array();
        let has = |field| map.contains_key(field);
        match self {
            _ if words.is_reference() && (is_nested || self == Self::Plain) => Self::Plain,
            Self::Environment => {
                let is_label = name == "secretName" || (name == "key" && has("value"));
                if is_item && is_label && !is_nested { Self::Plain } else { self }
            }
            Self::Secret | Self::SecretOrSelector => {
                let is_selector = self == Self::SecretOrSelector && !is_item && has("name");
                let is_harmless = (words.is_detail() && !is_variable(name))
                    || (name == "key" && (is_selector || (is_item && has("path"))));
                if is_harmless && is_name_like(value) { Self::Plain } else { Self::secret(&words) }
            }
            Self::Plain | Self::Image => {
                let is_about_one = (words.is_detail() && is_name_like(value))
                    || (words.is_address() && value.is_string());
                // `environment: production` holds no variables.
                let is_listing =
                    is_nested || value.as_str().is_some_and(|text| text.contains(['=', ':', '\n']));
                if is_listing && words.is_environment() {
                    Self::Environment
                } else if (!is_about_one && words.mentions_secret())
                    || (words.ends_in(&VALUES) && (is_secret_pair(map) || is_secret_manifest(map)))
                {
                    Self::secret(&words)
                } else if words.ends_in(&["image"]) {
                    Self::Image
                } else {
                    Self::Plain
                }
            }
        }
    }

    fn secret(name: &Name) -> Self {
        if name.ends_in(&["secret"]) { Self::SecretOrSelector } else { Self::Secret }
    }

    /// The sensitivity of what `step` leads to, judged from the step alone.
    pub fn after(self, step: &Step) -> Self {
        let Step::Field(name) = step else { return self };
        self.of(name, &Map::from_iter([(name.clone(), Value::Array(Vec::new()))]), false)
    }

    /// Whether a scalar is hidden whole.
    pub fn hides(self, value: &Value) -> bool {
        match self {
            Self::Plain | Self::Image => false,
            Self::Secret | Self::SecretOrSelector => !value.is_boolean(),
            Self::Environment => true,
        }
    }

    pub fn secret_start(self, text: &str) -> Option<usize> {
        if self == Self::Image { credentials_start(text) } else { secret_start(text) }
    }
}

/// Whether a map is a Secret's manifest. A template of one may have only the `type` to show it.
pub fn is_secret_manifest(map: &Map<String, Value>) -> bool {
    let text = |field| map.get(field).and_then(Value::as_str).unwrap_or_default();
    text("kind") == "Secret"
        || text("type") == "Opaque"
        || text("type").starts_with("kubernetes.io/")
}

/// Whether the map is a name-value pair whose name marks a secret, such as a header called
/// `Authorization` or a JSON patch of `/data/password`.
fn is_secret_pair(map: &Map<String, Value>) -> bool {
    if map.len() > MAX_PAIR_FIELDS {
        return false;
    }
    let labels = map.iter().filter(|(field, _)| Name::new(field).ends_in(&LABELS));
    labels.filter_map(|(_, label)| label.as_str()).any(|label| {
        is_variable(label)
            || Name::new(label).is_secret()
            || (label.contains('/') && label.split('/').any(|it| Name::new(it).is_environment()))
    })
}

/// Whether the value has only the characters of a name or a path, or is a list of such values.
fn is_name_like(value: &Value) -> bool {
    match value {
        Value::String(text) => text.chars().all(|c| c.is_alphanumeric() || "-_./:".contains(c)),
        Value::Array(items) => items.iter().all(is_name_like),
        Value::Object(_) => false,
        _ => true,
    }
}
