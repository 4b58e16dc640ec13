//! Objects that the tool created and the state lacks.
//!
//! A state also lacks, rightly, what the tool was told to keep on delete, what a Helm release inside
//! it made, and what a sibling stack made. So an object is an orphan only on evidence.

use std::collections::HashSet;

use itertools::Itertools as _;

use super::evidence::Inputs;
use super::releases::{is_unfinished, owned_objects};
use super::result::{Subject, unnamed_lag};
use super::{Assessment, Evidence, Notice, NoticeKind};
use crate::api::{Extent, Via};
use crate::ledger::Entry;
use crate::object::{Object, ObjectKey, ObjectRef, shell_word};
use crate::tools::state::{Lag, LagKind, Role};
use crate::tools::{self, release_tool};

const TAKEN: &str = "is to be created, but the name is taken by an object that is not this stack's";

pub(super) fn find(inputs: Inputs, subjects: &[Subject], assessment: &mut Assessment) {
    let Inputs { evidence, state, live } = inputs;
    let stack = evidence.stack;
    let (creating, held): (Vec<&Subject<'_>>, Vec<_>) =
        subjects.iter().partition(|s| s.recorded.role == Role::Creating);
    let mut accounted: HashSet<_> = held.iter().map(|subject| subject.recorded.id.key()).collect();

    // A pending create was begun. A plan says only what the program wants, whoever has the name.
    let needs_plan = state.tool().plan_reader.is_some();

    for &&subject in &creating {
        let is_new = |id: &ObjectRef| !accounted.contains(&id.key()) && is_new(evidence, id);
        let id = generated(inputs, subject, &creating, is_new).unwrap_or(&subject.recorded.id);
        if subject.recorded.is_release() {
            if needs_plan && is_anothers_release(inputs, id) {
                assessment.notice(subject, NoticeKind::Remark, TAKEN);
            } else {
                assessment.find_release(inputs, subject);
            }
            continue;
        }
        let Some(object) =
            live.object(id).filter(|object| !object.deleting && accounted.insert(id.key()))
        else {
            continue;
        };
        // An earlier state names it, and it was never deleted: it left the state on purpose.
        if subject.recorded.id.uid == object.id.uid
            || assessment.is_anothers(inputs, subject, &object)
        {
            continue;
        }
        let is_marked =
            release_tool::mark(&object).is_some_and(|it| it == subject.recorded.address);
        let is_owned = evidence.ownership(&object).is_some();
        let is_anothers = object.stamp.stack.as_ref().is_some_and(|name| *name != stack.name);
        let is_own =
            is_owned || (tools::manages(stack, &object) && !is_anothers && !stack.covers(id));
        let is_own = is_own && !(needs_plan && predates_the_state(evidence, &object));
        // Every release writes as Helm, and only its marks tell whose an object is.
        if is_own && (is_marked || !state.is_releases()) {
            let lag = Lag { live: live.value(id), ..subject.lag(LagKind::Orphan, &object.id) };
            let creation = evidence.creation(&object.id);
            assessment.found(lag, Some(subject), Vec::new(), creation.as_slice());
        } else {
            assessment.tolerated.insert(subject.index, subject.lag(LagKind::Ghost, &object.id));
            assessment.notice(subject, NoticeKind::Remark, TAKEN);
        }
    }
    find_unnamed(inputs, subjects, &accounted, assessment);
}

/// Whether the tool has created it since the state was last found in step.
fn is_new(evidence: &Evidence<'_>, id: &ObjectRef) -> bool {
    evidence
        .creation(id)
        .is_some_and(|it| evidence.is_by_tool(it) && evidence.is_unacknowledged(it))
}

/// Whether it existed when the state was last found in step, so that no lost apply made it.
fn predates_the_state(evidence: &Evidence<'_>, object: &Object) -> bool {
    if evidence.stack.covers(&object.id) {
        return !is_new(evidence, &object.id);
    }
    // The ledger has no entry for it. A creation time is cut to the second.
    let acknowledged = evidence.ledger.summary.acknowledged;
    let mut settled = evidence.by_name.values().flatten().filter(|it| it.seq <= acknowledged);
    object.created.is_none_or(|at| settled.any(|entry| at.as_second() < entry.time.as_second()))
}

/// Whether a release of this name was installed whole, and no object of it is new.
fn is_anothers_release(inputs: Inputs, release: &ObjectRef) -> bool {
    let latest = inputs.live.release(release.namespace_or_default(), &release.name);
    latest.is_some_and(|latest| latest.was_installed)
        && !owned_objects(inputs, release).any(|id| is_new(inputs.evidence, id))
}

/// The owned objects that the state neither holds nor means to create.
fn find_unnamed(
    inputs @ Inputs { evidence, state, live }: Inputs,
    subjects: &[Subject],
    accounted: &HashSet<ObjectKey<'_>>,
    assessment: &mut Assessment,
) {
    let stack = evidence.stack;
    let releases = subjects.iter().map(|subject| subject.recorded);
    let releases = releases.filter(|held| held.is_release() && held.role != Role::Creating);
    let releases: HashSet<_> = releases
        .map(|held| Some(format!("{}/{}", held.id.namespace.as_ref()?, held.id.name)))
        .collect();
    for (namespace, found) in live.releases.iter().filter(|_| !state.is_releases()) {
        assessment.lacks_a_release |= found.iter().any(|(name, latest)| {
            is_unfinished(stack, namespace, latest)
                && !releases.contains(&Some(format!("{namespace}/{name}")))
        });
    }
    let mut addresses: HashSet<_> =
        subjects.iter().map(|it| it.recorded.address.as_str()).collect();
    // A release that was read only in part may list the object after all.
    addresses.retain(|address| state.remarks.iter().all(|(partial, _)| partial != address));
    let needs_plan = state.tool().plan_reader.is_some();
    let namespaces: HashSet<_> =
        subjects.iter().filter_map(|it| it.recorded.id.namespace.as_ref()).collect();
    let lacking = evidence.ledger.owned().filter(|(id, ownership)| {
        ownership.extent == Extent::Whole && !ownership.ambiguous && !accounted.contains(&id.key())
    });
    for id in lacking.map(|(id, _)| id).sorted_by_key(|id| id.key()) {
        let Some(object) =
            live.object(id).filter(|object| object.id.uid == id.uid && !object.deleting)
        else {
            continue;
        };
        let mark = release_tool::mark(&object);
        if evidence.release.is_some_and(|own| mark.as_deref() != Some(own)) {
            continue;
        }
        let is_of_the_state = mark.as_deref().is_some_and(|mark| addresses.contains(mark));
        // Each namespace of a pattern may have a state of its own. Only a plan can claim this one.
        let may_be_in_another_state = needs_plan
            && stack.has_patterns()
            && id.namespace.as_ref().is_none_or(|it| !namespaces.contains(it));
        if release_tool::is_part_of_a_release(&object) && !state.is_releases() {
            assessment.notices.extend(changed_within_release(evidence, id));
            assessment.lacks_a_release |= !releases.contains(&mark);
        } else if let Some(entry) = evidence.creation(id).filter(|entry| {
            !may_be_in_another_state
                && is_unrecorded(inputs, &object, entry)
                && (!state.is_releases() || (is_of_the_state && !id.holds_data()))
        }) {
            let lag = Lag { live: live.value(id), ..unnamed_lag(LagKind::Orphan, id) };
            assessment.found(lag, None, Vec::new(), &[entry]);
        } else if !state.is_releases() || is_of_the_state {
            if is_new(evidence, id) && !state.is_releases() && needs_plan == may_be_in_another_state
            {
                assessment.unclaimed.extend(live.value(id));
            }
            let message = "is guarded, but is not in the state; it may be another stack's, or have \
                been kept on delete";
            let fix =
                format!("driftgate release --stack {} {}", stack.name, shell_word(&id.path()));
            let notice = Notice::new(NoticeKind::Untracked, Some(id), message);
            assessment.notices.push(Notice { fix: Some(fix), ..notice });
        }
    }
}

/// The object that a create under a generated name has made, if no other create or object fits.
fn generated<'a>(
    Inputs { evidence, live, .. }: Inputs<'a>,
    subject: Subject,
    creating: &[&Subject],
    is_new: impl Fn(&ObjectRef) -> bool,
) -> Option<&'a ObjectRef> {
    let (wanted, prefix) = (&subject.recorded.id, subject.recorded.name_prefix.as_deref()?);
    let is_alike =
        |id: &ObjectRef| id.group_kind() == wanted.group_kind() && id.namespace == wanted.namespace;
    let rivals = creating.iter().map(|other| other.recorded);
    let rivals =
        rivals.filter(|other| is_alike(&other.id) && other.name_prefix.as_deref() == Some(prefix));
    let mut found = evidence.owned().filter(|id| {
        is_alike(id)
            && is_new(id)
            && live.value(id).is_some_and(|object| object["metadata"]["generateName"] == prefix)
    });
    found.next().filter(|_| rivals.count() == 1 && found.next().is_none())
}

/// Whether the state should have heard of a create that nothing in it names.
fn is_unrecorded(Inputs { evidence, state, .. }: Inputs, object: &Object, create: &Entry) -> bool {
    evidence.is_by_tool(create)
        && evidence.is_unacknowledged(create)
        && (create.via == Via::Rollback || !state.tool().may_have_let_go(object))
}

/// The state holds no values for a release's objects, so only the ledger can tell of drift in them.
fn changed_within_release(evidence: &Evidence<'_>, id: &ObjectRef) -> Option<Notice> {
    let entries = evidence.of_uid(id);
    let latest = entries.iter().rfind(|entry| !entry.exempt)?;
    (evidence.is_unacknowledged(latest) && !evidence.is_by_tool(latest)).then(|| {
        let (tool, seq) = (release_tool::TITLE, latest.seq);
        let message =
            format!("belongs to a {tool} release, and was changed outside it by entry {seq}");
        let object = shell_word(&id.path());
        let fix = format!("driftgate log --stack {} --object {object}", evidence.stack.name);
        Notice { fix: Some(fix), ..Notice::new(NoticeKind::Unchecked, Some(id), message) }
    })
}
