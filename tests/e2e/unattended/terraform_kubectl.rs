//! `kubectl_manifest`, with the real provider.

use serde_json::{Value, json};

use super::opentofu_steps::{container, deploy, die_after, manifest, stack};
use super::run;
use crate::objects::{deployment, merged};
use crate::steps::{assert_mentions, level};
use crate::tools::drivers::Tofu;
use crate::world::Stage;

fn provider() -> Value {
    json!({"kubectl": {}})
}

/// JSON is YAML too.
fn resource(stage: &Stage, object: &Value, arguments: &Value) -> Value {
    let body = manifest(stage, object)["manifest"].to_string();
    merged(&json!({"yaml_body": body, "wait_for_rollout": false}), arguments)
}

#[test]
fn an_object_that_is_applied_as_kubectl_is_guarded_or_said_not_to_be() {
    let stage = stack("run-tofu-kubectl", &json!({}));
    let tofu = Tofu::init(&stage, &provider());
    let program = |value: &str| {
        let resource = |name, arguments| resource(&stage, &level(name, value), &arguments);
        json!({"kubectl_manifest": {
            "client": resource("client", json!({})),
            "named": resource("named", json!({"server_side_apply": true, "field_manager": "Terraform"})),
            "server": resource("server", json!({"server_side_apply": true})),
        }})
    };
    let label = |name: &str| stage.by_hand(&format!("label configmap/{name} a=b --dry-run=server"));

    let output = deploy(&stage, &tofu, &[], &program("1"));
    let unguarded: Vec<_> = output.lines().filter(|line| line.contains("unguarded")).collect();
    assert!(
        matches!(unguarded[..], [line] if line.contains("kubectl_manifest.server")),
        "{output}"
    );
    label("client").refused();
    label("named").refused();
    label("server").ok();

    stage.declare(&json!({"tool": "terraform", "fieldManagers": ["kubectl"]}));
    deploy(&stage, &tofu, &[], &program("2"));
    label("server").refused();
    stage
        .kubectl_file(
            &stage.world.alice,
            "apply --server-side --force-conflicts",
            &level("server", "3"),
        )
        .refused();
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn a_killed_apply_and_a_fix_by_hand_are_set_right_on_either_side() {
    let on_call = json!({"subjects": [{"kind": "User", "name": "alice"}]});
    let stage = stack("run-tofu-kubectl-lag", &json!({"breakGlass": on_call}));
    let tofu = Tofu::init(&stage, &provider());
    let program = |names: &[&str], env: Value| {
        let resources = names.iter().map(|&name| {
            let mut object = deployment(name, "web:1");
            let arguments = json!({
                "server_side_apply": name == "server",
                "field_manager": "Terraform",
                "wait_for_rollout": !env.is_null(),
            });
            if !env.is_null() {
                object["spec"]["template"]["spec"]["containers"][0]["env"] = env.clone();
            }
            (name.to_owned(), resource(&stage, &object, &arguments))
        });
        json!({"kubectl_manifest": Value::Object(resources.collect())})
    };
    let names = ["client", "server", "new"];
    deploy(&stage, &tofu, &[], &program(&names[..2], Value::Null));

    // The provider's own digests cover only the fields that the state declares.
    die_after(&stage, &tofu, &program(&names, json!([{"name": "DEBUG", "value": "1"}])), 3);
    let source = program(&names, Value::Null);
    assert_mentions(&deploy(&stage, &tofu, &["--repair"], &source), &["as kubectl_manifest.new"]);
    assert_eq!(names.map(|name| container(&stage, name)["env"].take()), [const { Value::Null }; 3]);

    let unlock = ["unlock", "--stack", &stage.name, "--for", "10m", "--reason", "the sale"];
    stage.world.gate.cli(&stage.world.alice, &unlock).ok();
    stage.by_hand("scale deployment/client deployment/server --replicas=3").ok();
    let stopped = run(&stage, &["--repair"], &tofu.apply_command());
    assert_mentions(&stopped.fails(), &["--revert-break-glass"]);
    deploy(&stage, &tofu, &["--repair", "--revert-break-glass"], &source);
    for name in names {
        assert_eq!(stage.live(&deployment(name, ""))["spec"]["replicas"], 1, "{name}");
    }
    assert!(!stage.story().iter().any(|line| line.starts_with("delete")));
    tofu.assert_plan_is_empty();
}
