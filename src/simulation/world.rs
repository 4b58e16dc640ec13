//! The simulated cluster, and the truth about what happened in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::Safeguard;
use crate::api::{Operation, Seq, Stack};
use crate::examples::{DEPLOYER, created, edited};
use crate::ledger::tests::Memory;
use crate::ledger::{Part, PartName};
use crate::object::{Object, ResourceVersion, Uid};

/// The API server gives up on a request after this many steps.
pub const REQUEST_TIMEOUT: u64 = 150;

/// A write that has passed admission, or gone round it.
#[derive(Clone, Debug)]
pub struct Write {
    pub user: &'static str,
    pub old: Option<Object>,
    pub new: Option<Object>,
    /// The seq of its intent, if it has one.
    pub seq: Option<Seq>,
    /// Whether it went through the gate.
    pub is_gated: bool,
    pub sent: u64,
}

impl Write {
    pub fn object(&self) -> &Object {
        self.old.as_ref().or(self.new.as_ref()).unwrap()
    }

    pub fn operation(&self) -> Operation {
        match (&self.old, &self.new) {
            (None, _) => Operation::Create,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        }
    }

    /// Whether it alters the one field that the tool declares.
    pub fn is_change(&self) -> bool {
        self.old.as_ref().map(value) != self.new.as_ref().map(value)
    }
}

pub fn value(object: &Object) -> String {
    object.content["data"]["value"].as_str().unwrap().to_owned()
}

/// What a tool's state would hold: each object's uid and value.
pub type Contents = BTreeMap<Uid, String>;

pub struct Facts {
    pub rng: fastrand::Rng,
    pub step: u64,
    /// How often in a hundred something fails. Zero once the faults have stopped.
    pub fault_rate: u8,
    pub objects: BTreeMap<String, Object>,
    /// Every write that landed. The one at index `n` made version `n + 1`.
    pub landed: Vec<Write>,
    pub in_flight: Vec<Write>,
    /// Writes to the storage whose senders have given up on them.
    pub stragglers: Vec<(PartName, Part)>,
    /// Every record ever stored, whatever retention has removed since.
    pub log: Vec<String>,
    /// What the cluster held when each acknowledgement was made, by its `user`.
    pub checked: BTreeMap<String, Contents>,
    pub counts: BTreeMap<&'static str, u64>,
}

impl Facts {
    pub fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(self.step)
    }

    pub fn version(&self) -> ResourceVersion {
        ResourceVersion(self.landed.len() as u64)
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn fails(&mut self) -> bool {
        self.chance(self.fault_rate)
    }

    pub fn count(&mut self, case: &'static str) {
        *self.counts.entry(case).or_default() += 1;
    }

    pub fn contents(&self) -> Contents {
        self.objects.values().map(|object| (object.id.uid.clone(), value(object))).collect()
    }

    /// A create, update or delete of one of a few names. A create may be of a name that is taken.
    pub fn draw(&mut self, user: &'static str, manager: &str, new_value: &str) -> Write {
        let name = format!("c{}", self.rng.u8(..3));
        let data = json!({"data": {"value": new_value}});
        let (old, new) = match self.objects.get(&name).cloned() {
            Some(old) if self.chance(10) => (Some(old), None),
            Some(old) if self.chance(95) => (Some(old.clone()), Some(edited(&old, manager, &data))),
            _ => {
                // One edit takes the only field of the deployer's objects, and with it the tool's
                // manager. Any other must keep that, or nothing could tell that it was ever owned.
                let spare = Some("spare").filter(|_| user != DEPLOYER);
                let mut new = created(
                    "ConfigMap",
                    &name,
                    "helm",
                    &json!({"data": {"value": new_value, "with": spare}}),
                );
                new.id.uid = format!("{name}-{:08x}", self.rng.u32(..)).into();
                (None, Some(new))
            }
        };
        Write { user, old, new, seq: None, is_gated: false, sent: self.step }
    }

    /// A write that changes nothing guarded: status, or a controller's own annotation.
    pub fn stir(&mut self) {
        let Some(old) = self.rng.choice(self.objects.values()).cloned() else { return };
        let patch = if self.chance(50) {
            json!({"metadata": {"annotations": {"tick": self.step}}})
        } else {
            json!({})
        };
        let new = Some(edited(&old, "kube-controller-manager", &patch));
        self.land(Write {
            user: "controller",
            old: Some(old),
            new,
            seq: None,
            is_gated: false,
            sent: self.step,
        });
    }

    /// Storage accepts a write only in time, and on the version that it rests on.
    pub fn land(&mut self, mut write: Write) {
        let name = write.object().id.name.clone();
        let at = |object: Option<&Object>| object.map(|object| object.version);
        if at(self.objects.get(&name)) != at(write.old.as_ref())
            || self.step > write.sent + REQUEST_TIMEOUT
        {
            return;
        }
        self.objects.remove(&name);
        if let Some(new) = &mut write.new {
            new.version = ResourceVersion(self.version().0 + 1);
            new.created = new.created.or(Some(self.now()));
            self.objects.insert(name, new.clone());
        }
        self.landed.push(write);
    }
}

#[derive(Clone)]
pub struct World {
    facts: Arc<Mutex<Facts>>,
    pub memory: Memory,
    pub stack: Arc<Stack>,
    pub lacking: Option<Safeguard>,
}

impl World {
    pub fn new(seed: u64, lacking: Option<Safeguard>) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let facts = Facts {
            fault_rate: [0, 2, 8][rng.usize(..3)],
            rng,
            step: 0,
            objects: BTreeMap::new(),
            landed: Vec::new(),
            in_flight: Vec::new(),
            stragglers: Vec::new(),
            log: Vec::new(),
            checked: BTreeMap::new(),
            counts: BTreeMap::new(),
        };
        let stack = Arc::new(Stack::example("shop", &json!({"mode": "warn", "stamp": false})));
        Self { facts: Arc::new(Mutex::new(facts)), memory: Memory::default(), stack, lacking }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }

    pub fn lacks(&self, safeguard: Safeguard) -> bool {
        self.lacking == Some(safeguard)
    }
}
