//! Holds the entries of `driftgate log --all` against the changes that landed.
//!
//! A write that passed the gate needs an entry of its own, gap or no gap. One that bypassed it needs
//! an observed entry, unless it was made in a recorded gap: then only the net effect must show.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::load::Sent;
use super::oracle::Landed;

/// A gap lasts until the comparison that follows its entry, and the log does not time that.
const COMPARISON: SignedDuration = SignedDuration::from_secs(5);
const MAX_SHOWN: usize = 10;

#[derive(Debug, Default)]
pub struct Audit {
    committed: usize,
    aborted: usize,
    unknown: usize,
    pub pending: usize,
    observed: usize,
    gaps: usize,
    /// Writes that bypassed the gate in a gap, and have no entry of their own.
    in_gaps: usize,
    lost: Vec<String>,
    falsely_committed: Vec<String>,
    falsely_aborted: Vec<String>,
}

struct Gap {
    seq: u64,
    during: Range<Timestamp>,
}

impl Audit {
    pub fn new(landed: &[Landed], sent: &[Sent], entries: &[Value]) -> Result<Self> {
        let mut audit = Self::default();
        let mut gaps = Vec::new();
        let mut objects = HashMap::<&str, (Vec<&Landed>, Vec<&Value>)>::new();
        for change in landed {
            objects.entry(&change.uid).or_default().0.push(change);
        }
        for entry in entries {
            *audit.counter(entry) += 1;
            match entry["object"]["uid"].as_str() {
                Some(uid) => objects.entry(uid).or_default().1.push(entry),
                None => gaps.push(Gap::of(entry)?),
            }
        }
        let bypassing: Vec<_> = sent.iter().filter(|sent| sent.bypasses).collect();
        for (changes, entries) in objects.values() {
            audit.find_false_commits(changes, entries);
            for (index, change) in changes.iter().enumerate() {
                let is_its = |s: &&&Sent| s.name == change.name && s.value == change.after;
                let writes: Vec<_> = bypassing.iter().filter(is_its).collect();
                if writes.is_empty() {
                    audit.find_intent(change, entries);
                    continue;
                }
                let gaps = gaps.iter().filter(|gap| writes.iter().any(|sent| gap.holds(sent)));
                let first_gap = gaps.map(|gap| gap.seq).min();
                audit.find_observation(change, entries, first_gap, index + 1 < changes.len());
            }
        }
        Ok(audit)
    }

    pub fn is_clean(&self) -> bool {
        let faults = [&self.lost, &self.falsely_committed, &self.falsely_aborted];
        self.pending == 0 && faults.iter().all(|found| found.is_empty())
    }

    /// Whether the run reached the paths that it is meant to test.
    pub fn is_telling(&self) -> bool {
        self.committed > self.unknown && self.aborted > 0 && self.observed > 0 && self.gaps > 0
    }

    fn counter(&mut self, entry: &Value) -> &mut usize {
        match entry["outcome"].as_str() {
            _ if entry["operation"] == "gap" => &mut self.gaps,
            _ if is_observed(entry) => &mut self.observed,
            Some("committed") => &mut self.committed,
            Some("aborted") => &mut self.aborted,
            Some("unknown") => &mut self.unknown,
            _ => &mut self.pending,
        }
    }

    /// Each committed entry must have a change of its own.
    fn find_false_commits(&mut self, changes: &[&Landed], entries: &[&Value]) {
        let mut claimed = HashSet::new();
        for entry in entries.iter().filter(|entry| entry["outcome"] == "committed") {
            // After a gap, the watcher may know that an object changed and not how.
            if is_observed(entry) && entry["beforeUnknown"] == true && !changes.is_empty() {
                continue;
            }
            let change = changes.iter().position(|change| describes(entry, change));
            if !change.is_some_and(|index| claimed.insert(index)) {
                self.falsely_committed.push(entry.to_string());
            }
        }
    }

    fn find_intent(&mut self, change: &Landed, entries: &[&Value]) {
        let intents = entries.iter().filter(|e| !is_observed(e) && describes(e, change));
        let outcomes: Vec<_> = intents.map(|entry| &entry["outcome"]).collect();
        if outcomes.is_empty() {
            self.lost.push(format!("{change:?}"));
        } else if outcomes.iter().all(|outcome| *outcome == "aborted") {
            self.falsely_aborted.push(format!("{change:?}"));
        }
    }

    /// `gap` is the seq of the first gap that the write may lie in.
    fn find_observation(
        &mut self,
        change: &Landed,
        entries: &[&Value],
        gap: Option<u64>,
        is_superseded: bool,
    ) {
        let observed = || entries.iter().filter(|entry| is_observed(entry));
        if observed().any(|entry| describes(entry, change)) {
            return;
        }
        // An object that came and went unseen has no net effect. Its create stays unknown.
        let is_unproved_create =
            |entry: &&Value| entry["operation"] == "create" && entry["outcome"] == "unknown";
        let came_and_went =
            change.after.is_none() && matches!(entries, [only] if is_unproved_create(only));
        if gap.is_some()
            && (is_superseded
                || came_and_went
                || observed().any(|entry| entry["seq"].as_u64() > gap))
        {
            self.in_gaps += 1;
        } else {
            let outcomes: Vec<_> =
                entries.iter().map(|e| format!("{} {}", e["operation"], e["outcome"])).collect();
            self.lost.push(format!(
                "{change:?}, which bypassed the gate; its object has {}",
                outcomes.join(", ")
            ));
        }
    }
}

impl Gap {
    fn of(entry: &Value) -> Result<Self> {
        let time = |field: &str| entry[field].as_str()?.parse::<Timestamp>().ok();
        let end = time("time").context("a gap has no time")? + COMPARISON;
        let seq = entry["seq"].as_u64().context("a gap has no seq")?;
        Ok(Self { seq, during: time("since").unwrap_or(Timestamp::MIN)..end })
    }

    fn holds(&self, sent: &Sent) -> bool {
        sent.during.start < self.during.end && self.during.start < sent.during.end
    }
}

fn is_observed(entry: &Value) -> bool {
    entry["via"] == "observed"
}

/// Whether an entry of the object is about this change. The attempts at one patch differ only in
/// the value that they found.
fn describes(entry: &Value, change: &Landed) -> bool {
    if entry["operation"] == "delete" || change.after.is_none() {
        return entry["operation"] == "delete" && change.after.is_none();
    }
    value(entry, "after") == change.after.as_deref()
        && (is_observed(entry) || value(entry, "before") == change.before.as_deref())
}

fn value<'a>(entry: &'a Value, side: &str) -> Option<&'a str> {
    entry["changes"].as_array()?.iter().find_map(|change| match change["path"].as_str()? {
        "data.value" => change[side].as_str(),
        "data" => change[side]["value"].as_str(),
        _ => None,
    })
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, count) in [
            ("committed", self.committed),
            ("aborted", self.aborted),
            ("unknown", self.unknown),
            ("still pending", self.pending),
            ("observed", self.observed),
            ("gaps", self.gaps),
            ("bypassed in a gap", self.in_gaps),
        ] {
            writeln!(f, "{label:<20}{count}")?;
        }
        for (label, found) in [
            ("lost", &self.lost),
            ("falsely committed", &self.falsely_committed),
            ("falsely aborted", &self.falsely_aborted),
        ] {
            writeln!(f, "{label:<20}{}", found.len())?;
            found.iter().take(MAX_SHOWN).try_for_each(|one| writeln!(f, "  {one}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
