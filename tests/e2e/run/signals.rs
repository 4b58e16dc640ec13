//! Each signal reaches the tool once, and no tool outlives its run.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, kill, killpg};
use serde_json::json;
use testbed::Patch;

use super::{DRIFTGATE, WAIT_FOR_FINISH, Workdir, assert_exit, await_death, is_alive};
use crate::steps::assert_mentions;
use crate::world::RUN_LEASE;

/// Starts a plugin in the tool's group, and one in a group of its own as Pulumi does.
const PLUGINS: &str = "sleep 300 & echo $! > near; setsid sleep 300 & echo $! > far";

#[test]
fn a_signal_to_the_run_or_to_its_group_reaches_the_tool_once() {
    let workdir = Workdir::new("run-signals", &json!({}));
    let run = workdir.start(workdir.script("", WAIT_FOR_FINISH).process_group(0));

    run.signal(Signal::SIGINT);
    workdir.await_text("signals", "INT");
    killpg(run.pid(), Signal::SIGTERM).unwrap();
    workdir.await_text("signals", "TERM");
    // A second Ctrl-C is the user's to give.
    run.signal(Signal::SIGINT);
    workdir.await_text("signals", "TERM\nINT");

    assert_eq!(workdir.signals_after_probe(run.pid()), "INT TERM INT");
    workdir.write("finish", "");
    assert_mentions(&run.ends_with(0), &["Deploy 1 failed: the command got SIGINT"]);
}

#[test]
fn a_known_tool_is_signalled_without_its_plugins() {
    let workdir = Workdir::new("run-plugins", &json!({"tool": "terraform"}));
    workdir.install("tofu", &format!("[ $1 = apply ] || exit 0\n{PLUGINS}\n{WAIT_FOR_FINISH}"));
    let run = workdir.start(&mut workdir.command("", &["tofu", "apply"]));

    run.signal(Signal::SIGTERM);
    workdir.await_text("signals", "TERM");

    assert_eq!(workdir.signals_after_probe(run.pid()), "TERM");
    assert!(is_alive(workdir.pid("near")));
    kill(workdir.pid("pid"), Signal::SIGKILL).unwrap();
    assert_mentions(&run.ends_with(137), &["the command was ended by SIGKILL"]);
    await_death(workdir.pid("near"));
    await_death(workdir.pid("far"));
}

#[test]
fn a_tool_may_finish_saving_after_its_wrapper_has_died_of_the_signal() {
    let workdir = Workdir::new("run-wrapper", &json!({}));
    workdir.install("tool", &format!("trap 'touch saved' EXIT\n{WAIT_FOR_FINISH}"));
    let run = workdir.start(&mut workdir.script("", "echo $$ > wrapper; ./tool; echo unreached"));

    run.signal(Signal::SIGTERM);
    await_death(workdir.pid("wrapper"));

    assert_eq!(workdir.signals_after_probe(run.pid()), "TERM");
    workdir.write("finish", "");
    run.ends_with(143);
    assert!(workdir.has("saved"));
}

#[test]
fn under_nohup_a_hangup_cancels_nothing() {
    let workdir = Workdir::new("run-nohup", &json!({}));
    let mut nohup = workdir.program(&workdir.stage.world.deployer, "nohup");
    let run = workdir.start(nohup.args([
        DRIFTGATE,
        "run",
        "--stack",
        "run-nohup",
        "--",
        "sh",
        "-c",
        WAIT_FOR_FINISH,
    ]));

    run.signal(Signal::SIGHUP);

    assert_eq!(workdir.signals_after_probe(run.pid()), "");
    workdir.write("finish", "");
    assert!(!run.ends_with(0).contains("failed"));
}

#[test]
fn a_killed_run_takes_its_tool_with_it_and_a_repairing_one_waits_out_its_lease() {
    let workdir = Workdir::new("run-killed", &json!({}));
    let run =
        workdir.start(&mut workdir.script(RUN_LEASE, &format!("{PLUGINS}\n{WAIT_FOR_FINISH}")));

    run.signal(Signal::SIGKILL);

    // It runs only once the Lease has expired, and by then all three must be gone.
    let all_dead = "! grep -s ') [^Z] ' $(sed 's|.*|/proc/&/stat|' pid near far) | grep .";
    assert_exit(&workdir.run("--repair", all_dead), 0, &["Deploy 2 of stack run-killed begins"]);
    assert_eq!(workdir.read("signals"), "INT\n");
}

#[test]
fn a_run_that_loses_its_lease_interrupts_its_tool_once_and_then_kills_it() {
    let workdir = Workdir::new("run-lost", &json!({}));
    let run = workdir.start(&mut workdir.script(RUN_LEASE, WAIT_FOR_FINISH));

    let server = workdir.stage.world.gate.account().api();
    let lease = "/apis/coordination.k8s.io/v1/namespaces/driftgate-system/leases/run-lost.run";
    server.patch(lease, Patch::Merge, &json!({"spec": {"holderIdentity": "another"}})).ok();

    assert_mentions(&run.ends_with(137), &["error: the run has lost its Lease"]);
    assert_eq!(workdir.read("signals"), "INT\n");
}

#[test]
fn a_run_that_is_stopped_cannot_leave_its_tool_running() {
    let workdir = Workdir::new("run-stopped", &json!({}));
    let run = workdir.start(&mut workdir.script(RUN_LEASE, WAIT_FOR_FINISH));

    run.signal(Signal::SIGSTOP);
    await_death(workdir.pid("pid"));

    run.signal(Signal::SIGCONT);
    run.ends_with(137);
}

#[test]
fn a_signal_while_the_state_is_read_ends_the_run_before_the_tool_starts() {
    let workdir = Workdir::new("run-early", &json!({}));
    workdir.install("print-state", "echo $$ > pid; exec sleep 300");
    let run = workdir.start(&mut workdir.script("--state-command print-state", "touch ran"));

    run.signal(Signal::SIGTERM);

    assert_mentions(&run.ends_with(143), &["the run was interrupted"]);
    await_death(workdir.pid("pid"));
    assert!(!workdir.has("ran"));
    assert_exit(&workdir.run("", "true"), 0, &[]);
}
