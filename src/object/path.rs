//! Field paths, such as `spec.template.spec.containers[name=web].image`.
//!
//! | Step | Selects |
//! |---|---|
//! | `.name`, `["any.text"]` | a field of a map |
//! | `[name=web]`, `[port=80,protocol=TCP]` | the list item with those keys |
//! | `[=text]` | a member of a set, such as a finalizer |
//! | `[0]` | an item of a list that has no keys |
//! | `.*`, `[*]` | any one of those, in a pattern |

use std::fmt;
use std::str::FromStr;

use itertools::Itertools as _;
use serde::Deserialize;
use serde_json::Value;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::printable;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("failed to read the field path {text:?}: expected {expected} at byte {at}")]
pub struct PathError {
    text: String,
    expected: &'static str,
    at: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, Deserialize)]
#[serde(try_from = "FieldPath")]
pub enum Step {
    Field(String),
    /// Keys and their values as text, sorted by key.
    Item(Vec<(String, String)>),
    Member(String),
    Index(usize),
    Any,
}

impl Step {
    /// The step that names `item` by `keys`, if it has them all.
    pub(super) fn item<'a>(keys: impl IntoIterator<Item = &'a str>, item: &Value) -> Option<Self> {
        let pairs = keys.into_iter().map(|key| Some((key.to_owned(), scalar(item.get(key)?)?)));
        let mut pairs: Vec<_> = pairs.collect::<Option<_>>()?;
        pairs.sort();
        (!pairs.is_empty()).then_some(Self::Item(pairs))
    }

    /// The step that identifies `item` by the same keys as this step uses.
    pub(super) fn with_keys_of(&self, item: &Value) -> Option<Self> {
        match self {
            Self::Item(keys) => Self::item(keys.iter().map(|(key, _)| key.as_str()), item),
            Self::Member(_) => scalar(item).map(Self::Member),
            _ => None,
        }
    }

    /// Whether this step, as a pattern, matches `step`. A pattern may give only some of an item's
    /// keys.
    fn matches(&self, step: &Self) -> bool {
        match (self, step) {
            (Self::Any, _) => true,
            (Self::Item(some), Self::Item(all)) => some.iter().all(|key| all.contains(key)),
            _ => self == step,
        }
    }

    pub(super) fn selects_field(&self, name: &str) -> bool {
        *self == Self::Any || matches!(self, Self::Field(own) if own == name)
    }

    pub(super) fn selects_item(&self, index: usize, item: &Value) -> bool {
        *self == Self::Any
            || *self == Self::Index(index)
            || self.with_keys_of(item).as_ref() == Some(self)
    }
}

/// A string, number or boolean, as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn in_word(c: char) -> bool {
    in_name(c) || "./:@".contains(c)
}

fn is_bare(text: &str, allowed: fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(allowed)
}

fn quoted(text: &str) -> String {
    printable(&Value::from(text).to_string()).into_owned()
}

fn word(text: &str) -> String {
    if is_bare(text, in_word) { text.to_owned() } else { quoted(text) }
}

impl TryFrom<FieldPath> for Step {
    type Error = &'static str;

    fn try_from(FieldPath(steps): FieldPath) -> Result<Self, Self::Error> {
        steps.into_iter().exactly_one().map_err(|_| "a key of a field set must be one step")
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) if is_bare(name, in_name) => f.write_str(name),
            Self::Field(name) => write!(f, "[{}]", quoted(name)),
            Self::Item(keys) => {
                let keys = keys.iter().map(|(key, value)| format!("{}={}", word(key), word(value)));
                write!(f, "[{}]", keys.format(","))
            }
            Self::Member(text) => write!(f, "[={}]", word(text)),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Any => f.write_str("[*]"),
        }
    }
}

#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    SerializeDisplay,
    DeserializeFromStr,
)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    pub fn of(fields: &[&str]) -> Self {
        Self(fields.iter().map(|name| Step::Field((*name).to_owned())).collect())
    }

    pub fn annotation(name: &str) -> Self {
        Self::of(&["metadata", "annotations", name])
    }

    /// The value at this path. A program may leave out a key that has a default, such as a port's
    /// protocol, so an item is found by those keys that it has.
    pub fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(value, |value, step| match step {
            Step::Field(name) => value.get(name),
            Step::Index(index) => value.get(index),
            Step::Member(_) => value.as_array()?.iter().find(|item| step.selects_item(0, item)),
            Step::Item(keys) => value.as_array()?.iter().find(|item| {
                let fits = |(key, text): &(String, String)| Some(scalar(item.get(key)?)? == *text);
                keys.iter().filter_map(fits).reduce(|all, next| all && next) == Some(true)
            }),
            Step::Any => None,
        })
    }

    /// This path with each list index replaced by a wildcard.
    pub fn with_any_index(&self) -> Self {
        let widen = |step| if matches!(step, Step::Index(_)) { Step::Any } else { step };
        Self(self.0.iter().cloned().map(widen).collect())
    }

    /// Whether one of the two patterns matches a prefix of the other.
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, step)| own.matches(step) || step.matches(own))
    }

    /// Whether `path` is at or below what this pattern selects.
    pub fn covers(&self, path: &Self) -> bool {
        self.0.len() <= path.0.len()
            && self.0.iter().zip(&path.0).all(|(own, step)| own.matches(step))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            if index > 0 && matches!(step, Step::Field(name) if is_bare(name, in_name)) {
                f.write_str(".")?;
            }
            step.fmt(f)?;
        }
        Ok(())
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut parser = Parser { rest: text };
        parser.path().map_err(|expected| PathError {
            text: text.to_owned(),
            expected,
            at: text.len() - parser.rest.len(),
        })
    }
}

/// On failure, each method says what it expected at `rest`.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn path(&mut self) -> Result<FieldPath, &'static str> {
        let mut steps = Vec::new();
        while steps.is_empty() || !self.rest.is_empty() {
            if self.eat('[') {
                steps.push(self.selector()?);
                self.eat(']').then_some(()).ok_or("`]`")?;
            } else if !self.eat('.') && !steps.is_empty() {
                return Err("`.` or `[` (write an unusual name as [\"example.com/name\"])");
            } else if self.eat('*') {
                steps.push(Step::Any);
            } else {
                steps.push(Step::Field(self.bare(in_name).ok_or("a field name")?.to_owned()));
            }
        }
        Ok(FieldPath(steps))
    }

    fn selector(&mut self) -> Result<Step, &'static str> {
        if self.eat('*') {
            return Ok(Step::Any);
        }
        if self.eat('=') {
            return self.word().map(Step::Member);
        }
        let is_quoted = self.rest.starts_with('"');
        let first = self.word()?;
        if !self.eat('=') {
            return if is_quoted {
                Ok(Step::Field(first))
            } else {
                first.parse().map(Step::Index).map_err(|_| "`=`")
            };
        }
        let mut keys = vec![(first, self.word()?)];
        while self.eat(',') {
            let key = self.word()?;
            self.eat('=').then_some(()).ok_or("`=`")?;
            keys.push((key, self.word()?));
        }
        keys.sort();
        Ok(Step::Item(keys))
    }

    fn word(&mut self) -> Result<String, &'static str> {
        if !self.rest.starts_with('"') {
            return self.bare(in_word).map(str::to_owned).ok_or("a word or a quoted string");
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next().and_then(Result::ok).ok_or("a whole JSON string")?;
        self.rest = self.rest.get(strings.byte_offset()..).unwrap_or_default();
        Ok(text)
    }

    fn bare(&mut self, allowed: fn(char) -> bool) -> Option<&'a str> {
        let end = self.rest.find(|c| !allowed(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        (!taken.is_empty()).then_some(taken)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).inspect(|rest| self.rest = rest).is_some()
    }
}
