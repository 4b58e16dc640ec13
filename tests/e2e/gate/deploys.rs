//! The tool's own writes: never hindered, recorded once, and numbered.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::eventually;

use crate::objects::{config_map, custom, deployment, merged, secret, service};
use crate::steps::{DEPLOY, GENERATION, annotation, settings};
use crate::world::{SHORT_SERVER_LEASE, Stage, World};

fn deploy_numbers(stage: &Stage) -> Vec<Value> {
    stage.committed().iter().map(|entry| entry["deploy"].clone()).collect()
}

fn web_reading(config_map: &str) -> Value {
    let mut web = deployment("web", "web:1");
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": config_map}}]);
    web
}

#[test]
fn an_entry_says_who_changed_what() {
    let stage = World::shared().stack("recorded", &json!({}));
    stage.deploy(&deployment("web", "web:1"));
    let web = stage.deploy(&deployment("web", "web:2"));

    let update = stage.committed().remove(1);

    let expected = json!({
        "stack": "recorded",
        "deploy": 1,
        "generation": 2,
        "operation": "update",
        "user": "system:serviceaccount:ci:deploy",
        "via": "deploy",
        "object": {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "namespace": "recorded",
            "name": "web",
            "uid": web["metadata"]["uid"],
        },
        "changes": [{
            "path": "spec.template.spec.containers[name=web].image",
            "before": "web:1",
            "after": "web:2",
        }],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(update[field], *value, "{field}");
    }
}

#[test]
fn previews_pass_and_leave_no_trace() {
    let stage = World::shared().stack("previews", &json!({}));
    let deployed = stage.deploy(&settings("info"));
    let (api, history) = (stage.world.deployer.api(), stage.log());
    let dry_run = |object| format!("{}?dryRun=All", stage.path(object));
    let new = config_map("new", &json!({"level": "info"}));

    api.apply(&dry_run(&new), "helm", &new).ok();
    api.apply(&dry_run(&deployed), "helm", &settings("debug")).ok();
    api.delete(&dry_run(&deployed)).ok();

    assert_eq!(stage.live(&deployed), deployed);
    assert_eq!(stage.log(), history);
}

#[test]
fn a_no_op_returns_exactly_the_live_object_dry_or_not() {
    let stage = World::shared().stack("no-op", &json!({}));
    stage.world.define("Widget", "Namespaced");
    let objects = [
        settings("info"),
        secret("token", &json!({"token": "opaque"})),
        service("web"),
        deployment("web", "web:1"),
        custom("Widget", "dial", &json!({"size": 1})),
    ];

    for object in &objects {
        stage.deploy(object);
        for query in ["?dryRun=All", ""] {
            let path = format!("{}{query}", stage.path(object));
            let (answer, live) =
                eventually("a moment when no controller writes the status", || {
                    let live = stage.live(object);
                    let answer = stage.world.deployer.api().apply(&path, "helm", object).ok();
                    (stage.live(object) == live).then_some((answer, live))
                });
            assert_eq!(answer, live);
            assert_eq!(annotation(&answer, GENERATION), Some("1"));
        }
    }

    assert_eq!(stage.story().len(), objects.len());
}

#[test]
fn a_replace_that_omits_the_stamp_keeps_the_count() {
    let stage = World::shared().stack("replaced", &json!({}));
    let replace = |object: &Value| {
        let path = format!("{}?fieldManager=helm", stage.path(object));
        stage.world.deployer.api().put(&path, object).ok()
    };
    stage.deploy(&settings("info"));
    // The API server fills a Service's address in again only after the mutating phase.
    stage.deploy(&service("web"));

    assert_eq!(annotation(&replace(&settings("info")), GENERATION), Some("1"));
    assert_eq!(annotation(&replace(&service("web")), GENERATION), Some("1"));
    assert_eq!(annotation(&replace(&settings("debug")), GENERATION), Some("2"));

    assert_eq!(stage.story()[2..], ["update ConfigMap/settings via deploy"]);
}

#[test]
fn an_object_with_a_generated_name_is_recorded_under_the_name_that_it_got() {
    let stage = World::shared().stack("generated", &json!({}));
    let unnamed =
        merged(&settings("info"), &json!({"metadata": {"name": null, "generateName": "hook-"}}));
    let path = "/api/v1/namespaces/generated/configmaps?fieldManager=helm";

    let created = stage.world.deployer.api().post(path, &unnamed).ok();

    assert_eq!(annotation(&created, GENERATION), Some("1"));
    assert_eq!(stage.committed()[0]["object"]["name"], created["metadata"]["name"]);
    stage.world.alice.api().delete(&stage.path(&created)).refused();
}

#[test]
fn a_config_map_replaced_under_a_new_name_shows_as_one_deploy() {
    let stage = World::shared().stack("new-name", &json!({}));
    let old = stage.deploy(&config_map("settings-a", &json!({"level": "info"})));
    stage.deploy(&web_reading("settings-a"));

    stage.deploy(&config_map("settings-b", &json!({"level": "debug"})));
    stage.deploy(&web_reading("settings-b"));
    stage.by_hand("delete configmap/settings-a").refused();
    stage.destroy(&old);

    stage.by_hand("delete configmap/settings-b").refused();
    assert_eq!(
        stage.story()[2..],
        [
            "create ConfigMap/settings-b via deploy",
            "update Deployment/web via deploy",
            "delete ConfigMap/settings-a via deploy",
        ]
    );
    assert_eq!(deploy_numbers(&stage), [1; 5]);
}

#[test]
fn a_config_map_replaced_under_its_own_name_shows_as_one_deploy() {
    let stage = World::shared().stack("same-name", &json!({}));
    let old = stage.deploy(&settings("info"));

    stage.destroy(&old);
    let new = stage.deploy(&settings("debug"));

    stage.by_hand("delete configmap/settings").refused();
    assert_eq!(
        stage.story()[1..],
        ["delete ConfigMap/settings via deploy", "create ConfigMap/settings via deploy"]
    );
    assert_eq!(deploy_numbers(&stage), [1; 3]);
    let entries = stage.committed();
    assert_eq!(entries[1]["object"]["uid"], old["metadata"]["uid"]);
    assert_eq!(entries[2]["object"]["uid"], new["metadata"]["uid"]);
}

#[test]
fn a_change_after_a_quiet_spell_starts_the_next_deploy_even_across_a_restart() {
    let world = World::exclusive_with(1, &[SHORT_SERVER_LEASE, "--quiet-spell=1s"]);
    let stage = world.stack("numbered", &json!({}));
    let keep_quiet = || thread::sleep(Duration::from_millis(1500));
    let deploy = |level| annotation(&stage.deploy(&settings(level)), DEPLOY).unwrap().to_owned();

    assert_eq!(deploy("info"), "1");
    keep_quiet();
    assert_eq!(deploy("info"), "1", "a no-op starts no deploy");
    assert_eq!(deploy("debug"), "2");
    world.replica().restart().unwrap();
    keep_quiet();
    assert_eq!(deploy("trace"), "3");

    assert_eq!(deploy_numbers(&stage), [1, 2, 3]);
    let second = world.gate.log(&stage.name, &["--deploy", "2"]);
    assert_eq!(second.len(), 1);
    assert_eq!(second[0]["changes"][0]["after"], "debug");
}
