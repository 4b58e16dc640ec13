//! A server that runs in the background and logs to a file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait::{TIMEOUT, wait_for};

/// Killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Appends to `log`, so that the file tells the whole story across restarts.
    pub fn spawn(name: &str, command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("failed to start {name}"))?;
        Ok(Self { name: name.to_owned(), child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for `ready`, but no longer than the process lives.
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> bool) -> Result<()> {
        let waited = wait_for("readiness", TIMEOUT * 2, || {
            if let Some(status) = self.child.try_wait()? {
                bail!("it ended with {status}");
            }
            Ok(ready().then_some(()))
        });
        waited.map_err(|error| {
            let log = tail(&self.log);
            anyhow!("failed to start {}: {error}. Its log ends:\n{log}", self.name)
        })
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once the process is reaped, its id may be someone else's.
        if let Some(status) = self.child.try_wait()? {
            bail!("{} has already ended with {status}", self.name);
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        let what = format!("{} to exit", self.name);
        wait_for(&what, TIMEOUT, || Ok(self.child.try_wait()?))
    }

    pub fn kill(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The last lines of a log file.
pub(crate) fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<_> = text.lines().rev().take(25).collect();
    lines.reverse();
    lines.join("\n")
}
