//! Tells which tool's state a text is, and whether it is the state of a given stack.

use std::fmt;

use itertools::Itertools as _;
use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::driver::StateExport;
use super::registry::{TOOLS, named};
use super::state::{StateError, ToolState, limits};
use super::tool::{Content, StateFormat};
use crate::api::{Stack, ToolName};

/// How many lines of a JSON log are looked past for a state.
const MAX_STRAY_OBJECTS: usize = 100;

/// Every tool's signatures, in the order in which they decide.
fn signatures() -> impl Iterator<Item = (&'static str, Content, &'static StateFormat)> {
    formats().flat_map(|it| it.signatures.iter().map(move |&(key, content)| (key, content, it)))
}

fn formats() -> impl Iterator<Item = &'static StateFormat> {
    TOOLS.iter().filter_map(|tool| tool.state_format)
}

/// Those keys of a JSON object that are a tool's signature. Its values are skipped.
struct Keys(Vec<&'static str>);

impl Keys {
    fn signatures(&self) -> impl Iterator<Item = (&'static str, Content, &'static StateFormat)> {
        signatures().filter(|(key, ..)| self.0.contains(key))
    }
}

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            match signatures().map(|(key, ..)| key).find(|key| *key == name) {
                Some(key) if self.0.contains(&key) => return Err(A::Error::duplicate_field(key)),
                key => self.0.extend(key),
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(self)
    }
}

/// Reads the state of whichever tool wrote `text`.
pub fn read_state(text: &str) -> Result<ToolState, StateError> {
    let not_a_state = |what: &str, remedy: &str| {
        Err(StateError::NotAState { what: what.to_owned(), remedy: remedy.to_owned() })
    };
    let commands = one_of(formats().map(|format| format!("`{}`", format.command)));
    let any_state = &format!("pass the output of {commands}");
    match text.trim_start().chars().next() {
        None => return not_a_state("empty", "did the command that wrote it fail?"),
        Some('{') => {}
        Some(_) if text.starts_with("apiVersion:") => {
            return not_a_state("YAML", "use `-o json` in place of `-o yaml`");
        }
        Some('[') if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            return not_a_state("a JSON list, as `helm list` prints, and not a state", any_state);
        }
        Some(_) => {
            return stray_text(text).map_or(not_a_state("not a JSON object", any_state), Err);
        }
    }
    let keys: Keys = serde_json::from_str(text)
        .map_err(|error| stray_text(text).unwrap_or_else(|| error.into()))?;
    limits::check(text)?;
    match keys.signatures().next() {
        Some((_, Content::State, format)) => (format.read)(text),
        Some((_, Content::Other { what, remedy }, _)) => not_a_state(what, remedy),
        None => {
            let names = one_of(formats().map(|format| format.name));
            not_a_state(&format!("not a state of {names}"), any_state)
        }
    }
}

/// An empty text is the state of a `tool` that has yet to write one. It is compared like any
/// other, so that what a killed first deploy created is found.
pub fn read_export(text: String, tool: ToolName) -> Result<StateExport, StateError> {
    let state = if text.is_empty() { ToolState::empty(tool) } else { read_state(&text)? };
    Ok(StateExport { text, state })
}

/// Joins words as in `a, b or c`.
pub fn one_of(words: impl Iterator<Item = impl ToString>) -> String {
    let mut words = words.map(|word| word.to_string()).collect_vec();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}

impl ToolState {
    /// Refuses a state that is plainly another stack's.
    pub fn check(&self, stack: &Stack) -> Result<(), StateError> {
        if stack.spec.tool != self.tool && stack.spec.tool != ToolName::Custom {
            let [own, wanted] = [self.tool, stack.spec.tool].map(|tool| named(tool).title);
            return Err(StateError::OtherTool { stack: stack.name.clone(), own, wanted });
        }
        let (own, wanted) = (self.identity.clone(), stack.spec.state.clone().unwrap_or_default());
        // Pulumi writes a stack as `ORGANIZATION/PROJECT/STACK` in some places, and `STACK` in others.
        let differ = |own: &str, wanted: &str| own.rsplit('/').next() != wanted.rsplit('/').next();
        for (field, own, wanted) in [
            ("project", own.project, wanted.project),
            ("stack", own.stack, wanted.stack),
            ("lineage", own.lineage, wanted.lineage),
            ("name", own.name, wanted.name),
        ] {
            if let (Some(own), Some(wanted)) = (own, wanted)
                && differ(&own, &wanted)
            {
                let stack = stack.name.clone();
                return Err(StateError::OtherStack { stack, field, own, wanted });
            }
        }
        Ok(())
    }
}

/// The error for a state that has other output around it. That is not quoted: it may be secret.
fn stray_text(text: &str) -> Option<StateError> {
    let line = |at: usize| text[..at].matches('\n').count() + 1;
    let starts = std::iter::once(0).chain(text.match_indices("\n{").map(|(at, _)| at + 1));
    let (start, end) = starts.take(MAX_STRAY_OBJECTS).find_map(|start| {
        let rest = Some(&text[start..]).filter(|rest| rest.trim_start().starts_with('{'))?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Keys>();
        let keys = values.next()?.ok()?;
        let is_state = keys.signatures().any(|(_, content, _)| content == Content::State);
        is_state.then(|| (start, start + values.byte_offset()))
    })?;
    Some(if text[..start].trim().is_empty() {
        StateError::TextAfter { line: line(text.len() - text[end..].trim_start().len()) }
    } else {
        StateError::TextBefore { line: line(start) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPORT: &str = "{\n  \"version\": 3,\n  \"deployment\": {}\n}";

    fn error_of(text: &str) -> String {
        read_state(text).unwrap_err().to_string()
    }

    #[test]
    fn other_output_around_a_state_is_named_as_the_cause_and_not_quoted() {
        for above in ["warning: hunter2 is old", "[WARN] hunter2", r#"{"level":"hunter2"}"#] {
            let error = error_of(&format!("{above}\n\n{EXPORT}"));
            assert!(error.contains("a warning, comes before its JSON, which starts at line 3"));
            assert!(!error.contains("hunter2"), "{error}");
        }
        assert!(error_of(&format!("{EXPORT}\nDone.")).contains("follows its JSON at line 5"));
    }

    #[test]
    fn a_resource_nested_too_deeply_is_refused_by_name_unless_it_is_in_no_cluster() {
        let deep = format!("{}\"[\\\"\"{}", r#"{"a":"#.repeat(200), "}".repeat(200));
        let pulumi = |token: &str| {
            let resource = format!(
                r#"{{"urn":"urn:pulumi:a::b::{token}::deep","custom":true,"outputs":{deep},"type":"{token}"}}"#
            );
            format!(r#"{{"version":3,"checkpoint":{{"latest":{{"resources":[{resource}]}}}}}}"#)
        };
        let terraform = |kind: &str| {
            let resource = format!(
                r#"{{"mode":"managed","type":"{kind}","name":"deep","instances":[{{"attributes":{deep}}}]}}"#
            );
            format!(r#"{{"version":4,"lineage":"a","resources":[{resource}]}}"#)
        };
        for (text, subject) in [
            (pulumi("kubernetes:a.io/v1:Widget"), "Widget::deep is nested more than 120"),
            (terraform("kubernetes_manifest"), "kubernetes_manifest.deep is nested more than 120"),
            (format!(r#"{{"manifest":"","config":{deep}}}"#), "it is nested more than 120"),
        ] {
            assert!(error_of(&text).contains(subject), "{}", error_of(&text));
        }
        assert!(
            read_state(&pulumi("aws:wafv2:WebAcl")).is_ok()
                && read_state(&terraform("aws_waf")).is_ok()
        );
    }

    #[test]
    fn a_small_state_that_would_fill_the_memory_once_parsed_is_refused() {
        let dense = format!(r#"{{"kind":"List","items":[{}0]}}"#, r#"{"":0},"#.repeat(1 << 20));
        assert!(error_of(&dense).contains("too many values for the limit of 64 MiB"));
    }
}
