//! Each way of being broken, and what `doctor` says of it.

use serde_json::{Value, json};
use testbed::eventually;

use crate::steps::{assert_mentions, items, settings, text};
use crate::world::{SHORT_SERVER_LEASE, World};

/// Waits for the checks that are not `ok` to be just these, and returns the report.
#[track_caller]
fn await_diagnosis(world: &World, expected: &[&str]) -> String {
    eventually(&format!("{expected:?}"), || {
        let outcome = world.driftgate(&["doctor", "-o", "json"]);
        let report: Value =
            serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
        let bad: Vec<_> =
            items(&report["checks"]).iter().filter(|check| check["grade"] != "ok").collect();
        assert!(bad.iter().all(|check| check["fix"].is_string()), "{report}");
        let found: Vec<_> =
            bad.iter().map(|it| format!("{} {}", text(&it["grade"]), text(&it["name"]))).collect();
        assert_eq!(outcome.code, Some(found.iter().any(|it| it.starts_with("problem")).into()));
        println!("{found:?}");
        (found == expected).then(|| json!(bad).to_string())
    })
}

#[test]
#[ignore = "full tier: long"]
fn it_proves_a_sound_gate_and_names_each_fault_with_its_fix() {
    let world = World::start(0, &[]);
    let admin =
        |line: &str| world.cluster.admin().kubectl(&line.split(' ').collect::<Vec<_>>()).ok();
    await_diagnosis(&world, &["problem canary", "problem watcher", "warning stacks"]);
    world.gate.start_replica(&[SHORT_SERVER_LEASE, "--certificate-lifetime=10d"]).unwrap();
    await_diagnosis(&world, &["warning certificate", "warning stacks"]);
    world.replica().terminate().unwrap();
    world.gate.start_replica(&[SHORT_SERVER_LEASE]).unwrap();
    let replica = world.gate.replicas().remove(1);

    let account = json!({"namespace": "shop", "name": "undo"});
    let stage = world
        .stack("shop", &json!({"clusterScoped": true, "rollback": {"serviceAccount": account}}));
    let policy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "shop", "labels": {"a": "b"}}});
    stage.deploy(&policy);
    stage.deploy(&settings("info"));
    let report = await_diagnosis(&world, &["warning state", "problem rollback", "warning objects"]);
    assert_mentions(
        &report,
        &[
            "--rollback-service-account shop/undo",
            "only observed: ValidatingWebhookConfiguration shop",
        ],
    );

    stage.declare(&json!({"tool": "flux"}));
    world.gate.cli(&world.deployer, &["run", "--stack", "shop", "--", "true"]).ok();
    await_diagnosis(&world, &[]);
    assert_mentions(
        &world.driftgate(&["doctor"]).ok(),
        &["reached both webhooks", "Stack shop", "entries in"],
    );
    assert_mentions(
        &world.driftgate(&["doctor", "--ledger-namespace=default"]).stdout,
        &["--ledger-namespace driftgate-system"],
    );

    world.driftgate(&["disable", "--stack", "shop"]).ok();
    assert_mentions(
        &await_diagnosis(&world, &["problem enforced"]),
        &["driftgate enable --stack shop"],
    );
    world.driftgate(&["enable"]).ok();
    admin("delete validatingadmissionpolicybinding driftgate-ledger");
    // Two roles give the right to create Events.
    admin("delete rolebinding driftgate-events --namespace default");
    admin(
        r#"patch clusterrole driftgate-objects --type=json -p [{"op":"remove","path":"/rules/1"}]"#,
    );
    let report = await_diagnosis(&world, &["problem policies", "problem rights"]);
    assert_mentions(&report, &["driftgate-ledger", "may not create events"]);
    world.reinstall();
    await_diagnosis(&world, &[]);

    // The stack's own condition goes on saying that it is ready.
    replica.kill();
    let report =
        await_diagnosis(&world, &["problem canary", "problem watcher", "problem enforced"]);
    assert_mentions(
        &report,
        &["not enforcing", "failed calling webhook", "/TOKEN/", "driftgate disable"],
    );
}

#[test]
fn a_webhook_that_the_api_server_cannot_reach_is_reported_as_not_enforcing() {
    let world = World::exclusive_with(1, &[]);
    let stage = world.stack("unreachable", &json!({}));
    world.replica().terminate().unwrap();
    // The server lives, and names an address at which something else answers.
    let elsewhere = format!("--url={}", world.cluster.url());
    world.gate.start_replica(&[&elsewhere]).unwrap();

    assert_mentions(&stage.await_condition("Ready", "CanaryFailed"), &["not enforcing"]);
    await_diagnosis(&world, &["problem canary", "problem enforced"]);
    let metrics = super::monitoring::scrape(&world.gate.replicas()[1]);
    assert_mentions(
        &metrics,
        &[r#"driftgate_stack_condition{stack="unreachable",condition="Ready"} 0"#],
    );
}
