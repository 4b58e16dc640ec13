//! The order of events in `run`: take the stack, check the state, run the tool, check again.

use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt as _;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::host::{RunHost, not_started};
use super::origin::Origin;
use super::process::{Ending, Interrupts, Supervisor, code_of};
use super::state_options::StateOptions;
use super::{LAGGING, RunError, RunReporter, target};
use crate::api::{Runner, Stack};
use crate::client::requests::{RequestError, RunLock, WaitPolicy};
use crate::drift::check::CheckInput;
use crate::drift::repair::{Locks, RepairError, RepairMode, StateRepairer};
use crate::k8s::Api;
use crate::ledger::{DeadRun, ToolProcess};
use crate::rollback::{self, Outcome, RollbackError};
use crate::tools::driver::{Command, DriverError, ReleaseCommand, StateExport};
use crate::tools::release_tool;

pub struct RunOptions<'a> {
    pub repair: bool,
    pub revert_break_glass: bool,
    pub rollback_on_failure: bool,
    /// What to do if another run holds the stack.
    pub wait: WaitPolicy,
    /// How long this run may be silent before it is taken for dead.
    pub lease: Duration,
    pub state: &'a StateOptions,
}

/// Runs `command` as one deploy. An error means that the stack was never taken. Otherwise it
/// returns the exit code, and what went wrong on driftgate's side, if anything.
pub async fn deploy(
    api: &Api,
    stack: &Stack,
    command: &Command,
    options: RunOptions<'_>,
    reporter: Rc<dyn RunReporter>,
) -> Result<(u8, Option<RunError>), RunError> {
    if options.rollback_on_failure && stack.spec.rollback.is_none() {
        return Err(RunError::RollbackOff { stack: stack.name.clone() });
    }
    let tool = &options.state.tool(stack, command)?;
    let Origin { commit, link } = Origin::of(|name| std::env::var(name).ok());
    let release = tool.release();
    let runner = Runner { commit, link, checking: true, release, ..Runner::here(options.lease) };
    let interrupts = Interrupts::listen().map_err(RunError::Signals)?;
    let stop = interrupts.stop();
    let waiting = |holder: &str| reporter.say(&format!("Waiting: {holder}"));
    let opening = RunLock::open(api, stack, None, runner, options.wait, waiting);
    let Some(run_lock) = stop.run_until_cancelled(opening).await.transpose()? else {
        reporter.say("The run was cancelled before it began.");
        return Ok((interrupts.first().map_or(1, code_of), None));
    };

    let supervisor = Supervisor::new(interrupts, &run_lock, options.lease, reporter.clone());
    let (host, reporter) =
        (&RunHost { api, stack, tool, supervisor, cache: <_>::default() }, &*reporter);
    let repairer = host.repairer(options.state, reporter);
    let (ending, must_expire) = (None, false);
    let deployment = Deployment {
        host,
        repairer,
        reporter,
        run_lock,
        options,
        ending,
        must_expire,
        is_undone: false,
    };
    Ok(deployment.carry_out(command).await)
}

struct Deployment<'a> {
    host: &'a RunHost<'a>,
    repairer: StateRepairer<'a>,
    reporter: &'a dyn RunReporter,
    run_lock: RunLock,
    options: RunOptions<'a>,
    /// Set once the tool has ended.
    ending: Option<Ending>,
    /// Whether the run must be left to expire instead of being closed. Only then is a lock that it
    /// left known to be dead, and only then does the server finish its rollback.
    must_expire: bool,
    /// Whether its rollback undid all of the deploy.
    is_undone: bool,
}

impl Deployment<'_> {
    async fn carry_out(mut self, command: &Command) -> (u8, Option<RunError>) {
        let mut result = Box::pin(self.deploy(command)).await;
        let Self { host, reporter, run_lock, options, ending, must_expire, is_undone, .. } = self;
        if host.supervisor.lost.is_cancelled() {
            result = Err(RequestError::Lost.into());
        } else if must_expire {
            reporter.say("The run is left to expire, so that the rest is seen to.");
            if let Err(error) = run_lock.abandon().await {
                result = result.and(Err(error.into()));
            }
        } else if let Err(error) =
            run_lock.close(is_undone || ending.is_some_and(Ending::succeeded)).await
        {
            result = result.and(Err(error.into()));
        }

        let undone = ending.and_then(|it| it.cancelled).filter(|_| options.rollback_on_failure);
        let tool_code = ending.map(Ending::code).filter(|code| *code != 0).or(undone.map(code_of));
        let own_code = match &result {
            Ok(true) => 0,
            Ok(false) => LAGGING,
            Err(RunError::Repair(RepairError::Driver(DriverError::Start { source, program })))
                if command.program == program.as_str() =>
            {
                if source.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
            }
            Err(_) => host.supervisor.interrupts.first().map_or(1, code_of),
        };
        (tool_code.unwrap_or(own_code), result.err())
    }

    /// Returns whether the state is in step.
    async fn deploy(&mut self, command: &Command) -> Result<bool, RunError> {
        let stop = self.host.supervisor.interrupts.stop();
        let marked = self.repairer.tool.with_run_id(command, &self.run_lock.runner().id);
        let (is_ready, earlier) = until(&stop, self.prepare(marked != *command)).await?;
        if !is_ready {
            self.say("The command was not run.");
            return Ok(false);
        }
        let (repairer, deploy) = (&self.repairer, self.run_lock.deploy());
        let kept = earlier.as_ref().filter(|it| !it.text.is_empty());
        if let Some(earlier) = kept.filter(|_| self.host.stack.spec.rollback.is_some()) {
            repairer.keep_for_rollback(deploy, earlier);
        }

        self.say(&format!("Deploy {deploy} of stack {} begins.", self.host.stack.name));
        let (driver, is_wrapper) = (repairer.tool.driver.as_deref(), repairer.tool.is_wrapper);
        // The next check needs the whole ledger, which can be fetched while the tool works.
        let ending = tokio::select! {
            ending = self.host.supervisor.run_attached(&marked, is_wrapper, driver) => ending,
            never = repairer.checker.storage().read_ahead().then(|()| pending()) => never,
        };
        let ending = *self.ending.insert(ending.map_err(not_started(command))?);
        let own = self.as_dead();
        self.host.supervisor.interrupts.reset();
        if ending.succeeded() {
            return until(&self.host.supervisor.interrupts.stop(), self.conclude()).await;
        }
        self.say(&format!("Deploy {deploy} failed: the command {ending}."));
        self.must_expire = driver.is_some() && (is_wrapper || !ending.was_orderly());
        Box::pin(self.recover(own, earlier)).await
    }

    /// This run, as the ledger would have it if it died now.
    fn as_dead(&self) -> DeadRun {
        let (deploy, tools) = (self.run_lock.deploy(), self.run_lock.tools().borrow().clone());
        DeadRun::new(deploy, self.run_lock.runner().clone(), Timestamp::now(), tools)
    }

    /// Returns whether the tool may run, and its state. `is_marked` says whether what the command
    /// leaves will name this run.
    async fn prepare(&mut self, is_marked: bool) -> Result<(bool, Option<StateExport>), RunError> {
        let repairer = &self.repairer;
        let (input, locks) = repairer.read_and_unlock(self.options.repair).await?;
        let mode = match self.options {
            _ if locks == Locks::Held => RepairMode::Locked,
            RunOptions { revert_break_glass: true, .. } => RepairMode::RevertBreakGlass,
            RunOptions { repair: true, .. } => RepairMode::AllOrNothing,
            RunOptions { .. } => RepairMode::ReportOnly,
        };
        let (is_in_step, state) = repairer.reconcile(input, mode, None).await?;
        let is_ready = is_in_step && locks != Locks::Held;
        if is_ready {
            let mut runner = self.run_lock.runner().clone();
            runner.wrapped = repairer.tool.is_wrapper && repairer.tool.driver.is_some();
            if let Some(state) = state.as_ref().filter(|_| self.host.stack.spec.rollback.is_some())
            {
                runner.shared = target::has_siblings(repairer, state).await?;
            }
            let deploys = repairer.tool.release_command().is_some_and(ReleaseCommand::deploys);
            if deploys && runner.release.is_some() && (is_marked || runner.wrapped) {
                let held = state.iter().flat_map(|it| &it.state.resources);
                let latest = held.map(|it| release_tool::history(it).latest).max();
                runner.revision = latest.unwrap_or(0).try_into().ok();
            }
            self.run_lock.begin(runner).await?;
        }
        Ok((is_ready, state))
    }

    async fn conclude(&self) -> Result<bool, RunError> {
        let (repairer, repair) = (&self.repairer, self.options.repair);
        let (input, locks) = if repair {
            repairer.read_and_unlock(true).await?
        } else {
            (repairer.read().await?, Locks::None)
        };
        Ok(repairer.reconcile(input, RepairMode::after_a_change(repair, locks), None).await?.0)
    }

    /// After a tool that failed.
    async fn recover(
        &mut self,
        own: DeadRun,
        earlier: Option<StateExport>,
    ) -> Result<bool, RunError> {
        let RunOptions { repair, rollback_on_failure, .. } = self.options;
        let (stop, seen) = (self.host.supervisor.interrupts.stop(), own.tools.clone());
        self.repairer.failed_run.get_or_init(|| own);
        let mut unlocked = until(&stop, self.unlock()).await;
        let mut rolled_back = Ok(None);
        if rollback_on_failure {
            // The cluster matters most, so a state that cannot be read does not hold it up.
            let (input, locks) = match unlocked {
                Ok((input, locks)) => (Some(input), Ok(locks)),
                Err(error) => (None, Err(error)),
            };
            let is_locked = matches!(locks, Ok(Locks::Held));
            rolled_back = self.roll_back(&seen, is_locked, input, earlier.as_ref()).await;
            let again = async {
                let locks = locks?;
                Ok((self.repairer.read().await?, locks))
            };
            unlocked = until(&stop, again).await;
        }
        if rolled_back.is_err() {
            let (stack, deploy) = (&self.host.stack.name, self.run_lock.deploy());
            self.say(&format!(
                "Deploy {deploy} is not rolled back yet. To do that: driftgate rollback --stack \
                 {stack} --deploy {deploy}"
            ));
            let rollback = self.host.stack.spec.rollback.as_ref();
            self.must_expire |= rollback.is_some_and(|it| it.service_account.is_some());
        }
        let rolled_back = rolled_back?;
        self.is_undone = rolled_back == Some(true);

        let settled = async {
            let (mut input, locks) = unlocked?;
            let is_undoing = repair && !rollback_on_failure && locks != Locks::Held;
            if is_undoing && self.repairer.tool.release_command().is_some() {
                let run = &self.run_lock.runner().id;
                Box::pin(self.repairer.undo_failed_upgrade(earlier.as_ref(), run)).await?;
                input = self.repairer.read().await?;
            }
            let mode = RepairMode::after_a_change(repair || rollback_on_failure, locks);
            let earlier = earlier.as_ref().filter(|it| rollback_on_failure && !it.text.is_empty());
            Ok(self.repairer.reconcile(input, mode, earlier).await?)
        };
        let settled = until(&stop, settled).await;
        if let Some(is_complete) = rolled_back {
            let (deploy, how) = (self.run_lock.deploy(), if is_complete { "" } else { " in part" });
            self.say(&format!("Deploy {deploy} was rolled back{how}. {}", Outcome::WARNING));
        }
        Ok(settled?.0)
    }

    async fn unlock(&mut self) -> Result<(CheckInput, Locks), RunError> {
        let unlocked = self.repairer.read_and_unlock(true).await?;
        self.must_expire = false;
        Ok(unlocked)
    }

    /// Returns whether all was undone, or `None` if nothing was to be. `seen` are the command's
    /// processes of the tool.
    async fn roll_back(
        &mut self,
        seen: &[ToolProcess],
        is_locked: bool,
        input: Option<CheckInput>,
        earlier: Option<&StateExport>,
    ) -> Result<Option<bool>, RunError> {
        let RunHost { api, stack, supervisor, .. } = self.host;
        let run = self.repairer.checker.ledger().await?.summary.run;
        if run.is_some_and(|run| !run.wrote) {
            self.say("It changed nothing, so there is nothing to roll back.");
            return Ok(None);
        }
        let deploy = self.run_lock.deploy();
        if !rollback::may_have_written(stack, self.run_lock.runner(), seen) {
            let error = RollbackError::NeverRan { stack: stack.name.clone(), deploy };
            self.say(&format!("Nothing is rolled back: {error}."));
            return Ok(None);
        }
        if is_locked {
            self.say(&format!(
                "Nothing is rolled back while the state is locked, since the changes may be its \
                 holder's. To see them: driftgate rollback --stack {} --deploy {deploy} --dry-run",
                stack.name
            ));
            return Ok(None);
        }
        let target = input.and_then(|it| target::find(&self.repairer, it, deploy, earlier));
        self.repairer.host.ensure_uninterrupted()?;
        self.run_lock.roll_back().await?;
        let options = rollback::Options { target, seen: seen.to_vec(), include: Vec::new() };
        let plan = match Box::pin(super::rollback::plan(api, stack, deploy, &options)).await {
            Err(
                error @ (RollbackError::Shared { .. } | RollbackError::ConcurrentWriter { .. }),
            ) => {
                self.say(&format!("Nothing is rolled back: {error}."));
                return Ok(None);
            }
            plan => plan?,
        };
        self.reporter.plan(&plan);

        let stop = supervisor.interrupts.stop();
        let outcome = Box::pin(plan.carry_out_while_held(api, &stop, &supervisor.lost)).await;
        self.reporter.outcome(&outcome);
        if outcome.interrupted {
            return Err(DriverError::Interrupted.into());
        }
        Ok(Some(outcome.is_complete()))
    }

    fn say(&self, text: &str) {
        self.reporter.say(text);
    }
}

/// Gives up waiting for the cluster when a signal comes. A driver's command blocks, so it is not
/// dropped here: it receives the signal itself.
async fn until<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, RunError>>,
) -> Result<T, RunError> {
    stop.run_until_cancelled(Box::pin(work)).await.ok_or(DriverError::Interrupted)?
}
