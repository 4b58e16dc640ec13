//! A state as a list of instances, for the few corrections that no command makes.
//!
//! An instance moves whole, since only its provider knows its schema, and few attributes are ever
//! edited. The rest stays as text, so that no number loses a digit.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::amend::amend;
use super::state::{address, is_blank};
use crate::tools::driver::DriverError;
use crate::tools::fields::Fields;
use crate::tools::state::{Lag, StateError};

#[derive(Clone)]
struct Instance {
    address: String,
    /// What it shares with the other instances of its resource.
    resource: Fields,
    own: Fields,
}

impl Instance {
    fn is_managed(&self) -> bool {
        self.resource.text("mode") == "managed"
    }

    /// Whether it is the one that `address` means, and not a deposed twin.
    fn is_current(&self, address: &str) -> bool {
        self.address == address && self.is_managed() && self.own.text("deposed").is_empty()
    }

    /// What its provider finds it by.
    fn id(&self) -> Value {
        let attributes: Value = self.own.get("attributes").unwrap_or_default();
        let object = &attributes["object"]["value"];
        let (kind, metadata) = (&object["kind"], &object["metadata"]);
        [&attributes["id"], kind, &metadata["namespace"], &metadata["name"]]
            .map(Value::clone)
            .into()
    }
}

/// Which snapshot of which state a text is. Even an encrypted one says so.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct StateVersion {
    pub lineage: String,
    pub serial: u64,
}

#[derive(Clone)]
pub struct Document {
    pub state_version: StateVersion,
    head: Fields,
    instances: Vec<Instance>,
}

impl Document {
    pub fn parse(text: &[u8]) -> Result<Self, StateError> {
        let mut head: Fields = serde_json::from_slice(text)?;
        let mut instances = Vec::new();
        for mut resource in head.take_list("resources")? {
            let [module, type_name, name] =
                ["module", "type", "name"].map(|key| resource.text(key));
            for own in resource.take_list("instances")? {
                let address = address(&module, &type_name, &name, own.get("index_key").as_ref());
                instances.push(Instance { address, resource: resource.clone(), own });
            }
        }
        Ok(Self { state_version: serde_json::from_slice(text)?, head, instances })
    }

    /// The text that follows this version. A backend refuses it once another has.
    pub fn successor(&self) -> Result<Vec<u8>, StateError> {
        let mut resources = BTreeMap::<_, (Fields, Vec<_>)>::new();
        for Instance { resource, own, .. } in &self.instances {
            let key = ["module", "mode", "type", "name"].map(|key| resource.text(key));
            resources.entry(key).or_insert_with(|| (resource.clone(), Vec::new())).1.push(own);
        }
        let resources = resources.into_values().map(|(mut resource, instances)| {
            resource.set("instances", &instances).map(|()| resource)
        });
        let mut head = self.head.clone();
        head.set("resources", &resources.collect::<Result<Vec<_>, _>>()?)?;
        head.set("serial", &self.state_version.serial.saturating_add(1))?;
        Ok(serde_json::to_vec(&head)?)
    }

    /// Frees an address as `create_before_destroy` does: the next apply deletes what it held.
    pub fn depose(&mut self, address: &str) -> Result<(), StateError> {
        let mut found = self.instances.iter_mut().filter(|instance| instance.is_current(address));
        found.try_for_each(|old| old.own.set("deposed", &format!("{:08x}", fastrand::u32(..))))
    }

    /// Has the next apply set right what `lag` says of `address`, if a refresh would not. Returns
    /// whether that took an edit.
    pub fn amend(&mut self, address: &str, lag: &Lag) -> Result<bool, DriverError> {
        let Some(instance) = self.instances.iter_mut().find(|it| it.is_current(address)) else {
            return Ok(false);
        };
        let mut attributes: Fields = instance.own.get("attributes").unwrap_or_default();
        let is_edited = amend(&instance.resource.text("type"), &mut attributes, lag)?;
        instance.own.set("attributes", &attributes)?;
        Ok(is_edited)
    }

    /// With no identity at all, the provider fills it in when it next reads the object.
    pub fn drop_blank_identity(&mut self, address: &str) {
        for Instance { own, .. } in self.instances.iter_mut().filter(|it| it.address == address) {
            if is_blank(&own.get("identity").unwrap_or_default()) {
                own.0.remove("identity");
            }
        }
    }

    /// The addresses whose objects `other` does not hold.
    pub fn lacking_in<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a str> + use<'a> {
        let key = |instance: &Instance| (instance.address.clone(), instance.id().to_string());
        let held: HashSet<_> =
            other.instances.iter().filter(|it| it.is_managed()).map(key).collect();
        let own =
            self.instances.iter().filter(move |it| it.is_managed() && !held.contains(&key(it)));
        own.map(|instance| instance.address.as_str())
    }

    /// Gives `address` the instance that it had in `earlier`, which is then no longer deposed.
    pub fn reinstate(&mut self, address: &str, earlier: &Self) {
        let Some(old) = earlier.instances.iter().find(|old| old.is_current(address)) else {
            return;
        };
        self.instances.retain(|instance| {
            let is_twin = instance.address == address && instance.is_managed();
            !(instance.is_current(address) || (is_twin && instance.id() == old.id()))
        });
        self.instances.push(old.clone());
    }

    /// Takes back what a refresh of `targets` did to other resources, and returns their addresses.
    pub fn confine(&mut self, targets: &[&str], before: &Self) -> Vec<String> {
        let targets: HashSet<_> = targets.iter().copied().collect();
        let is_other = |instance: &Instance| {
            instance.is_managed() && !targets.contains(instance.address.as_str())
        };
        let key = |instance: &Instance| (instance.address.clone(), instance.own.text("deposed"));
        let attributes = |instance: &Instance| instance.own.get::<Value>("attributes");
        let now: HashMap<_, _> =
            self.instances.iter().filter(|i| is_other(i)).map(|i| (key(i), i)).collect();
        let moved = before.instances.iter().filter(|old| {
            is_other(old) && now.get(&key(old)).is_none_or(|new| attributes(new) != attributes(old))
        });
        let moved: Vec<_> = moved.cloned().collect();
        let keys: HashSet<_> = moved.iter().map(key).collect();
        self.instances.retain(|instance| !(is_other(instance) && keys.contains(&key(instance))));
        let addresses = moved.iter().map(|old| old.address.clone()).collect();
        self.instances.extend(moved);
        addresses
    }
}
