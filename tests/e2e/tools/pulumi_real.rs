//! Real Pulumi. It is not installed on demand, so these are in the full tier.

use serde_json::{Value, json};

use super::checks::{Ledger, assert_guarded, changed_paths, each, get, stamped_generation};
use super::drivers::{Pulumi, fixture};
use crate::world::{Stage, World};

fn stack(name: &str) -> Stage<'static> {
    World::shared().stack(name, &json!({"tool": "pulumi"}))
}

fn web(image: &str, token: &str, greeting: &str) -> Value {
    json!({"web": {"image": image, "token": token, "greeting": greeting}})
}

/// The ConfigMap that the Deployment reads, whose name Pulumi chose.
fn config_in_use(stage: &Stage) -> String {
    let container = &get(stage, "Deployment/web")["spec"]["template"]["spec"]["containers"][0];
    format!("ConfigMap/{}", container["envFrom"][0]["configMapRef"]["name"].as_str().unwrap())
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_stack_is_recorded_from_preview_to_destroy() {
    let stage = stack("pulumi-real");
    let (pulumi, mut ledger) = (Pulumi::init(&stage), Ledger::of(&stage));
    let _kubelet = stage.world.cluster.kubelet(&stage.name);

    pulumi.write(&web("web:1", "example-token-1", "hello"));
    pulumi.run(&["preview"]).ok();
    ledger.gained_nothing();

    pulumi.deploy(&web("web:1", "example-token-1", "hello"));
    let old_config = config_in_use(&stage);
    let objects = ["Deployment/web", "ServiceAccount/web", &old_config];
    ledger.gained(&each("create", &objects));
    assert_guarded(&stage, &objects);

    pulumi.deploy(&web("web:2", "example-token-1", "hello"));
    let entry = &ledger.gained(&["update Deployment/web"])[0];
    assert_eq!(changed_paths(entry), ["spec.template.spec.containers[name=web].image"]);
    stage.kubectl(&stage.world.alice, &["scale", "Deployment/web", "--replicas=3"]).refused();

    pulumi.deploy(&web("web:2", "example-token-2", "hello"));
    let entry = &ledger.gained(&["update Deployment/web"])[0];
    assert!(!entry.to_string().contains("example-token"), "{entry:#}");

    pulumi.deploy(&web("web:2", "example-token-2", "hi"));
    let config = config_in_use(&stage);
    let replacement = ledger.gained(&[
        &format!("create {config}"),
        "update Deployment/web",
        &format!("delete {old_config}"),
    ]);
    assert!(replacement.iter().all(|entry| entry["deploy"] == replacement[0]["deploy"]));
    assert_eq!(stamped_generation(&stage, "Deployment/web"), Some(4));

    pulumi.destroy();
    ledger.gained(&each("delete", &["Deployment/web", "ServiceAccount/web", &config]));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_fixed_name_a_patch_and_a_helm_release_are_recorded_too() {
    let stage = stack("pulumi-real-kinds");
    let (pulumi, mut ledger) = (Pulumi::init(&stage), Ledger::of(&stage));
    let by_hand = |args: &[&str]| stage.kubectl(&stage.world.alice, args);
    by_hand(&["create", "configmap", "tenants", "--from-literal=other=x"]).ok();
    let want = |value: &str| {
        json!({
            "flags": {"data": {"beta": value}},
            "patch": {"shop": value},
            "release": {"chart": fixture("chart"), "values": {"greeting": value}},
        })
    };
    let whole = [
        "ConfigMap/flags",
        "ConfigMap/queue",
        "Secret/queue",
        "ServiceAccount/queue",
        "Service/queue",
        "Deployment/queue",
    ];
    let patched = each("update", &["ConfigMap/tenants"]);

    pulumi.deploy(&want("one"));
    ledger.gained(&[each("create", &whole), patched.clone()].concat());
    assert_guarded(&stage, &whole);
    by_hand(&["patch", "ConfigMap/tenants", "-p", r#"{"data":{"shop":"y"}}"#]).refused();
    by_hand(&["patch", "ConfigMap/tenants", "-p", r#"{"data":{"other":"y"}}"#]).ok();

    pulumi.deploy(&want("two"));
    ledger.gained(&[
        "delete ConfigMap/flags",
        "create ConfigMap/flags",
        "update ConfigMap/tenants",
        "update ConfigMap/queue",
    ]);

    pulumi.destroy();
    ledger.gained(&[each("delete", &whole), patched].concat());
    assert_eq!(get(&stage, "ConfigMap/tenants")["data"], json!({"other": "y"}));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_preview_shows_someone_who_is_no_deployer_that_they_would_be_refused() {
    let stage = stack("pulumi-real-refusal");
    let (pulumi, mut ledger) = (Pulumi::init(&stage), Ledger::of(&stage));
    pulumi.deploy(&json!({"flags": {"data": {"beta": "on"}}}));
    ledger.gained(&["create ConfigMap/flags"]);

    pulumi.write(&json!({"flags": {"data": {"beta": "on"}, "labels": {"team": "shop"}}}));
    let preview = pulumi.run_as(&stage.world.alice, &["preview"]);

    preview.fails();
    for part in ["owned by stack pulumi-real-refusal", "metadata.labels.team", "pulumi up"] {
        assert!(preview.stdout.contains(part), "no {part:?} from {preview}");
    }
    ledger.gained_nothing();
}
