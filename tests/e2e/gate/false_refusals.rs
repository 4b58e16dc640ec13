//! Writes that must pass, and a way on for each writer who is refused.

use serde_json::{Value, json};
use testbed::Patch;

use crate::objects::{deployment, merged, service};
use crate::steps::{assert_mentions, settings};
use crate::world::World;

#[test]
fn an_operator_fills_a_map_that_the_tool_shipped_empty_or_null() {
    let stage = World::shared().stack("hollow", &json!({}));
    let operator = stage.operator();

    for (name, shipped) in [
        ("empty", json!({"data": {}})),
        ("null", json!({"data": null})),
        ("text", json!({"stringData": {}})),
        ("typed", json!({"data": null, "type": "Opaque"})),
    ] {
        let mut secret = shipped;
        (secret["apiVersion"], secret["kind"]) = ("v1".into(), "Secret".into());
        secret["metadata"] = json!({"name": name, "annotations": null, "labels": {}});
        stage.deploy(&secret);
        for key in ["first", "renewed"] {
            let marks = json!({"annotations": {"issued": key}, "labels": {"issued": key}});
            let filled = json!({"stringData": {"tls.key": key}, "metadata": marks});
            stage.patch_as(&operator, &secret, &filled).ok();
        }
        stage
            .patch_as(&stage.world.alice, &secret, &json!({"stringData": {"tls.key": "mine"}}))
            .refused();
    }
}

#[test]
fn an_empty_value_that_means_something_stays_the_tools() {
    let stage = World::shared().stack("deny-all", &json!({}));
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "deny"},
        "spec": {"podSelector": {}, "ingress": [], "policyTypes": ["Ingress"]},
    });
    let path = "/apis/networking.k8s.io/v1/namespaces/deny-all/networkpolicies/deny";
    stage.world.deployer.api().apply(path, "helm", &policy).ok();
    let operator = stage.operator();

    for spec in [json!({"podSelector": {"matchLabels": {"app": "none"}}}), json!({"ingress": [{}]})]
    {
        operator.api().patch(path, Patch::Merge, &json!({"spec": spec})).refused();
    }
}

#[test]
fn a_cloud_controller_adds_its_finalizer_to_a_service_through_status() {
    let world = World::shared();
    let stage = world.stack("balanced", &json!({}));
    let web = stage.deploy(&merged(&service("web"), &json!({"spec": {"type": "LoadBalancer"}})));
    let status = format!("{}/status", stage.path(&web));
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    let cleanup = json!(["service.kubernetes.io/load-balancer-cleanup"]);
    let users =
        ["k3s-cloud-controller-manager", "rke2-cloud-controller-manager", "system:controller:glbc"];
    let users = users.map(|name| world.cluster.user(name, &[]).unwrap());
    let gke = world.cluster.service_account("kube-system", "cloud-provider").unwrap();

    world.alice.api().patch(&status, Patch::Merge, &finalizers(cleanup.clone())).refused();
    for controller in users.iter().chain([&gke]) {
        let held = controller.api().patch(&status, Patch::Merge, &finalizers(cleanup.clone())).ok();
        assert_eq!(held["metadata"]["finalizers"], cleanup);
        controller.api().patch(&status, Patch::Merge, &finalizers(Value::Null)).ok();
    }

    assert_eq!(stage.story(), ["create Service/web via deploy"]);
}

#[test]
fn with_dry_runs_set_to_warn_anyone_can_preview_and_nobody_more_can_write() {
    let stage = World::shared().stack("previewed", &json!({"dryRuns": "warn"}));
    let (deployed, alice) = (stage.deploy(&settings("info")), &stage.world.alice);

    let diff = stage.kubectl_file(alice, "diff", &settings("debug"));
    let deletion = stage.by_hand("delete configmap/settings --dry-run=server");

    assert_eq!(diff.code, Some(1), "{diff}");
    assert_mentions(&diff.stdout, &["-  level: info", "+  level: debug"]);
    assert_mentions(
        &diff.stderr,
        &["Warning:", "would refuse changing data.level", "not a deployer"],
    );
    deletion.ok();
    assert_mentions(&deletion.stderr, &["Warning:", "would refuse deleting it"]);
    stage.kubectl_file(alice, "apply", &settings("debug")).refused();
    assert_eq!(stage.live(&deployed), deployed);
    assert_eq!(stage.story(), ["create ConfigMap/settings via deploy"]);
}

#[test]
fn each_writer_is_told_why_they_are_refused_and_what_is_open_to_them() {
    let world = World::shared();
    let glass = json!({"subjects": [{"kind": "Group", "name": "pagers"}]});
    let stage = world.stack("reasons", &json!({"breakGlass": glass}));
    let web = stage.deploy(&deployment("web", "web:1"));
    stage.declare(&json!({"breakGlass": glass, "requireRun": true}));
    let operator = stage.operator();

    let cases: [(_, _, &[&str]); 5] = [
        (
            &world.alice,
            "helm",
            &["alice is not a deployer", "have a deployer (ServiceAccount ci/deploy)"],
        ),
        (&operator, "scaler", &["operator is not a deployer", "source declares", "spec.allow"]),
        (
            &world.deployer,
            "kubectl-edit",
            &["is a deployer, but is writing as kubectl-edit, not through Helm"],
        ),
        (&world.deployer, "werf", &["If werf is the tool, add it to spec.fieldManagers"]),
        (
            &world.deployer,
            "helm",
            &["sets requireRun", "Instead, run: driftgate run --stack reasons --"],
        ),
    ];
    for (who, manager, expected) in cases {
        let path = format!("{}?fieldManager={manager}", stage.path(&web));
        let told =
            who.api().patch(&path, Patch::Merge, &json!({"spec": {"replicas": 3}})).refused();
        assert_mentions(&told, expected);
        assert_mentions(&told, &["ask someone who may break the glass: Group pagers"]);
    }
}
