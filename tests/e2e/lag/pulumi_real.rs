//! Real Pulumi, stopped or edited behind its back. These are in the full tier.

use serde_json::{Value, json};

use super::pulumi_steps::{IMAGE, assert_findings, container, get, headlines, repair, stack};
use crate::objects::merged;
use crate::steps::{assert_mentions, items, text};
use crate::tools::drivers::{Pulumi, fixture};
use crate::world::Stage;

const UP: [&str; 3] = ["up", "--yes", "--skip-preview"];

fn web(changes: &Value) -> Value {
    let web = json!({"image": "web:1", "greeting": "hello", "env": {"MODE": "prod"}});
    json!({"web": merged(&web, changes)})
}

/// A plain run to its end, after which there must be no lag and nothing to do. Outside it no Pod
/// gets ready, so any other run waits for its rollout until it is stopped.
#[track_caller]
fn up(stage: &Stage, pulumi: &Pulumi, want: &Value) -> Value {
    let _kubelet = stage.world.cluster.kubelet(&stage.name);
    pulumi.write(want);
    pulumi.run(&UP).ok();
    pulumi.run(&["preview", "--expect-no-changes", "--diff"]).ok();
    assert_findings(stage, &pulumi.export(&[]), &[])
}

/// Asserts the findings, imports the corrected state, and returns the report from before.
#[track_caller]
fn repair_and_import(stage: &Stage, pulumi: &Pulumi, findings: &[&str], flags: &[&str]) -> Value {
    let state = pulumi.export(&["--show-secrets"]);
    let report = assert_findings(stage, &state, findings);
    pulumi.import(&repair(stage, &state, flags));
    report
}

fn live_container(stage: &Stage) -> Value {
    container(&get(stage, "Deployment/web")).clone()
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn after_ctrl_c_the_next_plain_run_puts_the_old_image_back() {
    let stage = stack("pulumi-real-ctrl-c", "enforce");
    let (pulumi, program) = (Pulumi::init(&stage), web(&json!({"token": "example-token"})));
    up(&stage, &pulumi, &program);

    let next = merged(&program, &json!({"web": {"image": "web:2"}}));
    pulumi.interrupt(&next, "INT", || live_container(&stage)["image"] == "web:2");
    pulumi.write(&program);
    pulumi.run(&["preview", "--expect-no-changes"]).ok();

    // The secret hides all of `containers` in a plain export, and the ledger still knows.
    assert_findings(&stage, &pulumi.export(&[]), &["behind Deployment/web"]);
    let report = repair_and_import(&stage, &pulumi, &["behind Deployment/web"], &[]);
    let change = json!({"path": IMAGE, "before": "web:1", "after": "web:2"});
    assert_eq!(report["findings"][0]["changes"], json!([change]));
    assert!(!pulumi.export(&[]).contains("example-token"));

    up(&stage, &pulumi, &program);
    assert_eq!(live_container(&stage)["image"], "web:1");
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn after_a_kill_the_next_plain_run_undoes_what_was_changed_or_added() {
    let stage = stack("pulumi-real-kill", "enforce");
    let (pulumi, program) = (Pulumi::init(&stage), web(&json!({})));
    up(&stage, &pulumi, &program);
    let before = live_container(&stage);

    for change in [json!({"image": "web:2"}), json!({"env": {"DEBUG": "1"}})] {
        pulumi.interrupt(&web(&change), "KILL", || live_container(&stage) != before);
        pulumi.run(&["cancel", "--yes"]).ok();
        repair_and_import(&stage, &pulumi, &["behind Deployment/web"], &[]);
        up(&stage, &pulumi, &program);
        assert_eq!(live_container(&stage), before);
    }
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_killed_create_is_adopted_and_not_made_again() {
    let stage = stack("pulumi-real-create", "enforce");
    let (pulumi, program) = (Pulumi::init(&stage), json!({"worker": "worker:1"}));
    let names = || -> Vec<_> {
        let all = get(&stage, "Deployments");
        let all = all["items"].as_array().into_iter().flatten();
        all.map(|own| text(&own["metadata"]["name"]).to_owned()).collect()
    };
    pulumi.interrupt(&program, "KILL", || !names().is_empty());
    pulumi.run(&["cancel", "--yes"]).ok();
    let created = names();

    repair_and_import(&stage, &pulumi, &[&format!("orphan Deployment/{}", created[0])], &[]);

    pulumi.run(&["preview", "--expect-no-changes", "--diff"]).ok();
    up(&stage, &pulumi, &json!({"worker": "worker:2"}));
    assert_eq!(names(), created);
    pulumi.destroy();
    assert_eq!(names(), [""; 0]);
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_charts_ghosts_go_with_its_component() {
    let stage = stack("pulumi-real-ghosts", "enforce");
    let (pulumi, program) = (Pulumi::init(&stage), json!({"chart": fixture("chart")}));
    up(&stage, &pulumi, &program);
    let objects = ["ConfigMap", "Secret", "ServiceAccount", "Service", "Deployment"];
    let objects = objects.map(|kind| format!("{kind}/cache"));
    for object in &objects {
        stage.kubectl(&stage.world.deployer, &["delete", object]).ok();
    }

    let ghosts = objects.each_ref().map(|object| format!("ghost {object}"));
    repair_and_import(&stage, &pulumi, &ghosts.each_ref().map(String::as_str), &[]);

    let state = pulumi.export(&[]);
    assert!(!state.contains("Chart") && state.contains("ConfigMap::client"), "{state}");
    up(&stage, &pulumi, &program);
    assert!(objects.iter().all(|object| get(&stage, object).is_object()));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_scale_and_additions_by_hand_are_undone_with_no_conflict() {
    let stage = stack("pulumi-real-scale", "warn");
    let (pulumi, program) = (Pulumi::init(&stage), web(&json!({})));
    up(&stage, &pulumi, &program);
    let before = get(&stage, "Deployment/web");
    stage.by_hand("scale Deployment/web --replicas=3").ok();
    stage.by_hand("label Deployment/web team=night").ok();
    stage.by_hand("set env Deployment/web DEBUG=1").ok();

    repair_and_import(&stage, &pulumi, &["drifted Deployment/web"], &["--release-fields"]);
    up(&stage, &pulumi, &program);

    let after = get(&stage, "Deployment/web");
    assert_eq!((&after["spec"], after["metadata"].get("labels")), (&before["spec"], None));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn replaced_config_is_no_lag_and_names_the_workload_that_did_not_roll() {
    let stage = stack("pulumi-real-config", "enforce");
    let pulumi = Pulumi::init(&stage);
    let program = |greeting: &str, beta: &str| {
        merged(&web(&json!({"greeting": greeting})), &json!({"flags": {"data": {"beta": beta}}}))
    };
    up(&stage, &pulumi, &program("hello", "off"));
    stage.by_hand("delete ConfigMap/flags").refused();

    assert_eq!(up(&stage, &pulumi, &program("hi", "off"))["notices"], json!([]));

    let notices = &up(&stage, &pulumi, &program("hi", "on"))["notices"];
    assert_eq!(headlines(notices), ["stale-config Deployment/web"]);
    assert_mentions(text(&items(notices)[0]["message"]), &["ConfigMap flags"]);
}
