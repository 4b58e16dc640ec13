//! The real tools under `driftgate run`, with nobody there to help them.

mod helm;
mod helm_lag;
mod helm_release;
mod helm_repair;
mod helm_scope;
mod histories;
mod kills;
mod neighbours;
mod opentofu;
mod opentofu_kills;
mod opentofu_rollback;
mod opentofu_state;
mod opentofu_steps;
mod pulumi_real;
mod pulumi_real_commands;
mod pulumi_real_histories;
mod pulumi_real_neighbours;
mod pulumi_real_releases;
mod pulumi_real_rollback;
mod terraform_histories;
mod terraform_kubectl;
mod terraform_locks;
mod terraform_neighbours;
mod terraform_releases;
mod terraform_stuck;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use testbed::{Outcome, eventually, wait_for};

use crate::world::{RUN_LEASE, Stage};

/// `driftgate run FLAGS -- TOOL` as the deployer, in the tool's directory and environment.
fn run_command(stage: &Stage, flags: &[&str], tool: &Command) -> Command {
    around_tool("run", stage, flags, tool)
}

fn around_tool(verb: &str, stage: &Stage, flags: &[&str], tool: &Command) -> Command {
    let mut command = stage.world.deployer.command(env!("CARGO_BIN_EXE_driftgate"));
    command.args([verb, "--stack", &stage.name]).args(flags);
    command.arg("--").arg(tool.get_program()).args(tool.get_args());
    command.envs(tool.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(dir) = tool.get_current_dir() {
        command.current_dir(dir);
    }
    command
}

/// Runs the tool under `run` to its end.
fn run(stage: &Stage, flags: &[&str], tool: &Command) -> Outcome {
    Outcome::of(&mut run_command(stage, flags, tool), "")
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Tool,
    Run,
}

/// A `run` in the background. It is killed when dropped.
struct Running {
    child: Child,
    /// The tool's arguments, as `/proc` has them in its command line.
    args: Vec<u8>,
    log: PathBuf,
}

impl Running {
    fn start(stage: &Stage, flags: &[&str], tool: &Command) -> Self {
        let log = stage.world.cluster.scratch_dir().unwrap().join("run.log");
        let file = File::create(&log).unwrap();
        let mut command = run_command(stage, &[&[RUN_LEASE], flags].concat(), tool);
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let args = tool.get_args().flat_map(|arg| [arg.as_encoded_bytes(), b"\0"].concat());
        Self { child, args: args.collect(), log }
    }

    /// All that it and its tool have printed.
    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// The tool's process id, while it runs. A zombie has no command line.
    fn tool(&self) -> Option<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).ok()?.flatten();
        let children: String =
            threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
        let own = fs::canonicalize(env!("CARGO_BIN_EXE_driftgate")).ok();
        let is_own = |pid: &str| fs::read_link(format!("/proc/{pid}/exe")).ok() == own;
        let is_tool = |pid: &&str| {
            let has_args = |line: Vec<u8>| line.windows(self.args.len()).any(|it| it == self.args);
            fs::read(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|line| has_args(line) && !is_own(pid))
        };
        children.split_whitespace().find(is_tool).map(str::to_owned)
    }

    /// Waits until the stack's ledger holds `count` changes in all.
    #[track_caller]
    fn await_changes(&mut self, stage: &Stage, count: usize) {
        eventually("the tool to write", || {
            assert!(!self.has_ended(), "the run ended early:\n{}", self.output());
            (stage.committed().len() >= count).then_some(())
        });
    }

    /// Sends a signal such as `KILL` to one process, and says whether the tool was still running.
    fn signal(&mut self, victim: Victim, signal: &str) -> bool {
        let Some(tool) = (!self.has_ended()).then(|| self.tool()).flatten() else { return false };
        let pid = if victim == Victim::Tool { tool } else { self.child.id().to_string() };
        let kill = format!("kill -s {signal} {pid}");
        Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success()
    }

    /// How it ended, and its [`Self::output`].
    #[track_caller]
    fn wait(mut self) -> (ExitStatus, String) {
        let ended =
            wait_for("the run to end", Duration::from_mins(5), || Ok(self.child.try_wait()?));
        (ended.unwrap_or_else(|error| panic!("{error}:\n{}", self.output())), self.output())
    }

    /// Kills both at once. A `run` that is killed alone has its tool interrupted, which leaves no lock.
    #[track_caller]
    fn lose_the_machine(mut self) {
        assert!(self.signal(Victim::Run, "STOP") && self.signal(Victim::Tool, "KILL"));
    }

    /// Kills `victim` in the middle of the deploy, and returns the output once `run` has ended.
    #[track_caller]
    fn kill(mut self, victim: Victim) -> String {
        assert!(self.signal(victim, "KILL"), "the tool had ended:\n{}", self.output());
        let (status, output) = self.wait();
        assert!(!status.success(), "{output}");
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
