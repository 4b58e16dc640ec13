//! Lends the terminal's foreground to the command's group, as a shell does.

use std::fs::File;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, killpg};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

/// Takes the foreground back when it is dropped.
pub(super) struct Terminal {
    file: File,
    group: Pid,
    /// As they were when it was first lent.
    modes: Option<Termios>,
}

impl Terminal {
    /// This process's controlling terminal, if it has one, for lending to `group`.
    pub fn open(group: Pid) -> Option<Self> {
        Some(Self { file: File::open("/dev/tty").ok()?, group, modes: None })
    }

    pub fn is_lent(&self) -> bool {
        tcgetpgrp(&self.file) == Ok(self.group)
    }

    /// Does nothing, and returns false, unless this process is in the foreground.
    pub fn lend(&mut self) -> bool {
        if tcgetpgrp(&self.file) != Ok(getpgrp()) {
            return false;
        }
        self.modes = self.modes.take().or_else(|| tcgetattr(&self.file).ok());
        self.pass_to(self.group)
    }

    pub fn pass_to(&self, group: Pid) -> bool {
        from_the_background(|| tcsetpgrp(&self.file, group)).is_ok()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let Some(modes) = self.modes.as_ref().filter(|_| self.is_lent()) else { return };
        // A tool that is killed leaves the terminal raw.
        let _ = from_the_background(|| tcsetattr(&self.file, SetArg::TCSANOW, modes));
        self.pass_to(getpgrp());
        // A pager in the same pipeline was stopped if it read the terminal meanwhile.
        let _ = killpg(getpgrp(), Signal::SIGCONT);
    }
}

/// A process that touches the terminal from the background is stopped, unless it blocks SIGTTOU.
pub(super) fn from_the_background<T>(act: impl FnOnce() -> T) -> T {
    let before = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = act();
    let _ = before.and_then(|mask| mask.thread_set_mask());
    result
}
