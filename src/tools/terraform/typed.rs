//! A typed resource's attributes, as the object that they stand for.
//!
//! The provider maps each kind by hand, and publishes no table. So this walks the live object and
//! looks for each field's attribute. A field that has none is opaque, never a difference.

use std::collections::{BTreeMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use heck::ToLowerCamelCase as _;
use serde_json::{Map, Value};

use super::kinds::{attribute_names, fold, list_field};
use crate::object::{self, Object};
use crate::tools::state::align::{self, Place, Unknown, content_of, is_zero, view_of};
use crate::tools::state::{Recorded, View, defaults};

/// Attributes that are absent from the cluster only if they were removed, whatever the kind.
const PLAIN: [&str; 9] = [
    "annotations",
    "args",
    "binary_data",
    "command",
    "data",
    "labels",
    "limits",
    "node_selector",
    "requests",
];

/// Lists whose order means something. The provider keeps many others as sets.
const ORDERED: [&str; 5] = ["args", "command", "containers", "env", "initContainers"];

pub fn view(recorded: &Recorded, live: &Object) -> View {
    // The provider read this very version, so whatever seems to differ is a quirk of its mapping.
    if recorded.version == Some(live.version) {
        return View { content: live.content.clone(), opaque: Vec::new() };
    }
    let mut attributes: Map<_, _> =
        serde_json::from_value(recorded.held.value()).unwrap_or_default();
    if live.id.is("", "Secret") {
        encode_data(&mut attributes);
    }
    // Only these two of `metadata` are content.
    if let Some(Value::Object(metadata)) =
        attributes.get_mut("metadata").and_then(|block| block.get_mut(0))
    {
        metadata.retain(|name, _| name == "labels" || name == "annotations");
    }
    let none = Map::new();
    view_of(live, |unknown| {
        let fields = live.content.as_object().unwrap_or(&none);
        content_of(&live.id, Walk { unknown }.block(Place::default(), &attributes, fields).into())
    })
}

/// The state has a Secret's `data` in plain text, and its `binary_data` in base64.
fn encode_data(attributes: &mut Map<String, Value>) {
    let mut take = |name| match attributes.remove(name) {
        Some(Value::Object(map)) => map,
        _ => Map::new(),
    };
    let (plain, mut data) = (take("data"), take("binary_data"));
    for (key, value) in plain {
        data.entry(key)
            .or_insert_with(|| BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into());
    }
    // Write-only data is not in the state at all.
    let is_set = |name| attributes.get(name).is_some_and(|revision| !is_zero(revision));
    if !is_set("data_wo_revision") && !is_set("binary_data_wo_revision") {
        attributes.insert("data".to_owned(), data.into());
    }
}

/// Whether the provider leaves this label or annotation out of the state, unless it is declared.
fn is_hidden(key: &str) -> bool {
    let host = key.split_once('/').map_or(key, |(host, _)| host);
    let is_shown = ["app.kubernetes.io", "service.beta.kubernetes.io"].contains(&host);
    (host.ends_with("kubernetes.io") && !is_shown) || ["controller-uid", "job-name"].contains(&key)
}

#[derive(Clone, Copy)]
struct Walk {
    unknown: Unknown,
}

impl Walk {
    fn block(
        self,
        place: Place,
        attributes: &Map<String, Value>,
        live: &Map<String, Value>,
    ) -> Map<String, Value> {
        let by_name: BTreeMap<_, _> = attributes.iter().map(|pair| (fold(pair.0), pair)).collect();
        let (mut fields, mut used) = (Map::new(), HashSet::new());
        for (name, value) in live {
            let found = attribute_names(name).find_map(|name| by_name.get(&name));
            let field = match found {
                Some((attribute, held)) => {
                    used.insert(*attribute);
                    self.value(place.child(name), held, value)
                }
                None => self.unknown.fill(Some(value)),
            };
            fields.extend(field.map(|field| (name.clone(), field)));
        }

        for (attribute, held) in attributes {
            if used.contains(attribute) || is_blank(held) {
                continue;
            }
            let name = list_field(attribute)
                .map_or_else(|| attribute.to_lower_camel_case(), str::to_owned);
            let field = if attribute == "metadata" {
                self.value(place.child(&name), held, &Map::new().into())
            } else if PLAIN.contains(&attribute.as_str())
                || (list_field(attribute).is_some() && held.is_array())
            {
                Some(guess(place.child(&name), attribute, held))
            } else if place.name.is_empty() && !held[0].is_object() {
                // The provider's own settings, such as `wait_for_rollout`.
                None
            } else {
                // It was removed, or else is a default of the provider's that it never sends.
                self.unknown.fill(None)
            };
            if let Some(field) = field {
                fields.entry(name).or_insert(field);
            }
        }
        fields
    }

    /// `None` if the state says that there is no such field.
    fn value(self, place: Place, held: &Value, live: &Value) -> Option<Value> {
        let none = Map::new();
        match (held, live) {
            (Value::Null | Value::Object(_), Value::Object(live)) => {
                let map = self.map(place, held.as_object().unwrap_or(&none), live);
                (!map.is_empty() || live.is_empty()).then(|| map.into())
            }
            (Value::Array(items), Value::Object(fields)) => match items.as_slice() {
                [Value::Object(block)] => Some(self.block(place, block, fields).into()),
                // The provider writes a block that has nothing in it as null, or not at all.
                [] | [Value::Null] => defaults::part_of(place, live, &none),
                _ => self.unknown.fill(Some(live)),
            },
            (Value::Array(items), Value::Array(live)) => Some(self.list(place, items, live))
                .filter(|items| !items.is_empty())
                .map(Value::from),
            (Value::Null, Value::Array(_)) => defaults::part_of(place, live, &none),
            (Value::Array(_) | Value::Object(_), _) | (_, Value::Array(_) | Value::Object(_)) => {
                self.unknown.fill(Some(live))
            }
            _ => scalar(place, held, live),
        }
    }

    fn map(
        self,
        place: Place,
        held: &Map<String, Value>,
        live: &Map<String, Value>,
    ) -> Map<String, Value> {
        let mut map = held.clone();
        for (key, value) in live {
            let field = match held.get(key) {
                Some(held) => align::is_same(place.child(key), held, value).then(|| value.clone()),
                None if is_hidden(key) && place.name != "data" => self.unknown.fill(Some(value)),
                None => None,
            };
            map.extend(field.map(|field| (key.clone(), field)));
        }
        map
    }

    fn list(self, place: Place, held: &[Value], live: &[Value]) -> Vec<Value> {
        let is_ordered = ORDERED.contains(&place.name);
        if !live.iter().any(Value::is_object) {
            let texts = |items: &[Value]| {
                let mut texts: Vec<_> =
                    items.iter().map(|item| object::scalar(item).unwrap_or_default()).collect();
                if !is_ordered {
                    texts.sort();
                }
                texts
            };
            return if texts(held) == texts(live) { live } else { held }.to_vec();
        }
        let guessed: Vec<_> = held.iter().map(|item| guess_item(place, item)).collect();
        let partners = align::pair(place.name, &guessed, live);
        let items = held.iter().zip(guessed).zip(&partners).map(|((item, guessed), partner)| {
            let mapped = match (item, partner.and_then(|index| live.get(index))) {
                (Value::Object(block), Some(Value::Object(live))) => {
                    self.block(place, block, live).into()
                }
                _ => guessed,
            };
            (partner.unwrap_or(usize::MAX), mapped)
        });
        let mut items: Vec<_> = items.collect();
        if !is_ordered {
            items.sort_by_key(|(index, _)| *index);
        }
        let injected = align::injected(place, &partners, live).cloned();
        items.into_iter().map(|(_, item)| item).chain(injected).collect()
    }
}

fn scalar(place: Place, held: &Value, live: &Value) -> Option<Value> {
    let text = held.as_str().unwrap_or_default();
    let as_number = if ["defaultMode", "mode"].contains(&place.name) {
        i64::from_str_radix(text, 8).ok()
    } else {
        text.parse().ok()
    };
    let held = as_number.filter(|_| live.is_number()).map_or_else(|| held.clone(), Value::from);
    let is_same = align::is_same(place, &held, live)
        || (place.name == "caBundle" && *live == BASE64_STANDARD.encode(text))
        || (is_zero(&held) && is_zero(live))
        || ((held.is_null() || held == "") && defaults::is_default(place, live));
    if is_same {
        Some(live.clone())
    } else {
        Some(held).filter(|held| !held.is_null() && held != "")
    }
}

/// Whether an attribute holds only the zero values that stand for "not set".
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(|item| match item {
            Value::Object(block) => block.values().all(is_blank),
            other => other.is_null(),
        }),
        other => is_zero(other),
    }
}

/// A list of blocks, such as `env`, for a resource that holds no whole object.
pub fn guess_list(attribute: &str, held: &Value) -> Value {
    guess(Place::default().child(attribute), attribute, held)
}

/// An attribute that has nothing live to go by, in Kubernetes' spelling as far as that can be told.
fn guess(place: Place, attribute: &str, held: &Value) -> Value {
    match held.as_array().map(Vec::as_slice) {
        Some([block @ Value::Object(_)]) if list_field(attribute).is_none() => {
            guess_item(place, block)
        }
        Some(items) => items.iter().map(|item| guess_item(place, item)).collect(),
        None => held.clone(),
    }
}

fn guess_item(place: Place, item: &Value) -> Value {
    let Value::Object(block) = item else {
        return if item.is_null() { Map::new().into() } else { item.clone() };
    };
    let fields = block.iter().filter(|(_, held)| !is_blank(held)).map(|(attribute, held)| {
        let list = list_field(attribute).filter(|_| held.is_array());
        let name = list.map_or_else(|| attribute.to_lower_camel_case(), str::to_owned);
        let value = guess(place.child(&name), attribute, held);
        (name, value)
    });
    let mut item = Value::Object(fields.collect());
    align::complete_key(place, &mut item);
    item
}
