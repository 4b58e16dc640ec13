//! The states in which Terraform gets stuck, and the end of a stack.

use std::fs;

use serde_json::{Value, json};
use testbed::{Outcome, Program};

use super::opentofu_steps::{
    assert_nothing_to_do, attributes, container, deploy, kubernetes, manifest, release, stack,
    typed_config, typed_deployment, waiting,
};
use super::run;
use crate::objects::{deployment, merged};
use crate::steps::{assert_mentions, level};
use crate::tools::drivers::Tofu;
use crate::world::Stage;

fn with_state(stage: &Stage, tofu: &Tofu, args: &[&str]) -> Outcome {
    let state = tofu.save("state.json", &["state", "pull"]);
    let args = [args, &["--stack", &stage.name, "--state", &state]].concat();
    stage.world.gate.cli(&stage.world.deployer, &args)
}

/// Returns the program without the waits.
fn time_creates_out(stage: &Stage, terraform: &Tofu) -> Value {
    let program = json!({
        "kubernetes_deployment_v1": {"web": typed_deployment(stage, "web", "web:1")},
        "kubernetes_manifest": {"api": manifest(stage, &deployment("api", "api:1"))},
    });
    let timeouts = json!({"timeouts": {"create": "3s"}});
    let waits = json!({
        "kubernetes_deployment_v1": {"web": waiting(&timeouts)},
        "kubernetes_manifest": {"api": merged(&timeouts, &json!({"wait": {"rollout": true}}))},
    });
    terraform.write(&merged(&program, &waits));
    run(stage, &[], &terraform.apply_command()).fails();
    terraform.write(&program);
    assert_mentions(&terraform.run(&["plan"]).fails(), &["Unexpected Identity Change"]);
    program
}

#[test]
fn a_create_that_timed_out_does_not_block_the_next_apply() {
    let stage = stack("run-tf-identity", &json!({}));
    let terraform = Tofu::in_cluster(Program::Terraform, &stage, &kubernetes());
    let program = time_creates_out(&stage, &terraform);
    let stopped = run(&stage, &[], &terraform.apply_command());
    assert_eq!(stopped.code, Some(2), "{stopped}");
    assert_mentions(&stopped.to_string(), &["Unexpected Identity Change", "--repair"]);

    let story = stage.story();
    let planned = run(&stage, &["--repair"], &terraform.command(&["plan"]));
    assert_mentions(&planned.ok(), &["kubernetes_deployment_v1.web is tainted"]);
    assert_eq!(stage.story(), story);

    deploy(&stage, &terraform, &[], &program);
    assert_nothing_to_do(&terraform, &program);
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn the_script_for_a_create_that_timed_out_keeps_its_taint() {
    let stage = stack("lag-tf-identity", &json!({}));
    let terraform = Tofu::local(Program::Terraform, &stage, &kubernetes());
    time_creates_out(&stage, &terraform);
    assert_eq!(with_state(&stage, &terraform, &["status"]).code, Some(2));

    let (script, program) = (terraform.dir().join("repair.sh"), Program::Terraform.path().unwrap());
    let flags = ["--out", script.to_str().unwrap(), "--program", program.to_str().unwrap()];
    with_state(&stage, &terraform, &[&["repair"], &flags[..]].concat()).ok();
    let mut shell = stage.world.deployer.command("/bin/sh");
    Outcome::of(shell.arg(script).current_dir(terraform.dir()), "").ok();

    with_state(&stage, &terraform, &["status"]).ok();
    assert_mentions(&terraform.run(&["plan"]).ok(), &["kubernetes_deployment_v1.web is tainted"]);
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn a_state_that_the_backend_would_not_take_is_pushed() {
    let stage = stack("run-tf-errored", &json!({}));
    let terraform = Tofu::in_cluster(Program::Terraform, &stage, &kubernetes());
    let old = json!({"kubernetes_config_map_v1": {"old": typed_config(&stage, "old", "1")}});
    deploy(&stage, &terraform, &[], &old);

    // The backend can write no Secret that is immutable, and only a new Secret is mutable again.
    let deployer = &stage.world.deployer;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tfstate-default-state"}});
    let mut saved = stage.live(&secret);
    stage.patch_as(deployer, &secret, &json!({"immutable": true})).ok();
    let new = json!({
        "kubernetes_deployment_v1": {"web": typed_deployment(&stage, "web", "web:1")},
        "terraform_data": {"database": {"input": "in no other state"}},
    });
    terraform.write(&new);
    assert_mentions(&run(&stage, &[], &terraform.apply_command()).fails(), &["errored.tfstate"]);
    stage.destroy(&secret);
    saved["metadata"]["resourceVersion"].take();
    deployer.api().post(&format!("/api/v1/namespaces/{}/secrets", stage.name), &saved).ok();

    let errored = fs::read_to_string(terraform.dir().join("errored.tfstate")).unwrap();
    assert_mentions(&deploy(&stage, &terraform, &["--repair"], &new), &["pushed", "0 added"]);
    let database = attributes(&terraform, "terraform_data", "database");
    assert_mentions(&errored, &[database["id"].as_str().unwrap()]);
    assert_eq!(container(&stage, "web")["image"], "web:1");
    assert!(!deploy(&stage, &terraform, &["--repair"], &new).contains("pushed"));
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn a_destroy_succeeds_and_leaves_the_stack_current() {
    let stage = stack("run-tofu-destroy", &json!({}));
    let tofu = Tofu::init_in_cluster(&stage, &json!({"kubernetes": {}, "helm": {}}));
    let program = json!({
        "kubernetes_deployment_v1": {"web": typed_deployment(&stage, "web", "web:1")},
        "kubernetes_manifest": {"flags": manifest(&stage, &level("flags", "1"))},
        "helm_release": {"db": release(&stage, "db", "db:1", false)},
    });
    deploy(&stage, &tofu, &[], &program);
    run(&stage, &[], &tofu.command(&["destroy", "-auto-approve"])).ok();
    assert_eq!(stage.by_hand("get deployments -o name").ok(), "");
    with_state(&stage, &tofu, &["status"]).ok();
    stage.world.driftgate(&["status", "--stack", &stage.name]).ok();
    deploy(&stage, &tofu, &[], &program);
}
