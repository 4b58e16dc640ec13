//! Objects that are created again, in a cluster that has moved on.

use serde_json::{Value, json};
use testbed::eventually;

use super::left_alone::claim;
use super::{
    assert_finished, assert_is_back, brief, deploy_all, end_deploy, outcome, patch_as_operator,
    roll_back, stack,
};
use crate::objects::{custom, definition, merged, namespace, service};
use crate::steps::{assert_mentions, level};
use crate::world::World;

#[test]
fn an_owner_reference_follows_its_restored_owner_and_is_dropped_if_that_is_gone() {
    let stage = stack("reborn-owners", &json!({}));
    let owned_by = |name, owner: &Value| {
        let (of, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": of, "uid": uid}]);
        merged(&level(name, "1"), &json!({"metadata": {"ownerReferences": owners}}))
    };
    let (owner, stranger) =
        (stage.deploy(&level("owner", "1")), stage.plant(&level("stranger", "1")));
    let (child, waif) = (owned_by("child", &owner), owned_by("waif", &stranger));
    deploy_all(&stage, &[&child, &waif]);
    for object in [&child, &waif, &owner] {
        stage.destroy(object);
    }
    stage.by_hand("delete configmap stranger").ok();

    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]).len(), 3);
    let owners = |object| stage.live(object)["metadata"]["ownerReferences"].take();
    assert_eq!(owners(&child)[0]["uid"], stage.live(&owner)["metadata"]["uid"]);
    assert_eq!(owners(&waif), Value::Null);
    assert_finished(&stage, 2, "");
}

#[test]
fn a_service_gets_a_new_address_and_port_only_if_its_own_are_taken() {
    let stage = stack("reborn-services", &json!({}));
    let exposed = |name| merged(&service(name), &json!({"spec": {"type": "NodePort"}}));
    let before = deploy_all(&stage, &[&exposed("free"), &exposed("taken")]);
    for object in &before {
        stage.destroy(object);
    }
    let (address, ports) = (&before[1]["spec"]["clusterIP"], &before[1]["spec"]["ports"]);
    stage.plant(&merged(
        &exposed("squatter"),
        &json!({"spec": {"clusterIP": address, "ports": ports}}),
    ));

    outcome(&stage, 2, "", 0);
    assert_is_back(&stage, &before[0]);
    assert_ne!(&stage.live(&before[1])["spec"]["clusterIP"], address);
    assert_finished(&stage, 2, "");
}

#[test]
fn a_claim_waits_for_its_retained_volume_and_keeps_nothing_else_of_its_binding() {
    let stage = stack("reborn-claims", &json!({}));
    let volume = |name: &str| {
        let spec = json!({
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/nowhere"},
            "persistentVolumeReclaimPolicy": "Retain",
            "claimRef": {"namespace": "reborn-claims", "name": name},
        });
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    };
    let names = ["reborn-kept", "reborn-lost"];
    for name in names {
        stage.plant(&volume(name));
        stage.deploy(&claim(name));
        stage.wait_until(&claim(name), "the binding", |live| live["status"]["phase"] == "Bound");
    }
    end_deploy(&stage);
    for name in names {
        stage.destroy(&claim(name));
        stage.wait_until_gone(&claim(name));
    }
    stage.by_hand("delete persistentvolume reborn-lost").ok();

    assert_mentions(&roll_back(&stage, 2, "--yes").ok(), &["comes back empty, unless"]);
    let [kept, lost] = names.map(|name| stage.live(&claim(name)));
    assert_eq!(kept["spec"]["volumeName"], "reborn-kept");
    assert_eq!(lost["spec"]["volumeName"], Value::Null);
    assert_eq!([&kept, &lost].map(|claim| &claim["status"]["phase"]), ["Pending"; 2]);
    stage.by_hand("delete persistentvolume reborn-kept").ok();
}

#[test]
fn a_namespace_and_a_crd_come_back_before_what_is_in_them() {
    let stage = World::shared().cluster_stack("reborn-kinds");
    let name = &stage.name;
    stage.declare(
        &json!({"tool": "custom", "fieldManagers": [name], "clusterScoped": true, "rollback": {}}),
    );
    let (kind, space) = (definition("Phoenix", "Namespaced"), namespace(name));
    let bird = custom("Phoenix", "bird", &json!({"size": 1}));
    stage.deploy(&kind);
    eventually("the kind to be served", || {
        stage.world.deployer.api().apply(&stage.path(&bird), name, &bird).check().ok()
    });
    patch_as_operator(&stage, &bird, &json!({"spec": {"filled": "in"}}));
    deploy_all(&stage, &[&level("inside", "1")]);
    for object in [&bird, &kind, &space] {
        stage.destroy(object);
    }
    stage.wait_for_entry("delete ConfigMap/inside via observed");

    let outcome = outcome(&stage, 2, "", 2);
    let done = [
        "restore Namespace/reborn-kinds",
        "restore CustomResourceDefinition/phoenixs.example.com",
        "restore Phoenix/bird",
    ];
    assert_eq!(brief(&outcome["done"]), done);
    assert_eq!(brief(&outcome["skipped"]), ["no-image ConfigMap/inside"]);
    assert_eq!(stage.live(&bird)["spec"], json!({"size": 1, "filled": "in"}));
    patch_as_operator(&stage, &bird, &json!({"spec": {"filled": "again"}}));
}
