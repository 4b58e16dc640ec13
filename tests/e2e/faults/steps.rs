//! Ways to break an install, and ways to see what came of it.

use serde_json::{Value, json};
use testbed::{Identity, Outcome, Patch, Response, eventually};

use crate::objects::config_map;
use crate::steps::level;
use crate::world::{Stage, World};

pub const LEDGERS: &str = "/api/v1/namespaces/driftgate-system/configmaps";
pub const CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/driftgate",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/driftgate",
];

pub fn is_gap(entry: &Value) -> bool {
    entry["operation"] == "gap"
}

/// An entry in a few words, such as `update settings via deploy`, or `gap: restart`.
pub fn brief(entry: &Value) -> String {
    let word = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap();
    if is_gap(entry) {
        return format!("gap: {}", word("/cause"));
    }
    format!("{} {} via {}", word("/operation"), word("/object/name"), word("/via"))
}

impl World {
    /// An agent of the cloud provider.
    pub fn platform(&self) -> Identity {
        self.cluster.user("platform", &[]).unwrap()
    }

    /// Runs `act` while no replica does.
    pub fn while_down<T>(&self, act: impl FnOnce() -> T) -> T {
        self.replica().terminate().unwrap();
        let result = act();
        self.replica().restart().unwrap();
        result
    }

    /// Edits the object at `path` as the admin, whoever else is writing it.
    pub fn rewrite(&self, path: &str, edit: impl Fn(&mut Value)) -> Value {
        let admin = self.cluster.admin().api();
        eventually(&format!("a write to {path} that meets no conflict"), || {
            let mut object = admin.get(path).ok();
            edit(&mut object);
            Some(admin.put(path, &object)).filter(|answer| answer.status != 409).map(Response::ok)
        })
    }
}

impl Stage<'_> {
    /// Applies `object` as the stack's tool does, which may fail.
    pub fn try_deploy(&self, object: &Value) -> Response {
        self.world.deployer.api().apply(&self.path(object), &self.manager, object)
    }

    /// Merges `object` into the live one, as `who` and with kubectl's field manager.
    pub fn edit(&self, who: &Identity, object: &Value) -> Response {
        let path = format!("{}?fieldManager=kubectl-edit", self.path(object));
        who.api().patch(&path, Patch::Merge, object)
    }

    /// Waits until the gate refuses a hand edit of the ConfigMap `name`. Changes nothing.
    #[track_caller]
    pub fn await_guarded(&self, name: &str) {
        let edit = level(name, "by hand");
        let path = format!("{}?dryRun=All", self.path(&edit));
        eventually(&format!("{name} to be guarded"), || {
            self.world.alice.api().patch(&path, Patch::Merge, &edit).was_refused().then_some(())
        });
    }

    /// Deploys bulky changes to the ConfigMap `filler` until `is_enough`.
    pub fn fill_until(&self, is_enough: impl Fn() -> bool) {
        let mut round = 0;
        eventually("the ledger to fill", || {
            for _ in 0..4 {
                round += 1;
                let value = format!("{round:0200}");
                self.deploy(&config_map("filler", &json!({"a": value, "b": value, "c": value})));
            }
            is_enough().then_some(())
        });
    }

    /// The ledger's ConfigMaps of one role: `head`, `segment` or `checkpoint`.
    pub fn parts(&self, role: &str) -> Vec<Value> {
        let mut parts = self.ledger_parts();
        parts.retain(|part| part["metadata"]["labels"]["driftgate.dev/part"] == role);
        parts
    }

    /// The [`brief`] of each change that landed.
    pub fn briefs(&self) -> Vec<String> {
        self.committed().iter().map(brief).collect()
    }

    /// Waits for an entry with this [`brief`], and returns the latest.
    #[track_caller]
    pub fn await_entry(&self, wanted: &str) -> Value {
        eventually(wanted, || self.log().into_iter().rfind(|entry| brief(entry) == wanted))
    }

    pub fn verify(&self) -> Outcome {
        self.world.driftgate(&["verify", "--stack", &self.name, "-o", "json"])
    }
}
