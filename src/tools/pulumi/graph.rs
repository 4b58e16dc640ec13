//! The references between a state's resources, which must each point to an earlier one.

use std::collections::{HashMap, HashSet};

use itertools::Itertools as _;
use serde_json::Value;

use super::document::{Manifest, Resource, Urn};
use super::error::PulumiError;
use super::layout::Layout;
use super::secrets::SIGNATURE;
use crate::object::{printable, sha256};
use crate::tools::state::StateError;

const ROOT: &str = "pulumi:pulumi:Stack";
/// Marks a property that points to a resource, as a chart's outputs do to its objects.
const RESOURCE_REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";

/// Tidies up after `removed`: drops the components that it leaves empty, and every reference to
/// what is gone. `awaited` are the parents of resources that may yet come. Returns those components.
pub fn sweep<'a>(
    resources: &mut Vec<Resource<'a>>,
    mut removed: Vec<Resource<'a>>,
    awaited: impl Iterator<Item = &'a str>,
    layout: Layout<'_>,
) -> serde_json::Result<Vec<String>> {
    let mut lost_a_child: HashSet<_> = removed.iter().map(|own| own.head.parent.clone()).collect();
    let mut parents: HashSet<_> = awaited.map(str::to_owned).collect();
    let mut emptied = Vec::new();
    // Children come after their parents, so from the end each parent's fate is known on arrival.
    for resource in std::mem::take(resources).into_iter().rev() {
        let head = &resource.head;
        let is_component = !head.custom && head.token != ROOT;
        if is_component && lost_a_child.contains(&head.urn) && !parents.contains(&head.urn) {
            lost_a_child.insert(head.parent.clone());
            emptied.push(head.urn.clone());
            removed.push(resource);
        } else {
            parents.insert(head.parent.clone());
            resources.push(resource);
        }
    }
    resources.reverse();

    let mut gone: Gone<'_> =
        removed.iter().map(|own| (&*own.head.urn, &*own.head.parent)).collect();
    for resource in resources.iter() {
        gone.remove(resource.head.urn.as_str());
    }
    for resource in resources.iter_mut().filter(|_| !gone.is_empty()) {
        if let Some(detached) = detach(resource, &gone, layout)? {
            *resource = detached;
        }
    }
    Ok(emptied)
}

/// Each URN that no resource has any more, and that of its parent.
type Gone<'a> = HashMap<&'a str, &'a str>;

/// The resource without its references to what is gone, if it has any.
fn detach(
    resource: &Resource<'_>,
    gone: &Gone<'_>,
    layout: Layout<'_>,
) -> serde_json::Result<Option<Resource<'static>>> {
    let head = &resource.head;
    // What a custom resource holds is its provider's business.
    let may_point = !head.custom && resource.text.contains(RESOURCE_REFERENCE);
    if !may_point && !head.references().any(|urn| gone.contains_key(urn)) {
        return Ok(None);
    }
    let is_gone = |urn: &Value| urn.as_str().is_some_and(|urn| gone.contains_key(urn));
    let points = |own: &Value| own[SIGNATURE] == RESOURCE_REFERENCE && is_gone(&own["urn"]);
    let mut is_changed = false;
    let mut members = resource.members()?;
    let mut purge_member = |name, is_stale: &dyn Fn(&Value) -> bool| {
        let mut value = members.value(name)?;
        if is_stale(&value) {
            members.remove(name);
            is_changed = true;
        } else if purge(&mut value, is_stale) {
            members.set(name, layout.inner().value(&value));
            is_changed = true;
        }
        serde_json::Result::Ok(())
    };
    for name in ["dependencies", "propertyDependencies", "deletedWith", "replaceWith", "viewOf"] {
        purge_member(name, &is_gone)?;
    }
    for name in ["inputs", "outputs"].into_iter().filter(|_| may_point) {
        purge_member(name, &points)?;
    }
    if gone.contains_key(head.parent.as_str()) {
        let ancestors = std::iter::successors(Some(&*head.parent), |urn| gone.get(urn).copied());
        match ancestors.take(gone.len() + 1).last().filter(|urn| !urn.is_empty()) {
            Some(ancestor) => members.set("parent", Value::from(ancestor).to_string()),
            None => members.remove("parent"),
        }
        is_changed = true;
    }
    let detached = Resource::parse(layout.object(&members))?;
    Ok(is_changed.then_some(detached))
}

/// Removes stale values from the lists and maps in `value`, and returns whether there were any.
fn purge(value: &mut Value, is_stale: &dyn Fn(&Value) -> bool) -> bool {
    let mut found = false;
    let mut keep = |inner: &mut Value| {
        let is_kept = !is_stale(inner);
        found |= !is_kept || purge(inner, is_stale);
        is_kept
    };
    match value {
        Value::Array(items) => items.retain_mut(keep),
        Value::Object(fields) => fields.retain(|_, field| keep(field)),
        _ => {}
    }
    found
}

/// Moves up whatever an earlier resource refers to. An order that is right already stays.
pub fn sort(resources: Vec<Resource<'_>>) -> Vec<Resource<'_>> {
    let by_urn = resources.iter().enumerate().rev().map(|(at, own)| (own.head.urn.as_str(), at));
    let first: HashMap<_, _> = by_urn.collect();
    let (mut ranks, mut seen) = (HashMap::new(), HashSet::new());
    // A stack of its own, since a chain of dependencies may be as long as the state.
    let mut work: Vec<_> = (0..resources.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = work.pop() {
        if is_ready {
            ranks.insert(at, ranks.len());
        } else if let Some(Resource { head, .. }) = resources.get(at).filter(|_| seen.insert(at)) {
            work.push((at, true));
            let needed = head.references().chain([head.provider_urn()]);
            work.extend(needed.filter_map(|urn| Some((*first.get(urn)?, false))));
        }
    }
    let ranked = resources.into_iter().enumerate().sorted_by_cached_key(|(at, _)| ranks.get(at));
    ranked.map(|(_, resource)| resource).collect()
}

/// Makes the checks of `pulumi stack import`, and says which one fails.
pub fn verify(manifest: &Manifest, resources: &[Resource<'_>]) -> Result<(), StateError> {
    let magic = match manifest.version.as_str() {
        "" => String::new(),
        version => sha256(&[version]),
    };
    if manifest.magic != magic {
        return Err(PulumiError::WrongMagic.into());
    }
    let (mut earlier, mut current, mut providers) =
        (HashSet::new(), HashSet::new(), HashSet::new());
    let mut stack = None;
    for Resource { head, .. } in resources {
        let fail = |problem: &str| {
            Err(PulumiError::InvalidResource { urn: head.urn.clone(), problem: problem.to_owned() }
                .into())
        };
        let Some(urn) = Urn::parse(&head.urn) else { return fail("is no URN") };
        if *stack.get_or_insert(urn.stack) != urn.stack {
            return fail("is of another stack than the resources before it");
        }
        if !head.custom && !head.id.is_empty() {
            return fail("is a component, and has an id");
        }
        providers.extend(head.as_provider());
        let needs_provider = !head.provider.is_empty() && !head.pending_replacement;
        if needs_provider && !providers.contains(&head.provider) {
            return fail("does not come after its provider");
        }
        if let Some(missing) = head.references().find(|urn| !earlier.contains(urn)) {
            return fail(&format!("refers to {}, which is not before it", printable(missing)));
        }
        if !head.delete && !current.insert(&head.urn) {
            return fail("is there twice");
        }
        earlier.insert(head.urn.as_str());
    }
    Ok(())
}
