//! Killing a tool, and then doing what `status` and `repair` say, for the tools that get a script.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use testbed::{Outcome, Program, eventually};

use crate::steps::{items, text};
use crate::world::Stage;

/// How every secret value in these tests begins, in plain text and in base64.
const SECRETS: [&str; 2] = ["example-password", "ZXhhbXBsZS1wYXNzd29y"];

/// A tool and its plugins, which all die at once when it is dropped, as on a lost CI runner.
struct ProcessGroup(Child);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let kill = format!("kill -s KILL -- -{}", self.0.id());
        let _ = Command::new("/bin/sh").args(["-c", &kill]).status();
        let _ = self.0.wait();
    }
}

/// Runs `tool` until the stack's ledger has gained `count` changes, and kills it as it waits.
#[track_caller]
pub fn kill_after(stage: &Stage, count: usize, tool: &mut Command) {
    let wanted = stage.committed().len() + count;
    let _tool = ProcessGroup(tool.process_group(0).stdout(Stdio::null()).spawn().unwrap());
    eventually("the tool to write", || (stage.committed().len() >= wanted).then_some(()));
}

/// Runs driftgate as the deployer, and asserts that it prints no secret.
#[track_caller]
fn driftgate(stage: &Stage, verb: &str, args: &[&str]) -> Outcome {
    let mut command = stage.world.deployer.command(env!("CARGO_BIN_EXE_driftgate"));
    command.env("PATH", path_with_tools(stage)).args([verb, "--stack", &stage.name]).args(args);
    let outcome = Outcome::of(&mut command, "");
    assert!(!SECRETS.iter().any(|secret| outcome.to_string().contains(secret)), "{outcome}");
    outcome
}

/// Asserts that `status` has just these findings, each such as `drifted Deployment/web spec.replicas`.
#[track_caller]
pub fn assert_findings(stage: &Stage, args: &[&str], expected: &[&str]) -> Value {
    let outcome = driftgate(stage, "status", &[args, &["-o", "json"]].concat());
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
    let summary = |finding: &Value| {
        let object = &finding["object"];
        let head = format!(
            "{} {}/{}",
            text(&finding["kind"]),
            text(&object["kind"]),
            text(&object["name"])
        );
        items(&finding["changes"])
            .iter()
            .fold(head, |line, change| line + " " + text(&change["path"]))
    };
    let mut found: Vec<_> = items(&report["findings"]).iter().map(summary).collect();
    found.sort();
    assert_eq!(found, expected, "{outcome}");
    let code = Some(if expected.is_empty() { 0 } else { 2 });
    assert_eq!([outcome.code, driftgate(stage, "status", args).code], [code; 2]);
    report
}

/// Runs the script that `repair` writes, in `dir`, and returns it.
#[track_caller]
pub fn repair(stage: &Stage, dir: &Path, args: &[&str]) -> String {
    let script = stage.world.cluster.scratch_dir().unwrap().join("repair.sh");
    driftgate(stage, "repair", &[args, &["--out", script.to_str().unwrap()]].concat()).ok();
    let mut shell = stage.world.deployer.command("/bin/sh");
    Outcome::of(shell.arg(&script).current_dir(dir).env("PATH", path_with_tools(stage)), "").ok();
    fs::read_to_string(script).unwrap()
}

/// What `repair` says where it has no remedy.
#[track_caller]
pub fn repair_fails(stage: &Stage, args: &[&str]) -> String {
    let outcome = driftgate(stage, "repair", args);
    assert_eq!(outcome.code, Some(2), "{outcome}");
    outcome.to_string()
}

/// A `PATH` that has the tools under their usual names, and no other Terraform.
fn path_with_tools(stage: &Stage) -> std::ffi::OsString {
    let dir = stage.world.cluster.scratch_dir().unwrap();
    for (name, program) in
        [("helm", Program::Helm), ("kubectl", Program::Kubectl), ("tofu", Program::Tofu)]
    {
        std::os::unix::fs::symlink(program.path().unwrap(), dir.join(name)).unwrap();
    }
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_driftgate"), dir.join("driftgate")).unwrap();
    env::join_paths([dir]).unwrap()
}
