//! Real Pulumi, beside other Pulumi stacks and processes that share its identity.

use std::process::Stdio;

use serde_json::json;
use testbed::eventually;

use super::Running;
use super::histories::wrapper;
use super::pulumi_real::{Shop, stack};
use crate::lag::pulumi_steps::{assert_findings, headlines};
use crate::steps::assert_mentions;

#[track_caller]
fn assert_no_harmful_advice(output: &str) {
    for words in ["orphan", "pulumi import", "delete it", "adopted"] {
        assert!(!output.contains(words), "{words:?} in:\n{output}");
    }
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_wrapper_that_fails_early_leaves_a_live_pulumis_lock() {
    let stage = stack("pulumi-live-lock", &json!({}));
    let shop = Shop::new(&stage);
    shop.pulumi.write(&json!({"worker": "worker:1"}));
    let up = shop.up();
    let dir = up.get_current_dir().unwrap();
    let script = "touch began; until [ -e go ]; do sleep 1; done; kill -9 $$";
    let (line, wrapper) = wrapper(&up, script);

    let running = Running::start(&stage, &["--repair", "--tool-command", &line], &wrapper);
    eventually("the wrapper to begin", || dir.join("began").exists().then_some(()));
    let mut theirs = shop.up().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("their write", || (!shop.names("Deployments").is_empty()).then_some(()));
    std::fs::write(dir.join("go"), "").unwrap();

    assert_mentions(&running.wait().1, &["The state is locked", &format!("pid {}", theirs.id())]);
    assert_mentions(&shop.pulumi.run(&["up", "-yf"]).fails(), &["currently locked"]);
    let _kubelet = stage.world.cluster.kubelet(&stage.name);
    assert!(theirs.wait().unwrap().success());
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn what_has_been_moved_to_another_stack_is_left_to_it() {
    let stage = stack("pulumi-moved", &json!({}));
    let (shop, program) = (Shop::new(&stage), json!({"worker": "worker:1"}));
    // The create falls within a failed update, and the program goes on asking for it.
    shop.pulumi.interrupt(&program, "INT", || !shop.names("Deployments").is_empty());
    let moved = shop.names("Deployments").remove(0);
    let urn = format!("urn:pulumi:{}::shop::kubernetes:apps/v1:Deployment::worker", stage.name);
    shop.pulumi.run(&["stack", "init", "--no-select", "other"]).ok();
    shop.pulumi.run(&["state", "move", "--yes", "--dest", "other", &urn]).ok();

    let report = assert_findings(&stage, &shop.pulumi.export(&[]), &[]);
    assert_eq!(headlines(&report["notices"]), [format!("untracked Deployment/{moved}")]);
    assert_no_harmful_advice(&shop.deploy(&["--repair"], &program));
    shop.deploy(&["--repair"], &json!({}));

    assert_eq!(shop.names("Deployments"), [moved]);
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn an_undeclared_neighbour_with_the_same_program_keeps_its_objects() {
    let stage = stack("pulumi-neighbour", &json!({}));
    // Each has a backend of its own.
    let (shop, neighbour) = (Shop::new(&stage), Shop::new(&stage));
    let program = json!({"flags": {"data": {"a": "b"}}, "worker": "worker:1"});
    shop.deploy(&[], &json!({"flags": program["flags"]}));
    let kubelet = stage.world.cluster.kubelet(&stage.name);
    neighbour.pulumi.deploy(&json!({"worker": "worker:1"}));
    drop(kubelet);
    let theirs = shop.names("Deployments");

    assert_no_harmful_advice(&shop.deploy(&["--repair"], &program));
    assert_eq!(shop.names("Deployments").len(), 2);
    shop.deploy(&["--repair"], &json!({}));

    assert_eq!(shop.names("Deployments"), theirs);
    neighbour.pulumi.assert_plan_is_empty();
}
