//! Whose a lock is. To lift a live tool's would let two of them write one state.

use jiff::{SignedDuration, Timestamp};

use crate::{ledger::DeadRun, stack::Deploy, tools::driver::Lock};

/// Some tools note the time to the second only.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// Where and when a tool ran that is known to be dead, by that machine's clock.
#[derive(Clone)]
pub(super) struct Lifetime {
    pub deploy: Deploy,
    pub host: String,
    pub from: Timestamp,
    pub until: Timestamp,
}

impl From<&DeadRun> for Lifetime {
    fn from(run: &DeadRun) -> Self {
        Self { deploy: run.deploy, host: run.host.clone(), from: run.from, until: run.until }
    }
}

/// The deploy whose dead tool took `lock`, if any.
pub(super) fn owner(lock: &Lock, dead: &[Lifetime]) -> Option<Deploy> {
    let took_it = |tool: &&Lifetime| {
        let from = if lock.taken.subsec_nanosecond() == 0 {
            tool.from.checked_sub(ROUNDING).unwrap_or(tool.from)
        } else {
            tool.from
        };
        lock.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&tool.host))
            && (from..=tool.until).contains(&lock.taken)
    };
    dead.iter().rfind(took_it).map(|tool| tool.deploy)
}

/// `ID, taken on HOST at TIME`
pub(super) fn describe(Lock { id, host, taken, .. }: &Lock) -> String {
    let on = host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    format!("{id}, taken{on} at {taken:.0}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_a_dead_tools_only_if_it_was_taken_where_and_when_that_ran() {
        let at = |millis| Timestamp::from_millisecond(millis).unwrap();
        let (from, until) = (at(10_500), at(20_000));
        let dead = [Lifetime { deploy: Deploy(7), host: "ci-1".into(), from, until }];
        for (host, taken, is_its) in [
            (Some("ci-1"), 15_000, true),
            (None, 15_000, true),
            (Some("ci-1"), 10_000, true),
            (Some("ci-1"), 10_400, false),
            (Some("ci-1"), 9_000, false),
            (Some("ci-1"), 20_001, false),
            (Some("laptop"), 15_000, false),
        ] {
            let lock = Lock {
                id: "x".into(),
                host: host.map(Into::into),
                taken: at(taken),
                holder: crate::tools::driver::Holder::Unnamed,
            };
            assert_eq!(owner(&lock, &dead), is_its.then_some(Deploy(7)), "{lock:?}");
        }
    }
}
