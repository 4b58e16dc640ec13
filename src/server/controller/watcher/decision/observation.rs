//! What an observation means once its intents are settled: whose the object is, and what changed
//! without passing the webhook.

use std::hash::{DefaultHasher, Hash as _, Hasher as _};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::staged::StagedRecords;
use crate::api::{Operation, Ownership, Stack};
use crate::ledger::{LedgerView, ObjectRecord, ObjectStatus, Record, Write};
use crate::object::{Change, Digest, Key, Object, Packed, Redactor, ResourceVersion, diff};
use crate::policy::ownership::{self, Candidate};
use crate::tools;

/// All that a decision about one object depends on.
pub struct Inputs<'a> {
    pub stack: &'a Stack,
    /// The ledger, read after the observation was made.
    pub state: &'a LedgerView,
    pub rivals: &'a [Candidate<'a>],
    pub key: &'a Key,
    pub now: Timestamp,
    /// Objects older than this were there before the stack, and get no entry for their creation.
    pub baseline: Timestamp,
}

/// How a version of an object came to be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeenAs {
    /// In a list, after an unknown number of versions that nobody saw.
    Listed,
    Added,
    Modified,
}

/// An object as the watch last delivered it.
pub(super) struct Seen {
    pub version: ResourceVersion,
    pub content: Digest,
    /// Its redacted content, for the `before` of an observed change.
    pub redacted: Packed,
    /// A hash of the fields that the tool held.
    pub tool_fields: u64,
}

impl Seen {
    /// The caller fills `redacted` in, if the object turns out to be owned.
    pub fn new(stack: &Stack, object: &Object, content: Digest) -> Self {
        let mut hasher = DefaultHasher::new();
        tools::listed_fields(stack, object, None).hash(&mut hasher);
        Self {
            version: object.version,
            content,
            redacted: Packed::default(),
            tool_fields: hasher.finish(),
        }
    }
}

/// What settling made of an observation.
pub(super) struct Settled {
    pub any_committed: bool,
    /// Whether guarded fields changed with no intent to say how. `None` if that is still to be
    /// judged, which it is when the observation directly follows the one before.
    pub is_unexplained: Option<bool>,
}

/// An observation whose intents are settled.
pub(super) struct Observation<'a> {
    pub inputs: &'a Inputs<'a>,
    pub object: &'a Object,
    pub seen_as: SeenAs,
    /// The observation before.
    pub seen: Option<Seen>,
    pub settled: Settled,
}

impl Observation<'_> {
    /// Records where the object stands and what changed unannounced. Returns whether it is owned.
    pub fn record(mut self, staged: &mut StagedRecords, now: &mut Seen) -> bool {
        let (Inputs { stack, key, .. }, object) = (self.inputs, self.object);
        let known =
            staged.record(&object.id.uid).filter(|known| known.ownership().is_some()).cloned();
        let own = Candidate { stack, state: &staged.state, precedents: self.inputs.state };
        let ownership = ownership::attribute(own, self.inputs.rivals, object, None);
        let Some(mut ownership) = ownership.or_else(|| self.restored(staged)) else {
            if let Some(known) = known {
                staged.track(ObjectRecord { status: ObjectStatus::Forgotten, ..known });
            }
            return false;
        };

        let is_same_content = self.seen.as_ref().is_some_and(|seen| seen.content == now.content);
        let is_same_fields =
            self.seen.as_ref().is_some_and(|seen| seen.tool_fields == now.tool_fields);
        if is_same_content
            && is_same_fields
            && known.as_ref().is_some_and(|known| {
                known.deleting == object.deleting
                    && known.ownership() == Some(&ownership)
                    && known.pinned == ownership::needs_pin(stack, object)
            })
            && !self.settled.any_committed
        {
            now.redacted = self.seen.take().map(|seen| seen.redacted).unwrap_or_default();
            return true;
        }

        let redacted = Redactor { key, paths: &stack.redact }.content(object);
        now.redacted = Packed::new(&redacted);
        let mut fingerprint = ownership::fingerprint(stack, key, &ownership, object);
        let observed = match &known {
            None => self.creation(&redacted),
            Some(known) if known.deleting => None,
            Some(_) if object.deleting => Some(self.write(Operation::Delete, Vec::new())),
            Some(known) => {
                let departs =
                    known.fingerprint.is_some_and(|earlier| fingerprint.differs_from(earlier));
                let is_direct_change = departs && !is_same_content && !self.settled.any_committed;
                let is_unexplained = self.settled.is_unexplained.unwrap_or(is_direct_change);
                is_unexplained.then(|| self.update(&ownership, &redacted))
            }
        };

        if !is_same_fields && !self.settled.any_committed {
            ownership = ownership::after_observation(stack, &ownership, object, is_same_content);
            fingerprint = ownership::fingerprint(stack, key, &ownership, object);
        }
        let (ambiguous, is_spent) = (ownership.ambiguous, ownership.is_spent());
        staged.track(ObjectRecord {
            object: object.id.clone(),
            status: if is_spent { ObjectStatus::Released } else { ObjectStatus::Owned(ownership) },
            version: object.version,
            fingerprint: Some(fingerprint),
            deleting: object.deleting,
            pinned: ownership::needs_pin(stack, object),
        });
        if let Some(write) = observed {
            staged.push(Record::Observed(Box::new(Write { ambiguous, ..write })));
        }
        !is_spent
    }

    /// An owned name that came back unseen, under a new uid and with this stack's stamp.
    fn restored(&self, staged: &StagedRecords) -> Option<Ownership> {
        let (id, stack) = (&self.object.id, self.inputs.stack);
        let is_back = self.seen_as == SeenAs::Listed && self.object.stamp.names(&stack.name);
        let earlier = self.inputs.state.holder_of(id.key());
        let earlier = earlier.filter(|_| is_back && !staged.state.is_released(&id.uid))?;
        earlier.record.ownership().filter(|_| earlier.record.object.uid != id.uid).cloned()
    }

    fn creation(&self, redacted: &Value) -> Option<Write> {
        let is_new = self.object.created.is_some_and(|created| created >= self.inputs.baseline);
        let is_created =
            self.seen_as == SeenAs::Added || (self.seen_as == SeenAs::Listed && is_new);
        is_created.then(|| {
            self.write(Operation::Create, diff(&json!({}), redacted, &self.object.managed.sets()))
        })
    }

    fn update(&self, ownership: &Ownership, redacted: &Value) -> Write {
        let (stack, object) = (self.inputs.stack, self.object);
        let guarded = ownership::guarded_fields(stack, ownership, object);
        let before = self.seen.as_ref().filter(|_| !self.settled.any_committed);
        if let Some(before) = before.map(|seen| seen.redacted.value()).filter(Value::is_object) {
            let mut changes = diff(&before, redacted, &object.managed.sets());
            changes.retain(|change| change.after.is_none() || guarded.overlaps(&change.path));
            return self.write(Operation::Update, changes);
        }
        // All that can be said is which guarded fields are no longer in the tool's hands.
        let strayed = object.held_by(|entry| !tools::is_tool(stack, &entry.name)).project(redacted);
        let mut changes = diff(&json!({}), &strayed, &object.managed.sets());
        changes.retain(|change| guarded.overlaps(&change.path));
        Write { before_unknown: true, ..self.write(Operation::Update, changes) }
    }

    /// The watcher sees no identity, so it names the field manager that holds what changed.
    fn write(&self, operation: Operation, changes: Vec<Change>) -> Write {
        let holders = || self.object.managed.iter().filter(|entry| entry.holds_any(&changes));
        let manager = holders().max_by_key(|entry| &entry.time).map(|entry| entry.name.clone());
        let stack = self.inputs.stack;
        let is_by_tool =
            manager.is_some() && holders().all(|entry| tools::is_tool(stack, &entry.name));
        let exempt = is_by_tool && !tools::of(stack).keeps_state;
        let write = Write::new(self.inputs.now, self.object.id.clone(), operation, changes);
        Write { manager, exempt, ..write }
    }
}
