//! The signals that come to `run` itself.

use std::io;
use std::sync::Arc;

use nix::sys::signal::Signal;
use nix::unistd::getpid;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::tree;

/// These ask for an end.
pub(super) const CANCELLING: [Signal; 4] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
/// These are the tool's business.
pub(super) const PASSING: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];
/// These would suspend `run`, and its Lease would expire.
const SUSPENDING: [Signal; 2] = [Signal::SIGTSTP, Signal::SIGTTIN];

#[derive(Clone)]
pub struct Interrupts {
    signals: broadcast::Sender<Signal>,
    phase: Arc<Mutex<Phase>>,
    /// As under `nohup`.
    ignores_hangup: bool,
}

#[derive(Default)]
struct Phase {
    first: Option<Signal>,
    stop: CancellationToken,
}

impl Interrupts {
    /// From now on, none of these signals ends or suspends this process.
    pub fn listen() -> io::Result<Self> {
        let (signals, _) = broadcast::channel(64);
        let ignores_hangup = tree::ignores(getpid(), Signal::SIGHUP);
        let interrupts = Self { signals, phase: Arc::default(), ignores_hangup };
        let all = CANCELLING.into_iter().chain(PASSING).chain(SUSPENDING);
        for kind in all.filter(|kind| !interrupts.ignores(*kind)) {
            let (mut stream, interrupts) =
                (signal(SignalKind::from_raw(kind as i32))?, interrupts.clone());
            tokio::spawn(async move {
                while stream.recv().await.is_some() {
                    interrupts.note(kind);
                    // There is a receiver only while a command runs.
                    drop(interrupts.signals.send(kind));
                }
            });
        }
        Ok(interrupts)
    }

    fn ignores(&self, signal: Signal) -> bool {
        signal == Signal::SIGHUP && self.ignores_hangup
    }

    /// Takes note of a signal, whichever way it came.
    pub(super) fn note(&self, signal: Signal) {
        if CANCELLING.contains(&signal) && !self.ignores(signal) {
            let mut phase = self.phase.lock();
            phase.first.get_or_insert(signal);
            phase.stop.cancel();
        }
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Signal> {
        self.signals.subscribe()
    }

    /// The first signal that asked for an end.
    pub fn first(&self) -> Option<Signal> {
        self.phase.lock().first
    }

    /// Is cancelled by that signal.
    pub fn stop(&self) -> CancellationToken {
        self.phase.lock().stop.clone()
    }

    /// Forgets the signals so far. They were meant for the tool, and it takes another to stop the
    /// tidying up.
    pub fn reset(&self) {
        *self.phase.lock() = Phase::default();
    }
}
