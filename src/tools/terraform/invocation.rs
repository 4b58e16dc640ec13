//! What the user's command says of the root module, its variables and its state.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::TerraformError;
use crate::tools::driver::{Command, Version};

/// The flags whose value may be the next word.
const VALUED: [&str; 18] = [
    "backup",
    "config",
    "deprecation",
    "exclude",
    "exclude-file",
    "generate-config-out",
    "invoke",
    "lock-timeout",
    "out",
    "parallelism",
    "policies",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "var",
    "var-file",
];

#[derive(Debug, Default)]
pub struct Invocation {
    /// `terraform` or `tofu`.
    pub name: &'static str,
    /// Such as `apply` or `state rm`.
    verb: String,
    /// The program and its `-chdir`.
    pub base: Command,
    /// The root module, from which the paths in flags start.
    pub root: PathBuf,
    /// What `init` keeps its settings in, from the root module.
    pub data_dir: PathBuf,
    /// What `TF_WORKSPACE` says.
    workspace: Option<OsString>,
    /// Each `-var` and `-var-file`, in order. They may hold secrets.
    pub variables: Vec<OsString>,
    /// `-lock` and `-lock-timeout`.
    pub locking: Vec<OsString>,
    /// `-target`, `-exclude` and their files.
    pub scope: Vec<OsString>,
    pub state: Option<PathBuf>,
    pub backup: Option<PathBuf>,
    /// The plan that is applied.
    pub saved_plan: Option<OsString>,
    /// The program's, once that has been asked.
    pub version: OnceCell<Version>,
}

impl Invocation {
    /// `None` if the program is neither tool.
    pub fn parse(
        command: &Command,
        env: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Option<Self>, TerraformError> {
        let file = command.program_name().map(|file| file.strip_suffix(".exe").unwrap_or(file));
        let Some(name) = ["terraform", "tofu"].into_iter().find(|name| Some(*name) == file) else {
            return Ok(None);
        };
        let setting = |name| env(name).filter(|value| !value.is_empty());
        let mut this = Self {
            name,
            base: command.bare(),
            root: command.dir.clone().unwrap_or_default(),
            data_dir: setting("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into()).into(),
            workspace: setting("TF_WORKSPACE"),
            ..Self::default()
        };
        let text = |word: &OsString| {
            word.to_str()
                .map(str::to_owned)
                .ok_or(TerraformError::InvalidArgument { program: name })
        };
        let mut words = command.args.iter().map(text).collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut verb = String::new();
        for word in words.by_ref() {
            if let Some(dir) = word.strip_prefix("-chdir=") {
                this.root.push(dir);
                this.base.args.push(word.into());
            } else if !word.starts_with('-') {
                verb = word;
                break;
            }
        }
        if verb == "state" {
            verb = format!("state {}", words.next().unwrap_or_default());
        }

        // The tool puts these before the flags that were typed.
        let mut flags = Vec::new();
        for variable in
            [format!("TF_CLI_ARGS_{}", verb.replace([' ', '-'], "_")), "TF_CLI_ARGS".to_owned()]
        {
            let line = env(&variable).as_ref().map(text).transpose()?.unwrap_or_default();
            flags.extend(shlex::split(&line).ok_or(TerraformError::UnclosedQuote { variable })?);
        }
        // A `-replace` or `-destroy` in one of them must not reach a repair.
        let unset = ["TF_CLI_ARGS", "TF_CLI_ARGS_apply", "TF_CLI_ARGS_plan"];
        this.base.env.extend(unset.map(|variable| (variable.into(), OsString::new())));
        this.read_flags(&verb, flags.into_iter().chain(words))?;
        Ok(Some(Self { verb, ..this }))
    }

    pub fn workspace(&self) -> OsString {
        let selected = || {
            let file = self.root.join(&self.data_dir).join("environment");
            fs::read_to_string(file).unwrap_or_default().trim().into()
        };
        let name = self.workspace.clone().unwrap_or_else(selected);
        if name.is_empty() { "default".into() } else { name }
    }

    /// The last `-lock` counts, in any of Go's spellings.
    pub fn is_locking(&self) -> bool {
        let last = self.locking.iter().rev().find_map(|flag| flag.to_str()?.strip_prefix("-lock="));
        !last.is_some_and(|value| ["0", "f", "false"].contains(&&*value.to_ascii_lowercase()))
    }

    /// The `Operation` of the lock that it takes.
    pub fn operation(&self) -> Option<String> {
        let words = match self.verb.as_str() {
            "apply" | "destroy" => "OperationTypeApply",
            "plan" => "OperationTypePlan",
            "refresh" => "OperationTypeRefresh",
            "console" | "import" => "OperationTypeInvalid",
            verb @ ("state mv" | "state push" | "state rm" | "taint" | "untaint") => verb,
            _ => return None,
        };
        self.is_locking().then(|| words.replace(' ', "-"))
    }

    /// Whether a running process is in the same root module, and uses the same state of it.
    pub fn shares_state_with(&self, mut process: Self) -> bool {
        let place = |path: &Path| fs::canonicalize(Path::new(".").join(path)).ok();
        let Some(root) = place(&self.root) else { return false };
        // The tool enters its `-chdir` as it starts, so a relative one may have been followed.
        if place(&process.root).as_ref() != Some(&root) {
            let is_absolute = |flag: &OsString| flag.as_encoded_bytes().starts_with(b"-chdir=/");
            let dir = process.base.dir.as_deref().and_then(place);
            if process.base.args.iter().all(is_absolute) || dir.as_ref() != Some(&root) {
                return false;
            }
        }
        process.root.clone_from(&root);
        let state = |it: &Self| {
            (root.join(&it.data_dir), it.workspace(), it.state.as_ref().map(|file| root.join(file)))
        };
        state(self) == state(&process)
    }

    fn read_flags(
        &mut self,
        verb: &str,
        mut words: impl Iterator<Item = String>,
    ) -> Result<(), TerraformError> {
        let mut state_out = None;
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                self.saved_plan = (verb == "apply").then(|| word.into());
                continue;
            };
            let (flag, value) = match flag.split_once('=') {
                Some((flag, value)) => (flag, value.to_owned()),
                None if VALUED.contains(&flag) => {
                    let lacking = || TerraformError::MissingValue { flag: flag.to_owned() };
                    (flag, words.next().ok_or_else(lacking)?)
                }
                None => (flag, "true".to_owned()),
            };
            let joined = format!("-{flag}={value}").into();
            match flag {
                "var" | "var-file" => self.variables.push(joined),
                "lock" | "lock-timeout" => self.locking.push(joined),
                "target" | "target-file" | "exclude" | "exclude-file" => self.scope.push(joined),
                "state" => self.state = Some(value.into()),
                "state-out" => state_out = Some(value.into()),
                "backup" => self.backup = Some(value.into()),
                _ => {}
            }
        }
        if state_out.is_some() && state_out != self.state {
            return Err(TerraformError::StateOut);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, extra: &str) -> Result<Option<Invocation>, TerraformError> {
        let mut words = line.split(' ').map(OsString::from);
        let program = words.next().unwrap();
        let command = Command { program, args: words.collect(), ..Command::default() };
        Invocation::parse(&command, |name| (name == "TF_CLI_ARGS_apply").then(|| extra.into()))
    }

    #[test]
    fn flags_are_read_in_each_spelling_and_from_the_environment() {
        let line = "/bin/tofu -chdir=infra apply -var a=1 --var=b=2 -var-file x -replace r -target t -state=s -lock=false";
        let read = parse(line, "-var-file='my file'").unwrap().unwrap();
        assert_eq!(read.base.args, ["-chdir=infra"]);
        assert_eq!(read.variables, ["-var-file=my file", "-var=a=1", "-var=b=2", "-var-file=x"]);
        assert_eq!([read.scope, read.locking], [["-target=t"], ["-lock=false"]]);
        assert_eq!(
            (read.root, read.state, read.saved_plan),
            ("infra".into(), Some("s".into()), None)
        );
    }

    #[test]
    fn only_an_apply_has_a_saved_plan() {
        let plan = |line| parse(line, "").unwrap().unwrap().saved_plan;
        assert_eq!(plan("terraform apply -parallelism 2 plan.bin"), Some("plan.bin".into()));
        assert_eq!(plan("terraform apply -invoke action.a.b -policies dir"), None);
        assert_eq!(plan("terraform import a.b c"), None);
    }

    #[test]
    fn a_wrapper_is_not_the_tool_and_a_broken_command_is_named() {
        assert!(parse("terragrunt apply", "").unwrap().is_none());
        for (line, extra, cause) in [
            ("tofu apply -var", "", "-var lacks"),
            ("tofu apply -state-out=b", "", "-state-out"),
            ("tofu apply", "'", "TF_CLI_ARGS_apply"),
        ] {
            assert!(parse(line, extra).unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
