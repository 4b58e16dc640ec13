//! Whose lock `run` lifts, with real Terraform and OpenTofu.

use std::fs;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use testbed::{Program, eventually};

use super::opentofu_steps::{container, deploy, kubernetes, stack, typed_deployment, waiting};
use super::{Running, Victim, run};
use crate::steps::assert_mentions;
use crate::tools::drivers::Tofu;
use crate::world::Stage;

fn web(stage: &Stage, image: &str, waits: bool) -> Value {
    let web = typed_deployment(stage, "web", image);
    json!({"kubernetes_deployment_v1": {"web": if waits { waiting(&web) } else { web }}})
}

fn holder(stage: &Stage) -> Value {
    let lease = stage.by_hand("get lease lock-tfstate-default-state -o json");
    lease.json()["spec"]["holderIdentity"].take()
}

/// An apply that no `run` started. It is killed when dropped.
struct Colleague(Child);

impl Drop for Colleague {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts `script` as a wrapper under `run`. Once that is under way, a colleague applies from
/// another checkout on this machine, and only then does the script go on.
fn assert_the_colleague_keeps_the_lock(name: &str, program: Program, script: &str, says: &str) {
    let stage = stack(name, &json!({}));
    let [own, theirs] = [(); 2].map(|()| Tofu::in_cluster(program, &stage, &kubernetes()));
    deploy(&stage, &own, &[], &web(&stage, "web:1", false));

    let tool = program.path().unwrap();
    let tool = format!("{} apply -auto-approve", tool.display());
    let script = format!("touch ready; until [ -e go ]; do sleep 0.1; done; {script}");
    let mut wrapper = stage.world.deployer.command("/bin/sh");
    wrapper.current_dir(own.dir()).env("TOOL", &tool).args(["-c", &script]);
    let running = Running::start(&stage, &["--repair", "--tool-command", &tool], &wrapper);
    eventually("the wrapper to start", || own.dir().join("ready").exists().then_some(()));

    theirs.write(&web(&stage, "web:2", true));
    let mut colleague = Colleague(theirs.apply_command().stdout(Stdio::null()).spawn().unwrap());
    eventually("their write", || (container(&stage, "web")["image"] == "web:2").then_some(()));
    let held = holder(&stage);
    fs::write(own.dir().join("go"), "").unwrap();

    let (status, output) = running.wait();
    assert!(!status.success(), "{output}");
    assert_mentions(&output, &[says, held.as_str().unwrap()]);
    let next = run(&stage, &["--repair"], &own.apply_command());
    assert_mentions(&next.fails(), &["not by a run that is known to be dead"]);
    assert_eq!(holder(&stage), held);

    let _kubelet = stage.world.cluster.kubelet(&stage.name);
    assert!(colleague.0.wait().unwrap().success());
}

#[test]
fn a_wrapper_that_fails_before_its_tool_starts_lifts_no_lock() {
    assert_the_colleague_keeps_the_lock("run-tf-early", Program::Tofu, "exit 3", "is locked");
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn a_tool_that_fails_on_a_lock_does_not_make_it_the_runs() {
    let says = "Error acquiring the state lock";
    assert_the_colleague_keeps_the_lock("run-tf-refused", Program::Terraform, "$TOOL", says);
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn a_tool_that_is_killed_as_it_waits_for_a_lock_does_not_make_it_the_runs() {
    let script = "$TOOL -lock-timeout=10m >log & until grep Acquiring log; do sleep 0.1; done
        kill -s KILL $!; exit 1";
    assert_the_colleague_keeps_the_lock("run-tf-waits", Program::Terraform, script, "Acquiring");
}

#[test]
#[ignore = "full tier: runs Terraform or OpenTofu many times"]
fn terraform_gets_its_variables_wherever_a_module_source_needs_them() {
    let stage = stack("run-tf-const", &json!({}));
    let terraform = Tofu::in_cluster(Program::Terraform, &stage, &kubernetes());
    let file = |name: &str, text: &str| fs::write(terraform.dir().join(name), text).unwrap();
    fs::create_dir(terraform.dir().join("blue")).unwrap();
    file("blue/main.tf", "resource \"terraform_data\" \"note\" {}");
    file(
        "modules.tf",
        "variable \"colour\" {\n  type = string\n  const = true\n}\n\
        module \"site\" {\n  source = \"./${var.colour}\"\n}",
    );
    terraform.run(&["init", "-var=colour=blue"]).ok();
    let apply = || terraform.command(&["apply", "-auto-approve", "-var", "colour=blue"]);

    terraform.write(&web(&stage, "web:1", true));
    let mut running = Running::start(&stage, &[], &apply());
    running.await_changes(&stage, 1);
    running.kill(Victim::Run);
    assert!(holder(&stage).is_string());

    terraform.write(&web(&stage, "web:2", false));
    let repaired = run(&stage, &["--repair"], &apply());
    assert_mentions(&(repaired.ok() + &repaired.stderr), &["Lifted the lock", "imported"]);
    assert_eq!(container(&stage, "web")["image"], "web:2");
}
