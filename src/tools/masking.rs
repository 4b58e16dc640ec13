//! Keeps the secrets of a command line out of what is said about it, and of what it printed.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::Path;

use itertools::Itertools as _;

use crate::object::{Name, is_secret_argument, secret_start, shell_word};

const HIDDEN: &str = "(redacted)";
/// A shorter value turns up inside other words by chance.
const DISTINCT: usize = 6;

/// A command line with no secret in it. Of a shell's script, only the first word is shown.
pub fn shown(words: &[String]) -> String {
    let is_shell = words.first().is_some_and(|program| ["sh", "bash"].contains(&program.as_str()));
    let mut shown = with_previous(words).map(|(previous, word)| {
        let script = word.trim().split_once(char::is_whitespace);
        match script.filter(|_| is_shell && previous == "-c") {
            Some((first, _)) => shell_word(&format!("{} ...", masked("", first))),
            None => shell_word(&masked(previous, word)),
        }
    });
    shown.join(" ")
}

/// What a command printed, without the secrets of this process's arguments and environment. Every
/// command that driftgate starts is made from those.
pub fn without_secrets(text: &str) -> String {
    let lossy = |text: &OsStr| text.to_string_lossy().into_owned();
    let mut secrets = Vec::new();
    collect(&std::env::args_os().map(|word| lossy(&word)).collect::<Vec<_>>(), &mut secrets);
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let value = lossy(&value);
        // `PWD` and `KUBECONFIG` hold paths.
        let is_path = || value.starts_with('/') && Path::new(&value).exists();
        (Name::new(&lossy(&name)).is_secret() && !is_path()).then_some(value)
    });
    secrets.extend(variables);
    scrub(text, secrets)
}

fn with_previous(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let words = words.iter().map(String::as_str);
    std::iter::once("").chain(words.clone()).zip(words)
}

/// Any `NAME=VALUE` may be a secret here: in `env A=b`, `-var a=b` and `--set=a=b` alike.
fn value_start(previous: &str, word: &str) -> Option<usize> {
    if is_secret_argument(previous, word) {
        return Some(0);
    }
    let assignment = word.match_indices('=').nth(word.starts_with('-').into());
    assignment.map(|(at, _)| at + 1).into_iter().chain(secret_start(word)).min()
}

fn masked(previous: &str, word: &str) -> String {
    hide_from(word, value_start(previous, word))
}

fn hide_from(text: &str, start: Option<usize>) -> String {
    start.map_or(text.to_owned(), |at| format!("{}{HIDDEN}", &text[..at]))
}

/// Adds the values in `words`, and those in each word that is a command line itself.
fn collect(words: &[String], secrets: &mut Vec<String>) {
    for (previous, word) in with_previous(words) {
        if let Some(value) = value_start(previous, word).map(|start| &word[start..]) {
            // A tool may quote one part of a URL or of a list, and a shell ends a word at `;`.
            let parts = value.split([';', '&', '|', '(', ')', '@', ':', ',', '=', '\'', '"', '\n']);
            let parts = parts.zip(0..).filter(|(part, at)| *at == 0 || part.len() >= DISTINCT);
            secrets.extend(parts.map(|(part, _)| part).chain([value]).map(str::to_owned));
        }
        if word.contains(char::is_whitespace) {
            let loosely = || word.split_whitespace().map(str::to_owned).collect();
            let inner: Vec<_> = shlex::split(word).unwrap_or_else(loosely);
            if inner.iter().all(|inner| inner.len() < word.len()) {
                collect(&inner, secrets);
            }
        }
    }
}

fn scrub(text: &str, mut secrets: Vec<String>) -> String {
    let is_switch = |value: &str| {
        ["", "true", "false"].contains(&value.trim()) || matches!(value.as_bytes(), [b'0'..=b'9'])
    };
    secrets.retain(|value| !is_switch(value));
    secrets.sort_by_key(|value| Reverse(value.len()));
    let text = secrets.iter().fold(text.to_owned(), |text, secret| replace(&text, secret));
    text.lines().map(scrub_line).join("\n")
}

fn replace(text: &str, secret: &str) -> String {
    let (mut scrubbed, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_apart = !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric);
        if is_apart || secret.len() >= DISTINCT {
            scrubbed.extend([&text[done..start], HIDDEN]);
            done = end;
        }
    }
    scrubbed + &text[done..]
}

/// For the secrets that a script fetched itself. A tool's errors speak of secrets and tokens all the
/// time, so outside a shell's trace only an assignment, a URL or a bearer token counts.
fn scrub_line(line: &str) -> String {
    if line.starts_with('+') {
        return hide_from(line, secret_start(line));
    }
    let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
    let mut shown = Vec::new();
    for (previous, word) in with_previous(&words) {
        let start = match previous {
            "Bearer" => Some(0),
            _ => secret_start(word).filter(|_| word.contains(['=', '@'])),
        };
        let start = start.filter(|at| !word[*at..].starts_with(HIDDEN));
        shown.push(hide_from(word, start));
        if start.is_some_and(|at| word[at..].starts_with(['\'', '"'])) {
            break;
        }
    }
    shown.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [&str; 11] = [
        "TOKEN=hunter2 pulumi stack export",
        "env a=hunter2 tofu state pull",
        "export A='x hunter2';tofu state pull",
        "A=hunter2;tofu",
        "helm upgrade web --kube-token hunter2",
        "helm upgrade web --set a.b=1,c=hunter2",
        "helm upgrade web --set-string=a=hunter2",
        "tofu apply -var 'a=hunter2'",
        "pulumi login postgres://app:hunter2@db/state",
        "curl -H 'Authorization: Bearer hunter2' example.com",
        "bash -c \"A=hunter2 tofu\"",
    ];

    #[test]
    fn a_command_is_shown_without_its_secrets() {
        for line in LINES {
            let script = ["sh", "-c", line].map(str::to_owned).to_vec();
            for words in [shlex::split(line).unwrap(), script] {
                assert!(!shown(&words).contains("hunter2"), "{}", shown(&words));
            }
        }
        let plain = "pulumi stack export --stack=prod --cwd infra";
        assert_eq!(shlex::split(&shown(&shlex::split(plain).unwrap())), shlex::split(plain));
    }

    #[test]
    fn a_secret_of_the_command_is_taken_out_of_what_it_printed() {
        for line in LINES.into_iter().filter(|line| !line.contains("x hunter2")) {
            let mut secrets = Vec::new();
            collect(&["--state-command".to_owned(), line.to_owned()], &mut secrets);
            let scrubbed = scrub("error: tofu was refused \"hunter2\" on line 1", secrets);
            assert_eq!(scrubbed, "error: tofu was refused \"(redacted)\" on line 1", "{line}");
        }
    }

    #[test]
    fn a_secret_that_a_script_echoes_is_hidden_and_an_error_about_one_is_not() {
        for echoed in
            ["+ curl --token hunter2", "bad TOKEN='a hunter2'", "GET https://a:hunter2@b failed"]
        {
            assert!(!scrub(echoed, Vec::new()).contains("hunter2"), "{echoed}");
        }
        let error = "error: failed to decrypt secret: incorrect passphrase";
        assert_eq!(scrub(error, Vec::new()), error);
    }
}
