//! `enforce`, `warn` and `audit`.

use serde_json::json;

use crate::objects::deployment;
use crate::steps::{DEPLOY, GENERATION, annotation, assert_mentions, settings};
use crate::world::{Stage, World};

/// Edits, scales and deletes a Deployment by hand, and returns what kubectl said each time.
fn change_by_hand(stage: &Stage) -> [String; 3] {
    let web = stage.deploy(&deployment("web", "web:1"));
    let run = |line| {
        let outcome = stage.by_hand(line);
        outcome.ok();
        outcome.stderr
    };

    let edited = run("set image deployment/web web=web:2");
    let live = stage.live(&web);
    assert_eq!(annotation(&live, GENERATION), Some("2"));
    assert_eq!(annotation(&live, DEPLOY), Some("1"), "a hand edit is no deploy");
    let said = [edited, run("scale deployment/web --replicas=3"), run("delete deployment/web")];

    assert_eq!(
        stage.story()[1..],
        [
            "update Deployment/web via out-of-band",
            "update Deployment/web via out-of-band",
            "delete Deployment/web via out-of-band",
        ]
    );
    let scale = stage.committed().remove(2);
    assert_eq!(scale["user"], "alice");
    assert_eq!(scale["changes"], json!([{"path": "spec.replicas", "before": 1, "after": 3}]));
    said
}

#[test]
fn warn_lets_hand_edits_through_with_a_warning_and_records_them() {
    let stage = World::shared().stack("warned", &json!({"mode": "warn"}));

    let said = change_by_hand(&stage);

    for (warning, offence) in
        said.iter().zip(["containers[name=web].image", "spec.replicas", "deleting"])
    {
        assert_mentions(warning, &["Warning:", "Deployment warned/web", "stack warned", offence]);
        assert_eq!(warning.lines().count(), 1, "{warning}");
    }
}

#[test]
fn audit_lets_hand_edits_through_in_silence_and_records_them() {
    let stage = World::shared().stack("audited", &json!({"mode": "audit"}));

    assert_eq!(change_by_hand(&stage), ["", "", ""]);
}

#[test]
fn a_change_of_mode_is_in_effect_once_the_stack_is_ready() {
    let stage = World::shared().stack("switched", &json!({"mode": "audit"}));
    let deployed = stage.deploy(&settings("info"));
    let edit = |level| stage.patch_as(&stage.world.alice, &deployed, &settings(level));

    edit("debug").ok();
    stage.declare(&json!({"mode": "enforce"}));
    edit("trace").refused();
    stage.declare(&json!({"mode": "warn"}));
    assert_eq!(edit("trace").warnings.len(), 1);
}

#[test]
fn with_the_server_down_only_enforce_holds_writes_up_and_the_others_are_observed_later() {
    let world = World::exclusive();
    let closed = world.stack("down-enforce", &json!({}));
    let open = [
        world.stack("down-warn", &json!({"mode": "warn"})),
        world.stack("down-audit", &json!({"mode": "audit"})),
        world.stack("down-ignore", &json!({"failurePolicy": "Ignore"})),
    ];
    for stage in open.iter().chain([&closed]) {
        stage.deploy(&settings("info"));
        stage.wait_for_entry("create ConfigMap/settings via deploy");
    }
    let edit = |stage: &Stage| stage.patch_as(&world.alice, &settings("info"), &settings("debug"));

    world.replica().kill();
    assert_mentions(edit(&closed).message(), &["failed calling webhook"]);
    for stage in &open {
        edit(stage).ok();
    }
    world.replica().restart().unwrap();

    for stage in &open {
        stage.wait_for_entry("update ConfigMap/settings via observed");
        assert!(stage.log().iter().any(|entry| entry["operation"] == "gap"));
    }
}
