//! Pieces of YAML, for output with comments in it, which no serializer writes.

use itertools::Itertools as _;
use serde_json::Value;

use crate::api::SubjectSpec;
use crate::object::printable;

/// Bare where no YAML version could take it for anything but a string, and otherwise as JSON.
pub fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_bare = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_bare { text.to_owned() } else { printable(&Value::from(text).to_string()).into_owned() }
}

pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| scalar(item.as_ref())).join(", "))
}

pub fn subject(SubjectSpec { kind, name, namespace, .. }: &SubjectSpec) -> String {
    let namespace = namespace.as_ref().map(|name| format!(" namespace: {},", scalar(name)));
    format!("{{kind: {kind:?},{} name: {}}}", namespace.unwrap_or_default(), scalar(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_read_back_as_itself() {
        let texts = ["web", "No", "1e3", "a: b", "*", "x[name=y].z", "#", "", "a\n\u{202e}\"", "é"];
        assert_eq!(serde_saphyr::from_str::<Value>(&list(texts)).unwrap(), Value::from(texts));
    }
}
