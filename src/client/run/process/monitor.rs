//! Watches a command's processes for the tool, and records the evidence that a lock is the tool's.

use std::collections::{HashMap, HashSet};
use std::iter;

use jiff::Timestamp;
use nix::unistd::Pid;
use tokio::sync::watch;

use super::Ending;
use super::tree::{ProcessTree, command_of, parent_of, processes};
use crate::drift::repair::HEARTBEAT;
use crate::ledger::{ToolEnd, ToolProcess};
use crate::tools::driver::Driver;
use crate::tools::{self, Plugin};

pub struct ToolMonitor<'a> {
    driver: &'a dyn Driver,
    log: &'a watch::Sender<Vec<ToolProcess>>,
    /// A process that the next look finds was not yet the tool at this time.
    looked: Timestamp,
    /// Whether each process of the machine belongs to the command.
    in_tree: HashMap<Pid, bool>,
    tools: Vec<Watched>,
}

struct Watched {
    pid: Pid,
    process: ToolProcess,
    /// Those that were alive at the last look.
    providers: HashMap<Pid, Plugin>,
}

impl<'a> ToolMonitor<'a> {
    /// To be made before the command starts.
    pub fn new(driver: &'a dyn Driver, log: &'a watch::Sender<Vec<ToolProcess>>) -> Self {
        Self { driver, log, looked: Timestamp::now(), in_tree: HashMap::new(), tools: Vec::new() }
    }

    pub(super) fn look(&mut self, tree: &ProcessTree) {
        let began = Timestamp::now();
        let is_in_tree = |pid| self.in_tree.get(&pid).copied().unwrap_or_else(|| tree.has(pid));
        self.in_tree =
            processes().into_iter().flatten().map(|pid| (pid, is_in_tree(pid))).collect();
        let members = self.in_tree.iter().filter(|(_, is_in_tree)| **is_in_tree);
        let members: HashMap<_, _> =
            members.filter_map(|(pid, _)| Some((*pid, command_of(*pid)?))).collect();
        let now = Timestamp::now();

        for tool in self.running() {
            if !members.contains_key(&tool.pid) {
                tool.mark_as_gone(now);
            }
        }
        let mut known: HashSet<_> = self.running().map(|tool| tool.pid).collect();
        for (pid, command) in &members {
            if let Some(operation) = self.driver.operation(command).filter(|_| known.insert(*pid)) {
                let is_labelled = self.driver.has_run_id(command);
                self.tools.push(Watched::new(*pid, operation, is_labelled, self.looked));
            }
        }
        let plugin = |(pid, command): (&Pid, _)| Some((*pid, tools::plugin_of(command)?));
        let providers: Vec<_> = members.iter().filter_map(plugin).collect();
        for tool in self.running() {
            let descends_from_it = |pid| {
                iter::successors(parent_of(pid), |pid| parent_of(*pid))
                    .take_while(|ancestor| members.contains_key(ancestor))
                    .any(|ancestor| ancestor == tool.pid)
            };
            let its = providers
                .iter()
                .filter(|(pid, _)| tool.providers.contains_key(pid) || descends_from_it(*pid));
            tool.note_providers(its.copied().collect(), now);
        }
        self.looked = began;
        self.publish();
    }

    /// The command, whose process was `leader`, has ended. What is left of it is about to be killed.
    pub(super) fn conclude(&mut self, tree: &ProcessTree, leader: Option<Pid>, ending: Ending) {
        self.look(tree);
        let now = Timestamp::now();
        for tool in self.running() {
            (tool.process.seen, tool.process.ended) = (now, Some(ToolEnd::Abrupt));
        }
        if let Some(tool) = self.tools.iter_mut().find(|tool| Some(tool.pid) == leader) {
            let end = if ending.was_orderly() { ToolEnd::Orderly } else { ToolEnd::Abrupt };
            tool.process.ended = Some(end);
        }
        // This is how a shell says that a signal ended its last command.
        if ending.status.code().is_some_and(|code| (129..160).contains(&code)) {
            let last = self.tools.iter().map(|tool| tool.process.seen).max();
            for tool in self.tools.iter_mut().filter(|tool| Some(tool.process.seen) == last) {
                tool.process.ended = Some(ToolEnd::Abrupt);
            }
        }
        self.publish();
    }

    fn running(&mut self) -> impl Iterator<Item = &mut Watched> {
        self.tools.iter_mut().filter(|tool| tool.process.ended.is_none())
    }

    /// Puts this command's processes in the log, after those of the run's earlier commands.
    fn publish(&mut self) {
        let is_same = |a: &ToolProcess, b: &ToolProcess| (a.pid, a.started) == (b.pid, b.started);
        self.log.send_if_modified(|log| {
            let mut next = log.clone();
            next.retain(|noted| !self.tools.iter().any(|tool| is_same(noted, &tool.process)));
            next.extend(self.tools.iter().map(|tool| tool.process.clone()));
            ToolProcess::truncate_list(&mut next);
            std::mem::replace(log, next) != *log
        });
    }
}

impl Watched {
    fn new(pid: Pid, operation: String, labelled: bool, started: Timestamp) -> Self {
        let process = ToolProcess {
            pid: pid.as_raw().unsigned_abs(),
            operation,
            labelled,
            started,
            seen: Timestamp::now(),
            working: None,
            ended: None,
        };
        Self { pid, process, providers: HashMap::new() }
    }

    fn note_providers(&mut self, providers: HashMap<Pid, Plugin>, now: Timestamp) {
        let process = &mut self.process;
        let is_news = providers.iter().any(|(pid, plugin)| {
            if plugin.runs_only_under_lock {
                process.working.is_none()
            } else {
                !self.providers.contains_key(pid)
            }
        });
        if is_news {
            (process.working, process.seen) = (Some(now), now);
        } else if process.working.is_none() && now.duration_since(process.seen) >= HEARTBEAT {
            process.seen = now;
        }
        self.providers = providers;
    }

    /// Only its parent learns how it ended. But a tool that ends in order stops its providers first.
    fn mark_as_gone(&mut self, now: Timestamp) {
        let mut providers = self.providers.iter();
        let was_at_work =
            providers.any(|(pid, it)| it.dies_with_tool || command_of(*pid).is_some());
        let end = if was_at_work { ToolEnd::Abrupt } else { ToolEnd::Unknown };
        (self.process.seen, self.process.ended) = (now, Some(end));
    }
}

/// A live process of this machine, whoever started it, that is doing `operation` to the state.
pub(in crate::client::run) fn doing(driver: &dyn Driver, operation: &str) -> Option<Pid> {
    processes()?.find(|pid| {
        command_of(*pid).and_then(|it| driver.operation(&it)).is_some_and(|it| it == operation)
    })
}
