//! A stored ledger of format 1, which every later version must open.

use serde_json::{Value, json};

use super::ledger::CONFIG_MAPS;
use crate::steps::level;
use crate::world::World;

const PARTS: &str = include_str!("../../fixtures/ledger-format-1/configmaps.json");
const LOG: &str = include_str!("../../fixtures/ledger-format-1/log.json");

#[test]
fn a_ledger_of_format_1_is_read_verified_and_appended_to() {
    // A new cluster, as after a restore: its resource versions are below those in the ledger.
    let world = World::start(1, &[]);
    let stage = world.stage("archive");
    let history: Vec<Value> = serde_json::from_str(LOG).unwrap();
    for part in serde_json::from_str::<Value>(PARTS).unwrap()["items"].as_array().unwrap() {
        world.gate.account().api().post(CONFIG_MAPS, part).ok();
    }

    assert_eq!(stage.log(), history);
    let report = stage.verify().json();
    assert_eq!([&report["format"], &report["checkpointShards"]], [1, 1]);
    assert_eq!(report["entries"], history.len());

    stage.declare(&json!({}));
    stage.deploy(&level("new", "info"));

    let appended = stage.await_entry("create new via deploy");
    let last_deploy = history.iter().filter_map(|entry| entry["deploy"].as_u64()).max();
    assert!(appended["deploy"].as_u64() >= last_deploy);
    assert!(stage.log().starts_with(&history));
    stage.verify().ok();
    // Neither the key nor the objects came along. Only the checkpoint tells of `pinned`.
    stage.await_entry("gap: key-lost");
    for owned in ["pinned", "web", "database"] {
        stage.await_entry(&format!("delete {owned} via observed"));
    }
    assert!(!stage.briefs().contains(&"delete gone via observed".to_owned()));
}
