//! Which intents landed.
//!
//! Storage accepts a write only on the version that admission saw. So of all the intents that rest
//! on one version, at most one lands, and it makes that version's successor. Intents are stored
//! before their writes, so a ledger that was read after an observation holds every one that matters.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools as _;
use jiff::Timestamp;

use crate::api::Operation;
use crate::ledger::{Evidence, Intent, Outcome, Settlement};
use crate::object::{Digest, Fingerprint, ResourceVersion, Uid};

/// An object at one version, as the watcher or a later intent found it.
#[derive(Clone, Debug, Default)]
pub struct ObjectVersion {
    pub version: ResourceVersion,
    /// The digest of its content in each API version that it was read in. None, once it is gone.
    pub contents: Vec<(String, Digest)>,
    /// In the first of those API versions.
    pub fingerprint: Option<Fingerprint>,
    pub deleting: bool,
    pub gone: bool,
}

impl ObjectVersion {
    fn found_by(intent: &Intent) -> Self {
        let Evidence { base, found, from, deleting, .. } = intent.evidence;
        let content = found.map(|digest| (intent.write.object.api_version.clone(), digest));
        let contents = Vec::from_iter(content);
        Self { version: base, contents, fingerprint: from, deleting, gone: false }
    }

    fn api_version(&self) -> Option<&str> {
        self.contents.first().map(|(api_version, _)| api_version.as_str())
    }

    /// Whether this is exactly what the intent would leave. `None` if that cannot be told.
    fn is_left_by(&self, intent: &Intent) -> Option<bool> {
        match intent.write.operation {
            // Each attempt at a create has a uid of its own.
            Operation::Create => Some(true),
            Operation::Delete => Some(self.gone || self.deleting),
            Operation::Update if self.gone => Some(intent.evidence.finalizes),
            Operation::Update => {
                let (_, content) =
                    self.contents.iter().find(|(v, _)| *v == intent.write.object.api_version)?;
                let left = intent.evidence.left.filter(|left| left.is_comparable(*content))?;
                Some(left == *content)
            }
        }
    }

    /// Whether it has the intent's change to the guarded fields, whatever controllers did since.
    fn shows_effect_of(&self, intent: &Intent) -> bool {
        let evidence = &intent.evidence;
        let fingerprints = evidence.from.zip(evidence.to).zip(self.fingerprint);
        self.api_version() == Some(&intent.write.object.api_version)
            && fingerprints.is_some_and(|((from, to), now)| to.differs_from(from) && now == to)
    }
}

fn settlement(intent: &Intent, outcome: Outcome) -> Settlement {
    Settlement { seq: intent.write.seq, outcome, version: None, also_by: Vec::new() }
}

pub fn aborted(intent: &Intent) -> Settlement {
    settlement(intent, Outcome::Aborted)
}

/// Commits the first of `winners`, which all fit one transition, and names the others' users.
fn commit(winners: &[&Arc<Intent>], next: &ObjectVersion) -> Vec<Settlement> {
    let Some((first, duplicates)) = winners.split_first() else { return Vec::new() };
    let others = duplicates.iter().map(|it| it.user.clone()).filter(|user| *user != first.user);
    let also_by = others.sorted().dedup().collect();
    let committed = Settlement {
        version: Some(next.version),
        also_by,
        ..settlement(first, Outcome::Committed)
    };
    duplicates.iter().map(|duplicate| aborted(duplicate)).chain([committed]).collect()
}

/// Settles the intents that rest on a version whose very successor is `next`.
pub fn by_successor(intents: &[Arc<Intent>], next: &ObjectVersion) -> Vec<Settlement> {
    let winners: Vec<_> = intents.iter().filter(|i| next.is_left_by(i) == Some(true)).collect();
    let losers = intents.iter().filter_map(|intent| match next.is_left_by(intent) {
        Some(true) => None,
        None if winners.is_empty() => Some(settlement(intent, Outcome::Unknown)),
        _ => Some(aborted(intent)),
    });
    losers.chain(commit(&winners, next)).collect()
}

/// Settles intents whose successors nobody saw. Each intent is itself an observation of its base, so
/// one is committed if the next observation shows its effect. Nothing else is proved, and the rest are
/// unknown. Also tells whether the guarded fields changed, since `known`, in ways that none explains.
pub fn by_net_effect(
    intents: &[Arc<Intent>],
    known: Option<(&str, Fingerprint)>,
    last: &ObjectVersion,
) -> (Vec<Settlement>, bool) {
    let mut by_base = BTreeMap::<_, Vec<_>>::new();
    for intent in intents {
        by_base.entry(intent.evidence.base).or_default().push(intent);
    }
    let firsts = by_base.values().filter_map(|group| group.first());
    let points: Vec<_> = firsts.map(|intent| ObjectVersion::found_by(intent)).collect();
    let departs = |point: &ObjectVersion, expected: Option<(&str, Fingerprint)>| {
        let fingerprints =
            expected.filter(|(v, _)| Some(*v) == point.api_version()).zip(point.fingerprint);
        fingerprints.is_some_and(|((_, expected), found)| found.differs_from(expected))
    };

    let (mut settlements, mut expected, mut is_unexplained) = (Vec::new(), known, false);
    let nexts = points.iter().skip(1).chain([last]);
    for ((group, point), next) in by_base.values().zip(&points).zip(nexts) {
        is_unexplained |= departs(point, expected);
        let mut winners: Vec<_> =
            group.iter().copied().filter(|i| next.is_left_by(i) == Some(true)).collect();
        if winners.is_empty() {
            winners.extend(group.iter().copied().filter(|intent| next.shows_effect_of(intent)));
        }
        let unproved = group.iter().filter(|i| !winners.iter().any(|w| w.write.seq == i.write.seq));
        settlements.extend(unproved.map(|intent| settlement(intent, Outcome::Unknown)));
        settlements.extend(commit(&winners, next));
        expected = match winners.first() {
            Some(winner) => {
                winner.evidence.to.map(|to| (winner.write.object.api_version.as_str(), to))
            }
            None => point.api_version().zip(point.fingerprint).or(expected),
        };
    }
    (settlements, is_unexplained || departs(last, expected))
}

/// The object that holds an intent's name, read after the intent's request has surely ended.
#[derive(Clone, Debug)]
pub struct LiveObject {
    pub uid: Uid,
    pub version: ResourceVersion,
    pub created: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct Overdue {
    /// Whether a watch of its kind has been unbroken since before it was recorded.
    pub was_watched: bool,
    /// Whether there has been no gap since it was recorded. If its kind had no watch, it got one then.
    pub is_outside_gaps: bool,
    /// Whether the watch has had so long to deliver a successor that it never will.
    pub is_past_deadline: bool,
}

/// Settles an intent whose successor has not come. `live` is `None` if the name could not be read,
/// and the result is `None` to wait on.
#[expect(clippy::option_option, reason = "unread and absent differ in just the way that matters")]
pub fn on_timeout(
    intent: &Intent,
    live: Option<Option<&LiveObject>>,
    overdue: Overdue,
) -> Option<Settlement> {
    let is_proved = live.is_some_and(|live| match (intent.write.operation, live) {
        (Operation::Create, Some(live)) if live.uid == intent.write.object.uid => false,
        (Operation::Create, holder) => {
            // A creation time is cut to whole seconds. In a gap, the intent's object may have come
            // and gone within the same one.
            let second = intent.write.time.as_second();
            let held_throughout =
                holder.and_then(|h| h.created).map(Timestamp::as_second).is_some_and(|created| {
                    created < second || (created == second && overdue.is_outside_gaps)
                });
            held_throughout || overdue.was_watched
        }
        (_, live) => live
            .is_some_and(|l| l.uid == intent.write.object.uid && l.version == intent.evidence.base),
    });
    if is_proved {
        return Some(aborted(intent));
    }
    overdue.is_past_deadline.then(|| settlement(intent, Outcome::Unknown))
}
