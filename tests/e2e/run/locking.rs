//! Who may hold a stack, and one at a time.

use nix::sys::signal::Signal;
use serde_json::json;
use testbed::Outcome;

use super::{DRIFTGATE, WAIT_FOR_FINISH, Workdir, assert_exit, set_level};
use crate::steps::assert_mentions;

#[test]
fn a_second_run_is_refused_or_waits_its_turn() {
    let workdir = Workdir::new("run-turns", &json!({}));
    let first = workdir.start(&mut workdir.script("", WAIT_FOR_FINISH));

    for flags in ["", "--repair", "--wait=1s"] {
        assert_exit(
            &workdir.run(flags, "touch ran"),
            1,
            &["error: stack run-turns is", "deploy 1"],
        );
    }
    let cancelled = workdir.spawn(&mut workdir.script("--wait", "touch ran"), "cancelled");
    let second = workdir.spawn(&mut workdir.script("--wait", "test -e finish"), "second");
    workdir.await_text("cancelled", "Waiting");
    workdir.await_text("second", "Waiting");
    cancelled.signal(Signal::SIGINT);
    cancelled.ends_with(130);
    workdir.write("finish", "");

    first.ends_with(0);
    assert_mentions(&second.ends_with(0), &["Deploy 2 of stack run-turns begins"]);
    assert!(!workdir.has("ran"));
}

#[test]
fn what_cannot_work_is_refused_before_anything_runs() {
    let workdir = Workdir::new("run-refused", &json!({}));
    let mut alice = workdir.program(&workdir.stage.world.alice, DRIFTGATE);
    alice.args(["run", "--stack", "run-refused", "--", "touch", "ran"]);
    assert_exit(&Outcome::of(&mut alice, ""), 1, &["alice is not a deployer"]);

    for (flags, message) in [
        ("--rollback-on-failure", "cannot roll back"),
        ("--summary no/such/file", "failed to open no/such/file"),
        ("--lease-duration 1s", "from 2s to 1h"),
        ("--tool-command make", "must start with pulumi"),
        ("--state-command false", "failed to run `sh -c false`"),
        ("--state-command date", "not a JSON object"),
    ] {
        assert_exit(&workdir.run(flags, "touch ran"), 1, &[message]);
    }
    workdir.stage.declare(&json!({"tool": "pulumi"}));
    assert_exit(&workdir.run("", "touch ran"), 1, &["taken for a wrapper", "--tool-command"]);
    let other = Outcome::of(&mut workdir.command("", &["tofu", "apply"]), "");
    assert_exit(&other, 1, &["is deployed by Pulumi, and the command runs tofu"]);
    assert!(!workdir.has("ran"));
}

#[test]
fn a_run_is_one_acknowledged_deploy_that_names_its_commit_and_its_job() {
    let workdir = Workdir::new("run-origin", &json!({"requireRun": true}));
    let mut run = workdir.script("", &format!("{} && {}", set_level("info"), set_level("debug")));
    run.envs([("GIT_COMMIT", "0123abc"), ("BUILD_URL", "https://me:pw@ci.example/7?token=t")]);

    Outcome::of(&mut run, "").ok();
    workdir.run("", &set_level("warn")).ok();

    let entries = workdir.stage.committed();
    let origins =
        entries.iter().map(|entry| json!([entry["deploy"], entry["commit"], entry["link"]]));
    let first = json!([1, "0123abc", "https://ci.example/7"]);
    assert_eq!(origins.collect::<Vec<_>>(), [first.clone(), first, json!([2, null, null])]);
    assert!(workdir.is_acknowledged());
}
