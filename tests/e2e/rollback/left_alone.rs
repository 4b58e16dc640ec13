//! What a rollback leaves alone, and names.

use serde_json::{Value, json};

use super::{
    assert_finished, assert_is_back, brief, deploy_all, end_deploy, exists, image, outcome,
    reading, roll_back, stack,
};
use crate::objects::{deployment, merged, namespace};
use crate::steps::{assert_mentions, level, settings};

pub fn claim(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

#[test]
fn a_break_glass_fix_is_not_undone_nor_the_config_that_it_runs_on_removed() {
    let glass = json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}});
    let stage = stack("spare-fix", &glass);
    let (web, config) = (deployment("web", "web:1"), level("config-2", "debug"));
    let before = deploy_all(&stage, &[&settings("info"), &web]);
    deploy_all(
        &stage,
        &[&settings("debug"), &config, &reading(&deployment("web", "web:2"), "config-2")],
    );
    let unlock = ["unlock", "--stack", "spare-fix", "--reason", "outage"];
    stage.world.gate.cli(&stage.world.alice, &unlock).ok();
    stage.by_hand("set image deployment/web web=web:fixed").ok();

    let outcome = outcome(&stage, 2, "", 2);
    assert_eq!(brief(&outcome["done"]), ["revert ConfigMap/settings"]);
    let skipped = ["changed-since Deployment/web", "in-use ConfigMap/config-2"];
    assert_eq!(brief(&outcome["skipped"]), skipped);
    assert_mentions(&outcome.to_string(), &["by alice (break-glass, entry"]);
    assert_eq!(image(&stage.live(&web)), "web:fixed");
    assert!(exists(&stage, &config));
    assert_is_back(&stage, &before[0]);
}

#[test]
fn what_was_changed_out_of_band_unseen_by_the_gate_or_let_go_is_not_overwritten() {
    let stage = stack("spare-edits", &json!({"mode": "audit"}));
    let all = |value| ["edited", "deleted", "observed", "released"].map(|name| level(name, value));
    deploy_all(&stage, &all("1").each_ref());
    deploy_all(&stage, &all("2").each_ref());
    stage.by_hand("label configmap edited hand=yes").ok();
    stage.by_hand("delete configmap deleted").ok();
    let unseen = stage.world.cluster.user("eks:editor", &[]).unwrap();
    stage.patch_as(&unseen, &level("observed", ""), &json!({"data": {"level": "3"}})).ok();
    stage.wait_for_entry("update ConfigMap/observed via observed");
    let release = ["release", "--stack", "spare-edits", "configmap/spare-edits/released"];
    stage.world.gate.cli(&stage.world.deployer, &release).ok();

    let outcome = outcome(&stage, 2, "", 2);
    let skipped = [
        "changed-since ConfigMap/edited",
        "changed-since ConfigMap/deleted",
        "changed-since ConfigMap/observed",
        "not-owned ConfigMap/released",
    ];
    assert_eq!(brief(&outcome["skipped"]), skipped);
    assert!(!stage.story().iter().any(|line| line.ends_with("via rollback")));
}

#[test]
fn what_another_stack_holds_now_is_neither_reverted_nor_restored_nor_removed() {
    let stage = stack("spare-moved", &json!({}));
    let before = deploy_all(&stage, &[&settings("1"), &level("moved", "1"), &level("reused", "1")]);
    stage.destroy(&level("reused", ""));
    deploy_all(&stage, &[&settings("2"), &level("moved", "2"), &level("new", "2")]);
    let [moved, new] = ["moved", "new"].map(|name| format!("configmap/spare-moved/{name}"));
    let release = ["release", "--stack", "spare-moved", &moved, &new];
    stage.world.gate.cli(&stage.world.deployer, &release).ok();
    let heir = json!({"tool": "custom", "fieldManagers": ["heir"], "namespaces": [stage.name]});
    let _heir = stage.world.stack("spare-heir", &heir);
    let held = ["moved", "new", "reused"].map(|name| {
        let object = level(name, "theirs");
        let path = format!("{}?force=true", stage.path(&object));
        stage.world.deployer.api().apply(&path, "heir", &object).ok()
    });

    let outcome = outcome(&stage, 2, "", 2);

    assert_eq!(brief(&outcome["done"]), ["revert ConfigMap/settings"]);
    assert_eq!(
        outcome["skipped"].to_string().matches("stack spare-heir holds it").count(),
        3,
        "{outcome:#}"
    );
    assert_eq!(held.each_ref().map(|object| stage.live(object)), held);
    assert_is_back(&stage, &before[0]);
}

#[test]
fn a_later_deploy_is_not_overwritten_until_it_has_been_rolled_back_itself() {
    let stage = stack("spare-later", &json!({}));
    let before = deploy_all(&stage, &[&settings("1"), &level("extra", "1")]);
    deploy_all(&stage, &[&settings("2"), &level("extra", "2"), &level("new", "2")]);
    stage.destroy(&level("extra", ""));
    stage.destroy(&level("new", ""));
    deploy_all(&stage, &[&settings("3")]);

    let ran = roll_back(&stage, 2, "--yes");
    assert_eq!(ran.code, Some(2), "{ran}");
    assert_mentions(
        &ran.stdout,
        &["settings: it was changed since, by deploy 3", "extra: it was deleted"],
    );
    assert_eq!(stage.live(&before[0])["data"]["level"], "3");

    outcome(&stage, 3, "", 0);
    assert_eq!(stage.live(&before[1])["data"]["level"], "2");
    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]).len(), 3);
    for object in &before {
        assert_is_back(&stage, object);
    }
    assert!(!exists(&stage, &level("new", "")));
    assert_finished(&stage, 2, "");
}

#[test]
fn no_claim_or_namespace_is_deleted_and_no_job_rerun_unless_included() {
    let stage = stack("spare-data", &json!({"namespaces": ["spare-data*"]}));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "job:1"}]});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "migrate"},
        "spec": {"template": {"spec": pod}},
    });
    let (data, space) = (claim("data"), namespace("spare-data-2"));
    deploy_all(&stage, &[&job]);
    let path = format!("{}?propagationPolicy=Background", stage.path(&job));
    stage.world.deployer.api().delete(&path).ok();
    deploy_all(&stage, &[&data, &space]);

    let spared = outcome(&stage, 2, "", 0);
    let names = ["Job/migrate", "PersistentVolumeClaim/data", "Namespace/spare-data-2"];
    assert_eq!(brief(&spared["skipped"]), names.map(|name| format!("spared {name}")));
    assert_eq!([&job, &data, &space].map(|object| exists(&stage, object)), [false, true, true]);

    let flags = "--include volumes,namespaces,jobs";
    assert_eq!(brief(&outcome(&stage, 2, flags, 0)["done"]).len(), 3);
    assert_eq!([&job, &data, &space].map(|object| exists(&stage, object)), [true, false, false]);
    assert_finished(&stage, 2, flags);
}

#[test]
fn a_write_that_the_api_server_refuses_is_named_and_the_rest_goes_on() {
    let stage = stack("spare-refused", &json!({}));
    let (web, config) = (deployment("web", "web:1"), level("config-2", "debug"));
    let before = deploy_all(&stage, &[&settings("info"), &claim("data"), &web]);
    stage.deploy(&settings("debug"));
    stage.deploy(&config);
    stage.deploy(&reading(&web, "config-2"));
    // A claim can be given a volume, and never lose it.
    stage.deploy(&merged(&claim("data"), &json!({"spec": {"volumeName": "spare-refused"}})));
    end_deploy(&stage);

    let outcome = outcome(&stage, 2, "", 1);
    assert_eq!(brief(&outcome["skipped"]), ["failed PersistentVolumeClaim/data"]);
    assert_mentions(&outcome.to_string(), &["422", "immutable"]);
    assert_is_back(&stage, &before[0]);
    assert_is_back(&stage, &before[2]);
    assert!(!exists(&stage, &config));
}
