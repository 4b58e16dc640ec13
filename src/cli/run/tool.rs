//! The flags that say where a tool's state is, which `run` and `rollback` share.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;

use super::Console;
use crate::api::{Deploy, Stack};
use crate::cli::{Error, state_file};
use crate::client::run::{Backups, RunError, StateRepairer, Supervisor};
use crate::k8s::Api;
use crate::tools::driver::{Command, StateExport};
use crate::tools::{self, ToolCommand};

#[derive(Args)]
#[command(next_help_heading = "State")]
pub struct ToolFlags {
    /// For a wrapper: the tool's own command line, as the wrapper runs it. It says where the state
    /// is and how to repair it, and is never run itself
    #[arg(long, value_name = "LINE")]
    tool_command: Option<String>,
    /// For a wrapper: a shell command that prints the state
    #[arg(long, value_name = "LINE")]
    state_command: Option<String>,
    /// A provider of the state that reaches this cluster, though none of its objects is left to show it
    #[arg(long, value_name = "NAME")]
    provider: Vec<String>,
    /// Where copies of the state are kept [default: ~/.local/state/driftgate]
    #[arg(long, value_name = "DIR")]
    backup_dir: Option<PathBuf>,
}

/// It is not left to clap, whose error would quote the line with any secret in it.
fn line(text: &str) -> Result<Command, Error> {
    let words = shlex::split(text).filter(|words| !words.is_empty()).ok_or_else(|| {
        Error::Other("--tool-command takes a command line, with every quote closed".to_owned())
    })?;
    Ok(command(&words.into_iter().map(OsString::from).collect::<Vec<_>>()))
}

/// Refuses `NAME=VALUE PROGRAM`, before any error can name the assignment as the program.
fn ensure_no_assignment(what: &str, command: &Command) -> Result<(), Error> {
    let program = command.program.to_string_lossy();
    match program.split_once('=').filter(|(name, _)| !name.contains('/')) {
        None => Ok(()),
        Some((name, _)) => Err(Error::Other(format!(
            "{what} must start with a program, since no shell reads it; set {name} in the \
             environment of driftgate instead"
        ))),
    }
}

pub fn command(words: &[OsString]) -> Command {
    let mut words = words.iter().cloned();
    Command { program: words.next().unwrap_or_default(), args: words.collect(), ..<_>::default() }
}

impl ToolFlags {
    /// Fails if the stack has a state, and nothing says where. It runs nothing.
    pub fn toolkit(&self, stack: &Stack, command: &Command) -> Result<ToolCommand, Error> {
        let tool_command = self.tool_command.as_deref().map(line).transpose()?;
        ensure_no_assignment("the command", command)?;
        tool_command.iter().try_for_each(|line| ensure_no_assignment("--tool-command", line))?;
        Ok(ToolCommand::new(stack, command, self.state_command.as_deref(), tool_command.as_ref())
            .map_err(RunError::from)?)
    }

    pub fn repairer<'a>(
        &'a self,
        api: &'a Api,
        stack: &'a Stack,
        toolkit: ToolCommand,
        supervisor: Supervisor,
        reporter: &'a Console,
    ) -> StateRepairer<'a> {
        let (providers, backups, has_unlocked) =
            (self.provider.as_slice(), self.backups(stack), Cell::default());
        StateRepairer {
            api,
            stack,
            toolkit,
            providers,
            backups,
            supervisor,
            reporter,
            has_unlocked,
        }
    }

    /// The state from before `deploy`: that in `file`, or else the copy that its run kept here.
    pub fn earlier_state(
        &self,
        stack: &Stack,
        deploy: Deploy,
        file: Option<&Path>,
    ) -> Result<Option<StateExport>, Error> {
        let kept = self.backups(stack).before_deploy(deploy);
        let Some(path) = file.or(kept.as_deref()) else { return Ok(None) };
        let earlier = tools::read_export(state_file::text(path)?, stack.spec.tool);
        let earlier = earlier.and_then(|it| it.state.check(stack).map(|()| it));
        Ok(Some(earlier.map_err(state_file::about(path))?).filter(|it| !it.text.is_empty()))
    }

    fn backups(&self, stack: &Stack) -> Backups {
        Backups::new(self.backup_dir.as_deref(), &stack.name, stack.uid.as_str())
    }
}
