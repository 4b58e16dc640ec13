//! What `run` needs of a tool: its state, its lock, and the steps that correct the state.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::masking;
pub use super::masking::without_secrets;
use super::state::{Lag, StateError, ToolError, ToolState, max_size};
use crate::api::ToolName;
use crate::object::ObjectRef;

/// A program to run. No shell reads it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Where it runs, if not here.
    pub dir: Option<PathBuf>,
    /// Set on top of this process's own.
    pub env: Vec<(OsString, OsString)>,
    /// Taken out of this process's own.
    pub unset: Vec<OsString>,
    /// Its standard input, which is otherwise empty. A state goes here, so that it is never on disk.
    pub input: Vec<u8>,
}

impl Command {
    /// The first word is the program, and the others are its arguments.
    pub fn of(words: impl IntoIterator<Item = OsString>) -> Self {
        let mut words = words.into_iter();
        Self { program: words.next().unwrap_or_default(), args: words.collect(), ..Self::default() }
    }

    /// The file name of the program.
    pub fn program_name(&self) -> Option<&str> {
        Path::new(&self.program).file_name()?.to_str()
    }

    /// The value that the command sets for an environment variable.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone())
    }

    /// The same program, directory and environment, with no arguments and no input.
    pub fn bare(&self) -> Self {
        Self { args: Vec::new(), input: Vec::new(), ..self.clone() }
    }

    /// The same command with more arguments.
    pub fn with<T: Into<OsString>>(&self, args: impl IntoIterator<Item = T>) -> Self {
        let mut command = self.clone();
        command.args.extend(args.into_iter().map(Into::into));
        command
    }
}

/// As one would type it, but for its secrets.
impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = std::iter::once(&self.program).chain(&self.args);
        let words: Vec<_> = words.map(|word| word.to_string_lossy().into_owned()).collect();
        f.write_str(&masking::shown(&words))
    }
}

/// What a command line is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It changes the cluster.
    Deploy,
    /// It changes only the state, to what the cluster holds.
    Refresh,
    Other,
}

/// The cluster that a command line names, where it does.
#[derive(Debug, Default, PartialEq)]
pub struct ClusterChoice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug)]
pub struct Output {
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
pub enum DriverError {
    #[error("failed to start {program}: {source}")]
    Start { program: String, source: std::io::Error },
    #[error("failed to run `{command}`: {}", without_secrets(stderr))]
    Failed { command: String, stderr: String },
    #[error("failed to use the tool's state: {0}")]
    State(#[from] StateError),
    /// The run was cancelled or has lost its Lease, so nothing more is started.
    #[error("the run was interrupted")]
    Interrupted,
    /// The driver cannot safely go on, for a reason of its tool's own. A repair stops at this, and the
    /// run reports the state as it is.
    #[error(transparent)]
    Blocked(Box<dyn std::error::Error + Send + Sync>),
}

impl<E: ToolError> From<E> for DriverError {
    fn from(error: E) -> Self {
        Self::Blocked(error.into())
    }
}

/// Runs a tool's auxiliary commands, each to its end.
pub trait Shell {
    fn output(&self, command: &Command) -> Result<Output, DriverError>;

    /// Fails once the run has been cancelled, or has lost its Lease.
    fn ensure_uninterrupted(&self) -> Result<(), DriverError>;

    /// What it printed, if it succeeded.
    fn read(&self, command: &Command) -> Result<Vec<u8>, DriverError> {
        match self.output(command)? {
            // Its output was cut off there, which may be why it failed.
            Output { stdout, .. } if stdout.len() as u64 > max_size() => {
                Err(StateError::TooLarge.into())
            }
            Output { succeeded: true, stdout, .. } => Ok(stdout),
            Output { stderr, .. } => Err(DriverError::Failed {
                command: command.to_string(),
                stderr: stderr.trim().to_owned(),
            }),
        }
    }

    /// Sends a Secret in which a tool keeps a record the merge patch that `patch` makes of it, if any.
    fn patch_secret(
        &self,
        secret: &ObjectRef,
        patch: &dyn Fn(&Value) -> Option<Value>,
    ) -> Result<(), DriverError>;
}

/// A tool's major and minor version.
pub type Version = (u32, u32);

/// Reads a version such as `3.13.1`.
pub fn parse_version(text: &str) -> Option<Version> {
    let mut numbers = text.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// What keeps the tool from running until someone lifts it.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// What the tool needs in order to lift it, or else a name to show.
    pub id: String,
    /// The machine that took it, if the tool says.
    pub host: Option<String>,
    /// When, by that machine's clock.
    pub taken: Timestamp,
    pub holder: Holder,
}

/// What a lock says of whoever took it.
#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    /// The id of the run that started the tool.
    Run(String),
    /// The tool's process, on the lock's host.
    Process(u32),
    /// Only what the tool was doing, as [`Driver::operation`] words it. The tool takes such a lock
    /// as soon as it starts.
    Operation(String),
    Unnamed,
}

/// A state as the tool printed it, and as it was read. Where there is none yet, the text is empty
/// and the state holds nothing.
#[derive(Debug)]
pub struct StateExport {
    pub text: String,
    pub state: ToolState,
}

impl StateExport {
    /// The state of a tool that has yet to write one.
    pub fn empty(tool: ToolName) -> Self {
        Self { text: String::new(), state: ToolState::empty(tool) }
    }
}

/// What a state is to be corrected for.
pub struct Repair<'a> {
    pub current: &'a StateExport,
    pub lags: &'a [Lag],
    /// After a rollback, the state from before the deploy, if it is at hand. It says what the tool
    /// called each object that is now as it was then. It never replaces the current one.
    pub earlier: Option<&'a StateExport>,
}

/// A process of the tool that was killed at work, and so could not note how it ended.
pub struct Killed {
    /// As [`Driver::operation`] words it.
    pub operation: String,
    /// When it may have been running, by its machine's clock.
    pub life: (Timestamp, Timestamp),
}

/// One tool, set up for the stack and directory that the user's command names.
pub trait Driver {
    /// The state's text. `None` if there is none yet, or if it is read from the cluster.
    fn state(&self, _shell: &dyn Shell) -> Result<Option<Vec<u8>>, DriverError> {
        Ok(None)
    }

    /// The capability of a tool whose commands work on releases.
    fn release_command(&self) -> Option<&dyn ReleaseCommand> {
        None
    }

    /// `command` with what makes the tool note `run`, the id of a run, in its locks. `is_wrapper`
    /// says that the command is not the tool itself, and only starts it.
    fn with_run_id(&self, command: Command, _run: &str, _is_wrapper: bool) -> Command {
        command
    }

    /// Whether a process with this command line notes the id of a run.
    fn has_run_id(&self, _command: &Command) -> bool {
        false
    }

    /// What to keep on disk of `current`. A tool that can print its state with the secrets still
    /// encrypted does that here. It may come back as [`Repair::earlier`].
    fn backup(&self, _shell: &dyn Shell, current: &StateExport) -> Result<Vec<u8>, DriverError> {
        Ok(current.text.clone().into_bytes())
    }

    /// What a process with this command line does to the state that the driver works on, in a
    /// few words that hold no secret. `None` if it is not the tool, or takes no lock on that state.
    fn operation(&self, _command: &Command) -> Option<String> {
        None
    }

    /// The locks on the state, whoever holds them.
    fn locks(
        &self,
        shell: &dyn Shell,
        state: Option<&StateExport>,
    ) -> Result<Vec<Lock>, DriverError>;

    /// Lifts the locks that [`Self::locks`] gave, all of which are known to be a dead run's.
    fn unlock(&self, shell: &dyn Shell, locks: &[Lock]) -> Result<(), DriverError>;

    /// Adds to `state` a pending create for each of these live objects that the tool shows to be of
    /// its own making. The state lacks them, and they may as well be another stack's.
    fn claim(
        &self,
        _shell: &dyn Shell,
        _state: &mut StateExport,
        _strays: &[Value],
        _killed: &[Killed],
    ) -> Result<(), DriverError> {
        Ok(())
    }

    /// Adds to `state` what the tool would call the objects that it lacks. It is asked only when
    /// there is an orphan without an address, and the state is then compared again.
    fn name_orphans(
        &self,
        _shell: &dyn Shell,
        _state: &mut StateExport,
        _earlier: Option<&StateExport>,
    ) -> Result<(), DriverError> {
        Ok(())
    }

    /// Whether [`Self::repair`] may have something to do though nothing lags.
    fn needs_cleanup(&self, _current: &StateExport, _earlier: Option<&StateExport>) -> bool {
        false
    }

    /// Corrects the state, and returns a line for each thing that it did. It changes nothing where
    /// that would lose something, or where the state has moved since it was read.
    /// The records of releases have been corrected by then, so a tool with no other state needs none.
    fn repair(&self, _shell: &dyn Shell, _repair: &Repair<'_>) -> Result<Vec<String>, DriverError> {
        Ok(Vec::new())
    }
}

/// A command that works on releases.
pub trait ReleaseCommand {
    /// The release, if the command names just one. Its records are read even if it has yet to write
    /// an object.
    fn address(&self) -> Option<String>;

    /// Whether it installs or upgrades.
    fn deploys(&self) -> bool;

    /// Whether a release that is stuck with this status is in its way.
    fn is_blocked_by(&self, status: &str) -> bool;

    /// The command that takes a release back to `revision`, and does nothing else.
    fn rollback(&self, namespace: &str, name: &str, revision: u64) -> Command;
}
