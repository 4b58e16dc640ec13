//! Which stack a set makes for a release, an application or a namespace. Each of those is a *unit*.

use std::collections::BTreeSet;

use itertools::Itertools as _;

use super::Attempt;
use crate::api::{
    GuardedStackSet, GuardedStackSpec, Identity, Operation, Per, Stack, StackError, StackSet,
    Subject,
};
use crate::object::{is_dns_label, sha256};
use crate::tools::{self, release_tool};

/// A stack's name labels its ledger. Only a name that had to be shortened is this long, so none of
/// those can be taken on purpose by naming a release after it.
const MAX_NAME: usize = 63;
const HASH_LENGTH: usize = 16;

/// Validates a set, together with what its tool allows.
pub fn compile(resource: GuardedStackSet, ledger_namespace: &str) -> Result<StackSet, StackError> {
    let set = StackSet::new(resource, ledger_namespace)?;
    let tool = tools::of(&set.span);
    if set.spec.per == Per::Release && tool.marks_in_cel.is_none() {
        return Err(StackError::NoMarks(tool.title));
    }
    Ok(set)
}

/// A unit, with the places that it is known to deploy to.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The name of its stack.
    pub stack: String,
    /// What its objects are marked with. `None` for a namespace.
    pub mark: Option<String>,
    /// The namespace that the placeholder stands for.
    home: String,
    pub namespaces: BTreeSet<String>,
    pub is_cluster_scoped: bool,
}

impl Unit {
    /// The unit that an object with this mark belongs to, if the set is for such an object. `place`
    /// is its namespace, or `None` if it is cluster-scoped.
    pub fn of(set: &StackSet, mark: Option<&str>, place: Option<&str>) -> Option<Self> {
        let span = &set.span;
        let mark = if set.spec.per == Per::Release { Some(mark?) } else { None };
        let qualified = mark.and_then(|mark| mark.split_once('/'));
        let (home, name) = match qualified {
            Some((home, name)) => (home, Some(name)),
            None => (place?, mark),
        };
        // A release's records are in its own namespace, and a stack must have at least one.
        let needs_home = tools::of(span).state_is_releases || place.is_none();
        let is_valid = place.into_iter().chain([home]).all(is_dns_label)
            && name.is_none_or(|name| name.split('.').all(is_dns_label))
            && span.covers_place(place)
            && (!needs_home || span.covers_namespace(home))
            && (!set.is_per_tenant || place.is_none_or(|place| place == home));
        let is_named_for_home = qualified.is_some() || name.is_none() || set.is_per_tenant;
        let parts = [Some(set.name.as_str()), Some(home).filter(|_| is_named_for_home), name];
        let namespaces = place.into_iter().chain(needs_home.then_some(home));
        is_valid.then(|| Self {
            stack: shortened(parts.into_iter().flatten().join(".")),
            mark: mark.map(str::to_owned),
            home: home.to_owned(),
            namespaces: namespaces.map(str::to_owned).collect(),
            is_cluster_scoped: place.is_none(),
        })
    }

    /// The unit of a stack that the set made, in those of its places that the set is still for.
    pub fn of_stack(set: &StackSet, stack: &Stack) -> Option<Self> {
        let unit_in =
            |place| Self::of(set, stack.mark(), place).filter(|it| it.stack == stack.name);
        let namespaces = stack.spec.namespaces.iter().map(|name| Some(name.as_str()));
        let mut unit = namespaces.filter_map(unit_in).reduce(Self::and)?;
        unit.is_cluster_scoped = stack.spec.cluster_scoped && set.span.spec.cluster_scoped;
        Some(unit)
    }

    /// The same unit, in the places of both.
    pub fn and(mut self, other: Self) -> Self {
        self.namespaces.extend(other.namespaces);
        self.is_cluster_scoped |= other.is_cluster_scoped;
        self
    }

    pub fn spec(&self, set: &StackSet) -> GuardedStackSpec {
        let mut spec = set.template_for(&self.home);
        spec.namespaces = self.namespaces.iter().cloned().collect();
        spec.cluster_scoped = self.is_cluster_scoped;
        if self.mark.is_some() {
            spec.state.get_or_insert_default().name.clone_from(&self.mark);
        }
        spec
    }

    /// Whether the stack is this unit's, and covers all of its places.
    pub fn is_served_by(&self, set: &StackSet, stack: &Stack) -> bool {
        self.is_that_of(set, stack)
            && self.namespaces.iter().all(|name| stack.covers_namespace(name))
            && (stack.spec.cluster_scoped || !self.is_cluster_scoped)
    }

    pub fn is_that_of(&self, set: &StackSet, stack: &Stack) -> bool {
        set.made(stack) && stack.name == self.stack && stack.mark() == self.mark.as_deref()
    }

    pub fn is_deployed_by(&self, set: &StackSet, writer: &Identity) -> bool {
        writer.is_among(&self.spec(set).deployers.iter().map(Subject::from).collect_vec())
    }
}

fn shortened(name: String) -> String {
    if name.len() < MAX_NAME {
        return name;
    }
    let hash: String = sha256(&[&name]).chars().take(HASH_LENGTH).collect();
    let start: String = name.chars().take(MAX_NAME - HASH_LENGTH - 1).collect();
    // A hyphen may not follow a dot.
    format!("{start}{}{hash}", if start.ends_with('.') { '0' } else { '-' })
}

/// A set, and the unit that it makes of something.
pub type Assignment<'a> = (&'a StackSet, Unit);

/// Of the sets that are for an object, the one whose `namespaces` name its place most closely.
pub fn assign<'a>(
    sets: impl Iterator<Item = &'a StackSet>,
    mark: impl Fn(&StackSet) -> Option<String>,
    place: Option<&str>,
) -> Option<Assignment<'a>> {
    let closeness = |(set, unit): &Assignment<'_>| {
        let names = set.span.namespaces.iter().filter(|it| it.matches(place.unwrap_or(&unit.home)));
        names.map(|it| (it.is_literal(), it.as_str().replace('*', "").len())).max()
    };
    let units = sets.filter_map(|set| Some((set, Unit::of(set, mark(set).as_deref(), place)?)));
    units.min_by_key(|it| std::cmp::Reverse(closeness(it)))
}

/// The unit that a write deploys. Only a real change by one of that unit's own deployers counts, so
/// nobody can make or widen a stack for someone else's release by forging its marks.
pub fn deployed_by<'a>(
    sets: impl Iterator<Item = &'a StackSet>,
    attempt: &Attempt,
) -> Option<Assignment<'a>> {
    let object = attempt.result().filter(|_| attempt.is_change() && !attempt.is_dry_run)?;
    let record = release_tool::release_in_record(&object.id);
    let is_the_tools = |set: &&StackSet| {
        let span = &*set.span;
        let is_creation = attempt.operation == Operation::Create;
        let is_in_scope = match record {
            Some(_) => tools::of(span).state_is_releases && is_creation,
            None => {
                span.covers(&object.id)
                    && !tools::is_bookkeeping(object)
                    && !tools::is_only_reconciled(span, object)
            }
        };
        // An object with no fields shows no manager, and neither does a tool that has none.
        let manager = attempt.manager.as_deref().unwrap_or_default();
        is_in_scope && tools::writes_as(span, manager, object)
    };
    let mark = |set: &StackSet| record.clone().or_else(|| tools::mark(&set.span, object));
    let assignment = assign(sets.filter(is_the_tools), mark, object.id.place());
    assignment.filter(|(set, unit)| unit.is_deployed_by(set, &attempt.identity))
}

/// Whether a stack already takes in what the tool deploys to `place` under `mark`.
pub fn takes_in(stack: &Stack, mark: Option<&str>, place: Option<&str>) -> bool {
    stack.covers_place(place) && stack.admits(mark)
}

/// Whether some stack other than its own has the unit in `place`. Its cluster-scoped objects go with
/// its own namespace.
pub fn is_taken<'a>(
    mut stacks: impl Iterator<Item = &'a Stack>,
    (set, unit): &Assignment<'_>,
    place: Option<&str>,
) -> bool {
    let place = place.or(Some(&unit.home));
    stacks.any(|stack| {
        stack.spec.tool == set.span.spec.tool
            && !(set.made(stack) && stack.name == unit.stack)
            && takes_in(stack, unit.mark.as_deref(), place)
    })
}

/// Why a set may not give a unit a stack, or widen the one that it has.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the set has reached its spec.maxStacks of {0}")]
    Full(u32),
    #[error("namespace {namespace} has reached the set's spec.maxStacksPerNamespace of {max}")]
    NamespaceFull { namespace: String, max: u32 },
    #[error("another stack has that name")]
    NameTaken,
}

/// Checks the set's limits for a unit, given all the stacks that there are.
pub fn check_room<'a>(
    stacks: impl Iterator<Item = &'a Stack>,
    (set, unit): &Assignment<'_>,
) -> Result<(), Obstacle> {
    let (namesake, others): (Vec<_>, Vec<_>) = stacks.partition(|it| it.name == unit.stack);
    let (own, siblings) = (namesake.first(), || others.iter().filter(|it| set.made(it)));
    match own {
        Some(own) if !unit.is_that_of(set, own) => return Err(Obstacle::NameTaken),
        None if siblings().count() >= set.spec.max_stacks as usize => {
            return Err(Obstacle::Full(set.spec.max_stacks));
        }
        _ => {}
    }
    let max = set.spec.max_stacks_per_namespace;
    let is_full = |name: &&String| {
        own.is_none_or(|own| !own.covers_namespace(name))
            && siblings().filter(|it| it.covers_namespace(name)).count() >= max as usize
    };
    let full = unit.namespaces.iter().find(is_full);
    full.map_or(Ok(()), |name| Err(Obstacle::NamespaceFull { namespace: name.clone(), max }))
}

#[cfg(test)]
mod tests;
