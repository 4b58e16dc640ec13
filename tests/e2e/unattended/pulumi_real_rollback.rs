//! Real Pulumi, rolled back. These are in the full tier.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::{Outcome, wait_for};

use super::pulumi_real::{Shop, stack, web};
use super::{Victim, run};
use crate::lag::pulumi_steps::get;
use crate::objects::merged;
use crate::steps::assert_mentions;

const ROLL_BACK: [&str; 1] = ["--rollback-on-failure"];

/// Each version has its own image and env var, and replaces both ConfigMaps.
fn version(number: u8) -> Value {
    let word = format!("v{number}");
    let web = web(
        &json!({"image": format!("web:{number}"), "greeting": word, "env": {word.to_uppercase(): "1"}}),
    );
    merged(&web, &json!({"flags": {"data": {&word: "on"}}}))
}

/// What a rollback must put back.
fn cluster(shop: &Shop) -> Value {
    let flags = get(shop.stage, "ConfigMap/flags")["data"].take();
    json!([shop.container(), flags, shop.names("ConfigMaps"), shop.names("Deployments")])
}

/// The next update changes fields that the rollback wrote, in place.
#[track_caller]
fn assert_deploys_again(shop: &Shop, old: &Value) {
    let changes = json!({"web": {"image": "web:9"}, "flags": {"labels": {"tier": "next"}}});
    shop.deploy(&[], &merged(old, &changes));
    assert_eq!(shop.container()["image"], "web:9");
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_failed_rollout_is_undone_and_another_providers_resource_is_remembered() {
    let stage = stack("pulumi-undo-rollout", &json!({"rollback": {}}));
    let shop = Shop::new(&stage);
    shop.deploy(&[], &version(1));
    let (before, (file, ticket)) = (cluster(&shop), shop.ticket(0));

    let bad =
        merged(&merged(&version(2), &ticket), &json!({"worker": "worker:1", "timeout": "30s"}));
    let failed = shop.attempt(&ROLL_BACK, &bad);

    assert!(!failed.succeeded());
    assert_mentions(&failed.to_string(), &["was rolled back.", "unless the source is reverted"]);
    assert_eq!(cluster(&shop), before, "{failed}");
    let old = merged(&version(1), &ticket);
    shop.assert_nothing_to_do_for(&old);
    assert_deploys_again(&shop, &old);
    assert_eq!(fs::read_to_string(file).unwrap(), "created\n");
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_finished_deploy_that_fails_its_smoke_test_gets_its_deletes_back() {
    let stage = stack("pulumi-undo-deletes", &json!({"rollback": {}}));
    let shop = Shop::new(&stage);
    let old = merged(&version(1), &json!({"worker": "worker:1"}));
    shop.deploy(&[], &old);
    let before = cluster(&shop);

    shop.pulumi.write(&version(2));
    let up = shop.up();
    let mut script = Command::new("sh");
    script.args(["-c", "pulumi up --yes --skip-preview && exit 9"]);
    script.envs(up.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.current_dir(up.get_current_dir().unwrap());
    let kubelet = stage.world.cluster.kubelet(&stage.name);
    let failed = run(&stage, &["--rollback-on-failure", "--tool-command", "pulumi up"], &script);
    drop(kubelet);

    assert_eq!((failed.code, cluster(&shop)), (Some(9), before), "{failed}");
    shop.assert_nothing_to_do_for(&old);
    assert_deploys_again(&shop, &merged(&old, &json!({"worker": "worker:2"})));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_later_rollback_repairs_the_state_from_the_encrypted_copy() {
    let stage = stack("pulumi-undo-later", &json!({"rollback": {}}));
    let shop = Shop::new(&stage);
    let backups = stage.world.cluster.scratch_dir().unwrap();
    let flags = ["--backup-dir", backups.to_str().unwrap()];
    shop.deploy(&flags, &version(1));
    let before = cluster(&shop);
    shop.deploy(&flags, &version(2));
    let grep = Outcome::of(
        Command::new("grep").args(["-rhoE", "ciphertext|example-token"]).arg(&backups),
        "",
    );
    assert!(!grep.ok().contains("example-token"));

    let up = shop.up();
    let mut rollback = stage.world.deployer.command(env!("CARGO_BIN_EXE_driftgate"));
    rollback.args(["rollback", "--stack", &stage.name, "--deploy", "2", "--yes"]).args(flags);
    rollback.envs(up.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Outcome::of(
        rollback.args(["--", "pulumi", "up", "--cwd"]).arg(up.get_current_dir().unwrap()),
        "",
    )
    .ok();

    assert_eq!(cluster(&shop), before);
    shop.assert_nothing_to_do_for(&version(1));
    assert!(!shop.pulumi.export(&[]).contains("example-token"));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn the_server_undoes_a_dead_runners_deploy_and_another_machine_carries_on() {
    let account = json!({"namespace": "pulumi-undo-dead", "name": "undo"});
    let stage = stack("pulumi-undo-dead", &json!({"rollback": {"serviceAccount": account}}));
    stage.let_the_server_impersonate("undo");
    let shop = Shop::new(&stage);
    shop.deploy(&[], &version(1));
    let before = cluster(&shop);

    let has_landed = || shop.container()["image"] == "web:2";
    shop.start(&ROLL_BACK, &version(2), has_landed).kill(Victim::Run);
    let is_back = || Ok((cluster(&shop) == before).then_some(()));
    wait_for("the server to roll back", Duration::from_mins(5), is_back).unwrap();

    let empty = stage.world.cluster.scratch_dir().unwrap();
    let flags = ["--repair", "--backup-dir", empty.to_str().unwrap()];
    let output = shop.deploy(&flags, &version(1));

    assert_eq!(cluster(&shop), before, "{output}");
    let last = stage.committed().pop().unwrap();
    assert_eq!(last["via"], "rollback", "the old source had something to do:\n{output}");
    assert_deploys_again(&shop, &version(1));
}
