//! Keeps secret values, and very large ones, out of everything that driftgate writes.
//!
//! The whole content is redacted before it is compared, so that a secret cannot leak inside a
//! larger value, such as a new container with its env vars.
//!
//! Values are hidden one by one, and the keys that name a list's items are kept. A change then has
//! the same path in the ledger as in the cluster, which `status`, `suggest` and `rollback` rely on.

mod sensitivity;

use std::sync::LazyLock;

use serde_json::{Map, Value};

use self::sensitivity::{Sensitivity, is_secret_manifest};
use super::diff::WELL_KNOWN_KEYS;
use super::sensitive::{is_secret_argument, secret_start};
use super::{Change, FieldPath, FieldSet, Key, Object, Step};

/// Longer strings are shown by their length and digest.
const MAX_STRING: usize = 256;
/// Keeps a record well within the nesting that JSON readers accept.
const MAX_DEPTH: usize = 48;
const HIDDEN: &str = "(redacted";

/// The fields of a Secret that are always hidden, whatever their keys are called.
static SECRET_FIELDS: LazyLock<[FieldPath; 3]> = LazyLock::new(|| {
    [&["data"][..], &["stringData"], &["metadata", "annotations"]]
        .map(|fields| FieldPath([FieldPath::of(fields).0, vec![Step::Any]].concat()))
});

pub struct Redactor<'a> {
    pub key: &'a Key,
    /// The stack's own `redact` paths. `*` alone hides every value, and no field's name.
    pub paths: &'a [FieldPath],
}

/// A value's position in an object, and what the fields above it imply for its redaction.
#[derive(Clone, Default)]
struct Position<'a> {
    /// What remains of each pattern that has matched so far.
    patterns: Vec<&'a [Step]>,
    /// The `managedFields` trees at this position. They are tracked only if every value is hidden.
    schema: Vec<&'a FieldSet>,
    sensitivity: Sensitivity,
    is_item: bool,
    /// The value is the key of a list item, and therefore appears in field paths.
    is_key: bool,
    depth: usize,
}

impl<'a> Position<'a> {
    fn below(&self, selects: impl Fn(&Step) -> bool) -> Self {
        let steps = self.patterns.iter().filter_map(|pattern| pattern.split_first());
        let patterns = steps.filter(|(step, _)| selects(step)).map(|(_, rest)| rest).collect();
        Self { patterns, sensitivity: self.sensitivity, depth: self.depth + 1, ..Self::default() }
    }

    fn of_item(&self, index: usize, item: &Value) -> (Self, Option<Step>) {
        let example = self.schema.iter().find_map(|set| set.0.keys().next());
        let step = example.and_then(|example| example.with_keys_of(item));
        let schema = step.iter().flat_map(|step| FieldSet::descend(&self.schema, step)).collect();
        let below = self.below(|step| step.selects_item(index, item));
        (Self { schema, is_item: true, is_key: self.is_key, ..below }, step)
    }

    /// If `map` is a list item, `step` is the key that `managedFields` identify it by.
    fn of_field(&self, name: &str, map: &Map<String, Value>, step: Option<&Step>) -> Self {
        let is_complete = |keys: &&&[&str]| keys.iter().all(|key| map.contains_key(*key));
        let is_well_known_key = self.is_item
            && WELL_KNOWN_KEYS.iter().find(is_complete).is_some_and(|keys| keys.contains(&name))
            && map.get(name).is_some_and(|key| key.is_string() || key.is_number());
        let is_key = match step {
            Some(Step::Item(keys)) => keys.iter().any(|(key, _)| key == name),
            _ => is_well_known_key || (self.depth == 1 && name == "finalizers"),
        };
        let sensitivity = if is_well_known_key {
            Sensitivity::Plain
        } else {
            self.sensitivity.of(name, map, self.is_item)
        };
        let schema = self.schema.iter().filter_map(|set| set.0.get(&Step::Field(name.into())));
        Self {
            schema: schema.collect(),
            sensitivity,
            is_key,
            ..self.below(|it| it.selects_field(name))
        }
    }

    fn inside_secret(mut self) -> Self {
        self.patterns.extend(SECRET_FIELDS.iter().map(|path| -> &'a [Step] { &path.0 }));
        self
    }
}

impl Change {
    /// Whether it only repeats the other changes, as kubectl's copy of the object does.
    pub fn is_noise(&self) -> bool {
        self.path == FieldPath::annotation(Redactor::LAST_APPLIED)
    }
}

impl Redactor<'_> {
    /// Holds a copy of the whole object, secrets included.
    pub const LAST_APPLIED: &'static str = "kubectl.kubernetes.io/last-applied-configuration";

    /// Whether a scalar in redacted content is the placeholder of a hidden value.
    pub fn hides(value: &Value) -> bool {
        value.as_str().is_some_and(|text| text.contains(HIDDEN))
    }

    /// What stands for a value that is too large to keep.
    pub fn size_of(bytes: usize, label: &str) -> Value {
        format!("({bytes} bytes{label})").into()
    }

    /// Whether a value holds that, or the placeholder of a hidden value, anywhere.
    pub fn has_placeholder(value: &Value) -> bool {
        let is_size = |text: &str| {
            let parts = text.strip_prefix('(').and_then(|it| it.split_once(" bytes"));
            parts.is_some_and(|(bytes, rest)| bytes.parse::<usize>().is_ok() && rest.ends_with(')'))
        };
        match value {
            Value::Array(items) => items.iter().any(Self::has_placeholder),
            Value::Object(map) => map.values().any(Self::has_placeholder),
            _ => Self::hides(value) || value.as_str().is_some_and(is_size),
        }
    }

    /// The object's content with its secrets hidden.
    pub fn content(&self, object: &Object) -> Value {
        let patterns = self.patterns().map(|path| path.0.as_slice()).collect();
        let schema = if self.hides_all() { object.managed.sets() } else { Vec::new() };
        let top = Position { patterns, schema, ..Position::default() };
        let top = if object.id.is("", "Secret") { top.inside_secret() } else { top };
        self.redact(&object.content, top, None)
    }

    /// Cuts `path` off where it enters a redacted value, whose keys may be secret too, and before
    /// a step that quotes a hidden value.
    pub fn path(&self, path: &FieldPath) -> FieldPath {
        let hidden = self.patterns().filter(|pattern| pattern.covers(path));
        let length = hidden.map(|pattern| pattern.0.len()).min().unwrap_or(path.0.len());
        let is_finalizer = FieldPath::of(&["metadata", "finalizers"]).covers(path);
        let hides_members = self.hides_all() && !is_finalizer;
        let mut sensitivity = Sensitivity::Plain;
        let steps = path.0.iter().take(length).take_while(|step| {
            let is_safe = !quotes_a_secret(sensitivity, step);
            sensitivity = sensitivity.after(step);
            is_safe && !(hides_members && matches!(step, Step::Member(_)))
        });
        FieldPath(steps.cloned().collect())
    }

    fn hides_all(&self) -> bool {
        self.paths.iter().any(|path| path.0 == [Step::Any])
    }

    fn patterns(&self) -> impl Iterator<Item = &FieldPath> {
        self.paths.iter().filter(|path| path.0 != [Step::Any])
    }

    fn redact(&self, value: &Value, position: Position<'_>, step: Option<&Step>) -> Value {
        if position.depth > MAX_DEPTH || position.patterns.iter().any(|rest| rest.is_empty()) {
            return self.hide("", value);
        }
        match value {
            Value::Object(map) => {
                let position =
                    if is_secret_manifest(map) { position.inside_secret() } else { position };
                let fields = map.iter().map(|(name, field)| {
                    let redacted = if name == Self::LAST_APPLIED {
                        self.hide("", field)
                    } else {
                        self.redact(field, position.of_field(name, map, step), None)
                    };
                    (name.clone(), redacted)
                });
                Value::Object(fields.collect())
            }
            Value::Array(items) => {
                let redacted = items.iter().enumerate().map(|(index, item)| {
                    let (mut position, step) = position.of_item(index, item);
                    let previous = index.checked_sub(1).and_then(|at| items.get(at)?.as_str());
                    let word = super::scalar(item).filter(|_| previous.is_some());
                    if previous.zip(word).is_some_and(|(flag, it)| is_secret_argument(flag, &it)) {
                        position.sensitivity = Sensitivity::Secret;
                    }
                    self.redact(item, position, step.as_ref())
                });
                redacted.collect()
            }
            Value::Null => Value::Null,
            _ if position.sensitivity.hides(value) || (self.hides_all() && !position.is_key) => {
                self.hide("", value)
            }
            Value::String(text) if text.len() > MAX_STRING => {
                Self::size_of(text.len(), &self.key.label(value))
            }
            Value::String(text) => match position.sensitivity.secret_start(text) {
                Some(start) => self.hide(&text[..start], value),
                None => value.clone(),
            },
            _ => value.clone(),
        }
    }

    /// `kept` is the harmless beginning of the value.
    fn hide(&self, kept: &str, value: &Value) -> Value {
        format!("{kept}{HIDDEN}{})", self.key.label(value)).into()
    }
}

/// Whether the step identifies a list item by a value that must be hidden.
fn quotes_a_secret(sensitivity: Sensitivity, step: &Step) -> bool {
    match step {
        Step::Member(text) => {
            sensitivity.hides(&text.as_str().into()) || secret_start(text).is_some()
        }
        Step::Item(keys) => {
            let item: Map<_, _> =
                keys.iter().map(|(key, text)| (key.clone(), text.as_str().into())).collect();
            let position = Position { sensitivity, is_item: true, ..Position::default() };
            keys.iter().any(|(key, text)| {
                position.of_field(key, &item, None).sensitivity.hides(&text.as_str().into())
                    || secret_start(text).is_some()
            })
        }
        _ => false,
    }
}

impl FieldSet {
    /// Collapses each list into one field if the keys of its items would reveal a secret.
    pub fn without_secrets(&self) -> Self {
        fold(self, Sensitivity::Plain)
    }
}

fn fold(set: &FieldSet, sensitivity: Sensitivity) -> FieldSet {
    if set.0.keys().any(|step| quotes_a_secret(sensitivity, step)) {
        return FieldSet::default();
    }
    // Classifying a name is costly, and a leaf has no children that would need it.
    let below = |step: &Step, below: &FieldSet| {
        if below.is_empty() { FieldSet::default() } else { fold(below, sensitivity.after(step)) }
    };
    FieldSet(set.0.iter().map(|(step, set)| (step.clone(), below(step, set))).collect())
}

#[cfg(test)]
mod tests;
