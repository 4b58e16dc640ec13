//! With no replica answering, only writes to what a stack owns wait.

use std::thread;

use serde_json::{Value, json};
use testbed::{Patch, eventually};

use crate::objects::deployment;
use crate::steps::{assert_mentions, level};
use crate::world::{Stage, World};

/// Needs the Deployment `web` to be owned.
fn assert_the_cluster_goes_on(stage: &Stage) {
    let (world, alice) = (stage.world, stage.world.alice.api());
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "election"}});
    world.deployer.api().apply(&stage.path(&lease), "helm", &lease).ok();

    let node = alice.post("/api/v1/nodes", &json!({"metadata": {"generateName": "node-"}})).ok();
    let node = format!("/api/v1/nodes/{}", node["metadata"]["name"].as_str().unwrap());
    alice.patch(&node, Patch::Merge, &json!({"spec": {"unschedulable": true}})).ok();
    alice.delete(&node).ok();

    let unowned = level("unowned", "info");
    alice.apply(&stage.path(&unowned), "alice", &unowned).ok();
    stage.edit(&world.alice, &level("unowned", "debug")).ok();
    alice.delete(&stage.path(&unowned)).ok();

    let pods = format!("/api/v1/namespaces/{}/pods", stage.name);
    let pod = || alice.get(&pods).ok()["items"][0]["metadata"]["name"].as_str().map(str::to_owned);
    let lost = eventually("a Pod", pod);
    alice.delete(&format!("{pods}/{lost}")).ok();
    eventually("the controller to replace the Pod", || pod().filter(|name| *name != lost));

    let own = ["--namespace=driftgate-system", "deployment/driftgate"];
    world.alice.kubectl(&[&["scale", "--replicas=3"], &own[..]].concat()).ok();
    world
        .alice
        .kubectl(&[&["set", "env"], &own[..], &[&format!("FIX={}", stage.name)]].concat())
        .ok();
}

/// In parallel, since each waits out the webhook's timeout if the replica hangs.
fn assert_owned_writes_wait(stage: &Stage, web: &Value) {
    let (alice, path) = (stage.world.alice.api(), stage.path(web));
    let three = json!({"spec": {"replicas": 3}});
    thread::scope(|scope| {
        let writes = [
            scope.spawn(|| stage.try_deploy(&deployment("web", "web:2"))),
            scope.spawn(|| alice.patch(&path, Patch::Merge, &three)),
            scope.spawn(|| alice.patch(&format!("{path}/scale"), Patch::Merge, &three)),
            scope.spawn(|| alice.delete(&path)),
        ];
        for write in writes {
            assert_mentions(write.join().unwrap().message(), &["failed calling webhook"]);
        }
    });
    assert_eq!(stage.live(web)["spec"], web["spec"]);
}

#[test]
fn with_every_replica_down_only_owned_writes_wait() {
    let world = World::exclusive();
    let stage = world.stack("down", &json!({}));
    let web = stage.deploy(&deployment("web", "web:1"));

    world.while_down(|| {
        assert_the_cluster_goes_on(&stage);
        assert_owned_writes_wait(&stage, &web);
    });

    stage.deploy(&deployment("web", "web:2"));
    assert_eq!(stage.briefs(), ["create web via deploy", "update web via deploy"]);
}

#[test]
fn with_every_replica_hung_only_owned_writes_wait() {
    let world = World::exclusive();
    let stage = world.stack("hung", &json!({}));
    let web = stage.deploy(&deployment("web", "web:1"));

    world.replica().pause().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| assert_owned_writes_wait(&stage, &web));
        assert_the_cluster_goes_on(&stage);
    });
    world.replica().resume().unwrap();

    // The replica now reads the reviews that the API server has given up on.
    stage.deploy(&deployment("web", "web:3"));
    assert_eq!(stage.briefs(), ["create web via deploy", "update web via deploy"]);
}

#[test]
fn stacks_that_fail_open_let_writes_pass_and_observe_them_afterwards() {
    let world = World::exclusive();
    let stages = [
        world.stack("open-ignore", &json!({"failurePolicy": "Ignore"})),
        world.stack("open-warn", &json!({"mode": "warn"})),
        world.stack("open-audit", &json!({"mode": "audit"})),
    ];
    for stage in &stages {
        stage.deploy(&level("settings", "info"));
    }
    stages[0].edit(&world.alice, &level("settings", "debug")).refused();

    world.while_down(|| {
        for stage in &stages {
            stage.edit(&world.alice, &level("settings", "debug")).ok();
            stage.deploy(&level("added", "info"));
        }
    });

    for stage in &stages {
        stage.await_entry("update settings via observed");
        stage.await_entry("create added via observed");
    }
    stages[0].await_guarded("added");
}
