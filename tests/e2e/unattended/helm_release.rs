//! A real Helm release of whatever objects a test gives it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Outcome, Program};

use super::kills::Deployer;
use super::{Running, run};
use crate::objects::deployment;
use crate::steps::{items, text};
use crate::tools::drivers::NO_CLIENT_VALIDATION;
use crate::world::Stage;

/// A release of a chart that holds whatever objects it is given.
pub struct Release<'a> {
    stage: &'a Stage<'a>,
    name: &'a str,
    chart: PathBuf,
    program: Program,
    flags: &'a [&'a str],
}

impl<'a> Release<'a> {
    pub fn new(stage: &'a Stage<'a>) -> Self {
        let chart = stage.world.cluster.scratch_dir().unwrap();
        fs::create_dir(chart.join("templates")).unwrap();
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
        Self { stage, name: "app", chart, program: Program::Helm, flags: &[] }
    }

    pub fn named(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    /// Every upgrade is made by `program`, with `flags`.
    pub fn with(self, program: Program, flags: &'a [&'a str]) -> Self {
        Self { program, flags, ..self }
    }

    /// `helm LINE` in the release's namespace, as the deployer.
    pub fn helm(&self, line: &str) -> Command {
        let mut command = self.stage.world.deployer.command(self.program.path().unwrap());
        command.args(line.split(' ')).args(["--namespace", &self.stage.name]);
        command
    }

    /// The status of each revision, oldest first.
    pub fn history(&self) -> Vec<String> {
        let history = Outcome::of(&mut self.helm(&format!("history {} -o json", self.name)), "");
        items(&history.json()).iter().map(|it| text(&it["status"]).to_owned()).collect()
    }

    /// An upgrade that waits for a rollout, which never ends here.
    pub fn waiting(&self, timeout: &str) -> Command {
        let mut command = self.command();
        command.args(["--wait", "--timeout", timeout]);
        command
    }

    /// Returns what `run` said.
    #[track_caller]
    pub fn deploy(&self, flags: &[&str], objects: &[Value]) -> String {
        self.write(objects);
        let outcome = run(self.stage, flags, &self.command());
        outcome.ok();
        outcome.stderr
    }

    /// Starts an upgrade that waits, and returns once it has made `changes`.
    pub fn start(&self, flags: &[&str], objects: &[Value], changes: usize) -> Running {
        self.write(objects);
        let wanted = self.stage.committed().len() + changes;
        let mut running = Running::start(self.stage, flags, &self.waiting("10m"));
        running.await_changes(self.stage, wanted);
        running
    }

    pub fn driftgate(&self, line: &str) -> Outcome {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let args = [verb, "--stack", &self.stage.name].into_iter().chain(rest.split_whitespace());
        self.stage.world.gate.cli(&self.stage.world.deployer, &args.collect::<Vec<_>>())
    }

    pub fn image(&self) -> Value {
        self.stage.live(&web("")).pointer("/spec/template/spec/containers/0/image").unwrap().clone()
    }

    pub fn names(&self, kind: &str) -> String {
        self.stage.by_hand(&format!("get {kind} -l app.kubernetes.io/managed-by=Helm -o name")).ok()
    }

    /// Asserts that `objects` are what the cluster and Helm both have, with nothing to do.
    #[track_caller]
    pub fn assert_is_at(&self, objects: &[Value]) {
        self.write(objects);
        self.assert_settled();
    }
}

impl Deployer for Release<'_> {
    fn write(&self, objects: &[Value]) {
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        // Two braces in a row would open or close a template's action.
        let manifest = documents.join("\n---\n").replace('{', "{ ");
        fs::write(self.chart.join("templates/all.yaml"), manifest).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = self.helm(&format!("upgrade --install {}", self.name));
        command.arg(&self.chart).arg(NO_CLIENT_VALIDATION).args(self.flags);
        command
    }

    /// Helm has no plan, so this upgrades again and asserts that no object changes.
    fn assert_settled(&self) {
        self.driftgate("status").ok();
        let before = self.stage.committed().len();
        Outcome::of(&mut self.command(), "").ok();
        assert_eq!(self.stage.committed().split_off(before), [Value::Null; 0]);
    }
}

pub fn web(image: &str) -> Value {
    deployment("web", image)
}

pub fn on_call() -> Value {
    json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}, "rollback": {}})
}

pub fn unlock(stage: &Stage) {
    let unlock = ["unlock", "--stack", &stage.name, "--reason", "outage"];
    stage.world.gate.cli(&stage.world.alice, &unlock).ok();
}
