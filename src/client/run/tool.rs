//! Which tool a command runs, and where its state comes from.

use std::cell::OnceCell;
use std::env;

use tempfile::TempDir;

use super::RunError;
use crate::api::{Stack, Tool};
use crate::tools::driver::{Command, Driver, DriverError, Shell, StateExport};
use crate::tools::helm::Invocation;
use crate::tools::state::{
    StateError, ToolState, {self},
};
use crate::tools::{self};

pub struct Toolkit {
    /// Whose state it is. `None` if there is no state, or only the state itself can say.
    pub(super) tool: Option<Tool>,
    pub(super) driver: Option<Box<dyn Driver>>,
    state_command: Option<Command>,
    /// The Helm command that the run starts, itself or through a wrapper.
    pub(super) helm: Option<Invocation>,
    /// Holds what a wrapper finds first on its `PATH`.
    stand_ins: OnceCell<TempDir>,
    /// Whether the command is something other than the tool itself.
    pub(super) is_wrapper: bool,
}

impl Toolkit {
    /// `state_command` is a line for a shell. `tool_command` is what a wrapper runs in the end.
    pub fn new(
        stack: &Stack,
        command: &Command,
        state_command: Option<&str>,
        tool_command: Option<&Command>,
    ) -> Result<Self, RunError> {
        let declared = Some(stack.spec.tool).filter(|tool| tools::DRIVEN.contains(tool));
        let own = declared.map(|_| tools::driver_for(command)).transpose()?.flatten();
        let is_wrapper = own.is_none();
        let found = match tool_command {
            Some(line) => Some(tools::driver_for(line)?.ok_or_else(|| {
                let program = line.program.display();
                RunError::Unable(format!(
                    "--tool-command must start with pulumi, terraform, tofu or helm, not {program}"
                ))
            })?),
            None => own,
        };
        let (tool, driver) = found.unzip();

        let (name, title) = (&stack.name, tools::profile(stack).title);
        if declared.zip(tool).is_some_and(|(declared, tool)| declared != tool) {
            let program = tool_command.unwrap_or(command).program.display();
            return Err(RunError::Unable(format!(
                "stack {name} is deployed by {title}, and the command runs {program}"
            )));
        }
        if let Some(usual) = tools::profile(stack)
            .backend
            .command
            .filter(|_| driver.is_none() && state_command.is_none())
        {
            return Err(RunError::Unable(format!(
                "stack {name} is deployed by {title}, and {} is taken for a wrapper. Say what it \
                 runs with --tool-command, or how to print the state with --state-command '{usual}'",
                command.program.display()
            )));
        }
        let shell = Command { program: "sh".into(), ..Command::default() };
        let state_command = state_command.map(|line| shell.with(["-c", line]));
        let helm = Invocation::parse(tool_command.unwrap_or(command)).filter(|_| driver.is_some());
        let (tool, stand_ins) = (tool.or(declared), OnceCell::new());
        Ok(Self { tool, driver, state_command, helm, stand_ins, is_wrapper })
    }

    /// `command` as it is really started: its tool then notes `run`, the run's id, in its locks.
    /// Where it cannot be made to, a lock that it leaves is nobody's, and is never lifted.
    pub(super) fn marked(&self, command: &Command, run: &str) -> Command {
        const AGENT: &str = "PULUMI_OPTION_EXEC_AGENT";
        let mut command = command.clone();
        if self.tool == Some(Tool::Pulumi) && env::var_os(AGENT).is_none() {
            command.env.push((AGENT.into(), format!("driftgate/{run}").into()));
        }
        match &self.helm {
            Some(helm) if self.is_wrapper => {
                let dir =
                    TempDir::with_prefix("driftgate-").map(|it| self.stand_ins.get_or_init(|| it));
                dir.and_then(|dir| helm.wrapped(&command, run, dir.path())).unwrap_or(command)
            }
            Some(helm) => helm.labelled(&command, run),
            None => command,
        }
    }

    /// The Helm release that the command names, as `NAMESPACE/NAME`.
    pub fn release(&self) -> Option<String> {
        self.driver.as_ref()?.release()
    }

    /// Whether its state is Helm's records, read from the cluster.
    pub(super) fn is_in_the_cluster(&self) -> bool {
        self.tool.is_some_and(|tool| tools::profile_of(tool).backend.is_releases)
            && self.state_command.is_none()
    }

    /// The state that a command prints. `None` for a stack that has none.
    pub(super) fn fetch(&self, shell: &dyn Shell) -> Result<Option<StateExport>, DriverError> {
        let bytes = match (&self.state_command, &self.driver) {
            (Some(command), _) => shell.read(command)?,
            (None, Some(driver)) => driver.state(shell)?.unwrap_or_default(),
            (None, None) => return Ok(None),
        };
        let text = state::decode(bytes.as_slice(), None)?;
        Ok(Some(snapshot(text, self.tool.unwrap_or(Tool::Custom))?))
    }
}

/// An empty text is the state of a `tool` that has yet to write one. It is compared like any
/// other, so that what a killed first deploy created is found.
pub fn snapshot(text: String, tool: Tool) -> Result<StateExport, StateError> {
    let state = if text.is_empty() { ToolState::empty(tool) } else { state::read(&text)? };
    Ok(StateExport { text, state })
}
