//! Suggests the narrowest `allow` rules that cover the out-of-band entries: one rule for each user
//! and kind. It also says which of the ready policies would cover some.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools as _;
use jiff::Timestamp;
use serde::Serialize;

use super::ledgers::LedgerReader;
use super::read::{self, QueryError};
use crate::api::{
    AllowRule, Identity, Operation, Policy, ReadyPolicy, Seq, Stack, SubjectSpec, Via,
};
use crate::k8s::{Api, few_at_a_time};
use crate::ledger::{Entry, EntryOperation, History, Outcome};
use crate::object::{FieldPath, GroupKind, ObjectRef, Step};
use crate::policy::is_restart;
use crate::tools;

/// The limits that the CRD's schema puts on a rule.
const MAX_FIELDS: usize = 100;
const MAX_FIELD_LENGTH: usize = 512;

#[derive(Serialize)]
pub struct Suggestion {
    pub rule: AllowRule,
    /// The entries that the rule would have allowed. `last` and `example` are the time and the
    /// object of the newest one.
    pub entries: Vec<Seq>,
    pub last: Timestamp,
    pub example: ObjectRef,
    pub notes: BTreeSet<&'static str>,
    /// The stacks that the entries are in.
    pub stacks: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct ReadySuggestion {
    #[serde(flatten)]
    pub policy: ReadyPolicy,
    /// How many entries it would have allowed, and in which stacks.
    pub changes: usize,
    pub stacks: BTreeSet<String>,
}

pub struct Suggestions {
    pub ready: Vec<ReadySuggestion>,
    pub rules: Vec<Suggestion>,
    /// What could not be taken into account.
    pub warnings: Vec<String>,
    /// The first ledger that could not be read. It hides nothing that the others have to say.
    pub error: Option<QueryError>,
}

/// For one stack, or else for all. Then the rules are those that the ready policies would leave needed.
pub async fn suggestions(
    api: &Api,
    namespace: &str,
    only: Option<&str>,
    since: Option<Timestamp>,
) -> Result<Suggestions, QueryError> {
    let stacks = match only {
        Some(name) => vec![read::stack(api, namespace, name).await?],
        None => read::stacks(api, namespace).await?,
    };
    let unread = read::policies(api).await.err().map(|error| {
        format!("failed to read the allow policies, so they are left out of account: {error}")
    });
    let reads = stacks.into_iter().map(async |stack| {
        let mut history = LedgerReader::of(api, &stack).history(None).await?;
        Ok::<_, QueryError>((
            std::mem::take(&mut history.damage),
            Evidence::new(stack, history, since),
        ))
    });
    let (read, errors): (Vec<_>, Vec<_>) =
        few_at_a_time(reads).await.into_iter().partition_result();
    let (damage, mut evidence): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    let mut errors = errors.into_iter();
    let error = match errors.next() {
        Some(error) if evidence.is_empty() => return Err(error),
        error => error,
    };
    let damage = damage.iter().flatten().map(ToString::to_string);
    let warnings =
        unread.into_iter().chain(damage).chain(errors.map(|it| it.to_string())).collect();
    let ready = ready_policies(&evidence);
    for Evidence { stack, .. } in evidence.iter_mut().filter(|_| only.is_none()) {
        *stack = ready.iter().fold(stack.clone(), |stack, it| with(&stack, &it.policy));
    }
    Ok(Suggestions { rules: suggest(&evidence), ready, warnings, error })
}

/// A stack, under its policies, with the changes that it recorded as out-of-band.
struct Evidence {
    stack: Stack,
    entries: Vec<Entry>,
}

impl Evidence {
    fn new(stack: Stack, history: History, since: Option<Timestamp>) -> Self {
        let counts = |entry: &Entry| {
            entry.via == Via::OutOfBand
                && entry.outcome != Outcome::Aborted
                && since.is_none_or(|it| entry.time >= it)
        };
        Self { stack, entries: history.entries.into_values().filter(counts).collect() }
    }

    fn writes(&self) -> impl Iterator<Item = (&Entry, &ObjectRef, &str)> {
        let with_object =
            self.entries.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)));
        with_object.flat_map(|(entry, object)| entry.users().map(move |user| (entry, object, user)))
    }
}

fn with(stack: &Stack, policy: &ReadyPolicy) -> Stack {
    let policy = Arc::new(Policy::new(&policy.spec()));
    stack.clone().under(stack.policies().iter().chain([&policy]))
}

/// The ready policies that would have allowed some change, each for the namespace that its operator
/// really runs in.
fn ready_policies(evidence: &[Evidence]) -> Vec<ReadySuggestion> {
    let mut allowed = BTreeMap::<ReadyPolicy, Vec<&String>>::new();
    for evidence @ Evidence { stack, .. } in evidence {
        let refused = evidence
            .writes()
            .filter(|(entry, id, user)| missing_rights(stack, entry, id, user).is_some());
        for (namespace, writes) in
            refused.into_group_map_by(|(.., user)| SubjectSpec::of_user(user).namespace)
        {
            for policy in ReadyPolicy::all()
                .filter_map(|it| Some(ReadyPolicy { namespace: namespace.clone()?, ..it }))
            {
                let under = with(stack, &policy);
                for _ in writes
                    .iter()
                    .filter(|(entry, id, user)| missing_rights(&under, entry, id, user).is_none())
                {
                    allowed.entry(policy.clone()).or_default().push(&stack.name);
                }
            }
        }
    }
    let suggestion = |(policy, stacks): (_, Vec<&String>)| ReadySuggestion {
        policy,
        changes: stacks.len(),
        stacks: stacks.into_iter().cloned().collect(),
    };
    allowed.into_iter().map(suggestion).collect()
}

/// The changes that one user made to one kind and that no rule allows.
#[derive(Default)]
struct MissingRights<'a> {
    entries: Vec<&'a Entry>,
    /// The empty path stands for any field.
    fields: BTreeSet<FieldPath>,
    deletes: bool,
    stacks: BTreeSet<String>,
    notes: BTreeSet<&'static str>,
}

fn suggest(evidence: &[Evidence]) -> Vec<Suggestion> {
    let mut by_user_and_kind = BTreeMap::<(&str, Option<GroupKind>), MissingRights<'_>>::new();
    for evidence @ Evidence { stack, .. } in evidence {
        for (entry, object, user) in evidence.writes() {
            let Some((kind, new)) = missing_rights(stack, entry, object, user) else { continue };
            let missing = by_user_and_kind.entry((user, kind)).or_default();
            missing.entries.push(entry);
            missing.fields.extend(new.fields);
            missing.stacks.insert(stack.name.clone());
            missing.deletes |= new.deletes;
            missing.notes.extend(new.notes);
        }
    }
    by_user_and_kind
        .into_iter()
        .filter_map(|((user, kind), missing)| missing.into_rule(user, kind.as_ref()))
        .collect()
}

/// Returns what the stack's rules would need to allow this entry, and for which kind. A kind of
/// `None` means all kinds.
fn missing_rights<'a>(
    stack: &Stack,
    entry: &Entry,
    object: &ObjectRef,
    user: &str,
) -> Option<(Option<GroupKind>, MissingRights<'a>)> {
    // The ledger does not record groups, so a rule for a group never matches here.
    let identity = Identity { username: user.to_owned(), groups: Vec::new() };
    let rules = || stack.rules().filter(|rule| rule.applies_to(&identity, object));
    let (mut kind, mut missing) = (Some(object.group_kind()), MissingRights::default());

    if entry.operation == EntryOperation::Write(Operation::Delete) {
        if object.is_namespace() || object.is_crd() {
            kind = None;
            missing
                .notes
                .insert("A Namespace or CRD takes its objects with it, so this is for all kinds.");
        }
        missing.deletes =
            !rules().any(|r| r.permits_delete() && (kind.is_some() || r.is_for_all_kinds()));
    } else if entry.truncated || entry.changes.is_empty() {
        missing.fields.insert(FieldPath::default());
        missing.notes.insert("A change was too large to list its fields, so this allows any.");
    } else {
        let changes = entry.changes.iter().filter(|c| c.after.is_none() || !is_restart(&c.path));
        missing.fields.extend(changes.map(|change| change.path.clone()));
    }
    missing.fields.retain(|path| !rules().any(|rule| rule.permits_update_of(path)));

    if entry.manager.as_ref().is_some_and(|manager| tools::is_tool(stack, manager)) {
        missing.notes.insert(
            "It wrote as the stack's tool. If it deploys, add it to spec.deployers instead.",
        );
    } else if !identity.is_service_account() {
        missing.notes.insert("This may be a person, whose changes the next deploy can undo.");
    }
    if user.contains('*') {
        missing.notes.insert("The * in this name matches any text.");
    }
    (missing.deletes || !missing.fields.is_empty()).then_some((kind, missing))
}

impl MissingRights<'_> {
    fn into_rule(self, user: &str, kind: Option<&GroupKind>) -> Option<Suggestion> {
        let fields = narrowest(&self.fields);
        let is_any_field = fields.contains(&FieldPath::default());
        let operations = [(is_any_field, Operation::Update), (self.deletes, Operation::Delete)];
        let last = self.entries.iter().max_by_key(|entry| entry.time)?;
        Some(Suggestion {
            rule: AllowRule {
                subjects: vec![SubjectSpec::of_user(user)],
                kinds: kind.iter().map(ToString::to_string).collect(),
                fields: fields.iter().filter(|_| !is_any_field).map(ToString::to_string).collect(),
                operations: operations.into_iter().filter_map(|(is, o)| is.then_some(o)).collect(),
            },
            entries: self.entries.iter().map(|entry| entry.seq).collect(),
            last: last.time,
            example: last.object.clone()?,
            notes: self.notes,
            stacks: self.stacks,
        })
    }
}

/// The deepest paths that cover `paths` and that a rule can hold. None lies below another.
fn narrowest(paths: &BTreeSet<FieldPath>) -> Vec<FieldPath> {
    let to_depth = |depth: usize| {
        let mut cut =
            paths.iter().map(|path| truncate_for_schema(path, depth)).sorted().collect_vec();
        // A path sorts just before those below it.
        cut.dedup_by(|path, earlier| earlier.covers(path));
        cut
    };
    let deepest = paths.iter().map(|path| path.0.len()).max().unwrap_or(0);
    (0..=deepest).rev().map(to_depth).find(|cut| cut.len() <= MAX_FIELDS).unwrap_or_default()
}

/// Cuts the path where the CRD's schema would reject it: at a quoted first step, at a quoted item
/// key, or at the length limit.
fn truncate_for_schema(path: &FieldPath, depth: usize) -> FieldPath {
    let is_bare = |name: &str| !Step::Member(name.to_owned()).to_string().contains('"');
    let takes = |(index, step): &(usize, &Step)| match step {
        Step::Item(keys) => keys.iter().all(|(key, _)| is_bare(key)),
        step => *index > 0 || !step.to_string().starts_with('['),
    };
    let steps = path.0.iter().enumerate().take(depth).take_while(takes);
    let mut path = FieldPath(steps.map(|(_, step)| step.clone()).collect());
    while path.to_string().len() > MAX_FIELD_LENGTH {
        path.0.pop();
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let paths = paths.into_iter().map(|path| path.as_ref().parse().unwrap()).collect();
        narrowest(&paths).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn fields_widen_only_as_far_as_the_schema_forces_them_to() {
        assert_eq!(narrowed(["spec.a.b", "spec.a", "spec.ab"]), ["spec.a", "spec.ab"]);
        assert_eq!(narrowed((0..100).map(|n| format!("data.key{n}"))).len(), 100);
        assert_eq!(narrowed((0..101).map(|n| format!("data.key{n}"))), ["data"]);
        assert_eq!(narrowed([format!("data.{}", "k".repeat(600))]), ["data"]);
        assert_eq!(narrowed([r#"spec.list["odd key"=1].x"#]), ["spec.list"]);
        assert_eq!(narrowed([r#"["odd.root"].x"#, "spec.a"]), [""]);
    }
}
