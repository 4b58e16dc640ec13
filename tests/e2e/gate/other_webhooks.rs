//! The gate is rarely a cluster's only mutating webhook.

use serde_json::{Value, json};

use super::mock_webhook;
use crate::steps::{GENERATION, annotation, settings};
use crate::world::{Stage, World};

/// Sets `data.injected` from `data.level`, as a sidecar injector works from what it is sent.
fn inject(object: &Value) -> Value {
    match object["data"].get("level") {
        Some(level) => {
            mock_webhook::patching(&json!({"op": "add", "path": "/data/injected", "value": level}))
        }
        None => json!({}),
    }
}

/// Replaces all annotations with its own, the stamp included.
fn overwrite_annotations(_: &Value) -> Value {
    let own = json!({"example.com/checked": "true"});
    mock_webhook::patching(&json!({"op": "add", "path": "/metadata/annotations", "value": own}))
}

fn assert_each_change_counts_once(stage: &Stage) {
    let path = stage.path(&settings("info"));
    let deployer = stage.world.deployer.api();

    assert_eq!(annotation(&stage.deploy(&settings("info")), GENERATION), Some("1"));
    let updated = stage.deploy(&settings("debug"));
    assert_eq!(annotation(&updated, GENERATION), Some("2"));
    assert_eq!(
        deployer.apply(&format!("{path}?dryRun=All"), "helm", &settings("debug")).ok(),
        updated
    );
    assert_eq!(stage.deploy(&settings("debug")), updated);
    // A replace leaves out what was injected, so it is a no-op only once that is put back.
    let replaced = deployer.put(&format!("{path}?fieldManager=helm"), &settings("debug")).ok();
    assert_eq!(annotation(&replaced, GENERATION), Some("2"));

    stage.by_hand("label configmap/settings team=payments").refused();
    assert_eq!(
        stage.story(),
        ["create ConfigMap/settings via deploy", "update ConfigMap/settings via deploy"]
    );
}

fn assert_the_injection_is_recorded(stage: &Stage) {
    let change = |path| json!({"path": path, "before": "info", "after": "debug"});
    assert_eq!(
        stage.committed()[1]["changes"],
        json!([change("data.injected"), change("data.level")])
    );
}

#[test]
fn a_webhook_that_runs_before_the_gate_is_part_of_the_deploy() {
    let stage = World::shared().stack("injector-before", &json!({}));
    mock_webhook::mutating(&stage, "a-injector", inject);

    assert_each_change_counts_once(&stage);
    assert_the_injection_is_recorded(&stage);
}

#[test]
fn a_webhook_that_runs_after_the_gate_is_part_of_the_deploy() {
    let stage = World::shared().stack("injector-after", &json!({}));
    mock_webhook::mutating(&stage, "z-injector", inject);

    assert_each_change_counts_once(&stage);
    assert_the_injection_is_recorded(&stage);
}

#[test]
fn a_webhook_that_drops_the_stamp_before_the_gate_does_not_disturb_the_count() {
    let stage = World::shared().stack("overwriter-before", &json!({}));
    mock_webhook::mutating(&stage, "a-overwriter", overwrite_annotations);

    assert_each_change_counts_once(&stage);
}

#[test]
fn a_webhook_that_always_drops_the_stamp_after_the_gate_neither_blocks_nor_frees_the_object() {
    let stage = World::shared().stack("overwriter-after", &json!({}));
    mock_webhook::mutating(&stage, "z-overwriter", overwrite_annotations);

    stage.deploy(&settings("info"));
    let updated = stage.deploy(&settings("debug"));

    stage.patch_as(&stage.world.alice, &updated, &settings("trace")).refused();
    assert_eq!(
        stage.story(),
        ["create ConfigMap/settings via deploy", "update ConfigMap/settings via deploy"]
    );
}

#[test]
fn a_permitted_write_is_judged_as_a_later_webhook_leaves_it() {
    let rule = json!({"subjects": [{"kind": "User", "name": "alice"}], "fields": ["data.level"]});
    let stage = World::shared().stack("injector-mends", &json!({"allow": [rule]}));
    mock_webhook::mutating(&stage, "z-injector-mends", |_| {
        mock_webhook::patching(&json!({"op": "add", "path": "/data/injected", "value": "always"}))
    });
    let deployed = stage.deploy(&settings("info"));

    // As it is sent, it also removes a field that the rule does not cover.
    let patch = json!({"data": {"level": "debug", "injected": null}});
    stage.patch_as(&stage.world.alice, &deployed, &patch).ok();

    assert_eq!(stage.story()[1], "update ConfigMap/settings via allowed");
}
