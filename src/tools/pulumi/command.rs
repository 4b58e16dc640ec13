//! What a `pulumi` command line says about the stack that it works on.

use std::cell::OnceCell;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::options::{Options, SHARED, VARIABLE_PREFIX};
use crate::tools::driver::{Command, Purpose};

#[derive(Debug)]
pub struct Invocation {
    /// The program, with the flags that every one of its commands takes.
    base: Command,
    options: Options,
    /// `None` leaves it to Pulumi: `PULUMI_STACK`, or else the selected stack.
    pub stack: Option<String>,
    /// Where it works, after `--cwd`.
    pub dir: PathBuf,
    /// Its backend's, from the environment or else once Pulumi has been asked.
    pub url: OnceCell<String>,
}

impl Invocation {
    /// `None` if the program is not Pulumi.
    pub fn parse(command: &Command) -> Option<Self> {
        let variables: Vec<_> = env::vars_os().chain(command.env.iter().cloned()).collect();
        let options = Options::of(command, &variables)?;
        let mut base = command.bare();
        // It comes before the project's setting and the login.
        let url = variables.iter().rfind(|(name, _)| name == "PULUMI_BACKEND_URL");
        let url = url.and_then(|(_, url)| url.to_str()).filter(|url| !url.is_empty());
        let url = url.map_or_else(OnceCell::new, |url| url.to_owned().into());

        // Pulumi gives such a variable to every command that has the flag. So one that is meant for
        // `up` could make an export show secrets or write a file, or an import skip its checks.
        let is_foreign = |name: &OsString| {
            let flag = name.to_str().and_then(|name| name.strip_prefix(VARIABLE_PREFIX));
            flag.is_some_and(|flag| !SHARED.contains(&flag))
        };
        base.env.retain(|(name, _)| !is_foreign(name));
        base.unset.extend(variables.into_iter().map(|(name, _)| name).filter(is_foreign));
        base.env.push(("PULUMI_SKIP_UPDATE_CHECK".into(), "true".into()));

        let cwd = options.value("cwd");
        let dir = command.dir.clone().unwrap_or_default().join(cwd.unwrap_or("."));
        let base = base
            .with(options.switch("disable-integrity-checking"))
            .with(cwd.map(|dir| format!("--cwd={dir}")))
            .with(["--non-interactive", "--color=never"]);
        let stack = options.value("stack").map(str::to_owned);
        Some(Self { base, options, stack, dir, url })
    }

    /// A command that is about no stack.
    pub fn plain(&self, words: &[&str]) -> Command {
        self.base.bare().with(words).with(&self.base.args)
    }

    pub fn on_stack(&self, words: &[&str]) -> Command {
        self.plain(words).with(self.stack.iter().map(|name| format!("--stack={name}")))
    }

    pub fn preview(&self) -> Command {
        self.configured(&["preview", "--json"])
    }

    pub fn refresh<'a>(&self, urns: impl Iterator<Item = &'a str>) -> Command {
        self.configured(&["refresh", "--yes", "--skip-preview"])
            .with(urns.map(|urn| format!("--target={urn}")))
    }

    fn configured(&self, words: &[&str]) -> Command {
        let options = &self.options;
        self.on_stack(words)
            .with(options.value("config-file").map(|file| format!("--config-file={file}")))
            .with(options.given("config").map(|setting| format!("--config={setting}")))
            .with(options.switch("config-path"))
            .with(options.switch("skip-config-validation"))
    }

    pub fn purpose(&self) -> Purpose {
        match self.options.verb().0 {
            _ if ["help", "preview-only", "remote"].iter().any(|it| self.options.is_on(it)) => {
                Purpose::Other
            }
            "up" | "update" | "destroy" | "down" | "dn" => Purpose::Deploy,
            "refresh" => Purpose::Refresh,
            _ => Purpose::Other,
        }
    }

    /// Whether the program is a function of the process that started Pulumi, which Automation API
    /// calls inline. It runs only once, and the directory may hold that very process's code.
    pub fn is_inline(&self) -> bool {
        self.options.value("client").is_some()
    }

    /// Whether the stack is gone once the command has succeeded.
    pub fn removes_the_stack(&self) -> bool {
        match self.options.verb() {
            ("destroy" | "down" | "dn", _) => self.options.is_on("remove"),
            ("stack", "rm" | "remove" | "delete") => true,
            _ => false,
        }
    }

    /// What `process` does under the lock of this stack. It is the `kind` that Pulumi Cloud's
    /// history has for it only where nothing else can explain a lock of that kind.
    pub fn operation(&self, process: &Command) -> Option<String> {
        let options = Options::of(process, &process.env)?;
        let (kind, previews) = match options.verb() {
            _ if options.is_on("preview-only") || options.is_on("remote") => return None,
            ("up" | "update", _) => ("update", true),
            ("destroy" | "down" | "dn", _) => ("destroy", true),
            ("refresh", _) => ("refresh", true),
            ("import", _) => ("resource-import", true),
            ("watch", _) => ("watch", false),
            ("state", _) | ("stack", "import" | "rename" | "rm" | "remove" | "delete") => {
                ("edit of the state", false)
            }
            _ => return None,
        };
        // It goes to `--cwd` by itself, and may not have yet.
        let dir = process.dir.as_deref()?;
        let dirs = [dir.to_owned(), dir.join(options.value("cwd").unwrap_or("."))];
        let own = project_of(&self.dir)?;
        if !dirs.iter().any(|dir| project_of(dir).as_ref() == Some(&own)) {
            return None;
        }
        let is_named = match (self.options.stack(), options.stack()) {
            (Some(own), Some(other)) if !is_one_stack(own, other) => return None,
            (own, other) => own.is_some() == other.is_some(),
        };
        // A preview runs providers without the lock, so they do not show that it got the lock.
        let preview = previews && !options.is_on("skip-preview");
        let (before, after) = (
            if preview { "preview and " } else { "" },
            if is_named { "" } else { ", perhaps of another stack" },
        );
        Some(format!("{before}{kind}{after}"))
    }
}

/// Pulumi looks upwards for the project's file.
fn project_of(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    let has_file = |dir: &&Path| {
        ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"].iter().any(|name| dir.join(name).is_file())
    };
    Some(dir.ancestors().find(has_file).unwrap_or(&dir).to_owned())
}

/// Each is `STACK`, `ORGANIZATION/STACK` or `ORGANIZATION/PROJECT/STACK`, and of one project.
fn is_one_stack(own: &str, other: &str) -> bool {
    let organizations = own.split_once('/').zip(other.split_once('/'));
    own.rsplit('/').next() == other.rsplit('/').next()
        && organizations.is_none_or(|((own, _), (other, _))| own == other)
}
