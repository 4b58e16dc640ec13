//! Keeps secret values, and very large ones, out of everything that driftgate writes.
//!
//! Content is redacted whole, before it is compared. So a secret cannot come along inside a larger
//! value, such as a container that was added with its env vars.
//!
//! Values are hidden one by one, and the keys that name a list's items are kept. A change then has
//! the same path in the ledger as in the cluster, which `status`, `suggest` and `rollback` rely on.

mod setting;

use std::sync::LazyLock;

use serde_json::{Map, Value};

use self::setting::{Setting, is_a_secret};
use super::diff::USUAL_KEYS;
use super::sensitive::{is_secret_argument, secret_start};
use super::{FieldPath, FieldSet, Key, Object, Step};

/// Longer strings are shown by their length and digest.
const MAX_STRING: usize = 256;
/// Keeps a record well within the nesting that JSON readers accept.
const MAX_DEPTH: usize = 48;
const HIDDEN: &str = "(redacted";

/// What is hidden of a Secret, whatever its keys are called.
static IN_A_SECRET: LazyLock<[FieldPath; 3]> = LazyLock::new(|| {
    [&["data"][..], &["stringData"], &["metadata", "annotations"]]
        .map(|fields| FieldPath([FieldPath::of(fields).0, vec![Step::Any]].concat()))
});

pub struct Redactor<'a> {
    pub key: &'a Key,
    /// The stack's own `redact` paths. `*` alone hides every value, and no field's name.
    pub paths: &'a [FieldPath],
}

/// Where in an object a value stands.
#[derive(Clone, Default)]
struct Place<'a> {
    /// What remains of each pattern that has matched so far.
    patterns: Vec<&'a [Step]>,
    /// What `managedFields` have here. It is followed only where every value is hidden.
    schema: Vec<&'a FieldSet>,
    setting: Setting,
    is_item: bool,
    /// It names a list's item, and so is a part of paths.
    is_key: bool,
    depth: usize,
}

impl<'a> Place<'a> {
    fn below(&self, selects: impl Fn(&Step) -> bool) -> Self {
        let steps = self.patterns.iter().filter_map(|pattern| pattern.split_first());
        let patterns = steps.filter(|(step, _)| selects(step)).map(|(_, rest)| rest).collect();
        Self { patterns, setting: self.setting, depth: self.depth + 1, ..Self::default() }
    }

    fn of_item(&self, index: usize, item: &Value) -> (Self, Option<Step>) {
        let example = self.schema.iter().find_map(|set| set.0.keys().next());
        let step = example.and_then(|example| example.like(item));
        let schema = step.iter().flat_map(|step| FieldSet::descend(&self.schema, step)).collect();
        let below = self.below(|step| step.selects_item(index, item));
        (Self { schema, is_item: true, is_key: self.is_key, ..below }, step)
    }

    /// `step` is what `managedFields` call `map`, if it is an item.
    fn of_field(&self, name: &str, map: &Map<String, Value>, step: Option<&Step>) -> Self {
        let is_complete = |keys: &&&[&str]| keys.iter().all(|key| map.contains_key(*key));
        let is_usual_key = self.is_item
            && USUAL_KEYS.iter().find(is_complete).is_some_and(|keys| keys.contains(&name))
            && map.get(name).is_some_and(|key| key.is_string() || key.is_number());
        let is_key = match step {
            Some(Step::Item(keys)) => keys.iter().any(|(key, _)| key == name),
            _ => is_usual_key || (self.depth == 1 && name == "finalizers"),
        };
        let setting =
            if is_usual_key { Setting::Plain } else { self.setting.of(name, map, self.is_item) };
        let schema = self.schema.iter().filter_map(|set| set.0.get(&Step::Field(name.into())));
        Self {
            schema: schema.collect(),
            setting,
            is_key,
            ..self.below(|it| it.selects_field(name))
        }
    }

    fn in_a_secret(mut self) -> Self {
        self.patterns.extend(IN_A_SECRET.iter().map(|path| -> &'a [Step] { &path.0 }));
        self
    }
}

impl Redactor<'_> {
    /// Holds a copy of the whole object, secrets included.
    pub const LAST_APPLIED: &'static str = "kubectl.kubernetes.io/last-applied-configuration";

    /// Whether a scalar of redacted content stands in for another.
    pub fn hides(value: &Value) -> bool {
        value.as_str().is_some_and(|text| text.contains(HIDDEN))
    }

    /// The object's content, fit to be shown.
    pub fn content(&self, object: &Object) -> Value {
        let patterns = self.patterns().map(|path| path.0.as_slice()).collect();
        let schema = if self.hides_all() { object.managed.sets() } else { Vec::new() };
        let top = Place { patterns, schema, ..Place::default() };
        let top = if object.id.is("", "Secret") { top.in_a_secret() } else { top };
        self.show(&object.content, top, None)
    }

    /// Cuts `path` off where it enters a redacted value, whose keys may be secret too, and before
    /// a step that quotes a hidden value.
    pub fn path(&self, path: &FieldPath) -> FieldPath {
        let hidden = self.patterns().filter(|pattern| pattern.covers(path));
        let length = hidden.map(|pattern| pattern.0.len()).min().unwrap_or(path.0.len());
        let is_finalizer = FieldPath::of(&["metadata", "finalizers"]).covers(path);
        let hides_members = self.hides_all() && !is_finalizer;
        let mut setting = Setting::Plain;
        let steps = path.0.iter().take(length).take_while(|step| {
            let is_fit = !quotes_a_secret(setting, step);
            setting = setting.after(step);
            is_fit && !(hides_members && matches!(step, Step::Member(_)))
        });
        FieldPath(steps.cloned().collect())
    }

    fn hides_all(&self) -> bool {
        self.paths.iter().any(|path| path.0 == [Step::Any])
    }

    fn patterns(&self) -> impl Iterator<Item = &FieldPath> {
        self.paths.iter().filter(|path| path.0 != [Step::Any])
    }

    fn show(&self, value: &Value, place: Place<'_>, step: Option<&Step>) -> Value {
        if place.depth > MAX_DEPTH || place.patterns.iter().any(|rest| rest.is_empty()) {
            return self.hide("", value);
        }
        match value {
            Value::Object(map) => {
                let place = if is_a_secret(map) { place.in_a_secret() } else { place };
                let fields = map.iter().map(|(name, field)| {
                    let shown = if name == Self::LAST_APPLIED {
                        self.hide("", field)
                    } else {
                        self.show(field, place.of_field(name, map, step), None)
                    };
                    (name.clone(), shown)
                });
                Value::Object(fields.collect())
            }
            Value::Array(items) => {
                let shown = items.iter().enumerate().map(|(index, item)| {
                    let (mut place, step) = place.of_item(index, item);
                    let previous = index.checked_sub(1).and_then(|at| items.get(at)?.as_str());
                    let word = super::scalar(item).filter(|_| previous.is_some());
                    if previous.zip(word).is_some_and(|(flag, it)| is_secret_argument(flag, &it)) {
                        place.setting = Setting::Secret;
                    }
                    self.show(item, place, step.as_ref())
                });
                shown.collect()
            }
            Value::Null => Value::Null,
            _ if place.setting.hides(value) || (self.hides_all() && !place.is_key) => {
                self.hide("", value)
            }
            Value::String(text) if text.len() > MAX_STRING => {
                format!("({} bytes{})", text.len(), self.key.label(value)).into()
            }
            Value::String(text) => match place.setting.secret_start(text) {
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

/// Whether a step into a list of this setting names its item by a value that is hidden.
fn quotes_a_secret(setting: Setting, step: &Step) -> bool {
    match step {
        Step::Member(text) => setting.hides(&text.as_str().into()) || secret_start(text).is_some(),
        Step::Item(keys) => {
            let item: Map<_, _> =
                keys.iter().map(|(key, text)| (key.clone(), text.as_str().into())).collect();
            let place = Place { setting, is_item: true, ..Place::default() };
            keys.iter().any(|(key, text)| {
                place.of_field(key, &item, None).setting.hides(&text.as_str().into())
                    || secret_start(text).is_some()
            })
        }
        _ => false,
    }
}

impl FieldSet {
    /// The set with each list as one field whose items it would name by a secret.
    pub fn without_secrets(&self) -> Self {
        fold(self, Setting::Plain)
    }
}

fn fold(set: &FieldSet, setting: Setting) -> FieldSet {
    if set.0.keys().any(|step| quotes_a_secret(setting, step)) {
        return FieldSet::default();
    }
    // What lies below a leaf needs no name read.
    let below = |step: &Step, below: &FieldSet| {
        if below.is_empty() { FieldSet::default() } else { fold(below, setting.after(step)) }
    };
    FieldSet(set.0.iter().map(|(step, set)| (step.clone(), below(step, set))).collect())
}

#[cfg(test)]
mod tests;
