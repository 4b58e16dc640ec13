//! The process that leads a command's group. It is this program, started by `run`.
//!
//! It writes the number of each signal that it gets to its standard output. It ends the group if
//! `run` says so on its standard input, falls silent, or dies, which closes the pipe.

use std::io::{self, Read as _, Write as _};
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid};

use super::interrupts::{CANCELLING, PASSING};
use super::terminal::Terminal;
use super::tree::ProcessTree;

/// From the watchdog: no signal can kill it by accident any more.
pub(super) const READY: u8 = 0;
/// From `run`: it is alive.
pub(super) const ALIVE: u8 = b'.';
/// From `run`: the command has been asked to stop, and must not be asked again.
pub(super) const ASKED: u8 = b'a';
/// From `run`: the Lease is lost.
pub(super) const END: u8 = b'e';
/// Sent to the watchdog alone. Pending signals are taken lowest first, so by this one it has
/// reported all that came earlier.
pub(super) const DISMISS: Signal = Signal::SIGPROF;

/// Its name in `ps`. `pkill driftgate` must not pass for a signal to the whole group.
pub(super) const NAME: &str = "run-watchdog";

/// The least silence that is taken for more than a busy machine.
const SILENCE: Duration = Duration::from_secs(5);

enum Event {
    Told(u8),
    Signalled(Signal),
}

/// How long a command has between the interrupt and the kill. A third of the Lease is left then.
pub(super) fn grace(lease: Duration) -> Duration {
    lease / 4
}

/// Must be called before any thread is started, since each inherits the mask that it sets.
pub fn main(lease: Duration, mark: String) -> ExitCode {
    let stops = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
    let signals: SigSet =
        CANCELLING.into_iter().chain(PASSING).chain(stops).chain([DISMISS]).collect();
    // It would otherwise kill the group of whoever ran it by hand.
    if getpgrp() != getpid() || signals.thread_block().is_err() {
        return ExitCode::FAILURE;
    }
    drop(fs::write("/proc/self/comm", NAME));
    let (tree, home) = (ProcessTree { group: getpid(), mark }, getpgid(Some(getppid())).ok());
    let (sender, events) = mpsc::channel();
    listen(signals, sender);
    report(READY);

    let (mut was_asked, mut deadline) = (false, None::<Instant>);
    loop {
        let timeout = match deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => SILENCE.max(lease / 3),
        };
        match events.recv_timeout(timeout) {
            Ok(Event::Signalled(DISMISS)) => return ExitCode::SUCCESS,
            Ok(Event::Signalled(signal)) => {
                was_asked |= CANCELLING.contains(&signal);
                report(signal as u8);
            }
            Ok(Event::Told(ALIVE)) => {}
            Ok(Event::Told(ASKED)) => was_asked = true,
            Ok(Event::Told(_)) | Err(_) if deadline.is_none() => {
                deadline = Some(Instant::now() + grace(lease));
                if !was_asked {
                    let _ = killpg(tree.group, Signal::SIGINT);
                }
                let _ = killpg(tree.group, Signal::SIGCONT);
            }
            Ok(Event::Told(_)) => {}
            Err(_) => return end(&tree, home),
        }
    }
}

fn listen(signals: SigSet, events: Sender<Event>) {
    let told = events.clone();
    thread::spawn(move || {
        let bytes = io::stdin().lock().bytes().map_while(Result::ok);
        bytes.chain([END]).try_for_each(|byte| told.send(Event::Told(byte)))
    });
    thread::spawn(move || {
        while signals.wait().is_ok_and(|signal| events.send(Event::Signalled(signal)).is_ok()) {}
    });
}

/// It fails only if `run` is dead, which the other pipe tells.
fn report(byte: u8) {
    let mut out = io::stdout();
    drop(out.write_all(&[byte]).and_then(|()| out.flush()));
}

/// `home` is the group that `run` was in. A script there would be left without its terminal.
fn end(tree: &ProcessTree, home: Option<Pid>) -> ExitCode {
    tree.kill_marked();
    let is_orphaned = getpgid(Some(getppid())).ok() != home;
    let terminal = Terminal::open(tree.group).filter(|it| is_orphaned && it.is_lent());
    if let Some((terminal, home)) = terminal.zip(home) {
        terminal.pass_to(home);
    }
    let _ = killpg(tree.group, Signal::SIGKILL);
    ExitCode::FAILURE
}
