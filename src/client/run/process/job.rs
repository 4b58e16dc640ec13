//! One command, from its start until the last of its processes is gone.

use std::io;
use std::os::unix::process::ExitStatusExt as _;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::broadcast;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::interrupts::CANCELLING;
use super::relay::Relay;
use super::terminal::{Terminal, from_the_background};
use super::tree::{self, MARK, ProcessTree};
use super::{Ending, Supervisor, ToolMonitor, watchdog};

const TICK: Duration = Duration::from_millis(50);
/// How long what a command leaves in its group may go on, such as a `tee` of its output.
const LINGERING: Duration = Duration::from_secs(2);
/// The same after a signal. A wrapper may die of it at once, while its tool saves the state.
const WINDING_DOWN: Duration = Duration::from_mins(1);

/// Whom a forwarded signal goes to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recipients {
    Leader,
    Group,
}

pub(super) struct Job<'a> {
    pub child: Child,
    supervisor: &'a Supervisor,
    recipients: Recipients,
    signals: broadcast::Receiver<Signal>,
    relay: Relay,
    terminal: Option<Terminal>,
    wants_terminal: bool,
    watchdog: Watchdog,
}

/// Kills the group when it is dropped.
struct Watchdog {
    /// Never waited for, so that the group's id cannot become someone else's.
    _process: Child,
    orders: ChildStdin,
    reports: ChildStdout,
    tree: ProcessTree,
}

impl Watchdog {
    async fn start(lease: Duration) -> io::Result<Self> {
        let mark = format!("{:032x}", fastrand::u128(..));
        let mut process = Command::new(std::env::current_exe()?)
            .arg0(watchdog::NAME)
            .args(["watchdog", &format!("{}ms", lease.as_millis()), &mark])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let parts = (pid(&process), process.stdin.take(), process.stdout.take());
        let (Some(group), Some(orders), Some(mut reports)) = parts else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        while reports.read_u8().await? != watchdog::READY {}
        Ok(Self { _process: process, orders, reports, tree: ProcessTree { group, mark } })
    }

    /// A watchdog that is dead or stopped must not hold `run` up.
    async fn tell(&mut self, order: u8) {
        drop(timeout(TICK, self.orders.write_u8(order)).await);
    }

    /// `None` once it is dead.
    async fn next_report(&mut self) -> Option<Signal> {
        Signal::try_from(i32::from(self.reports.read_u8().await.ok()?)).ok()
    }

    fn signal_group(&self, signal: Signal) {
        // It fails only if they are all gone.
        let _ = killpg(self.tree.group, signal);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.signal_group(Signal::SIGKILL);
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Some(Pid::from_raw(child.id()?.try_into().ok()?))
}

impl<'a> Job<'a> {
    /// Without `wants_terminal` it gets the terminal only when it touches it, so that a pager or a
    /// calling script keeps it where they can.
    pub async fn start(
        supervisor: &'a Supervisor,
        mut command: Command,
        recipients: Recipients,
        wants_terminal: bool,
    ) -> io::Result<Self> {
        let signals = supervisor.interrupts.subscribe();
        let watchdog = Watchdog::start(supervisor.lease).await.map_err(|error| {
            io::Error::other(format!("its watchdog process did not start: {error}"))
        })?;
        if supervisor.must_stop() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let ProcessTree { group, mark } = &watchdog.tree;
        let mut terminal = Terminal::open(*group);
        if let Some(terminal) = terminal.as_mut().filter(|_| wants_terminal) {
            terminal.lend();
        }
        let child = command.process_group(group.as_raw()).env(MARK, mark).spawn()?;
        let relay = Relay::default();
        Ok(Self {
            child,
            supervisor,
            recipients,
            signals,
            relay,
            terminal,
            wants_terminal,
            watchdog,
        })
    }

    pub async fn finish(mut self, mut monitor: Option<ToolMonitor<'_>>) -> io::Result<Ending> {
        let leader = pid(&self.child);
        let Supervisor { interrupts, lost, lease, .. } = self.supervisor;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut ended, mut lost_at) = (None::<(ExitStatus, Instant)>, None::<Instant>);
        let mut has_watchdog = true;
        let status = loop {
            tokio::select! {
                biased;
                report = self.watchdog.next_report(), if has_watchdog => match report {
                    Some(signal) => self.on_report(signal),
                    None => has_watchdog = false,
                },
                Ok(signal) = self.signals.recv() => self.on_signal(signal),
                () = lost.cancelled(), if lost_at.is_none() => {
                    lost_at = Some(Instant::now());
                    self.watchdog.tell(watchdog::END).await;
                    self.say("The Lease is lost, so the command is being stopped.");
                }
                status = self.child.wait(), if ended.is_none() => {
                    ended = Some((status?, Instant::now()));
                }
                _ = ticks.tick() => {
                    self.tick().await;
                    if let Some(monitor) = &mut monitor {
                        monitor.look(&self.watchdog.tree);
                    }
                }
            }
            // The watchdog does the same, unless it was killed.
            if lost_at.is_some_and(|at| at.elapsed() > watchdog::grace(*lease)) {
                self.watchdog.signal_group(Signal::SIGKILL);
            }
            if let Some((status, _)) = ended.filter(|(status, at)| self.is_over(*status, *at)) {
                break status;
            }
        };

        // A tool can die of a Ctrl-C before the watchdog has told of it.
        if has_watchdog && kill(self.watchdog.tree.group, watchdog::DISMISS).is_ok() {
            while let Ok(Some(signal)) = timeout(LINGERING, self.watchdog.next_report()).await {
                interrupts.note(signal);
            }
        }
        let ending = Ending { status, cancelled: interrupts.first() };
        if let Some(monitor) = &mut monitor {
            monitor.conclude(&self.watchdog.tree, leader, ending);
        }
        // After a success, what has left the group is a daemon that is meant to stay.
        if !ending.succeeded() {
            self.watchdog.tree.kill_marked();
        }
        Ok(ending)
    }

    /// Whether to wait no longer for the rest of the group of a command that ended `at`.
    fn is_over(&self, status: ExitStatus, at: Instant) -> bool {
        if status.signal() == Some(Signal::SIGKILL as i32) {
            return true;
        }
        // A script's background jobs ignore SIGINT, and would be waited for in vain.
        let is_winding_down = |pid| {
            self.supervisor.interrupts.first().is_some_and(|signal| !tree::ignores(pid, signal))
        };
        let limit = |pid| if is_winding_down(pid) { WINDING_DOWN } else { LINGERING };
        self.watchdog.tree.members().into_iter().all(|pid| at.elapsed() >= limit(pid))
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::SIGTSTP => self.refuse_to_suspend(),
            Signal::SIGTTIN => {}
            _ => self.relay.received(signal, Instant::now()),
        }
    }

    fn on_report(&mut self, signal: Signal) {
        match signal {
            Signal::SIGTSTP => self.refuse_to_suspend(),
            Signal::SIGTTIN | Signal::SIGTTOU => {
                self.wants_terminal = true;
                if self.terminal.as_mut().is_some_and(|it| it.lend() || it.is_lent()) {
                    self.watchdog.signal_group(Signal::SIGCONT);
                } else {
                    self.say("The command waits for the terminal. Bring this job forward with fg.");
                }
            }
            _ => {
                self.supervisor.interrupts.note(signal);
                self.relay.reported(signal, Instant::now());
            }
        }
    }

    fn refuse_to_suspend(&self) {
        self.watchdog.signal_group(Signal::SIGCONT);
        self.say("A run is not suspended, since its Lease would expire. Ctrl-C cancels it.");
    }

    async fn tick(&mut self) {
        self.watchdog.tell(watchdog::ALIVE).await;
        // A shell's `fg` sends no signal to a job that is running.
        if self.wants_terminal && self.terminal.as_mut().is_some_and(Terminal::lend) {
            self.watchdog.signal_group(Signal::SIGCONT);
        }
        let leader = pid(&self.child).filter(|_| self.recipients == Recipients::Leader);
        for signal in self.relay.due(Instant::now(), leader.is_none()) {
            if CANCELLING.contains(&signal) {
                self.watchdog.tell(watchdog::ASKED).await;
            }
            match leader {
                Some(leader) => drop(kill(leader, signal)),
                None => self.watchdog.signal_group(signal),
            }
            // One that waits for the terminal could not act on it.
            self.watchdog.signal_group(Signal::SIGCONT);
        }
    }

    fn say(&self, text: &str) {
        if let Some(reporter) = &self.supervisor.reporter {
            from_the_background(|| reporter.say(text));
        }
    }
}
