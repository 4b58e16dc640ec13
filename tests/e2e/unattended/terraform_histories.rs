//! The seeded histories, with real OpenTofu and Terraform.

use std::process::Command;

use serde_json::{Value, json};
use testbed::Program;

use super::histories::assert_repairs_do_no_harm;
use super::kills::Deployer;
use super::opentofu_steps::{manifest, release_of, stack};
use crate::objects::merged;
use crate::steps::text;
use crate::tools::drivers::{Tofu, fixture};
use crate::world::Stage;

/// Turns objects into a program's resources.
type Render = fn(&Stage, &Tofu, &[Value]) -> Value;

struct Module<'a> {
    stage: &'a Stage<'a>,
    tofu: Tofu<'a>,
    render: Render,
}

impl Deployer for Module<'_> {
    fn write(&self, objects: &[Value]) {
        self.tofu.write(&(self.render)(self.stage, &self.tofu, objects));
    }

    /// By default nearly all the changes are made at once, and a kill would never fall among them.
    fn command(&self) -> Command {
        self.tofu.command(&["apply", "-auto-approve", "-parallelism=1"])
    }

    fn assert_settled(&self) {
        self.tofu.assert_plan_is_empty();
    }
}

/// Names lose their version. What a killed apply created is repaired only while the program still
/// names it, and is otherwise reported.
fn resources(stage: &Stage, _: &Tofu, objects: &[Value]) -> Value {
    let mut resources = json!({});
    for object in objects {
        let name = text(&object["metadata"]["name"]).split('-').next().unwrap();
        let metadata = merged(&object["metadata"], &json!({"namespace": stage.name, "name": name}));
        let typed = |body: Value| merged(&body, &json!({"metadata": metadata}));
        let (type_name, body) = match text(&object["kind"]) {
            "ConfigMap" => ("kubernetes_config_map_v1", typed(json!({"data": object["data"]}))),
            "Secret" => ("kubernetes_secret_v1", typed(json!({"data": object["stringData"]}))),
            "Job" => {
                let container = &object["spec"]["template"]["spec"]["containers"];
                let pod = json!({"restart_policy": "Never", "container": container});
                let template = json!({"metadata": {}, "spec": pod});
                let spec = json!({"ttl_seconds_after_finished": 0, "template": template});
                ("kubernetes_job_v1", typed(json!({"spec": spec, "wait_for_completion": false})))
            }
            // By default it would never update a label.
            _ => {
                let computed = json!({"computed_fields": ["metadata.annotations"]});
                ("kubernetes_manifest", merged(&manifest(stage, object), &computed))
            }
        };
        resources[type_name][name] = body;
    }
    resources
}

fn one_release(stage: &Stage, tofu: &Tofu, objects: &[Value]) -> Value {
    json!({"helm_release": {"shop": release_of(stage, tofu, "shop", objects)}})
}

fn assert_holds(name: &str, (program, provider): (Program, &str), render: Render, seed: u64) {
    let on_call = json!({"subjects": [{"kind": "User", "name": "alice"}]});
    let stage = stack(name, &json!({"breakGlass": on_call}));
    let tofu = Tofu::local(program, &stage, &json!({provider: {}}));
    let neighbour = |version: usize| {
        let (chart, image) = (fixture("chart"), format!("--set=image=next:{version}"));
        let args =
            ["upgrade", "--install", "next", chart.to_str().unwrap(), "--namespace", name, &image];
        stage.world.deployer.helm(&args).ok();
    };
    assert_repairs_do_no_harm(
        &stage,
        &Module { stage: &stage, tofu, render },
        &neighbour,
        (seed, 2),
    );
}

#[test]
#[ignore = "full tier: long"]
fn no_repair_of_opentofus_resources_does_harm() {
    assert_holds("run-tofu-histories", (Program::Tofu, "kubernetes"), resources, 1);
}

#[test]
#[ignore = "full tier: long"]
fn no_repair_of_terraforms_resources_does_harm() {
    assert_holds("run-tf-histories", (Program::Terraform, "kubernetes"), resources, 2);
}

#[test]
#[ignore = "full tier: long"]
fn no_repair_of_a_release_in_terraform_does_harm() {
    assert_holds("run-tf-release-histories", (Program::Terraform, "helm"), one_release, 3);
}
