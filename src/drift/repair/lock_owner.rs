//! Decides whether a lock belongs to a dead run. Lifting a live tool's lock would let two tools
//! write one state.
//!
//! That a lock was taken while a run lived proves nothing. It must name the run or one of its
//! processes, or the run must have seen its tool hold such a lock and die.

use jiff::{SignedDuration, Timestamp};

use crate::api::Deploy;
use crate::ledger::{DeadRun, ToolEnd, ToolProcess};
use crate::object::printable;
use crate::tools::driver::{Holder, Killed, Lock};

/// How often a run notes that its tool is still alive, if the tool shows no other sign of work.
pub const HEARTBEAT: SignedDuration = SignedDuration::from_secs(1);

/// Some tools note the time to the second only.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// What shows that a tool has got its lock, and is not waiting for another's or about to give up.
#[derive(Clone, Copy)]
pub(super) enum Proof {
    /// It has started a provider.
    Provider,
    /// It runs. `helm uninstall` and `helm rollback` heed no lock, and leave theirs after a failed
    /// hook too.
    Life,
}

/// The deploy whose dead tool took `lock`, if that is known.
pub(super) fn owner(lock: &Lock, dead: &[DeadRun], proof: Proof) -> Option<Deploy> {
    dead.iter().rfind(|run| took(run, lock, proof)).map(|run| run.deploy)
}

fn took(run: &DeadRun, lock: &Lock, proof: Proof) -> bool {
    let is_between = |from: Timestamp, until: Timestamp| {
        let slack = if lock.taken.subsec_nanosecond() == 0 { ROUNDING } else { <_>::default() };
        from.duration_since(lock.taken) <= slack && lock.taken <= until
    };
    let is_here = lock.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&run.host));
    let mut tools = run.tools.iter().filter(|_| is_here);
    match &lock.holder {
        Holder::Run(id) => *id == run.id && is_between(run.from, run.until),
        Holder::Process(pid) => tools.any(|tool| {
            tool.pid == *pid && lock.host.is_some() && is_between(tool.started, end_of(tool, run))
        }),
        Holder::Operation(words) => tools.any(|tool| {
            tool.operation == *words
                && held_by(tool, proof).is_some_and(|time| is_between(tool.started, time))
        }),
        Holder::Unnamed => false,
    }
}

/// The latest time at which `tool` can have been running.
fn end_of(tool: &ToolProcess, run: &DeadRun) -> Timestamp {
    if tool.ended.is_some() { tool.seen } else { run.until }
}

/// The processes of a dead run that had got as far as the cluster, and did not end by themselves.
pub(super) fn killed(run: &DeadRun) -> impl Iterator<Item = Killed> {
    let at_work = run.tools.iter().filter(|tool| held_by(tool, Proof::Provider).is_some());
    at_work.map(|tool| Killed {
        operation: tool.operation.clone(),
        life: (tool.started, end_of(tool, run)),
    })
}

/// The time by which `tool` had its lock, if it ever had one and may have left it.
fn held_by(tool: &ToolProcess, proof: Proof) -> Option<Timestamp> {
    match (proof, tool.ended) {
        (Proof::Provider, None | Some(ToolEnd::Abrupt)) => tool.working,
        (Proof::Provider, Some(_)) => None,
        (Proof::Life, Some(_)) => Some(tool.seen),
        (Proof::Life, None) => tool.seen.checked_add(HEARTBEAT).ok(),
    }
}

/// `ID, taken on HOST at TIME`
pub(super) fn describe(Lock { id, host, taken, .. }: &Lock) -> String {
    let on = host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    printable(&format!("{id}, taken{on} at {taken:.0}")).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    /// It started at 12.5 s, had a provider at 14 s, and was killed at 18 s.
    fn tool() -> ToolProcess {
        ToolProcess {
            pid: 42,
            operation: "apply".into(),
            labelled: false,
            started: at(12_500),
            seen: at(18_000),
            working: Some(at(14_000)),
            ended: Some(ToolEnd::Abrupt),
        }
    }

    fn is_its(tools: &[ToolProcess], lock: (&Holder, Option<&str>, i64), proof: Proof) -> bool {
        let (id, host, tools) = ("run-1".into(), "ci-1".into(), tools.to_vec());
        let run = DeadRun {
            deploy: Deploy(7),
            id,
            host,
            from: at(10_500),
            until: at(30_000),
            tools,
            release: None,
        };
        let (holder, host, taken) = (lock.0.clone(), lock.1.map(Into::into), at(lock.2));
        owner(&Lock { id: "x".into(), host, taken, holder }, &[run], proof) == Some(Deploy(7))
    }

    #[test]
    fn a_lock_taken_while_a_run_lived_is_not_its_own_for_that() {
        let others = [Holder::Unnamed, Holder::Run("run-2".into()), Holder::Process(43)];
        for holder in others.into_iter().chain([Holder::Operation("plan".into())]) {
            assert!(!is_its(&[tool()], (&holder, Some("ci-1"), 13_100), Proof::Life), "{holder:?}");
        }
        for holder in [Holder::Process(42), Holder::Operation("apply".into())] {
            assert!(is_its(&[tool()], (&holder, Some("ci-1"), 13_100), Proof::Provider));
            assert!(!is_its(&[], (&holder, Some("ci-1"), 13_100), Proof::Life), "no tool ran");
            assert!(!is_its(&[tool()], (&holder, Some("laptop"), 13_100), Proof::Life));
        }
    }

    #[test]
    fn a_name_counts_only_within_the_life_of_what_it_names() {
        let (run, process) = (Holder::Run("run-1".into()), Holder::Process(42));
        let unfinished = ToolProcess { ended: None, ..tool() };
        for (holder, tool, taken, expected) in [
            (&run, tool(), 11_100, true),
            (&run, tool(), 30_100, false),
            (&process, tool(), 12_000, true),
            (&process, tool(), 12_400, false),
            (&process, tool(), 18_100, false),
            (&process, unfinished, 18_100, true),
        ] {
            let found = is_its(&[tool], (holder, Some("ci-1"), taken), Proof::Provider);
            assert_eq!(found, expected, "{holder:?} at {taken}");
        }
    }

    #[test]
    fn an_operation_counts_only_for_a_tool_that_had_the_lock_and_died() {
        let apply = Holder::Operation("apply".into());
        let ended = |ended| ToolProcess { ended, ..tool() };
        let idle = || ToolProcess { working: None, ..tool() };
        for (what, tool, taken, proof, expected) in [
            ("died with its runner", ended(None), 13_100, Proof::Provider, true),
            ("gave up", ended(Some(ToolEnd::Orderly)), 13_100, Proof::Provider, false),
            ("may have given up", ended(Some(ToolEnd::Unknown)), 13_100, Proof::Provider, false),
            ("failed at a hook", ended(Some(ToolEnd::Orderly)), 13_100, Proof::Life, true),
            ("was killed as it waited", idle(), 13_100, Proof::Provider, false),
            ("came too late", tool(), 12_100, Proof::Provider, false),
            ("was at work before", tool(), 14_100, Proof::Provider, false),
            ("has no providers", idle(), 14_100, Proof::Life, true),
            ("was dead by then", idle(), 18_100, Proof::Life, false),
            ("was last heard of just before", ended(None), 18_900, Proof::Life, true),
            ("was last heard of long before", ended(None), 25_100, Proof::Life, false),
        ] {
            assert_eq!(is_its(&[tool], (&apply, None, taken), proof), expected, "it {what}");
        }
    }
}
