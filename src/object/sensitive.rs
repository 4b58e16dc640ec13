//! Recognises secrets by the name of a field, a variable or a flag, or by the text around them.
//!
//! A name is read as its words, so `dbPassword`, `DB_PASSWORD` and `--db-password` are all alike.

use heck::ToSnakeCase as _;

/// These mark a secret wherever they stand in a name.
const STEMS: [&str; 21] = [
    "accesskey",
    "apikey",
    "authorization",
    "bearer",
    "connectionstring",
    "cookie",
    "credential",
    "dockercfg",
    "dockerconfig",
    "keytab",
    "kubeconfig",
    "licensekey",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "privkey",
    "secret",
    "stringdata",
    "token",
];
/// These mark a secret only as whole words.
const WORDS: [&str; 10] =
    ["cred", "creds", "dsn", "jwt", "otp", "psk", "pw", "salt", "sig", "signature"];
/// A name that ends in `key` marks a secret, unless one of these words comes just before it.
const HARMLESS_KEYS: [&str; 8] =
    ["annotation", "cache", "label", "partition", "public", "sort", "taint", "topology"];
/// A name that ends in one of these says something about a secret, as `secretName` does.
const DETAILS: [&str; 20] = [
    "algorithm",
    "audience",
    "class",
    "dir",
    "enabled",
    "encoding",
    "file",
    "kind",
    "length",
    "method",
    "mode",
    "name",
    "names",
    "namespace",
    "path",
    "policy",
    "provider",
    "seconds",
    "size",
    "type",
];
const ENVIRONMENTS: [&str; 7] =
    ["env", "environ", "environment", "envs", "envvars", "variables", "vars"];
/// Text that holds one of these is a secret under any name.
const MARKERS: [&str; 2] = ["PRIVATE KEY-----", "hooks.slack.com/"];

/// The words of a name, in lower case, without the digits that end them, and joined by `_`.
pub struct Name(String);

impl Name {
    pub fn new(name: &str) -> Self {
        // The domain in `rbac.authorization.k8s.io/role` says only whose annotation it is.
        let qualified = name.split_once('/').filter(|(domain, _)| domain.contains('.'));
        let words = qualified.map_or(name, |(_, own)| own).to_snake_case();
        let words =
            words.split('_').map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
        Self(words.collect::<Vec<_>>().join("_"))
    }

    /// The words of the name, from last to first.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.0.rsplit('_')
    }

    pub(super) fn ends_in(&self, words: &[&str]) -> bool {
        self.words().next().is_some_and(|last| words.contains(&last))
    }

    fn follows(&self, words: &[&str]) -> bool {
        self.words().nth(1).is_some_and(|word| words.contains(&word))
    }

    /// Whether this is the name of a secret, or of something that describes one.
    pub(super) fn mentions_secret(&self) -> bool {
        let joined = self.0.replace('_', "");
        let is_secret_word = |word: &str| {
            WORDS.contains(&word)
                || (["auth", "pass", "pwd"].iter().any(|end| word.ends_with(end))
                    && !["bypass", "compass"].contains(&word))
        };
        let is_key = self.0.contains("_key")
            && (self.ends_in(&["key", "keys"])
                || (self.follows(&["key"]) && self.ends_in(&["base", "data", "json", "pem"])))
            && !self.follows(&HARMLESS_KEYS);
        is_key
            || STEMS.iter().any(|stem| joined.contains(stem))
            || joined.ends_with("webhookurl")
            || self.words().any(is_secret_word)
    }

    /// Whether this is the name of the secret value itself.
    pub fn is_secret(&self) -> bool {
        self.mentions_secret() && !self.is_detail() && !self.is_reference() && !self.is_address()
    }

    pub(super) fn is_detail(&self) -> bool {
        let names_a_secret = self.ends_in(&["secret"])
            && self.follows(&["ca", "cert", "certificate", "credentials", "existing", "tls"]);
        names_a_secret || self.ends_in(&DETAILS)
    }

    /// Whether this names an address, as `tokenUrl` does. A webhook's URL is excluded, because
    /// anyone who knows it can post to it.
    pub(super) fn is_address(&self) -> bool {
        self.ends_in(&["endpoint", "host", "uri", "url"]) && !self.follows(&["webhook"])
    }

    /// Whether this names a reference, as `secretKeyRef`, `valueFrom` and `imagePullSecrets` do.
    pub(super) fn is_reference(&self) -> bool {
        self.ends_in(&["from", "ref", "reference", "refs", "selector"])
            || self.0.ends_with("pull_secrets")
    }

    pub(super) fn is_environment(&self) -> bool {
        self.words().any(|word| ENVIRONMENTS.contains(&word)) && !self.is_reference()
    }
}

/// Whether the name is spelled like an environment variable.
pub(super) fn is_variable(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// The offset at which the first secret in `text` may begin. Its end cannot be known, so the caller
/// hides all the rest.
pub fn secret_start(text: &str) -> Option<usize> {
    let found = names(text).find_map(|(before, name, after)| {
        let value = secret_after(before, name, after).filter(|value| !value.is_empty())?;
        Some(text.len() - value.len())
    });
    let found = found.into_iter().chain(credentials_start(text)).min();
    // In YAML or JSON, what gives a secret away may come after it, as `kind: Secret` does.
    let is_document = text.contains(['\n', '{']) || text.contains("[\"");
    let suggests_secret = |(_, name, _)| {
        let name = Name::new(name);
        name.is_secret() || name.is_environment()
    };
    let is_all = (is_document && (found.is_some() || names(text).any(suggests_secret)))
        || MARKERS.iter().any(|marker| text.contains(marker));
    if is_all { Some(0) } else { found }
}

/// Whether `word` is a secret by the argument before it, as in `--token WORD`.
pub fn is_secret_argument(previous: &str, word: &str) -> bool {
    let is_bare = !previous.is_empty() && previous.chars().all(in_name);
    is_bare && secret_after(" ", previous, &format!(" {word}")).is_some()
}

fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

/// Each name in `text`, with all that comes before it and after it.
fn names(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(in_name)?;
        end = text[start..].find(|c| !in_name(c)).map_or(text.len(), |length| start + length);
        Some((&text[..start], &text[start..end], &text[end..]))
    })
}

/// The part of `after` that is a secret, if `name` marks one.
fn secret_after<'a>(before: &str, name: &str, after: &'a str) -> Option<&'a str> {
    let rest = after.trim_start_matches([' ', '\t', '"', '\'', '\\', ']']);
    let has_value = rest.starts_with(['=', ':', '>']) || after.starts_with([' ', '\t']);
    let words = has_value.then(|| Name::new(name))?;
    let value = rest.strip_prefix(['=', ':', '>']).unwrap_or(after).trim_start();
    let first = value.split_whitespace().next().unwrap_or_default();
    let is_login = ["-u", "--user"].contains(&name)
        && first.split_once(':').is_some_and(|(user, _)| user.parse::<u32>().is_err());
    let is_secret = match rest.chars().next() {
        Some('=') => {
            words.is_secret()
                || is_variable(name)
                || (words.is_environment() && first.contains('='))
                || (name == "key" && before.ends_with(['?', '&']))
        }
        // An image and its tag, a host and its port, or a part of an ARN.
        Some(':') if after.starts_with(':') && !after[1..].starts_with([' ', '"', '\'']) => {
            let last = words.words().next().unwrap_or_default();
            !before.ends_with(['/', ':', '@'])
                && words.is_secret()
                && (last == "key" || (last != "auth" && Name::new(last).is_secret()))
        }
        Some(':' | '>') => words.is_secret(),
        _ if name.starts_with('-') => {
            !value.starts_with("--")
                && (words.is_secret() || (words.is_environment() && first.contains('=')))
        }
        // Prose mentions secrets too, so only a header's scheme and a directive count.
        _ => {
            name.eq_ignore_ascii_case("bearer")
                || (before.is_empty() && name == "Basic" && first == value)
                || (words.0.contains("pass") && words.is_secret() && first == value)
        }
    };
    (is_secret || is_login).then_some(value)
}

/// Where `USER:PASSWORD@` or `://TOKEN@` begins.
pub(super) fn credentials_start(text: &str) -> Option<usize> {
    text.match_indices('@').find_map(|(at, _)| {
        let word = text[..at].rsplit(char::is_whitespace).next()?;
        let (login, is_url) = match word.rsplit_once("://") {
            Some((_, login)) => (login, true),
            None => (
                word.split_once('=').filter(|it| !it.0.contains(':')).map_or(word, |it| it.1),
                false,
            ),
        };
        let is_login = match login.split_once(':') {
            // A registry's port, or a tag before a digest.
            Some(_) if text[at..].starts_with("@sha256:") => false,
            Some((user, _)) => !user.contains('/') && user != "mailto",
            None => is_url && !login.contains('/') && login != "git",
        };
        is_login.then(|| at - login.len())
    })
}
