//! Objects that the tool created and the state lacks.
//!
//! A state also lacks, rightly, what the tool was told to keep on delete, what a Helm release inside
//! it made, and what a sibling stack made. So an object is an orphan only on evidence.

use std::collections::HashSet;

use super::{
    Assessment, Evidence, Live, Notice, NoticeKind, assess::Subject, evidence::is,
    releases::is_unfinished,
};
use crate::{
    ledger::Entry,
    object::{Object, ObjectKey, ObjectRef, shell_word},
    stack::{Extent, Operation, Via},
    tools::{
        self, helm,
        state::{Lag, LagKind, Role, ToolState},
    },
};

pub(super) fn find(
    evidence: &Evidence<'_>,
    state: &ToolState,
    subjects: &[Subject<'_>],
    live: &Live,
    assessment: &mut Assessment,
) {
    let stack = evidence.stack;
    let creation = |id: &ObjectRef| creation(evidence, id);
    let (creating, held): (Vec<&Subject<'_>>, Vec<_>) =
        subjects.iter().partition(|s| s.recorded.role == Role::Creating);
    let mut accounted: HashSet<_> = held.iter().map(|subject| subject.recorded.id.key()).collect();

    for &&subject in &creating {
        let is_new = |id: &ObjectRef| {
            !accounted.contains(&id.key())
                && creation(id).is_some_and(|entry| {
                    evidence.is_by_tool(entry) && evidence.is_unacknowledged(entry)
                })
        };
        let id =
            generated(evidence, subject, &creating, live, is_new).unwrap_or(&subject.recorded.id);
        if subject.recorded.is_release() {
            assessment.find_release(evidence, live, subject);
            continue;
        }
        let Some(object) =
            live.object(id).filter(|object| !object.deleting && accounted.insert(id.key()))
        else {
            continue;
        };
        // An earlier state names it, and it was never deleted: it left the state on purpose.
        if subject.recorded.id.uid == object.id.uid
            || assessment.is_anothers(evidence, state, subject, &object)
        {
            continue;
        }
        let is_marked =
            (helm::PROFILE.mark)(&object).is_some_and(|it| it == subject.recorded.address);
        let is_owned = evidence.ledger.ownership(&object.id.uid, object.version).is_some();
        let is_anothers = object.stamp.stack.as_ref().is_some_and(|name| *name != stack.name);
        let is_own =
            is_owned || (tools::manages(stack, &object) && !is_anothers && !stack.covers(id));
        // Every release writes as Helm, and only its marks tell whose an object is.
        if is_own && (is_marked || !state.keeping().is_releases) {
            let lag = Lag { live: live.value(id), ..subject.lag(LagKind::Orphan, &object.id) };
            assessment.found(lag, Some(subject), Vec::new(), creation(&object.id).as_slice());
        } else {
            assessment.tolerated.insert(subject.index, subject.lag(LagKind::Ghost, &object.id));
            assessment.notice(
                subject,
                NoticeKind::Remark,
                "is to be created, but the name is taken by an object that is not this stack's",
            );
        }
    }
    find_unnamed(evidence, state, subjects, live, &accounted, assessment);
}

fn creation<'a>(evidence: &Evidence<'a>, id: &ObjectRef) -> Option<&'a Entry> {
    evidence.of_uid(id).into_iter().find(|entry| is(entry, Operation::Create))
}

/// The owned objects that the state neither holds nor means to create.
fn find_unnamed(
    evidence: &Evidence<'_>,
    state: &ToolState,
    subjects: &[Subject<'_>],
    live: &Live,
    accounted: &HashSet<ObjectKey<'_>>,
    assessment: &mut Assessment,
) {
    let (stack, creation) = (evidence.stack, |id: &ObjectRef| creation(evidence, id));
    let releases = subjects.iter().map(|subject| subject.recorded);
    let releases = releases.filter(|held| held.is_release() && held.role != Role::Creating);
    let releases: HashSet<_> = releases
        .map(|held| Some(format!("{}/{}", held.id.namespace.as_ref()?, held.id.name)))
        .collect();
    for (namespace, found) in live.releases.iter().filter(|_| !state.keeping().is_releases) {
        assessment.lacks_a_release |= found.iter().any(|(name, latest)| {
            is_unfinished(evidence, namespace, latest)
                && !releases.contains(&Some(format!("{namespace}/{name}")))
        });
    }
    let addresses: HashSet<_> = subjects.iter().map(|it| it.recorded.address.as_str()).collect();
    let lacking = evidence.ledger.owned().filter(|(id, ownership)| {
        ownership.extent == Extent::Whole && !ownership.ambiguous && !accounted.contains(&id.key())
    });
    let mut lacking: Vec<_> = lacking.map(|(id, _)| id).collect();
    lacking.sort_by_key(|id| id.key());
    for id in lacking {
        let Some(object) =
            live.object(id).filter(|object| object.id.uid == id.uid && !object.deleting)
        else {
            continue;
        };
        let mark = (helm::PROFILE.mark)(&object);
        if evidence.release.is_some_and(|own| mark.as_deref() != Some(own)) {
            continue;
        }
        let is_of_the_state = mark.as_deref().is_some_and(|mark| addresses.contains(mark));
        let release =
            format!("driftgate release --stack {} {}", stack.name, shell_word(&id.path()));
        if helm::is_part_of_a_release(&object) && !state.keeping().is_releases {
            assessment.notices.extend(changed_within_release(evidence, id));
            assessment.lacks_a_release |= !releases.contains(&mark);
        } else if let Some(entry) = creation(id).filter(|entry| {
            is_unrecorded(evidence, state, &object, entry)
                && (!state.keeping().is_releases || (is_of_the_state && !id.holds_data()))
        }) {
            let lag = Lag {
                kind: LagKind::Orphan,
                object: id.clone(),
                resource: None,
                live: live.value(id),
                changes: Vec::new(),
                is_opaque: false,
                undone: None,
            };
            assessment.found(lag, None, Vec::new(), &[entry]);
        } else if !state.keeping().is_releases || is_of_the_state {
            let is_new = |it: &Entry| evidence.is_by_tool(it) && evidence.is_unacknowledged(it);
            if creation(id).is_some_and(is_new) && !state.keeping().is_releases {
                assessment.strays.extend(live.value(id));
            }
            let message = "is guarded, but is not in the state; it may be another stack's, or have \
                been kept on delete";
            assessment.notices.push(Notice {
                fix: Some(release),
                ..Notice::new(NoticeKind::Untracked, Some(id), message)
            });
        }
    }
}

/// The object that a create under a generated name has made, if no other create or object fits.
fn generated<'a>(
    evidence: &Evidence<'a>,
    subject: Subject<'_>,
    creating: &[&Subject<'_>],
    live: &Live,
    is_new: impl Fn(&ObjectRef) -> bool,
) -> Option<&'a ObjectRef> {
    let (wanted, prefix) = (&subject.recorded.id, subject.recorded.name_prefix.as_deref()?);
    let is_alike =
        |id: &ObjectRef| id.group_kind() == wanted.group_kind() && id.namespace == wanted.namespace;
    let rivals = creating.iter().map(|other| other.recorded);
    let rivals =
        rivals.filter(|other| is_alike(&other.id) && other.name_prefix.as_deref() == Some(prefix));
    let mut found = evidence.ledger.owned().map(|(id, _)| id).filter(|id| {
        is_alike(id)
            && is_new(id)
            && live.value(id).is_some_and(|object| object["metadata"]["generateName"] == prefix)
    });
    found.next().filter(|_| rivals.count() == 1 && found.next().is_none())
}

/// Whether the state should have heard of a create that nothing in it names.
fn is_unrecorded(
    evidence: &Evidence<'_>,
    state: &ToolState,
    object: &Object,
    create: &Entry,
) -> bool {
    evidence.is_by_tool(create)
        && evidence.is_unacknowledged(create)
        && (create.via == Via::Rollback
            || !(state.keeping().may_have_let_go)(state, object, create.time))
}

/// The state holds no values for a release's objects, so only the ledger can tell of drift in them.
fn changed_within_release(evidence: &Evidence<'_>, id: &ObjectRef) -> Option<Notice> {
    let entries = evidence.of_uid(id);
    let latest = entries.iter().rfind(|entry| !entry.exempt)?;
    (evidence.is_unacknowledged(latest) && !evidence.is_by_tool(latest)).then(|| {
        let message = format!(
            "belongs to a Helm release, and was changed outside it by entry {}",
            latest.seq
        );
        let fix = format!(
            "driftgate log --stack {} --object {}",
            evidence.stack.name,
            shell_word(&id.path())
        );
        Notice { fix: Some(fix), ..Notice::new(NoticeKind::Unchecked, Some(id), message) }
    })
}
