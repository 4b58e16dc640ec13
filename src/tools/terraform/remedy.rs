//! The narrowest steps that correct a state. `advice` words them, and `repair` takes them.

use std::collections::{HashMap, HashSet};

use super::kubectl;
use super::plan::without_keys;
use super::resource::MANIFEST;
use crate::object::ObjectRef;
use crate::tools::state::{Lag, LagKind, Recorded, Role, ToolState};

/// In the order in which they are taken. An address must be free before an import takes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// Drops an identity that is blank. It comes first, since nothing can be read until then.
    Identify {
        address: String,
        id: String,
        is_tainted: bool,
    },
    /// Frees an address whose object is replaced, and leaves that for the next apply to delete.
    SetAside(String),
    Forget(String),
    Import {
        address: String,
        id: String,
    },
    Refresh(String),
}

/// What the state holds at each address.
pub struct Addresses<'a> {
    pub current: HashMap<&'a str, &'a Recorded>,
    pub deposed: HashSet<&'a str>,
    /// The addresses whose current object no longer exists.
    pub gone: HashSet<&'a str>,
}

impl<'a> Addresses<'a> {
    pub fn of(state: &'a ToolState, lags: &[Lag]) -> Self {
        let with = |fits: fn(Role) -> bool| {
            let chosen = state.resources.iter().filter(move |resource| fits(resource.role));
            chosen.map(|resource| (resource.address.as_str(), resource))
        };
        let ghosts = lags.iter().filter(|lag| lag.kind == LagKind::Ghost && lag.live.is_none());
        let ghosts = ghosts.filter_map(|lag| state.resource_of(lag));
        Self {
            current: with(|role| !matches!(role, Role::Creating | Role::Leaving | Role::Stuck))
                .collect(),
            deposed: with(|role| role == Role::Leaving).map(|(address, _)| address).collect(),
            gone: ghosts.map(|resource| resource.address.as_str()).collect(),
        }
    }

    /// `state rm` would also forget a deposed twin, or an object that has taken the name.
    fn may_forget(&self, address: &str) -> bool {
        self.gone.contains(address) && !self.deposed.contains(address)
    }

    pub fn remedies(&self, lag: &Lag, resource: &Recorded) -> Vec<Remedy> {
        let address = resource.address.clone();
        if resource.role == Role::Stuck {
            if self.may_forget(&address) {
                return vec![Remedy::Forget(address)];
            }
            let (id, is_tainted) =
                (import_id(&address, &lag.object), resource.held["tainted"] == true);
            return vec![Remedy::Identify { address, id, is_tainted }];
        }
        match lag.kind {
            LagKind::Orphan => {
                let is_taken = self.current.contains_key(&*address) && !self.may_forget(&address);
                let aside = is_taken.then(|| Remedy::SetAside(address.clone()));
                let import = Remedy::Import { id: import_id(&address, &lag.object), address };
                aside.into_iter().chain([import]).collect()
            }
            LagKind::Ghost if self.may_forget(&address) => vec![Remedy::Forget(address)],
            _ => vec![Remedy::Refresh(address)],
        }
    }
}

/// Each of `remedies` once, in an order that works.
pub fn in_order(mut remedies: Vec<Remedy>) -> Vec<Remedy> {
    remedies.sort();
    remedies.dedup();
    remedies
}

pub fn type_of(address: &str) -> String {
    without_keys(address).rsplit('.').nth(1).unwrap_or_default().to_owned()
}

fn import_id(address: &str, object: &ObjectRef) -> String {
    let ObjectRef { api_version, kind, namespace, name, .. } = object;
    match (type_of(address).as_str(), namespace) {
        (kubectl::TYPE, Some(namespace)) => format!("{api_version}//{kind}//{name}//{namespace}"),
        (kubectl::TYPE, None) => format!("{api_version}//{kind}//{name}"),
        (MANIFEST, Some(namespace)) => {
            format!("apiVersion={api_version},kind={kind},namespace={namespace},name={name}")
        }
        (MANIFEST, None) => format!("apiVersion={api_version},kind={kind},name={name}"),
        _ => object.qualified_name(),
    }
}
