//! Secrets appear in nothing that driftgate writes.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::Patch;

use crate::objects::{config_map, custom, deployment, merged, secret};
use crate::steps::{assert_mentions, text};
use crate::world::{Stage, World};

/// Every secret here starts with this. At twelve bytes, so does its base64 with the base64 of this.
const MARKER: &str = "swordfish-42";

/// An object for each place that holds secrets: Secret data, an env value, and a `redact` path.
fn objects_with_secrets(version: u32) -> [Value; 3] {
    let value = format!("{MARKER}-{version}");
    let mut web = deployment("web", "web:1");
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "PASSWORD", "value": value}]);
    [
        secret("database", &json!({"password": value})),
        web,
        config_map("settings", &json!({"plan": value, "version": format!("public-{version}")})),
    ]
}

fn assert_nothing_leaked(stage: &Stage, messages: &str) {
    let (world, replica) = (stage.world, stage.world.replica());
    let admin = world.cluster.admin();
    for (place, content) in [
        ("the JSON log", json!(stage.log()).to_string()),
        ("the terminal log", world.gate.cli(admin, &["log", "--stack", &stage.name, "--all"]).ok()),
        ("the ledger", json!(stage.ledger_parts()).to_string()),
        ("the server's log", fs::read_to_string(replica.log_path()).unwrap()),
        ("the metrics", replica.admin().get("/metrics").body.to_string()),
        ("the events", admin.api().get("/api/v1/events").ok().to_string()),
        (
            "the stack",
            stage.by_hand(&format!("get guardedstack {} --output=json", stage.name)).ok(),
        ),
        ("the messages", messages.to_owned()),
    ] {
        for form in [MARKER, &BASE64_STANDARD.encode(MARKER)] {
            assert!(!content.contains(form), "a secret is in {place}");
        }
    }
}

#[test]
fn deploys_and_refusals_leak_no_secret() {
    let stage = World::shared().stack("secretive", &json!({"redact": ["data.plan"]}));

    for object in [objects_with_secrets(1), objects_with_secrets(2)].concat() {
        stage.deploy(&object);
    }
    let refusals = objects_with_secrets(3)
        .map(|object| stage.patch_as(&stage.world.alice, &object, &object).refused());
    for object in objects_with_secrets(2) {
        stage.destroy(&object);
    }

    assert_eq!(stage.story().len(), 9);
    assert_mentions(
        &stage.ledger_records(),
        &["data.password", "PASSWORD", "data.plan", "public-2"],
    );
    assert_nothing_leaked(&stage, &refusals.concat());
}

#[test]
fn hand_edits_that_pass_leak_no_secret_through_the_last_applied_configuration() {
    let stage =
        World::shared().stack("secretive-warn", &json!({"mode": "warn", "redact": ["data.plan"]}));
    let mut warnings = String::new();

    for (deployed, edited) in objects_with_secrets(1).iter().zip(&objects_with_secrets(2)) {
        stage.deploy(deployed);
        let applied = stage.kubectl_file(&stage.world.alice, "apply", edited);
        applied.ok();
        warnings += &applied.stderr;
    }

    assert_mentions(&warnings, &["stack secretive-warn"]);
    assert_mentions(&stage.ledger_records(), &["last-applied-configuration"]);
    assert_nothing_leaked(&stage, &warnings);
}

#[test]
fn an_observed_change_leaks_no_secret() {
    let stage = World::shared().stack("secretive-observed", &json!({"redact": ["data.plan"]}));
    let platform =
        stage.world.cluster.admin().api().impersonating("eks:addon-manager", &["system:masters"]);

    for (deployed, edited) in objects_with_secrets(1).iter().zip(&objects_with_secrets(2)) {
        let target = format!("{}/{}", text(&deployed["kind"]), text(&deployed["metadata"]["name"]));
        stage.deploy(deployed);
        stage.wait_for_entry(&format!("create {target} via deploy"));
        platform.patch(&stage.path(edited), Patch::Merge, edited).ok();
        stage.wait_for_entry(&format!("update {target} via observed"));
    }

    assert_nothing_leaked(&stage, "");
}

#[test]
fn digests_show_that_a_secret_changed_and_that_it_changed_back() {
    let stage = World::shared().stack("digests", &json!({}));
    for password in ["first", "second", "first"] {
        stage.deploy(&secret("database", &json!({"password": password})));
    }

    let entries = stage.committed();
    let (there, back) = (&entries[1]["changes"][0], &entries[2]["changes"][0]);

    assert_eq!(there["path"], "data.password");
    assert!(text(&there["after"]).starts_with("(redacted, hmac:"), "{there}");
    assert_ne!(there["before"], there["after"]);
    assert_eq!((&there["before"], &there["after"]), (&back["after"], &back["before"]));
}

/// A custom resource with a secret of each kind, in a parent of their own.
fn custom_with_secrets(version: u32) -> Value {
    let value = format!("{MARKER}-{version}");
    let part = json!({
        "name": "main",
        "envVars": [{"name": "A", "value": value}],
        "envs": {"a": value},
        "environment": [format!("a={value}")],
        "manifest": secret("inner", &json!({"a": value})),
        "admin_password": value,
        "httpHeaders": [{"name": "Authorization", "value": value}],
        "args": ["--token", value],
        "url": format!("postgres://app:{value}@db/shop"),
        "secretName": format!("reference-{version}"),
    });
    custom("Strongroom", "room", &json!({"parts": [part]}))
}

#[test]
fn secrets_of_any_kind_stay_hidden_as_they_come_change_and_go() {
    let world = World::shared();
    world.define("Strongroom", "Namespaced");
    let stage = world.stack("secretive-kinds", &json!({}));
    let empty = merged(&custom_with_secrets(0), &json!({"spec": {"parts": []}}));
    let note = json!({"metadata": {"annotations": {"note": MARKER}}});

    for object in [&empty, &custom_with_secrets(1), &custom_with_secrets(2)] {
        stage.deploy(object);
    }
    let refusal = stage.patch_as(&world.alice, &empty, &custom_with_secrets(3)).refused();
    stage.deploy(&empty);
    stage.deploy(&merged(&secret("noted", &json!({})), &note));

    assert_eq!(stage.story().len(), 5);
    assert_mentions(&stage.ledger_records(), &["envs.a", "reference-2", "annotations.note"]);
    assert_nothing_leaked(&stage, &refusal);
}

#[test]
fn a_stack_can_hide_every_value_from_the_log_the_status_and_a_rollback() {
    let world = World::shared();
    let spec =
        json!({"redact": ["*"], "rollback": {}, "tool": "custom", "fieldManagers": ["helm"]});
    let stage = world.stack("secretive-all", &spec);
    let web = |version: u32| {
        let labels = json!({"metadata": {"labels": {"team": format!("{MARKER}-{version}")}}});
        merged(&deployment("web", &format!("{MARKER}:{version}")), &labels)
    };
    let driftgate = |line: &str| {
        let args: Vec<_> = line.split(' ').chain(["--stack", &stage.name]).collect();
        world.gate.cli(&world.deployer, &args)
    };
    stage.deploy(&web(1));
    world.gate.cli(&world.deployer, &["run", "--stack", &stage.name, "--", "true"]).ok();
    stage.deploy(&web(2));
    let deploy = stage.committed()[1]["deploy"].clone();

    let refusal = stage.patch_as(&world.alice, &web(3), &web(3)).refused();
    let plan = driftgate(&format!("rollback --dry-run --deploy {deploy}")).ok();
    let status = driftgate("status").stdout;

    for text in [&stage.ledger_records(), &refusal, &plan, &status] {
        assert_mentions(text, &["containers[name=web].image"]);
    }
    assert_nothing_leaked(&stage, &[refusal, plan, status].concat());
}
