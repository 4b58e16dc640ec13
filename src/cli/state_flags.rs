//! The flags that say where a tool's state is, which `run` and `rollback` share.

use std::path::PathBuf;

use clap::Args;

use crate::client::run::StateOptions;

#[derive(Args)]
#[command(next_help_heading = "State")]
pub struct StateFlags {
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

impl StateFlags {
    pub fn options(&self) -> StateOptions<'_> {
        StateOptions {
            tool_command: self.tool_command.as_deref(),
            state_command: self.state_command.as_deref(),
            providers: &self.provider,
            backup_dir: self.backup_dir.as_deref(),
        }
    }
}
