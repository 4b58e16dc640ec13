//! What a run passes through, where it stops, and what it says.

use nix::sys::signal::Signal;
use serde_json::json;
use testbed::Outcome;

use super::{WAIT_FOR_FINISH, Workdir, assert_exit, await_death, set_level};
use crate::steps::{assert_mentions, settings};

#[test]
fn the_tools_input_output_and_exit_code_pass_through() {
    let workdir = Workdir::new("run-through", &json!({}));

    let outcome = Outcome::of(&mut workdir.script("", "cat; echo oops >&2; exit 3"), "in\x1b[1m");
    assert_exit(&outcome, 3, &["oops\n", "Deploy 1 failed: the command exited with 3"]);
    assert_eq!(outcome.stdout, "in\x1b[1m");

    assert_exit(&workdir.run("", "kill -s TERM $$"), 143, &["was ended by SIGTERM"]);
    workdir.write("plain", "");
    for (program, code) in [("no-such-tool", 127), ("./plain", 126)] {
        assert_exit(&Outcome::of(&mut workdir.command("", &[program]), ""), code, &[program]);
    }
    assert_exit(&workdir.run("", "sleep 300 & echo $! > left"), 0, &[]);
    await_death(workdir.pid("left"));
}

#[test]
fn a_break_glass_fix_stops_every_run_until_one_is_told_to_revert_it() {
    let on_call = json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}});
    let workdir = Workdir::new("run-glass", &on_call);
    let (stage, world) = (&workdir.stage, workdir.stage.world);
    let fix = |level: &str| {
        let patch = json!({"data": {"level": level}});
        stage.patch_as(&world.alice, &settings(""), &patch).ok();
    };
    workdir.run("", &set_level("info")).ok();
    let unlock = ["unlock", "--stack", "run-glass", "--for", "30m", "--reason", "<b>outage"];
    world.gate.cli(&world.alice, &unlock).ok();
    fix("debug");

    workdir.write("summary.md", "An earlier step.\n");
    for flags in ["--summary summary.md", "--repair"] {
        let parts = ["<b>outage", "--revert-break-glass", "The command was not run"];
        assert_exit(&workdir.run(flags, &set_level("info")), 2, &parts);
    }
    assert_eq!(stage.live(&settings(""))["data"]["level"], "debug");
    let parts =
        ["An earlier step.\n", "exited with 2", "### drifted: `ConfigMap", "| `data.level` |"];
    assert_mentions(&workdir.read("summary.md"), &parts);

    // The flag does not cover a fix that is made while the tool runs.
    let script = format!("{}\n{WAIT_FOR_FINISH}", set_level("info"));
    let run = workdir.start(&mut workdir.script("--revert-break-glass", &script));
    assert_eq!(stage.live(&settings(""))["data"]["level"], "info");
    fix("trace");
    workdir.write("finish", "");
    run.ends_with(2);
    assert!(!workdir.is_acknowledged());
}

#[test]
fn a_failed_or_cancelled_run_is_rolled_back_and_says_what_the_next_one_will_do() {
    let workdir = Workdir::new("run-undone", &json!({"rollback": {}}));
    let level = || workdir.stage.live(&settings(""))["data"]["level"].take();
    let warning = "The next deploy will bring the bad change back unless the source is reverted.\n";
    let flag = "--rollback-on-failure";
    workdir.run(flag, &set_level("info")).ok();

    let failed = workdir.run(flag, &format!("{}; exit 4", set_level("bad")));
    assert_exit(&failed, 4, &["Deploy 2 was rolled back."]);
    assert!(failed.stderr.ends_with(warning), "{failed}");
    assert_eq!(level(), "info");

    // This tool exits with 0 though it was cancelled.
    let run = workdir
        .start(&mut workdir.script(flag, &format!("{}\n{WAIT_FOR_FINISH}", set_level("worse"))));
    run.signal(Signal::SIGINT);
    workdir.await_text("signals", "INT");
    workdir.write("finish", "");
    assert!(run.ends_with(130).ends_with(warning));
    assert_eq!(level(), "info");
    assert!(workdir.is_acknowledged());

    assert_exit(&workdir.run(flag, "exit 1"), 1, &["nothing to roll back"]);
}
