//! `driftgate rollback`

pub mod text;

use std::ffi::OsString;
use std::io::{self, IsTerminal as _, Write as _};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::output::{self, Format};
use super::run::{Console, ToolFlags, command, lease, listen};
use super::{Cluster, Error, Exit, values};
use crate::api::{Deploy, Runner, Stack};
use crate::client::requests::{Patience, Purpose, RunLock};
use crate::client::run::{Reporter as _, Supervisor, plan_rollback};
use crate::rollback::{self, Aim, Hazard, Outcome, Plan, RollbackError};
use crate::tools::driver::StateExport;
use crate::tools::{self, ToolCommand};

#[derive(Args)]
pub struct Options {
    /// The stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// The deploy to undo, as `driftgate log` numbers it
    #[arg(long, value_name = "NUMBER")]
    deploy: u64,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Also take the steps that may lose data, or run something twice
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    include: Vec<Hazard>,
    /// Also undo what was written for other releases or states while the deploy's run was open
    #[arg(long)]
    everything: bool,
    /// How long the stack stays held if this command dies
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = lease)]
    lease_duration: Duration,
    /// How to print the plan and the outcome
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The state from before the deploy. By default, the copy that its `run` kept on this machine
    #[arg(long, value_name = "FILE", requires = "command")]
    earlier_state: Option<PathBuf>,
    #[command(flatten)]
    tool: ToolFlags,
    /// The tool's command, as `run` takes it, to have the state that it names repaired. It is not run
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<Exit, Error> {
    let api = cluster.connect().await?;
    let stack = cluster.stack(&api, &options.stack).await?;
    let (namespace, deploy) = (&cluster.ledger_namespace, Deploy(options.deploy));
    let repair = options.repair(&stack)?;
    let console = Rc::new(Console::new(&stack.name, None)?);
    let release = repair.as_ref().and_then(|(toolkit, _)| toolkit.release());
    let aim = if options.everything {
        Aim::Everything
    } else {
        release.map_or(Aim::Unknown, Aim::Release)
    };
    let mut scope = rollback::Options { include: options.include.clone(), aim, seen: Vec::new() };

    let (mut plan, mut listening) = (plan_rollback(&api, &stack, deploy, &scope).await, None);
    if let (Err(RollbackError::Shared { .. }), Some((_, earlier))) = (&plan, &repair) {
        let toolkit = options.tool.toolkit(&stack, &command(&options.command))?;
        let supervisor = Supervisor::for_reading(listen()?, options.lease_duration);
        let repairer = options.tool.repairer(&api, &stack, toolkit, supervisor, &console);
        scope.aim = repairer.aim(deploy, earlier.as_ref()).await?;
        listening = Some(repairer.supervisor.interrupts);
        plan = plan_rollback(&api, &stack, deploy, &scope).await;
    }
    let mut plan = plan?;
    options.show(&plan)?;
    if options.dry_run {
        if options.output == Format::Json {
            output::print_json(&json!({"plan": plan, "outcome": null}))?;
        }
        return Ok(Exit::Done);
    }
    if plan.steps.is_empty() && repair.is_none() {
        return options.conclude(&plan, &plan.carry_out(&api, &CancellationToken::new()).await);
    }
    options.confirm(&plan)?;

    let purpose = Purpose::Rollback(deploy);
    let runner = Runner { release: plan.release.clone(), ..Runner::here(options.lease_duration) };
    let mut has_waited = false;
    let waiting = |holder: &str| {
        has_waited = true;
        console.say(&format!("Waiting: {holder}"));
    };
    let run_lock =
        RunLock::open(&api, namespace, &stack.name, purpose, runner, Patience::ForTheDead, waiting)
            .await?;
    let undoing = async {
        // Whoever held the stack may have done some of the work, or made more.
        if has_waited {
            plan = plan_rollback(&api, &stack, deploy, &scope).await?;
            options.show(&plan)?;
            options.confirm(&plan)?;
        }
        let interrupts = listening.map_or_else(listen, Ok)?;
        let outcome = plan.carry_out_while_held(&api, &interrupts.stop(), &run_lock.lost()).await;
        let exit = options.conclude(&plan, &outcome);
        let Some((toolkit, earlier)) = repair.filter(|_| !outcome.interrupted) else {
            if !outcome.done.is_empty() && tools::of(&stack).keeps_state() {
                output::note(&advice(cluster, &stack, deploy));
            }
            return exit;
        };
        let supervisor = console.supervisor(interrupts, &run_lock, options.lease_duration);
        let repairer = options.tool.repairer(&api, &stack, toolkit, supervisor, &console);
        if repairer.repair_forward(earlier.as_ref()).await? {
            exit
        } else {
            exit.and(Ok(Exit::Lagging))
        }
    };
    let exit = undoing.await;
    let closed = run_lock.close(matches!(exit, Ok(Exit::Done))).await;
    exit.and_then(|exit| Ok(closed.map(|()| exit)?))
}

impl Options {
    /// What the state's repair needs, if it is asked for. A mistake in it must show before any write.
    fn repair(&self, stack: &Stack) -> Result<Option<(ToolCommand, Option<StateExport>)>, Error> {
        if self.command.is_empty() {
            return Ok(None);
        }
        let (deploy, file) = (Deploy(self.deploy), self.earlier_state.as_deref());
        let toolkit = self.tool.toolkit(stack, &command(&self.command))?;
        Ok(Some((toolkit, self.tool.earlier_state(stack, deploy, file)?)))
    }

    fn show(&self, plan: &Plan) -> io::Result<()> {
        match self.output {
            Format::Text => output::print(&text::plan(plan)),
            Format::Json if self.yes || self.dry_run => Ok(()),
            Format::Json => anstream::stderr().write_all(text::plan(plan).as_bytes()),
        }
    }

    fn confirm(&self, plan: &Plan) -> Result<(), Error> {
        if self.yes || plan.steps.is_empty() {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            let message =
                "nothing was changed: there is no terminal to ask at. To go ahead, add --yes";
            return Err(Error::Other(message.to_owned()));
        }
        let agrees = output::confirm("Roll it back?")?;
        agrees.then_some(()).ok_or_else(|| Error::Other("nothing was changed".to_owned()))
    }

    fn conclude(&self, plan: &Plan, outcome: &Outcome) -> Result<Exit, Error> {
        match self.output {
            Format::Json => output::print_json(&json!({"plan": plan, "outcome": outcome})),
            // The plan has said all there is to say.
            Format::Text if plan.steps.is_empty() => Ok(()),
            Format::Text => output::print(&format!("\n{}", text::outcome(outcome))),
        }?;
        if outcome.is_unfinished() {
            return Err(Error::Other(
                "the rollback is not finished; it is safe to run again".into(),
            ));
        }
        Ok(if outcome.is_complete() { Exit::Done } else { Exit::Lagging })
    }
}

fn advice(cluster: &Cluster, stack: &Stack, deploy: Deploy) -> String {
    format!(
        "The tool's state still has deploy {deploy}. To repair it, with your deploy command as CMD, \
         which is not run: {} --deploy {deploy} -- CMD",
        cluster.command("rollback", &stack.name)
    )
}
