//! A directory and a process group that end with this process.
//!
//! Destructors cannot promise that: they run neither for a `static` nor on a signal. Nor can
//! `PR_SET_PDEATHSIG`, which fires when the spawning *thread* ends. But the kernel closes a pipe
//! however its owner dies, so two shells wait on a chain of pipes:
//!
//! ```text
//! this process ──▶ reaper: kills the group that it leads ──▶ sweeper: removes the directory
//! ```

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};

// An orphaned group with a stopped member is sent SIGHUP, just when the reaper has work to do.
const REAPER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

// A process that is still dying can add a file under `rm`.
const SWEEPER: &str = r#"trap '' HUP INT TERM; read -r _
for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done"#;

/// All that an isolated command inherits. Proxies, kubeconfigs and credentials are not among them.
const INHERITED: [&str; 4] = ["PATH", "RUST_LOG", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];

pub(crate) struct Sandbox {
    dir: PathBuf,
    group: i32,
    variables: &'static [(&'static str, &'static str)],
    reaper: Child,
    sweeper: Child,
}

impl Sandbox {
    pub fn new_in(parent: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("driftgate-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)
            .with_context(|| format!("failed to make a directory in {}", parent.display()))?;
        let mut reaper = shell(REAPER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let sweeper = shell(SWEEPER)
            .arg(dir.path())
            .stdin(reaper.stdout.take().context("the reaper has no pipe")?)
            .stdout(Stdio::null())
            .spawn()?;
        let group = reaper.id().cast_signed();
        Ok(Self { dir: dir.keep(), group, variables: &[], reaper, sweeper })
    }

    /// Gives every isolated command these variables.
    pub fn with_variables(mut self, variables: &'static [(&'static str, &'static str)]) -> Self {
        self.variables = variables;
        self
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A command that dies with the sandbox, as do its children.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // A background group that reads the terminal is stopped as a whole.
        command.process_group(self.group).stdin(Stdio::null());
        command
    }

    /// As [`Self::command`], but blind to the user's home and settings.
    pub fn isolated(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
        let mut command = self.command(program);
        command.env_clear().envs(inherited).env("HOME", &self.dir).env("TMPDIR", &self.dir);
        command.envs(self.variables.iter().copied());
        command
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the reaper's pipe first, which sets the chain off.
        let _ = self.reaper.wait();
        let _ = self.sweeper.wait();
    }
}

/// In a group of its own, where Ctrl-C does not reach.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "sh"]).process_group(0).stderr(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufRead, BufReader, Read};
    use std::thread;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};

    use super::*;
    use crate::eventually;

    const PARENT_DIR: &str = "TESTBED_PARENT_DIR";

    /// Runs again in a process of its own, to play the parent that is killed.
    #[test]
    fn nothing_outlives_a_killed_parent() {
        if let Some(dir) = env::var_os(PARENT_DIR) {
            return play_parent(dir.as_ref());
        }
        for signal in [Signal::INT, Signal::KILL] {
            let dir = tempfile::tempdir().unwrap();
            let mut parent = Command::new(env::current_exe().unwrap())
                .args(["nothing_outlives_a_killed_parent", "--nocapture"])
                .env(PARENT_DIR, dir.path())
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let mut output = BufReader::new(parent.stdout.take().unwrap());
            assert!(output.by_ref().lines().any(|line| line.unwrap().ends_with("started")));

            kill_process_group(Pid::from_child(&parent), signal).unwrap();
            parent.wait().unwrap();

            // The children inherited this pipe, so it ends only when they all have.
            let drained = thread::spawn(move || io::copy(&mut output, &mut io::sink()));
            eventually("the children to die", || drained.is_finished().then_some(()));
            eventually("the directory to go", || {
                fs::read_dir(&dir).unwrap().next().is_none().then_some(())
            });
        }
    }

    #[expect(clippy::zombie_processes, reason = "the reaper is under test")]
    fn play_parent(dir: &Path) {
        let sandbox = Sandbox::new_in(dir).unwrap();
        let stubborn = "trap '' HUP; sleep 300 & echo started; wait";
        let stopped = sandbox.command("sleep").arg("300").spawn().unwrap();
        kill_process(Pid::from_child(&stopped), Signal::STOP).unwrap();
        sandbox.command("sh").args(["-c", stubborn]).spawn().unwrap();
        io::stdin().read_line(&mut String::new()).unwrap();
        std::mem::forget(sandbox);
    }
}
