//! JSON that is taken apart and put together again, with the bytes of each part left as they were.

use std::borrow::Cow;
use std::fmt::Display;

use indexmap::IndexMap;
use itertools::Itertools as _;
use serde::{Deserialize, Serialize as _};
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;
use serde_json::{Serializer, Value};

/// The members of a JSON object in their order, each value as its text.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "IndexMap<String, &'a RawValue>", bound = "'de: 'a")]
pub struct Members<'a>(IndexMap<String, Cow<'a, str>>);

impl<'a> From<IndexMap<String, &'a RawValue>> for Members<'a> {
    fn from(members: IndexMap<String, &'a RawValue>) -> Self {
        Self(members.into_iter().map(|(name, value)| (name, value.get().into())).collect())
    }
}

impl<'a> Members<'a> {
    /// Null where there is no such member.
    pub fn value(&self, name: &str) -> serde_json::Result<Value> {
        self.0.get(name).map_or(Ok(Value::Null), |text| serde_json::from_str(text))
    }

    pub fn set(&mut self, name: &str, text: impl Into<Cow<'a, str>>) {
        self.0.insert(name.to_owned(), text.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.shift_remove(name);
    }
}

/// How a file is indented at one depth, so that a diff of the two files shows only the correction.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// Empty for a file on one line.
    unit: &'a str,
    depth: usize,
}

impl<'a> Layout<'a> {
    /// That of the top level of `text`.
    pub fn of(text: &'a str) -> Self {
        let line = text.lines().nth(1).unwrap_or_default();
        let unit = line.strip_suffix(line.trim_start_matches([' ', '\t'])).unwrap_or_default();
        Self { unit, depth: 0 }
    }

    pub fn inner(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    pub fn value(self, value: &Value) -> String {
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(self.unit.as_bytes());
        if self.unit.is_empty()
            || value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter)).is_err()
        {
            return value.to_string();
        }
        String::from_utf8_lossy(&bytes).replace('\n', &self.line_break())
    }

    pub fn object(self, members: &Members<'_>) -> String {
        let colon = if self.unit.is_empty() { ":" } else { ": " };
        let member = |(name, text): (&String, _)| format!("{}{colon}{text}", Value::from(&**name));
        self.enclose('{', members.0.iter().map(member), '}')
    }

    pub fn array(self, items: impl Iterator<Item: Display>) -> String {
        self.enclose('[', items, ']')
    }

    fn enclose(self, open: char, parts: impl Iterator<Item: Display>, close: char) -> String {
        let mut parts = parts.peekable();
        if parts.peek().is_none() {
            return format!("{open}{close}");
        }
        let (inner, outer) = (self.inner().line_break(), self.line_break());
        format!("{open}{inner}{}{outer}{close}", parts.format(&format!(",{inner}")))
    }

    fn line_break(self) -> String {
        if self.unit.is_empty() {
            return String::new();
        }
        format!("\n{}", self.unit.repeat(self.depth))
    }
}
