//! Real Pulumi, with the flags and variables that bear on what `run` asks of it.

use std::fs;

use serde_json::{Value, json};
use testbed::eventually;

use super::kills::Deployer as _;
use super::pulumi_real::{Shop, stack, web};
use super::run;
use crate::lag::pulumi_steps::get;
use crate::objects::merged;
use crate::steps::{assert_mentions, items};

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn options_in_the_environment_put_no_secret_in_a_backup() {
    let stage = stack("pulumi-options", &json!({"rollback": {}}));
    let shop = Shop::new(&stage);
    shop.deploy(&[], &web(&json!({})));
    stage.kubectl_line(&stage.world.deployer, "delete serviceaccount web").ok();
    let (home, mut up) = (stage.world.cluster.scratch_dir().unwrap(), shop.up());
    up.env("XDG_STATE_HOME", &home)
        .env("PULUMI_OPTION_SHOW_SECRETS", "true")
        .env("PULUMI_OPTION_FILE", home.join("export.json"));

    run(&stage, &["--repair"], &up).ok();

    assert!(!home.join("export.json").exists());
    let folder = fs::read_dir(home.join("driftgate")).unwrap().next().unwrap().unwrap().path();
    let read = |file: fs::DirEntry| fs::read_to_string(file.path()).unwrap();
    let backups: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(read).collect();
    assert_eq!(backups.len(), 2, "one before the repair, and one before the deploy");
    for backup in backups {
        assert!(backup.contains("ciphertext") && !backup.contains("example-token"));
    }
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_create_cancelled_in_flight_is_named_with_the_commands_own_config() {
    let stage = stack("pulumi-in-flight", &json!({}));
    let shop = Shop::new(&stage);
    shop.pulumi.run(&["config", "set", "image", "worker:1"]).ok();
    let has_landed = || !shop.names("Deployments").is_empty();
    shop.pulumi.interrupt(&json!({"configured": "image"}), "INT", has_landed);
    // Too brief a moment to aim a signal at, so this leaves what such a signal does.
    let urn = format!("urn:pulumi:{}::shop::kubernetes:apps/v1:Deployment::configured", stage.name);
    shop.pulumi.run(&["state", "delete", "--yes", &urn]).ok();
    let (created, mut up) = (shop.names("Deployments"), shop.up());
    up.args(["-c", "image=worker:1"]);

    shop.pulumi.run(&["config", "rm", "image"]).ok();
    let stopped = run(&stage, &[], &up);
    assert_eq!(stopped.code, Some(2), "{stopped}");
    assert_mentions(&stopped.to_string(), &["orphan", "Deployment::configured"]);
    run(&stage, &["--repair"], &up).ok();

    assert_eq!(shop.names("Deployments"), created);
    shop.assert_settled();
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn destroying_and_removing_the_stack_leaves_it_current() {
    for (name, flags) in [("pulumi-remove", &[][..]), ("pulumi-remove-named", &["--repair"])] {
        let stage = stack(name, &json!({"rollback": {}}));
        let shop = Shop::new(&stage);
        shop.deploy(&[], &json!({"flags": {"data": {"a": "b"}}}));
        let destroy = |stack: &[&str]| {
            let args = [&["destroy", "--yes", "--skip-preview", "--remove"], stack].concat();
            run(&stage, flags, &shop.pulumi.command(&stage.world.deployer, &args))
        };
        assert_mentions(&destroy(&["-s", "mistyped"]).fails(), &["no stack named"]);

        let named = ["-s", name];
        destroy(if flags.is_empty() { &[] } else { &named }).ok();

        assert!(!shop.pulumi.checkpoint().exists() && shop.names("ConfigMaps").is_empty());
        eventually("the stack to be current", || {
            let is_current = |own: &Value| own["type"] == "StateCurrent" && own["status"] == "True";
            items(&stage.status()["conditions"]).iter().any(is_current).then_some(())
        });
    }
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_job_that_has_expired_is_not_run_again() {
    let stage = stack("pulumi-expiry", &json!({}));
    let shop = Shop::new(&stage);
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "migrate", "image": "m:1"}]});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": "migrate",
            "labels": {"part": "migrate"},
            "annotations": {"pulumi.com/skipAwait": "true"},
        },
        "spec": {"completions": 0, "ttlSecondsAfterFinished": 1, "template": {"spec": pod}},
    });
    let program = json!({"objects": [job]});
    shop.deploy(&["--repair"], &program);
    eventually("the Job to expire", || get(&stage, "Job/migrate").is_null().then_some(()));
    stage.wait_for_entry("delete Job/migrate via observed");

    shop.deploy(&[], &program);
    shop.deploy(&["--repair"], &merged(&program, &json!({"flags": {"data": {"a": "b"}}})));

    let story = stage.story();
    assert_eq!(story.iter().filter(|line| line.starts_with("create Job")).count(), 1, "{story:#?}");
}
