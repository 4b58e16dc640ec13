//! Kinds that come, go, change shape or cannot be read.

use serde_json::{Value, json};
use testbed::eventually;

use crate::objects::{custom, definition};
use crate::steps::{assert_mentions, level};
use crate::world::{Stage, World};

/// Defines `kind` outside any stack, and deploys an object of it. Returns the definition's path.
fn deploy_new_kind(stage: &Stage, kind: &str) -> String {
    let definition = definition(kind, "Namespaced");
    let path = stage.path(&definition);
    stage.world.cluster.admin().api().apply(&path, "installer", &definition).ok();
    let object = custom(kind, "first", &json!({"size": 1}));
    eventually("the kind to be served", || stage.try_deploy(&object).check().ok());
    assert_eq!(stage.briefs().last().unwrap(), "create first via deploy");
    path
}

#[test]
fn a_write_in_another_api_version_than_the_watched_one_is_committed() {
    let stage = World::shared().stack("old-version", &json!({}));
    // The preferred version, v2, has a list of metrics in place of this percentage.
    let autoscaler = |percent: u32| {
        json!({
            "apiVersion": "autoscaling/v1",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                "maxReplicas": 5,
                "targetCPUUtilizationPercentage": percent,
            },
        })
    };

    for percent in [50, 60, 70] {
        stage.deploy(&autoscaler(percent));
        stage.log();
    }
    stage.edit(&stage.world.alice, &autoscaler(80)).refused();
    stage.world.deployer.api().delete(&stage.path(&autoscaler(70))).ok();

    let operations = ["create", "update", "update", "delete"];
    assert_eq!(stage.briefs(), operations.map(|operation| format!("{operation} web via deploy")));
    // The autoscaler's controller writes the status, which may make the API server try twice.
    let landed = stage.log().into_iter().filter(|entry| entry["outcome"] != "aborted");
    assert_eq!(landed.count(), operations.len());
}

#[test]
fn a_kind_that_appears_is_watched_and_its_objects_go_with_its_definition() {
    let world = World::exclusive();
    let (stage, platform) = (world.stack("passing-kind", &json!({})), world.platform());
    let definition = deploy_new_kind(&stage, "Comet");

    stage.edit(&platform, &custom("Comet", "first", &json!({"size": 2}))).ok();
    stage.await_entry("update first via observed");
    platform.api().delete(&definition).ok();

    stage.await_entry("delete first via observed");
    eventually("no object to be owned", || (stage.status()["objects"] == 0).then_some(()));
    stage.await_condition("Watching", "AllKinds");
}

#[test]
fn a_kind_that_vanished_while_nobody_watched_took_its_objects_with_it() {
    let world = World::exclusive();
    let (stage, platform) = (world.stack("vanished-kind", &json!({})), world.platform());
    let definition = deploy_new_kind(&stage, "Dodo");

    world.while_down(|| {
        platform.api().delete(&definition).ok();
        eventually("the kind to go", || {
            (platform.api().get(&definition).status == 404).then_some(())
        });
    });

    stage.await_entry("delete first via observed");
    stage.await_condition("Watching", "AllKinds");
}

#[test]
fn a_kind_that_is_no_longer_served_is_reported_and_its_objects_are_not_deleted() {
    let world = World::exclusive();
    let stage = world.stack("unserved-kind", &json!({}));
    let definition = deploy_new_kind(&stage, "Hermit");
    let serve = |served: bool| {
        world.rewrite(&definition, |crd| crd["spec"]["versions"][0]["served"] = served.into());
    };

    serve(false);
    assert_mentions(&stage.await_condition("Watching", "KindsUnreadable"), &["Hermit"]);
    serve(true);
    stage.await_condition("Watching", "AllKinds");

    assert_eq!(stage.briefs(), ["create first via deploy"]);
    stage.edit(&world.alice, &custom("Hermit", "first", &json!({"size": 2}))).refused();
}

#[test]
fn a_kind_that_the_server_may_not_list_is_reported_and_its_objects_are_not_deleted() {
    let world = World::exclusive();
    let stage = world.stack("forbidden-kind", &json!({"kinds": ["ConfigMap", "Vault"]}));
    stage.deploy(&level("settings", "info"));
    deploy_new_kind(&stage, "Vault");
    let built_in = ["", "driftgate.dev", "admissionregistration.k8s.io", "apiextensions.k8s.io"];
    let may_list = |groups: Value| {
        let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/driftgate-objects";
        world.rewrite(role, |role| role["rules"][0]["apiGroups"] = groups.clone());
    };

    // A watch that is open outlives the right to it.
    world.while_down(|| may_list(json!(built_in)));

    let message = stage.await_condition("Watching", "KindsUnreadable");
    assert_mentions(&message, &["Vault"]);
    assert_mentions(&message, &["forbidden"]);
    stage.deploy(&level("settings", "debug"));
    stage.edit(&world.platform(), &custom("Vault", "first", &json!({"size": 2}))).ok();
    assert_eq!(stage.briefs()[2..], ["update settings via deploy"]);

    may_list(json!(["*"]));
    stage.await_condition("Watching", "AllKinds");
    stage.await_entry("update first via observed");
    assert_eq!(stage.briefs()[3..], ["update first via observed"]);
}
