//! Compares the ledger with what really happened.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::iter::Sum;

use futures::FutureExt as _;

use super::world::{Facts, World, Write, value};
use crate::api::{Operation, Seq};
use crate::examples::{key, path};
use crate::ledger::{
    Intent, Journal, LedgerView, Outcome, Record, Settlement, verify, {self},
};
use crate::object::Uid;

/// How often each interesting case came up.
#[derive(Debug, Default)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Tally {
    pub const CASES: [&str; 13] = [
        "committed",
        "aborted",
        "unknown",
        "twins",
        "observed",
        "in a gap",
        "lagging",
        "conflict",
        "lost reply",
        "late write",
        "crash",
        "stale watcher",
        "retention",
    ];
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        for (case, count) in tallies.flat_map(|tally| tally.0) {
            *total.0.entry(case).or_default() += count;
        }
        total
    }
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

/// The complete log, sorted out.
#[derive(Default)]
struct Log {
    intents: BTreeMap<Seq, Intent>,
    settlements: BTreeMap<Seq, Settlement>,
    observed: Vec<ledger::Write>,
    /// The versions that a watcher saw one by one, and recorded.
    watched: BTreeSet<u64>,
    /// The latest version that a comparison covers which came after a recorded gap.
    compared: u64,
    /// The `user` of the acknowledgement in force.
    acknowledged: Option<String>,
    fold: LedgerView,
}

impl Log {
    fn read(lines: &[String]) -> Result<Self, String> {
        let (mut log, mut batches, mut is_in_gap) = (Self::default(), HashSet::new(), false);
        for record in lines.iter().map(|line| Record::parse(line).unwrap().unwrap()) {
            ensure!(
                record.seq().is_none_or(|seq| seq == log.fold.summary.seq.next()),
                "seqs do not count up at {record:?}"
            );
            log.fold.apply(record.clone());
            match record {
                Record::Batch(id) => {
                    ensure!(batches.insert(id), "a batch was stored twice");
                }
                Record::Intent(intent) => drop(log.intents.insert(intent.write.seq, *intent)),
                Record::Settled(settled) => {
                    let seq = settled.seq;
                    ensure!(
                        log.settlements.insert(seq, settled).is_none(),
                        "intent {seq} was settled twice"
                    );
                }
                Record::Observed(write) => log.observed.push(*write),
                Record::Gap(_) => is_in_gap = true,
                Record::Acknowledged(ack) => log.acknowledged = Some(ack.user),
                Record::Baseline(mark) => match *mark
                    .scope
                    .split(' ')
                    .skip(1)
                    .map(|n| n.parse().unwrap())
                    .collect::<Vec<u64>>()
                {
                    [from, to] => log.watched.extend(from + 1..=to),
                    [listed] if std::mem::take(&mut is_in_gap) => log.compared = listed,
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(log)
    }

    fn outcome(&self, seq: Seq) -> Outcome {
        self.settlements.get(&seq).map_or(Outcome::Pending, |settled| settled.outcome)
    }

    /// The committed intents that describe a write.
    fn commits_of<'a>(&'a self, write: &'a Write) -> impl Iterator<Item = &'a Intent> {
        self.intents
            .values()
            .filter(|i| self.outcome(i.write.seq) == Outcome::Committed && describes(i, write))
    }
}

/// A write is known by its effect. Any delete of an object has the same.
fn describes(intent: &Intent, write: &Write) -> bool {
    let base = write.old.as_ref().map(|old| old.version).unwrap_or_default();
    intent.write.object.uid == write.object().id.uid
        && intent.write.operation == write.operation()
        && write.new.as_ref().is_none_or(|new| {
            intent.evidence.base == base && intent.evidence.left == Some(key().digest(&new.content))
        })
}

pub fn check(world: &World) -> Result<Tally, String> {
    let mut facts = world.facts();
    let log = Log::read(&facts.log)?;
    for (version, write) in (1..).zip(facts.landed.clone()) {
        if write.is_change() {
            let case = has_one_entry_or_lies_in_a_gap(&log, version, &write)
                .map_err(|e| format!("version {version} {e}"))?;
            facts.count(case);
        }
    }
    nothing_is_made_up(&log, &facts)?;
    for settled in log.settlements.values() {
        match settled.outcome {
            Outcome::Aborted => facts.count("aborted"),
            Outcome::Unknown => facts.count("unknown"),
            _ if !settled.also_by.is_empty() => facts.count("twins"),
            _ => {}
        }
    }

    let unreadable = |error| format!("the ledger cannot be read: {error}");
    let report = verify(&world.memory).now_or_never().unwrap().map_err(unreadable)?;
    ensure!(report.intact && report.strays.is_empty(), "the chain is broken: {report:?}");
    let reopened =
        Journal::read(world.memory.clone()).now_or_never().unwrap().map_err(unreadable)?;
    no_lag_is_forgotten(&log, &reopened.state().read(), &mut facts)?;
    Ok(Tally(facts.counts.clone()))
}

fn has_one_entry_or_lies_in_a_gap(
    log: &Log,
    version: u64,
    write: &Write,
) -> Result<&'static str, String> {
    let commits: Vec<_> = log.commits_of(write).collect();
    let is_of_it = |entry: &&ledger::Write| {
        let after = entry
            .changes
            .iter()
            .find(|change| change.path == path("data.value"))
            .and_then(|change| change.after.clone());
        entry.object.uid == write.object().id.uid
            && entry.operation == write.operation()
            && !entry.before_unknown
            && after == write.new.as_ref().map(|new| value(new).into())
    };
    let observed = log.observed.iter().filter(is_of_it).count();
    ensure!(commits.len() <= 1, "was committed {} times", commits.len());

    if write.is_gated {
        let seq = write
            .seq
            .filter(|seq| log.intents.get(seq).is_some_and(|intent| describes(intent, write)));
        let seq = seq.ok_or("landed with no intent in the ledger")?;
        if let Some(commit) = commits.first() {
            let also_by = &log.settlements[&commit.write.seq].also_by;
            let is_credited =
                commit.user == write.user || also_by.iter().any(|user| user == write.user);
            ensure!(is_credited, "is credited to someone else alone");
            return Ok("committed");
        }
        ensure!(
            log.outcome(seq) == Outcome::Unknown,
            "landed, but intent {seq} is {:?}",
            log.outcome(seq)
        );
    } else if log.watched.contains(&version) {
        ensure!(
            observed + commits.len() == 1,
            "went round the gate, and has {observed} observed entries"
        );
        return Ok("observed");
    }
    ensure!(!log.watched.contains(&version), "was watched, and yet its outcome is unknown");
    ensure!(version <= log.compared, "has no entry, and lies in no recorded gap");
    Ok("in a gap")
}

fn nothing_is_made_up(log: &Log, facts: &Facts) -> Result<(), String> {
    for (seq, intent) in &log.intents {
        ensure!(log.outcome(*seq) != Outcome::Pending, "intent {seq} was never settled");
        let has_landed = facts.landed.iter().any(|write| describes(intent, write));
        ensure!(
            has_landed || log.outcome(*seq) != Outcome::Committed,
            "intent {seq} is committed and never landed"
        );
    }
    for entry in &log.observed {
        let uid = &entry.object.uid;
        let is_unexplained = |write: &&Write| {
            write.object().id.uid == *uid
                && write.is_change()
                && log.commits_of(write).next().is_none()
        };
        let unexplained = facts.landed.iter().filter(is_unexplained).count();
        let entries = log.observed.iter().filter(|other| other.object.uid == *uid).count();
        ensure!(
            entries <= unexplained,
            "{} has {entries} observed entries for {unexplained} such changes",
            uid.as_str()
        );
        let is_deleted = !facts.contents().contains_key(uid);
        ensure!(
            is_deleted || entry.operation != Operation::Delete,
            "{} is recorded as deleted",
            uid.as_str()
        );
    }
    Ok(())
}

/// `reopened` was read through the checkpoint, as a replica that starts now would read it.
fn no_lag_is_forgotten(log: &Log, reopened: &LedgerView, facts: &mut Facts) -> Result<(), String> {
    let objects = |state: &LedgerView| {
        state
            .objects()
            .map(|k| (k.record.object.uid.clone(), k.clone()))
            .collect::<BTreeMap<_, _>>()
    };
    ensure!(
        reopened.summary == log.fold.summary && objects(reopened) == objects(&log.fold),
        "retention changed the fold"
    );

    let live = facts.contents();
    let owned: BTreeSet<_> = reopened.owned().map(|(object, _)| &object.uid).collect();
    ensure!(
        owned == live.keys().collect(),
        "the ledger owns {owned:?}, and the cluster holds {live:?}"
    );

    let checked =
        log.acknowledged.as_ref().map(|user| facts.checked[user].clone()).unwrap_or_default();
    let lagging: BTreeSet<&Uid> =
        reopened.lagging().map(|known| &known.record.object.uid).collect();
    ensure!(reopened.lagging_count() == lagging.len(), "the count of lagging objects is wrong");
    for uid in live.keys().chain(checked.keys()).filter(|uid| live.get(uid) != checked.get(uid)) {
        ensure!(
            lagging.contains(uid),
            "{} differs from the acknowledged state, and does not lag",
            uid.as_str()
        );
        facts.count("lagging");
    }
    Ok(())
}
