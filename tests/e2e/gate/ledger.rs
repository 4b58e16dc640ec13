//! The ledger under no-ops, under bulk, and when writes do not land.

use std::thread;

use serde_json::{Map, Value, json};
use testbed::{Patch, eventually};

use super::mock_webhook;
use crate::objects::{config_map, merged, service};
use crate::steps::{GENERATION, annotation, assert_mentions, headline, settings, text};
use crate::world::{Stage, World};

const MIB: usize = 1 << 20;
const WRITERS: usize = 8;

/// Calls `write` with each writer's number and each round's, the writers in parallel.
fn in_parallel(rounds: usize, write: impl Fn(usize, usize) + Sync) {
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let write = &write;
            scope.spawn(move || (0..rounds).for_each(|round| write(writer, round)));
        }
    });
}

/// Has each writer change a ConfigMap of its own, by enough to fill an entry each time.
fn churn(stage: &Stage, rounds: usize) {
    in_parallel(rounds, |writer, round| {
        let data: Map<_, _> =
            (0..8).map(|key| (format!("key-{key}"), format!("{round:080}").into())).collect();
        stage.deploy(&config_map(&format!("writer-{writer}"), &data.into()));
    });
}

/// The entries about objects, each as its outcome and its headline.
fn outcomes(stage: &Stage) -> Vec<String> {
    let entries = stage.log().into_iter().filter(|entry| entry["operation"] != "gap");
    entries.map(|entry| format!("{}: {}", text(&entry["outcome"]), headline(&entry))).collect()
}

fn assert_no_ops_write_nothing(stack: &str, count: usize) {
    let stage = World::shared().stack(stack, &json!({}));
    let deployed = stage.deploy(&settings("info"));
    let (history, records) = (stage.log(), stage.ledger_records());

    in_parallel(count / WRITERS, |_, _| assert_eq!(stage.deploy(&settings("info")), deployed));

    assert!(stage.webhook_calls("settings") >= count, "the no-ops went round the gate");
    assert!(stage.webhook_calls("settings") < count * 3 / 2, "they reached both phases");
    assert_eq!(stage.log(), history);
    assert_eq!(stage.ledger_records(), records);
}

#[test]
fn four_hundred_no_ops_write_nothing() {
    assert_no_ops_write_nothing("idle", 400);
}

#[test]
#[ignore = "full tier: long"]
fn ten_thousand_no_ops_write_nothing() {
    assert_no_ops_write_nothing("idle-for-long", 10_000);
}

#[test]
fn the_ledger_grows_past_what_one_config_map_holds() {
    const ROUNDS: usize = 80;
    let stage = World::shared().stack("long", &json!({}));

    churn(&stage, ROUNDS);

    assert_eq!(stage.committed().len(), WRITERS * ROUNDS);
    let seqs: Vec<_> = stage.log().iter().map(|entry| entry["seq"].as_u64().unwrap()).collect();
    assert!(seqs.iter().copied().eq((1..).take(seqs.len())), "{seqs:?}");
    assert!(stage.ledger_records().len() > MIB);
    eventually("the head to be sealed down to a small size", || {
        let head = stage
            .ledger_parts()
            .into_iter()
            .find(|part| part["metadata"]["name"] == "long.head")?;
        (text(&head["data"]["records"]).len() < 16 << 10).then_some(())
    });
}

#[test]
fn retention_drops_old_entries_and_keeps_what_they_said_about_ownership() {
    let rule = json!({"subjects": [{"kind": "User", "name": "admin"}]});
    let world = World::exclusive();
    let stage = world.stack("bounded", &json!({"retention": {"entries": 10}, "allow": [rule]}));
    let taken = stage.deploy(&settings("info"));
    stage.patch_as(world.cluster.admin(), &taken, &settings("debug")).ok();

    eventually("the oldest entries to go", || {
        churn(&stage, 10);
        stage.log().iter().all(|entry| entry["object"]["name"] != "settings").then_some(())
    });
    world.replica().restart().unwrap();

    assert!(stage.log().len() >= 10);
    stage.patch_as(&stage.operator(), &taken, &settings("trace")).refused();
}

#[test]
fn heavy_one_value_of_nearly_a_mebibyte_is_guarded_and_recorded_briefly() {
    let world = World::for_huge_objects();
    let stage = world.stack("huge-value", &json!({}));
    let huge = |letter: &str| settings(&letter.repeat(MIB - 1024));

    stage.deploy(&huge("a"));
    let updated = stage.deploy(&huge("b"));

    assert_eq!(annotation(&updated, GENERATION), Some("2"));
    assert!(stage.patch_as(&stage.world.alice, &updated, &huge("c")).refused().len() < 1000);
    assert_eq!(stage.story().len(), 2);
    assert_eq!(stage.committed()[1]["changes"][0]["path"], "data.level");
    assert!(stage.ledger_records().len() < 8 << 10);
}

#[test]
#[ignore = "full tier: long"]
fn heavy_an_object_too_large_for_managed_fields_is_guarded_and_its_entry_truncated() {
    let world = World::for_huge_objects();
    let stage = world.stack("huge-map", &json!({}));
    let huge = |value: &str| {
        let data: Map<_, _> = (0..4000).map(|key| (format!("{key:0230}"), value.into())).collect();
        config_map("huge", &data.into())
    };
    let deployer = stage.world.deployer.api();

    let created =
        deployer.post("/api/v1/namespaces/huge-map/configmaps?fieldManager=helm", &huge("a")).ok();
    assert!(created["metadata"]["managedFields"].is_null());
    deployer.put(&format!("{}?fieldManager=helm", stage.path(&created)), &huge("b")).ok();

    stage.by_hand("delete configmap/huge").refused();
    let one_key = json!({"data": {format!("{:0230}", 7): "c"}});
    stage.patch_as(&stage.operator(), &created, &one_key).refused();
    assert_eq!(
        stage.story(),
        ["create ConfigMap/huge via deploy", "update ConfigMap/huge via deploy"]
    );
    let update = stage.committed().remove(1);
    assert_eq!(update["truncated"], true);
    assert!(update.to_string().len() < 4 << 10);
}

#[test]
fn a_create_of_a_name_that_exists_is_not_committed_and_takes_nothing_over() {
    let stage = World::shared().stack("name-taken", &json!({}));
    stage.plant(&settings("mine"));

    let path = "/api/v1/namespaces/name-taken/configmaps?fieldManager=helm";
    assert_eq!(stage.world.deployer.api().post(path, &settings("info")).status, 409);

    assert_eq!(outcomes(&stage), ["aborted: create ConfigMap/settings via deploy"]);
    stage.by_hand("delete configmap/settings").ok();
}

#[test]
fn writes_that_another_webhook_denies_are_never_committed() {
    fn deny_if_frozen(object: &Value) -> Value {
        json!({"allowed": object["metadata"]["labels"]["frozen"].is_null()})
    }
    let stage = World::shared().stack("vetoed", &json!({}));
    let frozen =
        |object: &Value| merged(object, &json!({"metadata": {"labels": {"frozen": "yes"}}}));
    let stored = stage.deploy(&frozen(&settings("info")));
    mock_webhook::validating(&stage, deny_if_frozen);
    let (deployer, path) = (stage.world.deployer.api(), stage.path(&stored));
    let new = frozen(&config_map("new", &json!({"level": "info"})));

    deployer
        .patch(&format!("{path}?fieldManager=helm"), Patch::Merge, &settings("debug"))
        .refused();
    deployer.delete(&path).refused();
    deployer.apply(&stage.path(&new), "helm", &new).refused();

    assert_eq!(
        outcomes(&stage)[1..3],
        [
            "aborted: update ConfigMap/settings via deploy",
            "aborted: delete ConfigMap/settings via deploy"
        ]
    );
    assert_eq!(stage.story(), ["create ConfigMap/settings via deploy"]);
    stage.by_hand("label configmap/settings frozen-").refused();
}

#[test]
fn of_two_attempts_at_the_same_change_only_the_one_that_landed_is_committed() {
    let stage = World::shared().stack("retried", &json!({}));
    let quota = |limit: &str| {
        let quota = stage.plant(&json!({
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "ports"},
            "spec": {"hard": {"services.nodeports": limit}},
        }));
        stage.wait_until(&quota, "the quota", |live| {
            live["status"]["hard"]["services.nodeports"] == limit
        });
    };
    let exposed = merged(&service("web"), &json!({"spec": {"type": "LoadBalancer"}}));
    let expose = || stage.world.deployer.api().apply(&stage.path(&exposed), "helm", &exposed);
    stage.deploy(&service("web"));

    // Quota is checked after every webhook.
    quota("0");
    assert_mentions(expose().message(), &["exceeded quota"]);
    quota("1");
    eventually("the larger quota", || expose().check().ok());

    assert!(outcomes(&stage).contains(&"aborted: update Service/web via deploy".to_owned()));
    assert_eq!(stage.story(), ["create Service/web via deploy", "update Service/web via deploy"]);
}
