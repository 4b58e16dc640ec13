//! What is no lag in a Helm release, and the states in which Helm gets stuck.

use serde_json::{Value, json};
use testbed::{Outcome, Program, eventually};

use super::helm_release::{Release, web};
use super::histories::{expire_jobs, expiring_job, finish_jobs, repair_only};
use super::kills::Deployer;
use super::{Running, Victim, run};
use crate::objects::{custom, definition, merged};
use crate::steps::{assert_mentions, settings};
use crate::world::{Stage, World};

/// A Job that runs at `event`, as the service account `operator`.
fn hook(event: &str) -> Value {
    let pod = json!({"spec": {"serviceAccountName": "operator"}});
    let spec = json!({"ttlSecondsAfterFinished": null, "template": pod});
    let metadata = json!({"annotations": {"helm.sh/hook": event}});
    merged(&expiring_job(event), &json!({"metadata": metadata, "spec": spec}))
}

fn await_hook(stage: &Stage) {
    let pods = || stage.by_hand("get pods -l job-name -o name").ok();
    eventually("the hook's Pod", || (!pods().is_empty()).then_some(()));
}

#[test]
fn what_a_hook_has_set_is_no_lag_and_survives_repairs_and_upgrades() {
    let stage = World::shared().stack("helm-hook-ca", &json!({}));
    let helm = Release::new(&stage);
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "operator"}});
    let user = "system:serviceaccount:helm-hook-ca:operator";
    stage
        .by_hand(&format!(
            "create clusterrolebinding helm-hook-ca --clusterrole=cluster-admin --user={user}"
        ))
        .ok();
    let as_hook = |line: &str| stage.by_hand(&format!("{line} --as={user}")).ok();
    let webhook = json!({
        "name": "check.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": stage.name, "name": "check"}},
    });
    // The stack guards the ConfigMap, and the ledger sees nothing of the configuration.
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "helm-hook-ca"},
        "webhooks": [webhook],
    });
    let chart = |image| {
        [account.clone(), configuration.clone(), settings("info"), web(image), hook("post-install")]
    };
    helm.write(&chart("web:1"));
    let running = Running::start(&stage, &["--repair"], &helm.command());
    await_hook(&stage);
    let patch = r#"[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"Q0E="}]"#;
    let line = format!("patch validatingwebhookconfiguration/helm-hook-ca --type=json -p {patch}");
    as_hook(&line);
    as_hook(r#"patch configmap/settings -p {"data":{"ca":"CA"}}"#);
    finish_jobs(&stage);
    let (status, told) = running.wait();
    assert!(status.success() && !told.contains("Repair"), "{told}");

    helm.deploy(&[], &chart("web:2"));
    helm.write(&chart("web:3"));
    run(&stage, &["--repair"], &helm.waiting("1s")).fails();
    helm.deploy(&["--repair"], &chart("web:4"));
    assert_eq!(stage.live(&configuration)["webhooks"][0]["clientConfig"]["caBundle"], "Q0E=");
    assert_eq!(stage.live(&settings(""))["data"]["ca"], "CA");
}

#[test]
fn a_job_that_has_expired_is_no_lag_and_one_that_was_deleted_is() {
    let stage = World::shared().stack("helm-expired", &json!({"mode": "warn"}));
    let helm = Release::new(&stage);
    helm.deploy(&[], &[settings("info"), expiring_job("migrate")]);
    expire_jobs(&stage);

    helm.driftgate("status").ok();
    repair_only(&stage, &helm.command()).ok();
    assert_eq!((helm.names("jobs"), helm.history().len()), (String::new(), 1));
    helm.deploy(&[], &[settings("info"), expiring_job("backfill")]);
    stage.by_hand("delete job/backfill").ok();
    assert_mentions(&helm.driftgate("status").to_string(), &["ghost", "backfill"]);
}

#[test]
fn what_the_api_server_makes_of_null_and_empty_values_is_no_lag() {
    let autoscaler = |name: &str, spec: Value| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let mut object = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"});
        (object["metadata"], object["spec"]) = (json!({"name": name}), spec);
        (object["spec"]["scaleTargetRef"], object["spec"]["maxReplicas"]) = (target, json!(2));
        object
    };
    let mut web = web("web:1");
    (web["spec"]["strategy"], web["spec"]["revisionHistoryLimit"]) = (json!({}), Value::Null);
    let objects = [
        autoscaler("a", json!({"metrics": null})),
        autoscaler("b", json!({"metrics": [], "behavior": {}})),
        web,
    ];
    for (name, program) in [("helm-nulls", Program::Helm), ("helm3-nulls", Program::Helm3)] {
        let stage = World::shared().stack(name, &json!({}));
        let helm = Release::new(&stage).with(program, &[]);
        for _ in 0..2 {
            helm.deploy(&[], &objects);
        }
        assert_mentions(&stage.live(&objects[0])["spec"]["metrics"].to_string(), &["cpu"]);
    }
}

#[test]
fn a_release_left_uninstalling_by_a_kill_is_seen_and_got_past() {
    let stage = World::shared().stack("helm-uninstalling", &json!({}));
    let (helm, _account) = (Release::new(&stage), stage.operator());
    let chart = |image| [web(image), hook("pre-delete")];
    helm.deploy(&[], &chart("web:1"));
    let running = Running::start(&stage, &[], &helm.helm("uninstall app"));
    await_hook(&stage);
    running.lose_the_machine();

    assert_mentions(&Outcome::of(&mut helm.command(), "").fails(), &["has no deployed releases"]);
    let status = helm.driftgate("status");
    assert!(status.code == Some(2) && status.stdout.contains("uninstalling"), "{status}");
    assert_mentions(&helm.deploy(&["--repair"], &chart("web:2")), &["Lifted the lock"]);
    assert_eq!(helm.image(), "web:2");
}

#[test]
fn a_first_install_that_is_killed_in_its_hook_is_seen_and_got_past() {
    let stage = World::shared().stack("helm-hook-install", &json!({}));
    let (helm, _account) = (Release::new(&stage), stage.operator());
    helm.write(&[web("web:1"), hook("pre-install")]);
    crate::lag::kill_after(&stage, 1, &mut helm.command());

    assert_mentions(&helm.driftgate("status").stdout, &["--record helm-hook-install/app@1"]);
    let stopped = run(&stage, &["--repair"], &helm.command());
    assert_mentions(&stopped.fails(), &["--record helm-hook-install/app@1"]);
    helm.driftgate("repair --record helm-hook-install/app@1").ok();
    helm.deploy(&[], &[web("web:1")]);
    assert_eq!(helm.image(), "web:1");
}

#[test]
fn a_manifest_in_a_version_that_is_no_longer_served_is_recorded_in_the_one_that_is() {
    let (world, gizmo) = (World::shared(), custom("Relic", "one", &json!({"size": 1})));
    let stage = world.stack("helm-removed-api", &json!({}));
    world.define("Relic", "Namespaced");
    let helm = Release::new(&stage);
    helm.deploy(&[], std::slice::from_ref(&gizmo));

    let mut moved = definition("Relic", "Namespaced");
    let old = moved["spec"]["versions"][0].take();
    let new = merged(&old, &json!({"name": "v2", "storage": false}));
    moved["spec"]["versions"] = json!([merged(&old, &json!({"served": false})), new]);
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/relics.example.com";
    world.cluster.admin().api().apply(path, "installer", &moved).ok();
    let gizmo = merged(&gizmo, &json!({"apiVersion": "example.com/v2"}));
    eventually("the old version to be missed", || {
        helm.driftgate("status").stdout.contains("example.com/v2").then_some(())
    });

    helm.write(std::slice::from_ref(&gizmo));
    Outcome::of(&mut helm.command(), "").fails();
    helm.deploy(&["--repair"], &[merged(&gizmo, &json!({"spec": {"size": 2}}))]);
    assert_eq!(stage.live(&gizmo)["spec"]["size"], 2);
}

#[test]
fn an_uninstall_under_run_succeeds_and_leaves_the_stack_current() {
    for (name, line) in
        [("helm-gone", "uninstall app"), ("helm-kept", "uninstall app --keep-history")]
    {
        let stage = World::shared().stack(name, &json!({"rollback": {}}));
        let helm = Release::new(&stage);
        helm.deploy(&[], &[web("web:1"), settings("info")]);

        run(&stage, &["--repair", "--rollback-on-failure"], &helm.helm(line)).ok();
        assert_eq!(helm.names("configmaps,deployments"), "");
        stage.await_condition("StateCurrent", "Acknowledged");
        helm.driftgate("status").ok();
    }
}

#[test]
fn status_says_that_a_run_is_in_progress_and_offers_no_fix() {
    let stage = World::shared().stack("helm-in-progress", &json!({}));
    let helm = Release::new(&stage);
    helm.deploy(&[], &[web("web:1")]);
    let running = helm.start(&[], &[web("web:2")], 1);

    let told = helm.driftgate("status").stdout;
    assert_mentions(&told, &["A run is in progress, by ci/deploy"]);
    assert!(!told.contains("lags") && !told.contains("fix:"), "{told}");
    let refused = helm.driftgate("repair --record helm-in-progress/app@2").fails();
    assert_mentions(&refused, &["A run is in progress"]);
    assert_eq!(helm.history(), ["deployed", "pending-upgrade"]);
    running.kill(Victim::Tool);
    assert_mentions(&helm.driftgate("status").stdout, &["lags", "fix:"]);
}
