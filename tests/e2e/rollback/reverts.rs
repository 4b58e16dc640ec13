//! Updates are reverted, creates removed and deletes restored, however the tool writes.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use testbed::Patch;

use super::{
    assert_finished, assert_is_back, brief, deploy_all, end_deploy, exists, image, outcome,
    patch_as_operator, reading, roll_back, stack,
};
use crate::objects::{config_map, deployment, merged, secret, service};
use crate::steps::{annotation, assert_mentions, has_manager, level, settings};
use crate::world::World;

#[test]
fn an_applied_deploy_is_shown_then_undone_and_the_next_apply_meets_no_conflict() {
    let stage = stack("undo-apply", &json!({}));
    let web = reading(&deployment("web", "web:1"), "config-1");
    let (old_config, new_config) = (level("config-1", "info"), level("config-2", "debug"));
    let token = secret("token", &json!({"key": "first-secret"}));
    let before = deploy_all(&stage, &[&old_config, &token, &web, &service("web")]);

    let mut bad = reading(&deployment("web", "web:2"), "config-2");
    bad["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "hunter2"}]);
    stage.deploy(&new_config);
    stage.deploy(&secret("token", &json!({"key": "second-secret"})));
    stage.deploy(&bad);
    stage.deploy(&merged(&bad, &json!({"spec": {"replicas": 2}})));
    stage.destroy(&old_config);
    stage.destroy(&service("web"));

    let shown = roll_back(&stage, 2, "--dry-run").ok();
    assert_mentions(&shown, &[r#"image: "web:2" → "web:1""#, "data.key: (redacted) → (redacted)"]);
    let both = shown + &roll_back(&stage, 2, "--dry-run -o json").ok();
    for value in ["hunter2", "first-secret", "second-secret"] {
        assert!(!both.contains(value) && !both.contains(&BASE64_STANDARD.encode(value)), "{both}");
    }
    assert_mentions(&roll_back(&stage, 2, "").fails(), &["nothing was changed", "--yes"]);
    assert_eq!(image(&stage.live(&web)), "web:2");

    let ran = roll_back(&stage, 2, "--yes");
    assert_mentions(
        &ran.ok(),
        &["2 reverted, 2 restored, 1 removed", "unless the source is reverted"],
    );
    assert_mentions(&ran.stderr, &["driftgate rollback --stack undo-apply --deploy 2 -- CMD"]);
    for object in &before {
        assert_is_back(&stage, object);
    }
    assert!(!exists(&stage, &new_config));
    let mut story = stage.story();
    story.retain(|line| line.ends_with("via rollback"));
    let wanted = [
        "create Service/web",
        "create ConfigMap/config-1",
        "update Secret/token",
        "update Deployment/web",
        "delete ConfigMap/config-2",
    ];
    assert_eq!(story, wanted.map(|line| format!("{line} via rollback")));

    assert_finished(&stage, 2, "");
    let entries = stage.log().len();
    roll_back(&stage, 2, "--yes").ok();
    for source in [&old_config, &token, &web, &service("web")] {
        stage.deploy(source);
    }
    assert_eq!(stage.log().len(), entries, "the old source should change nothing");
    stage.deploy(&deployment("web", "web:3"));
    stage.deploy(&level("config-1", "warn"));
    stage.deploy(&secret("token", &json!({"key": "third-secret"})));
    stage.by_hand("delete configmap config-1").refused();
}

#[test]
fn a_deploy_by_updates_is_undone_under_the_tools_own_manager() {
    let mut stage = stack("undo-update", &json!({"tool": "terraform"}));
    stage.manager = "HashiCorp".to_owned();
    let tool = stage.world.deployer.api().with_header("user-agent", "HashiCorp/1.0");
    let create = |object: &Value| {
        let path = stage.path(object);
        tool.post(path.rsplit_once('/').unwrap().0, object).ok()
    };
    let web = merged(&deployment("web", "web:1"), &json!({"metadata": {"labels": {"tier": "a"}}}));
    let before = [create(&web), create(&settings("info")), create(&service("web"))];
    end_deploy(&stage);

    let edits = json!([
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:2"},
        {"op": "replace", "path": "/metadata/labels", "value": {"team": "b"}},
    ]);
    tool.patch(&stage.path(&web), Patch::Json, &edits).ok();
    tool.patch(&stage.path(&before[2]), Patch::Merge, &json!({"spec": {"type": "NodePort"}})).ok();
    stage.destroy(&before[1]);

    let done = ["restore ConfigMap/settings", "revert Service/web", "revert Deployment/web"];
    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]), done);
    for object in &before {
        assert_is_back(&stage, object);
        let live = stage.live(object);
        assert!(
            !has_manager(&live, "driftgate") && annotation(&live, "driftgate.dev/stack").is_none()
        );
    }
    assert_finished(&stage, 2, "");
}

#[test]
fn what_was_replaced_under_one_name_or_made_immutable_is_replaced_again() {
    let stage = stack("undo-replace", &json!({}));
    let frozen = |object: &Value| merged(object, &json!({"immutable": true}));
    let token = |value| frozen(&secret("token", &json!({"key": value})));
    let before =
        deploy_all(&stage, &[&frozen(&settings("info")), &token("a"), &level("soft", "a")]);
    for object in [frozen(&settings("debug")), token("b")] {
        stage.destroy(&object);
        stage.deploy(&object);
    }
    stage.deploy(&frozen(&level("soft", "b")));

    let done = ["replace ConfigMap/soft", "replace Secret/token", "replace ConfigMap/settings"];
    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]), done);
    for object in &before {
        assert_is_back(&stage, object);
    }
    assert_finished(&stage, 2, "");
}

#[test]
fn what_operators_and_autoscalers_have_written_since_is_kept() {
    let stage = stack("undo-others", &json!({}));
    let web = deployment("web", "web:1");
    stage.deploy(&web);
    patch_as_operator(
        &stage,
        &web,
        &json!({"metadata": {"annotations": {"gone": "x", "moved": "1"}}}),
    );
    end_deploy(&stage);
    stage.deploy(&merged(&deployment("web", "web:2"), &json!({"spec": {"replicas": 2}})));

    let annotations = json!({"gone": null, "moved": "2"});
    let metadata = json!({"annotations": annotations, "finalizers": ["example.com/keep"]});
    patch_as_operator(&stage, &web, &json!({"metadata": metadata}));
    let autoscaler = stage.world.cluster.admin().api().impersonating(
        "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
        &["system:masters"],
    );
    let scale = format!("{}/scale?fieldManager=kube-controller-manager", stage.path(&web));
    autoscaler.patch(&scale, Patch::Merge, &json!({"spec": {"replicas": 4}})).ok();

    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]), ["revert Deployment/web"]);
    let live = stage.live(&web);
    assert_eq!((image(&live), &live["spec"]["replicas"]), ("web:1", &json!(4)));
    assert_eq!((annotation(&live, "gone"), annotation(&live, "moved")), (None, Some("2")));
    assert_eq!(live["metadata"]["finalizers"], json!(["example.com/keep"]));
    assert_finished(&stage, 2, "");
    stage.deploy(&merged(&deployment("web", "web:3"), &json!({"spec": {"replicas": null}})));
}

#[test]
fn a_patch_of_someone_elses_object_is_undone_and_the_rest_of_it_left() {
    let mut stage = stack("undo-patch", &json!({"tool": "pulumi"}));
    stage.manager = "pulumi-kubernetes-0a1b2c3d".to_owned();
    let part = |name, data: Value| config_map(name, &data);
    for name in ["changed", "added", "dropped"] {
        stage.plant(&part(name, json!({"theirs": "1"})));
    }
    deploy_all(
        &stage,
        &[&part("changed", json!({"ours": "1"})), &part("dropped", json!({"ours": "1"}))],
    );
    stage.deploy(&part("changed", json!({"ours": "2"})));
    stage.deploy(&part("added", json!({"ours": "2"})));
    stage.deploy(&part("dropped", json!({})));
    for name in ["changed", "added", "dropped"] {
        stage.plant(&part(name, json!({"theirs": "2"})));
    }

    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]).len(), 3);
    let live = |name| stage.live(&part(name, json!({})));
    assert_eq!(live("changed")["data"], json!({"ours": "1", "theirs": "2"}));
    assert_eq!(live("dropped")["data"], json!({"ours": "1", "theirs": "2"}));
    assert_eq!(live("added")["data"], json!({"theirs": "2"}));
    assert!(!has_manager(&live("added"), &stage.manager));
    assert_finished(&stage, 2, "");

    stage.by_hand("delete configmap added").ok();
    stage.deploy(&part("changed", json!({"ours": "3"})));
    stage.deploy(&part("dropped", json!({"ours": "3"})));
    stage.plant(&part("dropped", json!({"theirs": "3"})));
}

#[test]
fn heavy_an_object_of_nearly_a_mebibyte_that_does_not_compress_comes_back() {
    let world = World::for_huge_objects();
    let stage = world.stack("undo-large", &json!({"rollback": {}}));
    let mut random = fastrand::Rng::with_seed(7);
    let noise: Vec<u8> = (0..1_040_000).map(|_| random.u8(..)).collect();
    let data = json!({"data": {"blob": BASE64_STANDARD.encode(noise)}, "stringData": null});
    let large = merged(&secret("large", &json!({})), &data);
    deploy_all(&stage, &[&large]);
    stage.destroy(&large);

    assert_eq!(brief(&outcome(&stage, 2, "", 0)["done"]), ["restore Secret/large"]);
    assert!(stage.live(&large)["data"] == large["data"]);
}
