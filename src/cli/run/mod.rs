//! `driftgate run`

mod console;
mod tool;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use clap::Args;

pub use self::console::Console;
pub use self::tool::{ToolFlags, command};
use super::{Cluster, Error, Exit, values};
use crate::api::Runner;
use crate::client::requests::{Patience, Purpose, RunLock};
use crate::client::run::{self, Deployment, Interrupts, Origin, Reporter as _, RunOptions};

#[derive(Args)]
#[command(after_help = "It exits with the command's code, or 128 plus the signal that ended it. \
    Otherwise: 2 if the state lags or is locked, and 1 on an error.")]
pub struct Options {
    /// The stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// Correct a state that lags, before the command and after it, and lift a dead run's lock
    #[arg(long)]
    repair: bool,
    /// Go on even if that undoes a fix made under break-glass. Implies --repair
    #[arg(long)]
    revert_break_glass: bool,
    /// If the command fails or is cancelled, put the cluster and the state back
    #[arg(long)]
    rollback_on_failure: bool,
    /// If another run holds the stack, wait for it: for ever, or this long
    #[arg(long, value_name = "DURATION", require_equals = true, value_parser = values::duration)]
    #[expect(clippy::option_option, reason = "it is how clap spells an optional value")]
    wait: Option<Option<Duration>>,
    /// How long this run may be silent before it is taken for dead
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = lease)]
    lease_duration: Duration,
    /// Append what happened, and the status, to this file as Markdown
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    tool: ToolFlags,
    /// The tool's command, as you would run it
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn lease(text: &str) -> Result<Duration, values::ValueError> {
    let is_valid = |it: &Duration| (2..=3600).contains(&it.as_secs()) && it.subsec_nanos() == 0;
    Some(values::duration(text)?)
        .filter(is_valid)
        .ok_or(values::ValueError::OutOfRange("whole seconds, from 2s to 1h"))
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<Exit, Error> {
    let console = Rc::new(Console::new(&options.stack, options.summary.as_deref())?);
    let ended = deploy(cluster, options, &console).await;
    let (code, error) = ended.unwrap_or_else(|error| (1, Some(error)));
    console.finish(code, error.as_ref());
    Ok(Exit::With(code.into()))
}

async fn deploy(
    cluster: &Cluster,
    options: &Options,
    console: &Rc<Console>,
) -> Result<(u8, Option<Error>), Error> {
    let api = cluster.connect().await?;
    let stack = cluster.stack(&api, &options.stack).await?;
    if options.rollback_on_failure && stack.spec.rollback.is_none() {
        return Err(Error::Other(format!(
            "stack {} cannot roll back, so nothing was run. Set `rollback: {{}}` in its spec",
            stack.name
        )));
    }
    let command = tool::command(&options.command);
    let toolkit = options.tool.toolkit(&stack, &command)?;
    let run_options = RunOptions {
        repair: options.repair || options.revert_break_glass,
        revert_break_glass: options.revert_break_glass,
        rollback_on_failure: options.rollback_on_failure,
    };
    let patience = match options.wait {
        Some(limit) => Patience::Until(limit),
        None if options.repair => Patience::ForTheDead,
        None => Patience::None,
    };

    let Origin { commit, link } = Origin::of(|name| std::env::var(name).ok());
    let runner = Runner {
        commit,
        link,
        checking: true,
        release: toolkit.release(),
        ..Runner::here(options.lease_duration)
    };
    let interrupts = listen()?;
    let (namespace, stop) = (&cluster.ledger_namespace, interrupts.stop());
    let waiting = |holder: &str| console.say(&format!("Waiting: {holder}"));
    let opening =
        RunLock::open(&api, namespace, &stack.name, Purpose::Deploy, runner, patience, waiting);
    let Some(run_lock) = stop.run_until_cancelled(opening).await.transpose()? else {
        console.say("The run was cancelled before it began.");
        return Ok((interrupts.first().map_or(1, run::code_of), None));
    };

    let supervisor = console.supervisor(interrupts, &run_lock, options.lease_duration);
    let repairer = options.tool.repairer(&api, &stack, toolkit, supervisor, console);
    let (code, error) = Deployment::new(repairer, run_lock, run_options).carry_out(&command).await;
    Ok((code, error.map(Error::from)))
}

pub fn listen() -> Result<Interrupts, Error> {
    Interrupts::listen().map_err(|error| Error::Other(format!("failed to catch signals: {error}")))
}

#[derive(Args)]
pub struct Watchdog {
    #[arg(value_parser = values::duration)]
    lease: Duration,
    mark: String,
}

impl Watchdog {
    pub fn main(self) -> ExitCode {
        run::watchdog::main(self.lease, self.mark)
    }
}
