//! Handles untrusted text safely in patterns, on terminals and in shell commands.

use std::borrow::Cow;
use std::fmt::Write as _;

use wildmatch::WildMatchPattern;

/// A name in which `*` stands for any run of characters, and nothing else is special.
#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    text: String,
    // The crate insists on a one-character wildcard too. No Kubernetes name holds NUL.
    pattern: WildMatchPattern<'*', '\0'>,
}

impl Glob {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { pattern: WildMatchPattern::new(&text), text }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern.matches(name)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_literal(&self) -> bool {
        !self.text.contains('*')
    }
}

/// Whether it can be the hash of a Git commit, in full or shortened.
pub fn is_commit(text: &str) -> bool {
    (7..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_hexdigit())
}

/// Whether it is lower-case letters, digits and inner hyphens, as each part of most names must be.
pub fn is_dns_label(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || c == '-')
}

/// The text in lower case with hyphens for all else, made fit to be a name of at most `max` characters.
pub fn dns_label(text: &str, max: usize) -> String {
    let text = text.to_lowercase();
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty());
    let name: String = runs.collect::<Vec<_>>().join("-").chars().take(max).collect();
    name.trim_end_matches('-').to_owned()
}

/// Escapes what would move a cursor, start an escape sequence or reorder a line. The escapes are
/// JSON's, so JSON text stays valid and keeps its meaning.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(unsafe_char) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if unsafe_char(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// One argument of a POSIX shell command that is shown for someone to paste.
pub fn shell_word(text: &str) -> String {
    let text = printable(text);
    // Quoting fails only on NUL, which is escaped by now.
    shlex::try_quote(&text).map_or_else(|_| "''".to_owned(), Cow::into_owned)
}

/// Joins at most `limit` items with `separator`, and says how many more there are.
pub fn first_few(
    items: impl IntoIterator<Item: ToString>,
    limit: usize,
    separator: &str,
) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(limit).map(|item| item.to_string()).collect();
    named.join(separator) + &and_more(items.count())
}

pub fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" and {count} more") }
}

/// Whether `mark` is the release or application `name`, which may leave out the namespace.
pub fn mark_names(mark: &str, name: &str) -> bool {
    mark == name || mark.split_once('/').is_some_and(|(_, bare)| bare == name)
}
