//! A corrected export: the state as it would be had Pulumi seen all that happened.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::document::{Document, Pending, Resource};
use super::error::PulumiError;
use super::layout::Layout;
use super::read::{Origin, visit_resources};
use super::{amend, forward, graph, release};
use crate::object::printable;
use crate::tools::state::{Corrected, Lag, LagKind, Recorded, StateError, ToolState};

/// The export form of `text`, differing only in the lagging resources.
pub fn correct(text: &str, state: &ToolState, lags: &[Lag]) -> Result<Corrected, StateError> {
    Ok(correct_forward(&Document::parse(text)?, state, lags, None)?.0)
}

/// The same, with the resources of an `earlier` export whose objects are as they were then. Also
/// returns a line for each change.
pub fn correct_forward<'a>(
    document: &'a Document<'a>,
    state: &ToolState,
    lags: &[Lag],
    earlier: Option<&'a str>,
) -> Result<(Corrected, Vec<String>), StateError> {
    let earlier = earlier.map(Document::parse).transpose()?;
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_of_the_stack_of(document)) {
        return Err(PulumiError::ForeignEarlierState.into());
    }
    let mut origins = Vec::new();
    visit_resources(document, |origin, _| origins.push(origin));

    let (mut draft, mut lines, mut restored) = (Draft::new(document), Vec::new(), HashSet::new());
    for (index, resource) in
        forward::restorations(document, &origins, earlier.as_ref(), state, lags)?
    {
        let urn = printable(&resource.head.urn);
        lines.push(format!("took back {urn}, whose object is as it was before"));
        restored.insert(index);
        draft.restore(resource, origins.get(index).copied());
    }
    let mut corrected = Vec::new();
    for lag in lags {
        let subject = lag.resource.and_then(|at| state.resources.get(at).zip(origins.get(at)));
        corrected.push(match subject {
            _ if lag.resource.is_some_and(|at| restored.contains(&at)) => true,
            Some((recorded, origin)) if amend::is_correctable(lag, recorded) => {
                let is_corrected = draft.correct(lag, recorded, *origin)?;
                lines.extend(is_corrected.then(|| describe(lag, recorded)));
                is_corrected
            }
            _ => false,
        });
    }

    let open = document.pending.iter().enumerate().filter(|(at, own)| !draft.is_resolved(*at, own));
    let open: Vec<_> = open.map(|(_, own)| own).collect();
    let layout = draft.layout;
    let (mut resources, mut removed) = draft.finish()?;
    if let Some(earlier) = earlier.as_ref().filter(|_| !restored.is_empty()) {
        removed.extend(forward::support(&mut resources, earlier, layout)?);
    }

    let mut resources = graph::sort(resources);
    let awaited = open.iter().map(|operation| operation.resource.head.parent.as_str());
    let emptied = graph::sweep(&mut resources, removed, awaited, layout)?;
    graph::verify(&document.manifest, &resources)?;

    lines.extend(emptied.iter().map(|urn| format!("removed {}, now empty", printable(urn))));
    let emptied = emptied.iter().map(|urn| {
        format!("The component {} is removed too, since nothing is left in it.", printable(urn))
    });
    let forgotten = open.iter().map(|operation| {
        format!("The import forgets that Pulumi was {operation}. Check what became of it first.")
    });
    let notes = emptied.chain(forgotten).collect();
    Ok((Corrected { text: document.export(&resources, &open)?, corrected, notes }, lines))
}

fn describe(lag: &Lag, resource: &Recorded) -> String {
    let (urn, object) = (printable(&resource.address), &lag.object);
    match lag.kind {
        LagKind::Ghost => format!("removed {urn}, since {object} is gone"),
        LagKind::Orphan if object.holds_data() => {
            format!("adopted {object} as {urn}, to be kept if the program does not have it")
        }
        LagKind::Orphan => format!("adopted {object} as {urn}"),
        _ if resource.is_release() => format!("marked {urn} to be upgraded from what is live"),
        LagKind::Behind | LagKind::Drifted => format!("gave {urn} the values of {object}"),
    }
}

/// The corrections so far, by position in the document.
struct Draft<'a> {
    document: &'a Document<'a>,
    layout: Layout<'a>,
    updated: HashMap<usize, Resource<'a>>,
    /// Ghosts, and resources whose place a restored one takes.
    dropped: HashSet<usize>,
    restored: Vec<Resource<'a>>,
    /// By the position of the pending create.
    adopted: BTreeMap<usize, Resource<'a>>,
    /// The URN of each resource that is now as the cluster has it, and whether it is an old copy.
    settled: HashSet<(&'a str, bool)>,
}

impl<'a> Draft<'a> {
    fn new(document: &'a Document<'a>) -> Self {
        Self {
            document,
            layout: document.resource_layout(),
            updated: HashMap::new(),
            dropped: HashSet::new(),
            restored: Vec::new(),
            adopted: BTreeMap::new(),
            settled: HashSet::new(),
        }
    }

    fn restore(&mut self, resource: Resource<'a>, in_place_of: Option<Origin>) {
        if let Some(Origin::Resource(at)) = in_place_of {
            self.dropped.insert(at);
            let head = self.document.resources.get(at).map(|own| &own.head);
            self.settled.extend(head.map(|head| (head.urn.as_str(), head.delete)));
        }
        self.restored.push(resource);
    }

    /// Returns whether it could.
    fn correct(
        &mut self,
        lag: &Lag,
        recorded: &Recorded,
        origin: Origin,
    ) -> serde_json::Result<bool> {
        let object = lag.live_object();
        let live = lag.live.as_ref().zip(object.as_ref());
        match origin {
            Origin::Pending(at) => {
                // One create made one object. A second that fits its generated name is not it.
                let pending = self.document.pending.get(at);
                let Some(pending) = pending.filter(|_| !self.adopted.contains_key(&at)) else {
                    return Ok(false);
                };
                let adopted = if recorded.is_release() {
                    release::catch_up(&pending.resource, recorded, lag, self.layout)?
                } else {
                    let Some(live) = live else { return Ok(false) };
                    amend::adopt(&pending.resource, recorded, live, self.layout)?
                };
                self.adopted.insert(at, adopted);
            }
            Origin::Resource(at) => {
                let Some(resource) = self.document.resources.get(at) else { return Ok(false) };
                if lag.kind == LagKind::Ghost {
                    self.dropped.insert(at);
                } else if recorded.is_release() {
                    self.updated
                        .insert(at, release::catch_up(resource, recorded, lag, self.layout)?);
                } else {
                    let Some(live) = live else { return Ok(false) };
                    let so_far = self.updated.get(&at).unwrap_or(resource);
                    let updated = amend::update(so_far, recorded, &lag.changes, live, self.layout)?;
                    self.updated.insert(at, updated);
                }
                self.settled.insert((&resource.head.urn, resource.head.delete));
            }
        }
        Ok(true)
    }

    /// `operation` is the pending one at that position.
    fn is_resolved(&self, at: usize, operation: &Pending<'_>) -> bool {
        let head = &operation.resource.head;
        if operation.action == "creating" {
            return self.adopted.contains_key(&at) || has_urn(&self.restored, &head.urn);
        }
        self.settled.contains(&(head.urn.as_str(), head.delete))
    }

    /// The resources that stay, and those that go.
    fn finish(mut self) -> serde_json::Result<(Vec<Resource<'a>>, Vec<Resource<'a>>)> {
        // A replacement that was made and is no longer wanted is left for Pulumi to delete.
        let (unwanted, mut adopted): (Vec<_>, Vec<_>) =
            self.adopted.into_values().partition(|new| has_urn(&self.restored, &new.head.urn));
        adopted.append(&mut self.restored);

        let successors: HashMap<_, _> = adopted.iter().map(|new| (&*new.head.urn, new)).collect();
        let marked_for_deletion =
            |resource: &Resource<'_>| resource.with(self.layout, "delete", true.to_string());
        let (mut kept, mut removed, mut placed) = (Vec::new(), Vec::new(), HashSet::new());
        for (at, resource) in self.document.resources.iter().enumerate() {
            let resource = self.updated.remove(&at).unwrap_or_else(|| resource.clone());
            let (head, successor) = (&resource.head, successors.get(resource.head.urn.as_str()));
            // A replacement comes before all that depends on its URN.
            kept.extend(
                successor.filter(|new| placed.insert(&new.head.urn)).map(|&new| new.clone()),
            );
            // Pulumi deletes by name, so an old copy under the new one's name must not stay.
            let is_superseded = successor.is_some_and(|new| {
                head.pending_replacement
                    || (new.head.id == head.id && new.head.provider == head.provider)
            });
            if self.dropped.contains(&at) || is_superseded {
                removed.push(resource);
            } else if successor.is_some() {
                kept.push(marked_for_deletion(&resource)?);
            } else {
                kept.push(resource);
            }
        }
        kept.extend(adopted.iter().filter(|new| !placed.contains(&new.head.urn)).cloned());
        for resource in &unwanted {
            kept.push(marked_for_deletion(resource)?);
        }
        Ok((kept, removed))
    }
}

fn has_urn(resources: &[Resource<'_>], urn: &str) -> bool {
    resources.iter().any(|own| own.head.urn == urn)
}
