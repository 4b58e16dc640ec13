//! After a rollback: the resources that a state takes back, one at a time, from before the deploy.
//!
//! They come from the earlier state, if that is at hand, and from the old copies that an unfinished
//! replacement leaves in the current one. The cluster decides: a resource is taken back only if its
//! object is there, and is as that resource has it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools as _;
use serde_json::{Value, json};

use super::amend;
use super::document::{Document, Resource};
use super::layout::Layout;
use super::properties::Properties;
use super::read::{self, Origin};
use super::view::is_encrypted;
use crate::object::{Change, Glob, Manager, Object, diff};
use crate::tools::state::{Lag, LagKind, Recorded, Role, ToolState};

/// A resource as it once was.
struct EarlierResource<'a> {
    resource: &'a Resource<'a>,
    recorded: Recorded,
}

fn earlier_resources<'a>(
    current: &'a Document<'a>,
    earlier: Option<&'a Document<'a>>,
) -> Vec<EarlierResource<'a>> {
    let is_old = |own: &&Resource<'_>| own.head.delete || own.head.pending_replacement;
    let earlier = earlier.iter().flat_map(|own| &own.resources).filter(|own| !is_old(own));
    let former =
        |resource| Some(EarlierResource { resource, recorded: read::object_of(resource)? });
    earlier.chain(current.resources.iter().filter(is_old)).filter_map(former).collect()
}

/// The objects that the former resources stood for.
pub fn earlier_objects(current: &Document<'_>, earlier: Option<&Document<'_>>) -> Vec<Recorded> {
    earlier_resources(current, earlier).into_iter().map(|former| former.recorded).collect()
}

/// Former resources with fresh outputs, each with the index of the state's resource that it replaces.
/// `origins` has an element for each of those, but for the ones from [`ToolState::add_lost`].
pub fn restorations(
    current: &Document<'_>,
    origins: &[Origin],
    earlier: Option<&Document<'_>>,
    state: &ToolState,
    lags: &[Lag],
) -> serde_json::Result<Vec<(usize, Resource<'static>)>> {
    let earlier_resources = earlier_resources(current, earlier);
    let by_name = earlier_resources.iter().into_group_map_by(|former| former.recorded.id.key());
    let lags: HashMap<_, _> = lags.iter().filter_map(|lag| Some((lag.resource?, lag))).collect();
    let ghosts = lags.values().filter(|lag| lag.kind == LagKind::Ghost);
    let ghosts = ghosts.filter_map(|lag| state.resource_of(lag));
    let vacant: HashSet<_> =
        ghosts.filter(|own| own.role == Role::Whole).map(|own| &own.address).collect();

    let (mut restorations, mut taken) = (Vec::new(), HashSet::new());
    for (index, recorded) in state.resources.iter().enumerate() {
        let Some(candidates) = by_name.get(&recorded.id.key()) else { continue };
        if recorded.role == Role::Leaving && !vacant.contains(&recorded.address) {
            continue;
        }
        let (lag, origin) = (lags.get(&index).copied(), origins.get(index));
        let stored = match origin {
            Some(Origin::Resource(at)) => current.resources.get(*at),
            _ => None,
        };
        let subject = Subject { recorded, origin, stored, lag };
        let candidates = candidates.iter().filter(|own| !taken.contains(&own.recorded.address));
        let layout = current.resource_layout();
        if let Some((former, resource)) = subject.restoration(candidates.copied(), layout)? {
            taken.insert(&former.recorded.address);
            restorations.push((index, resource));
        }
    }
    Ok(restorations)
}

/// One of [`ToolState::resources`].
struct Subject<'a> {
    recorded: &'a Recorded,
    /// `None` for one from [`ToolState::add_lost`].
    origin: Option<&'a Origin>,
    stored: Option<&'a Resource<'a>>,
    lag: Option<&'a Lag>,
}

impl Subject<'_> {
    fn restoration<'a>(
        &self,
        mut candidates: impl Iterator<Item = &'a EarlierResource<'a>>,
        layout: Layout<'_>,
    ) -> serde_json::Result<Option<(&'a EarlierResource<'a>, Resource<'static>)>> {
        let Some(whole) = self.object()? else { return Ok(None) };
        let Ok(live) = Object::parse(whole.clone()) else { return Ok(None) };
        let Some(former) = candidates.find(|own| self.fits(&own.recorded, &live)) else {
            return Ok(None);
        };
        let is_readable = !is_encrypted(&former.recorded);
        let mut properties = Properties::of(former.resource)?;
        match (self.stored, self.lag) {
            (Some(stored), None)
                if !stored.head.delete
                    && intent(stored, is_readable)? == intent(former.resource, is_readable)? =>
            {
                return Ok(None);
            }
            // What is encrypted cannot be shown to be as it was, so the cluster's values are declared.
            (Some(stored), Some(lag)) if !is_readable => {
                let updated =
                    amend::update(stored, self.recorded, &lag.changes, (&whole, &live), layout)?;
                properties = Properties::of(&updated)?;
            }
            _ => {}
        }
        let restored =
            amend::restore(former.resource, &former.recorded, properties, (&whole, &live), layout)?;
        Ok(Some((former, restored)))
    }

    /// The object, whole, if it exists and may be as it once was.
    fn object(&self) -> serde_json::Result<Option<Value>> {
        Ok(match (self.lag, self.stored) {
            // Drift is declared as it is, so that the next run undoes it.
            (Some(lag), _) if lag.kind != LagKind::Drifted && !lag.is_opaque => lag.live.clone(),
            (None, Some(stored)) if !is_encrypted(self.recorded) => {
                Some(Properties::of(stored)?.live.plain)
            }
            _ => None,
        })
    }

    fn fits(&self, former: &Recorded, live: &Object) -> bool {
        let is_untouched =
            former.id.uid == live.id.uid && former.generation == self.recorded.generation;
        let may_compare = !is_encrypted(former)
            || (self.stored.is_some() && (self.lag.is_some() || is_untouched));
        is_same(former, self.recorded)
            && (self.origin.is_none() || (may_compare && is_as_it_was(former, live)))
    }
}

/// Whether two resources with one object's name mean one object. A deploy may have changed the URN.
fn is_same(former: &Recorded, current: &Recorded) -> bool {
    let is_patch = [former, current].iter().any(|own| own.role == Role::Patch);
    (former.provider == current.provider || former.id.uid == current.id.uid)
        && (!is_patch || former.address == current.address)
}

/// What the API server or a controller has set since makes no difference.
fn is_as_it_was(former: &Recorded, live: &Object) -> bool {
    let is_pulumis = |entry: &Manager| {
        Some(&entry.name) == former.manager.as_ref()
            || super::MANAGERS.iter().any(|name| Glob::new(*name).matches(&entry.name))
    };
    let held = live.held_by(is_pulumis);
    let matters = |change: &Change| {
        change.path.find(&former.declared).is_some() || held.overlaps(&change.path)
    };
    let view = former.view(live);
    !diff(&view.content, &live.content, &live.managed.sets()).iter().any(matters)
}

/// What decides whether Pulumi sees something to do, apart from the object itself. An update that
/// was refused leaves the object alone, and changes this.
fn intent(resource: &Resource<'_>, with_inputs: bool) -> serde_json::Result<Value> {
    let Properties { inputs, applied, .. } = Properties::of(resource)?;
    let (head, errors) = (&resource.head, resource.members()?.value("initErrors")?);
    let inputs = with_inputs.then_some([inputs.plain, applied.plain]);
    Ok(json!([head.urn, errors, inputs]))
}

/// Gives the resources that were taken back the components and providers that the deploy removed.
/// Returns the other resources that they refer to and that are gone.
pub fn support<'a>(
    resources: &mut Vec<Resource<'a>>,
    earlier: &Document<'a>,
    layout: Layout<'_>,
) -> serde_json::Result<Vec<Resource<'a>>> {
    let mut absent: HashMap<_, _> =
        earlier.resources.iter().map(|own| (own.head.urn.as_str(), own)).collect();
    for resource in resources.iter() {
        absent.remove(resource.head.urn.as_str());
    }
    let (mut gone, mut next) = (Vec::new(), 0);
    while let Some(Resource { head, .. }) = resources.get(next) {
        let needed = head.references().chain([head.provider_urn()]);
        let needed: Vec<_> = needed.filter_map(|urn| absent.remove(urn)).cloned().collect();
        for resource in needed {
            // Neither a component nor a provider stands for anything outside the state.
            if !resource.head.custom || resource.head.as_provider().is_some() {
                resources.push(resource);
            } else {
                gone.push(resource);
            }
        }
        next += 1;
    }

    // A provider that was replaced has the same URN and another id.
    let providers = resources.iter().filter_map(|own| Some((own, own.head.as_provider()?)));
    let known: HashSet<_> = providers.clone().map(|(_, reference)| reference).collect();
    let successors: HashMap<_, _> = providers
        .filter(|(own, _)| !own.head.delete)
        .map(|(own, reference)| (own.head.urn.clone(), Value::from(reference)))
        .collect();
    for resource in resources.iter_mut().filter(|own| !known.contains(&own.head.provider)) {
        if let Some(successor) = successors.get(resource.head.provider_urn()) {
            *resource = resource.with(layout, "provider", successor.to_string())?;
        }
    }
    Ok(gone)
}
