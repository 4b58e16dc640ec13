//! The tool's auxiliary commands, on the root module, state and variables of the user's own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use tempfile::TempDir;

use super::error::TerraformError;
use super::invocation::Invocation;
use super::local::{Local, failed};
use super::lock;
use crate::tools::driver::{Command, DriverError, Lock, Shell, Version, parse_version};
use crate::tools::state::StateError;

/// Stands for a state that is yet to be written, so that a killed first apply has its orphans.
const EMPTY: &[u8] = br#"{"version": 4, "serial": 0, "lineage": "", "resources": []}"#;

/// From this version on, Terraform's module sources may use variables. Earlier ones refuse the flags.
const STATE_TAKES_VARIABLES: Version = (1, 15);

pub struct Cli<'a> {
    pub shell: &'a dyn Shell,
    pub invocation: &'a Invocation,
    pub local: Option<Local>,
}

/// The flags that evaluating the program takes, and a private folder that lasts as long.
pub struct Inputs {
    flags: Vec<OsString>,
    folder: TempDir,
}

impl<'a> Cli<'a> {
    pub fn new(shell: &'a dyn Shell, invocation: &'a Invocation) -> Self {
        Self { shell, invocation, local: Local::find(invocation) }
    }

    fn command(&self, verb: &str) -> Command {
        self.invocation.base.with(verb.split(' ')).with(["-no-color"])
    }

    /// A command that evaluates no resource. It may still need variables: for a module's source,
    /// and in OpenTofu for the backend and encryption.
    fn on_state(&self, verb: &str) -> Result<Command, DriverError> {
        let Invocation { name, variables, .. } = self.invocation;
        let takes_them = !variables.is_empty()
            && (*name == "tofu"
                || (verb != "force-unlock" && self.version()? >= STATE_TAKES_VARIABLES));
        Ok(self.command(verb).with(variables.iter().filter(|_| takes_them)))
    }

    fn version(&self) -> Result<Version, DriverError> {
        #[derive(Deserialize)]
        struct Answer {
            terraform_version: String,
        }

        if let Some(version) = self.invocation.version.get() {
            return Ok(*version);
        }
        let mut command = self.invocation.base.with(["version", "-json"]);
        // It would ask its makers for a newer version.
        command.env.push(("CHECKPOINT_DISABLE".into(), "1".into()));
        let answer = serde_json::from_slice::<Answer>(&self.read("version", &command)?).ok();
        let version = answer.and_then(|answer| parse_version(&answer.terraform_version));
        let version =
            version.ok_or_else(|| self.failure("version -json", "it named no version"))?;
        Ok(*self.invocation.version.get_or_init(|| version))
    }

    /// The file that `-state` names. Any other backend ignores the flag.
    fn named_file(&self) -> Option<&Local> {
        self.local.as_ref().filter(|_| self.invocation.state.is_some())
    }

    fn state_flag(&self) -> Option<OsString> {
        self.named_file().and(self.invocation.state.as_deref()).map(|path| flag("-state=", path))
    }

    /// The error names the verb alone, since a `-var` may be a secret.
    fn read(&self, verb: &str, command: &Command) -> Result<Vec<u8>, DriverError> {
        let output = self.shell.output(command)?;
        if output.succeeded { Ok(output.stdout) } else { Err(self.failure(verb, &output.stderr)) }
    }

    fn failure(&self, verb: &str, stderr: &str) -> DriverError {
        let (name, stderr) = (self.invocation.name, stderr.trim().to_owned());
        if stderr.contains(&format!("{name} init")) {
            let init = self.invocation.base.with(["init"]).to_string();
            return TerraformError::NotInitialised { program: name, init, stderr }.into();
        }
        DriverError::Failed { command: format!("{name} {verb}"), stderr }
    }

    pub fn pull(&self) -> Result<Vec<u8>, DriverError> {
        let text = if let Some(file) = self.named_file() {
            file.read()?
        } else {
            let output = self.shell.output(&self.on_state("state pull")?)?;
            // A pull takes the lock only in order to make a first state.
            if !output.succeeded && !output.stderr.contains(lock::INFO) {
                return Err(self.failure("state pull", &output.stderr));
            }
            output.stdout
        };
        Ok(if text.trim_ascii().is_empty() { EMPTY.to_vec() } else { text })
    }

    pub fn push(&self, text: Vec<u8>) -> Result<(), DriverError> {
        if let Some(file) = self.named_file() {
            return file.write(&text);
        }
        let push = self.on_state("state push")?.with(&self.invocation.locking).with(["-"]);
        self.read("state push", &Command { input: text, ..push }).map(drop)
    }

    /// Tries the lock with a command that changes nothing and starts no provider.
    pub fn holder(&self) -> Result<Option<Lock>, DriverError> {
        let probe = self.on_state("state rm")?.with(self.state_flag());
        let started = Timestamp::now();
        let output = self.shell.output(&probe.with(["-dry-run", "driftgate_probe.lock"]))?;
        let lock = lock::from_probe(&output.stderr, started);
        // It also fails where there is no state. Whatever else is wrong, the tool will say itself.
        if lock.is_none() && output.stderr.contains("Error acquiring the state lock") {
            return Err(self.failure("state rm -dry-run", &output.stderr));
        }
        Ok(lock)
    }

    pub fn force_unlock(&self, lock: &Lock) -> Result<(), DriverError> {
        let command = self.on_state("force-unlock")?.with(["-force", "--", &lock.id]);
        self.read("force-unlock", &command).map(drop)
    }

    pub fn forget(&self, addresses: &[&str]) -> Result<(), DriverError> {
        let command = self.on_state("state rm")?.with(self.state_flag());
        self.read("state rm", &command.with(&self.invocation.locking).with(addresses)).map(drop)
    }

    fn show(&self, plan: impl Into<OsString>) -> Result<Vec<u8>, DriverError> {
        self.read("show", &self.on_state("show")?.with(["-json".into(), plan.into()]))
    }

    /// A saved plan is applied with no variables, since it holds them.
    pub fn inputs(&self) -> Result<Inputs, DriverError> {
        #[derive(Deserialize)]
        struct Saved {
            #[serde(default)]
            variables: BTreeMap<String, BTreeMap<String, Box<RawValue>>>,
        }

        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).prefix("driftgate-").tempdir();
        let folder = folder.map_err(|error| failed("write in", &std::env::temp_dir(), error))?;
        let mut flags = vec!["-input=false".into()];
        flags.extend(self.state_flag());
        if let Some(plan) = &self.invocation.saved_plan {
            let saved: Saved =
                serde_json::from_slice(&self.show(plan)?).map_err(StateError::from)?;
            let value =
                |(name, mut variable): (_, BTreeMap<_, _>)| Some((name, variable.remove("value")?));
            let values: BTreeMap<_, _> = saved.variables.into_iter().filter_map(value).collect();
            let path = folder.path().join("saved.tfvars.json");
            let text = serde_json::to_vec(&values).map_err(StateError::from)?;
            fs::write(&path, text).map_err(|error| failed("write", &path, error))?;
            flags.push(flag("-var-file=", &path));
        }
        flags.extend(self.invocation.variables.iter().cloned());
        Ok(Inputs { flags, folder })
    }

    /// As JSON. It is never applied, so it needs neither the lock nor a refresh.
    pub fn plan(&self, inputs: &Inputs) -> Result<Vec<u8>, DriverError> {
        let path = inputs.folder.path().join("plan.bin");
        let command = self.command("plan").with(&inputs.flags).with(&self.invocation.scope);
        let command = command.with(["-refresh=false", "-lock=false"]).with([flag("-out=", &path)]);
        self.read("plan", &command)?;
        self.show(path)
    }

    pub fn import(&self, inputs: &Inputs, address: &str, id: &str) -> Result<(), DriverError> {
        let command = self.command("import").with(&inputs.flags).with(&self.invocation.locking);
        self.read("import", &command.with([address, id])).map(drop)
    }

    pub fn refresh(&self, inputs: &Inputs, addresses: &[&str]) -> Result<(), DriverError> {
        let verb = "apply -refresh-only -auto-approve";
        let command = self.command(verb).with(&inputs.flags).with(&self.invocation.locking);
        let targets = addresses.iter().map(|address| format!("-target={address}"));
        self.read(verb, &command.with(targets)).map(drop)
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    let mut flag = OsString::from(name);
    flag.push(path);
    flag
}
