//! The ledgers, before-images and key that the release stored during the incident.

use serde_json::{Value, json};

use super::{record, recorded};
use crate::steps::{items, level, text};
use crate::world::{Stage, World};

pub const CONFIG_MAPS: &str = "/api/v1/namespaces/driftgate-system/configmaps";
const SECRETS: &str = "/api/v1/namespaces/driftgate-system/secrets";

/// The last deploy of the stack `orders` deletes it, so only its before-image is left.
pub fn deleted_object() -> Value {
    level("deleted", "from the before-image")
}

pub fn record_ledgers(world: &World, stages: &[&Stage]) {
    for stage in stages {
        record(&format!("log-{}.json", stage.name), || format!("{:#}", json!(stage.log())));
    }
    record("stored.json", || {
        let mut stored = Vec::new();
        for (kind, path) in [("ConfigMap", CONFIG_MAPS), ("Secret", SECRETS)] {
            for mut object in items(&world.cluster.admin().api().get(path).ok()["items"]).to_vec() {
                let Value::Object(mut metadata) = object["metadata"].take() else { continue };
                metadata.retain(|name, _| ["name", "labels", "annotations"].contains(&&**name));
                let name = text(&metadata["name"]);
                if !["kube-root-ca.crt", "driftgate-tls"].contains(&name) {
                    (object["kind"], object["metadata"]) = (kind.into(), metadata.into());
                    stored.push(object);
                }
            }
        }
        format!("{:#}", json!(stored))
    });
}

#[test]
fn the_releases_ledgers_open_whole_and_go_on() {
    // A new cluster, as after a restore. The key must be there before a server makes another.
    let world = World::start(0, &[]);
    for object in items(&serde_json::from_str(&recorded("stored.json")).unwrap()) {
        let path = if object["kind"] == "Secret" { SECRETS } else { CONFIG_MAPS };
        world.gate.account().api().post(path, object).ok();
    }
    let (shop, orders) = (world.stage("shop"), world.stage("orders"));
    let histories = [&shop, &orders].map(|stage| {
        let history = recorded(&format!("log-{}.json", stage.name));
        let history: Vec<Value> = serde_json::from_str(&history).unwrap();
        assert_eq!(stage.log(), history);
        assert_eq!(stage.verify().json()["entries"], history.len());
        history
    });
    let last_deploy = |log: &[Value]| log.iter().filter_map(|entry| entry["deploy"].as_u64()).max();

    // A server deletes the before-images of a stack that is not declared, so that comes first.
    let stacks = [("shop", "helm"), ("orders", "custom")].map(|(name, tool)| {
        let deployer = json!({"kind": "ServiceAccount", "namespace": "ci", "name": "deploy"});
        json!({
            "apiVersion": "driftgate.dev/v1alpha1",
            "kind": "GuardedStack",
            "metadata": {"name": name},
            "spec": {"tool": tool, "namespaces": [name], "deployers": [deployer], "rollback": {}},
        })
    });
    for stack in &stacks {
        world.cluster.admin().api().post("/apis/driftgate.dev/v1alpha1/guardedstacks", stack).ok();
    }
    world.gate.start_replica(&[]).unwrap();
    for stack in &stacks {
        world.gate.declare(stack).unwrap();
    }

    let deploy = last_deploy(&histories[1]).unwrap().to_string();
    let rollback = ["rollback", "--stack", "orders", "--yes", "--deploy", &deploy];
    world.gate.cli(&world.deployer, &rollback).ok();
    assert_eq!(orders.live(&deleted_object())["data"], deleted_object()["data"]);

    for (stage, history) in [&shop, &orders].into_iter().zip(histories) {
        stage.deploy(&level("new", "info"));
        let appended = stage.await_entry("create new via deploy");
        assert!(appended["deploy"].as_u64() > last_deploy(&history), "{appended}");
        assert!(stage.log().starts_with(&history));
        assert!(!stage.briefs().contains(&"gap: key-lost".to_owned()));
        stage.verify().ok();
    }
}
