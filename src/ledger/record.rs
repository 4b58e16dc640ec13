//! The records of format 1. Each is one line of JSON, with its type as its only key.
//!
//! Readers skip types and fields that they do not know, so either can be added within a format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{Deploy, Generation, Operation, Ownership, Runner, Seq, Via};
use crate::object::{Change, Digest, Fingerprint, ObjectRef, ResourceVersion, Uid};

/// The JSON of an entry's changes is cut to this many bytes, which holds the entry to about 2 KiB.
const MAX_CHANGES: usize = 1600;
/// In an entry that is too large, values above this size are the first to go.
const LARGE_VALUE: usize = 120;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    /// Opens the records of one write to the head, so that its writer can tell whether it landed.
    Batch(String),
    Intent(Box<Intent>),
    Settled(Settlement),
    Observed(Box<Write>),
    Object(Box<Tracking>),
    Gap(Gap),
    Baseline(Baseline),
    Acknowledged(Acknowledgement),
    Run(Run),
    Grant(Grant),
}

impl Record {
    const TYPES: [&str; 10] = [
        "batch",
        "intent",
        "settled",
        "observed",
        "object",
        "gap",
        "baseline",
        "acknowledged",
        "run",
        "grant",
    ];

    /// `None` for a record of a type that a later version added.
    pub fn parse(line: &str) -> Result<Option<Self>, serde_json::Error> {
        serde_json::from_str(line).map(Some).or_else(|error| {
            let keys: serde_json::Map<_, _> = serde_json::from_str(line)?;
            let is_new =
                keys.len() == 1 && !Self::TYPES.iter().any(|name| keys.contains_key(*name));
            if is_new { Ok(None) } else { Err(error) }
        })
    }

    /// The seq of a record that is an entry. The head gives it out.
    pub fn seq(&self) -> Option<Seq> {
        match self {
            Self::Intent(intent) => Some(intent.write.seq),
            Self::Observed(write) => Some(write.seq),
            Self::Gap(gap) => Some(gap.seq),
            _ => None,
        }
    }

    pub(super) fn seq_mut(&mut self) -> Option<&mut Seq> {
        match self {
            Self::Intent(intent) => Some(&mut intent.write.seq),
            Self::Observed(write) => Some(&mut write.seq),
            Self::Gap(gap) => Some(&mut gap.seq),
            _ => None,
        }
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_false(flag: &bool) -> bool {
    !flag
}

/// A change to one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags of the format")]
pub struct Write {
    pub seq: Seq,
    pub time: Timestamp,
    pub object: ObjectRef,
    pub operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// Already redacted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub before_unknown: bool,
    /// Another stack recorded it too.
    #[serde(default, skip_serializing_if = "is_false")]
    pub ambiguous: bool,
    /// It cannot make the tool's state lag, so it needs no acknowledgement.
    #[serde(default, skip_serializing_if = "is_false")]
    pub exempt: bool,
}

impl Write {
    /// A write with no seq yet, and with `changes` cut to size.
    pub fn new(
        time: Timestamp,
        object: ObjectRef,
        operation: Operation,
        mut changes: Vec<Change>,
    ) -> Self {
        let size = |value: &dyn Fn() -> serde_json::Result<Vec<u8>>| value().map_or(0, |v| v.len());
        // No change is smaller than this, so the rest could never fit.
        let mut truncated = changes.len() > MAX_CHANGES / 32;
        changes.truncate(MAX_CHANGES / 32);
        if size(&|| serde_json::to_vec(&changes)) > MAX_CHANGES {
            truncated = true;
            let mut room = MAX_CHANGES;
            changes.retain_mut(|change| {
                for value in [&mut change.before, &mut change.after].into_iter().flatten() {
                    let bytes = size(&|| serde_json::to_vec(value));
                    if bytes > LARGE_VALUE {
                        *value = format!("({bytes} bytes)").into();
                    }
                }
                let bytes = size(&|| serde_json::to_vec(change)) + 1;
                room.checked_sub(bytes).inspect(|left| room = *left).is_some()
            });
        }
        Self {
            seq: Seq::default(),
            // Milliseconds are enough, and shorter.
            time: Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time),
            object,
            operation,
            manager: None,
            changes,
            truncated,
            before_unknown: false,
            ambiguous: false,
            exempt: false,
        }
    }
}

/// A write that the gate allowed. It may yet fail: admission sees attempts, not commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    #[serde(flatten)]
    pub write: Write,
    pub user: String,
    pub via: Via,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deploy: Option<Deploy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<Generation>,
    /// Why the writer broke the glass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub evidence: Evidence,
    /// The ownership once it has landed, if that is news to the ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ownership: Option<Ownership>,
    /// Once it has landed, the API server can tell that the object is owned only by its uid.
    #[serde(default, skip_serializing_if = "is_false")]
    pub pinned: bool,
}

/// What the watcher knows an intent's landing by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The version that the write replaces; zero for a create. Storage accepts it on no other.
    pub base: ResourceVersion,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Fingerprint>,
    /// The digest of all the content that it found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<Digest>,
    /// The digest of all the content that it leaves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<Digest>,
    /// It found the object being deleted.
    #[serde(default, skip_serializing_if = "is_false")]
    pub deleting: bool,
    /// It removes the last finalizer, so the object may vanish instead.
    #[serde(default, skip_serializing_if = "is_false")]
    pub finalizes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pending,
    Committed,
    Aborted,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settlement {
    pub seq: Seq,
    pub outcome: Outcome,
    /// For a commit, the first version that was seen to hold it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<ResourceVersion>,
    /// Other users who sent the very same write. Any one of them may have made it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Owned(Ownership),
    /// Let go, until the tool writes it again.
    Released,
    /// No longer this stack's concern: out of its scope, or another stack's.
    Forgotten,
    Gone,
}

/// Where one object stands. It replaces what the ledger knew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    pub object: ObjectRef,
    pub standing: Standing,
    pub version: ResourceVersion,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub deleting: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub pinned: bool,
}

impl Tracking {
    pub fn ownership(&self) -> Option<&Ownership> {
        match &self.standing {
            Standing::Owned(ownership) => Some(ownership),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapCause {
    Restart,
    Relist,
    Registration,
    Scope,
    KeyLost,
    LedgerDamaged,
    #[serde(other)]
    Other,
}

impl GapCause {
    /// Whether the comparison that follows can miss a change, so that the state must be checked.
    pub fn needs_acknowledgement(self) -> bool {
        matches!(self, Self::KeyLost | Self::LedgerDamaged)
    }
}

/// A blind period. It lasts until the comparison that follows it, which records its net effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub seq: Seq,
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    pub cause: GapCause,
    pub reason: String,
}

impl Gap {
    pub fn record(
        time: Timestamp,
        since: Option<Timestamp>,
        cause: GapCause,
        reason: String,
    ) -> Record {
        Record::Gap(Self { seq: Seq::default(), time, since, cause, reason })
    }
}

/// Every object that was in this scope at this time has been looked at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub time: Timestamp,
    pub scope: String,
    /// The id of the key that made the fingerprints.
    pub key: String,
}

/// The tool's state was found to agree with the cluster, up to and including `through`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acknowledgement {
    pub through: Seq,
    pub time: Timestamp,
    pub user: String,
}

/// A bound of a deploy or of its rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub deploy: Deploy,
    pub event: RunEvent,
    pub time: Timestamp,
    pub user: String,
    /// `None` for the server's own rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<Runner>,
    /// When an expired run's Lease ran out, by its runner's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// What an expired run had seen of its tool.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub tools: Box<[ToolProcess]>,
}

/// A process of the tool that a run started. The times are by the runner's clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolProcess {
    pub pid: u32,
    /// What it does to the state, in its driver's words.
    pub operation: String,
    /// Its command line has Helm label the revision with the run's id.
    #[serde(default, skip_serializing_if = "is_false")]
    pub labelled: bool,
    /// It started no earlier.
    pub started: Timestamp,
    /// When it was last noted as alive or, once it has ended, found gone.
    pub seen: Timestamp,
    /// When it was found with a provider that it would start only once it had its lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<ToolEnd>,
}

impl ToolProcess {
    const MAX_COUNT: usize = 8;
    const MAX_OPERATION: usize = 400;

    /// Cuts a list to the size that a record may have. Those that can have left a lock go last.
    pub fn keep_the_latest(all: &mut Vec<Self>) {
        all.retain(|tool| tool.operation.len() <= Self::MAX_OPERATION);
        all.sort_by_key(|it| {
            (matches!(it.ended, None | Some(ToolEnd::Abrupt)), it.started, it.pid)
        });
        all.drain(..all.len().saturating_sub(Self::MAX_COUNT));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolEnd {
    /// It exited in its own time.
    Orderly,
    /// It was killed or cancelled.
    Abrupt,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunEvent {
    Opened,
    Succeeded,
    Failed,
    Expired,
    RollingBack,
    RolledBack,
    RollbackFailed,
    #[serde(other)]
    Other,
}

/// A break-glass grant. A later one for the same user replaces it, and may end it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub user: String,
    pub time: Timestamp,
    pub until: Timestamp,
    pub reason: String,
    /// The uid of the stack that gave it. A ledger outlasts its stack, and a grant must not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Uid>,
}
