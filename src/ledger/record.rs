//! The records of format 1. Each is one line of JSON, with its type as its only key.
//!
//! Readers skip types and fields that they do not know, so either can be added within a format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};
use strum::VariantNames;

use super::{Creation, Damage, Refusals, ReleaseEnd, SpecEdit, Switch};
use crate::api::{Deploy, Generation, Operation, Ownership, Revision, Runner, Seq, Via};
use crate::object::{Change, Digest, Fingerprint, ObjectRef, Redactor, ResourceVersion, Uid};

/// The JSON of an entry's changes is cut to this many bytes, which holds the entry to about 2 KiB.
const MAX_CHANGES: usize = 1600;
/// If an entry is too large, values above this size are replaced by their length first.
const LARGE_VALUE: usize = 120;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, VariantNames)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Record {
    /// Starts the records of one write to the head, so that the writer can tell whether that write
    /// was stored.
    Batch(String),
    Intent(Box<Intent>),
    Settled(Settlement),
    Observed(Box<Write>),
    Object(Box<ObjectRecord>),
    Gap(Gap),
    Baseline(Baseline),
    Acknowledged(Acknowledgement),
    Run(Run),
    Grant(Grant),
    Spec(Box<SpecEdit>),
    Switch(Switch),
    Refused(Box<Refusals>),
    Created(Box<Creation>),
    Ended(ReleaseEnd),
}

impl Record {
    /// `None` for a record of a type that a later version added.
    pub fn parse(line: &str) -> Result<Option<Self>, serde_json::Error> {
        serde_json::from_str(line).map(Some).or_else(|error| {
            let keys: serde_json::Map<_, _> = serde_json::from_str(line)?;
            let is_new =
                keys.len() == 1 && !Self::VARIANTS.iter().any(|name| keys.contains_key(*name));
            if is_new { Ok(None) } else { Err(error) }
        })
    }

    /// The record's seq, if it is an entry. Seqs are assigned when a record is added to the head.
    pub fn seq(&self) -> Option<Seq> {
        match self {
            Self::Intent(intent) => Some(intent.write.seq),
            Self::Observed(write) => Some(write.seq),
            Self::Gap(gap) => Some(gap.seq),
            _ => None,
        }
    }

    /// When it was made, if it says.
    pub fn time(&self) -> Option<Timestamp> {
        Some(match self {
            Self::Intent(it) => it.write.time,
            Self::Observed(it) => it.time,
            Self::Gap(it) => it.time,
            Self::Acknowledged(it) => it.time,
            Self::Run(it) => it.time,
            Self::Grant(it) => it.time,
            Self::Spec(it) => it.time,
            Self::Switch(it) => it.time,
            Self::Refused(it) => it.last,
            Self::Created(it) => it.time,
            Self::Ended(it) => it.time,
            Self::Batch(_) | Self::Settled(_) | Self::Object(_) | Self::Baseline(_) => return None,
        })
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

/// What a reader finds next in a ledger.
#[derive(Debug)]
pub enum Item {
    Record(Record),
    /// Records are missing here, or cannot be trusted.
    Damage(Damage),
}

/// A change to one object.
#[apply(bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")])]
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
    pub truncated: bool,
    pub before_unknown: bool,
    /// Another stack recorded it too.
    pub ambiguous: bool,
    /// It cannot make the tool's state lag, so it needs no acknowledgement.
    pub exempt: bool,
}

impl Write {
    /// Creates a write with no seq yet, and truncates `changes` to the size limit.
    pub fn new(
        time: Timestamp,
        object: ObjectRef,
        operation: Operation,
        mut changes: Vec<Change>,
    ) -> Self {
        let truncated = truncate_changes(&mut changes);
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

/// Cuts a list of changes to the size that a record may hold. Returns whether anything was lost.
pub fn truncate_changes(changes: &mut Vec<Change>) -> bool {
    // A change takes at least 32 bytes, so more than this many could never fit.
    let mut truncated = changes.len() > MAX_CHANGES / 32;
    changes.truncate(MAX_CHANGES / 32);
    if json_size(&changes) > MAX_CHANGES {
        truncated = true;
        let mut room = MAX_CHANGES;
        changes.retain_mut(|change| {
            for value in [&mut change.before, &mut change.after].into_iter().flatten() {
                let bytes = json_size(value);
                if bytes > LARGE_VALUE {
                    *value = Redactor::size_of(bytes, "");
                }
            }
            let bytes = json_size(change) + 1;
            room.checked_sub(bytes).inspect(|left| room = *left).is_some()
        });
    }
    truncated
}

fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// A write that the gate allowed. It may still fail, because admission happens before storage.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    #[serde(flatten)]
    pub write: Write,
    pub user: String,
    pub via: Via,
    pub deploy: Option<Deploy>,
    pub generation: Option<Generation>,
    /// The reason given for the writer's break-glass grant.
    pub reason: Option<String>,
    /// What a GitOps controller was applying.
    pub revision: Option<Revision>,
    /// The controller undid someone else's change, at a revision that it had applied before.
    #[serde(default, rename = "selfHeal", skip_serializing_if = "std::ops::Not::not")]
    pub self_heal: bool,
    pub evidence: Evidence,
    /// The object's ownership after the write, if the ledger does not already have it.
    pub ownership: Option<Ownership>,
    /// After the write, only its uid shows that the object is owned, so the webhook must match it
    /// by uid.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
}

/// What the watcher uses to decide whether an intent's write was stored.
#[skip_serializing_none]
#[apply(bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The version that the write replaces, or zero for a create. The API server stores the write
    /// only on top of this version.
    pub base: ResourceVersion,
    pub from: Option<Fingerprint>,
    pub to: Option<Fingerprint>,
    /// The digest of the whole content before the write.
    pub found: Option<Digest>,
    /// The digest of the whole content after the write.
    pub left: Option<Digest>,
    /// The object was already being deleted.
    pub deleting: bool,
    /// It removes the last finalizer, so the object may vanish instead.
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
pub enum ObjectStatus {
    Owned(Ownership),
    /// Not guarded until the tool writes it again.
    Released,
    /// The object has left the stack's scope, or belongs to another stack.
    Forgotten,
    Gone,
}

/// The current state of one object. It replaces what the ledger knew about that object.
#[skip_serializing_none]
#[apply(bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectRecord {
    pub object: ObjectRef,
    #[serde(rename = "standing")]
    pub status: ObjectStatus,
    pub version: ResourceVersion,
    pub fingerprint: Option<Fingerprint>,
    pub deleting: bool,
    pub pinned: bool,
}

impl ObjectRecord {
    pub fn ownership(&self) -> Option<&Ownership> {
        match &self.status {
            ObjectStatus::Owned(ownership) => Some(ownership),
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
    /// Whether the scan after the gap can miss a change, so that the tool's state must be checked.
    pub fn needs_acknowledgement(self) -> bool {
        matches!(self, Self::KeyLost | Self::LedgerDamaged)
    }
}

/// A period in which changes were not watched. It ends with a scan of the cluster, which records
/// the net effect of those changes.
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

/// Records that every object in this scope had been scanned at this time.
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
    /// A digest of the state that agreed, if every change to its objects gets an entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
}

/// The start or the end of a deploy, or of its rollback.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub deploy: Deploy,
    pub event: RunEvent,
    pub time: Timestamp,
    pub user: String,
    /// `None` for the server's own rollback.
    pub runner: Option<Runner>,
    /// When an expired run's Lease ran out, by its runner's clock.
    pub until: Option<Timestamp>,
    /// The tool processes that an expired run had published on its Lease.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub tools: Box<[ToolProcess]>,
}

/// A process of the tool that a run started. The times are by the runner's clock.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolProcess {
    pub pid: u32,
    /// The operation that it performs on the state, as the tool's driver names it.
    pub operation: String,
    /// Its command line makes the tool label the new revision with the run's id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub labelled: bool,
    /// The earliest time at which it can have started.
    pub started: Timestamp,
    /// When it was last seen alive or, if it has ended, when it was found to be gone.
    pub seen: Timestamp,
    /// When it was first seen running a provider, which it does only after it has taken the state
    /// lock.
    pub working: Option<Timestamp>,
    pub ended: Option<ToolEnd>,
}

impl ToolProcess {
    const MAX_COUNT: usize = 8;
    const MAX_OPERATION: usize = 400;

    /// Truncates a list to the size that a record may hold. Processes that may have left a state
    /// lock behind are the last to be dropped.
    pub fn truncate_list(all: &mut Vec<Self>) {
        all.retain(|tool| tool.operation.len() <= Self::MAX_OPERATION);
        let may_hold_a_lock = |it: &Self| matches!(it.ended, None | Some(ToolEnd::Abrupt));
        all.sort_by_key(|it| (may_hold_a_lock(it), it.started, it.pid));
        all.drain(..all.len().saturating_sub(Self::MAX_COUNT));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolEnd {
    /// It exited by itself.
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
    /// The uid of the stack that gave the grant. A ledger outlives its stack, and the grant must
    /// not apply to a new stack of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Uid>,
}
