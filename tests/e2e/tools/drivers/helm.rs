//! One Helm release of a fixture chart.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Outcome, Program};

use super::fixture;
use crate::world::Stage;

/// Without this, Helm spends most of an upgrade's CPU on parsing the cluster's schema.
pub const NO_CLIENT_VALIDATION: &str = "--disable-openapi-validation";

const CHART_KINDS: &str = "configmaps,secrets,serviceaccounts,services,deployments";

pub struct Helm<'a> {
    stage: &'a Stage<'a>,
    release: &'a str,
    flags: &'a [&'a str],
    chart: PathBuf,
    values: PathBuf,
}

impl<'a> Helm<'a> {
    /// Every upgrade is given `flags`.
    pub fn new(stage: &'a Stage<'a>, release: &'a str, flags: &'a [&'a str]) -> Self {
        let values = stage.world.cluster.scratch_dir().unwrap().join("values.json");
        Self { stage, release, flags, chart: fixture("chart"), values }
    }

    /// Deploys another of the fixtures.
    pub fn with_chart(self, name: &str) -> Self {
        Self { chart: fixture(name), ..self }
    }

    pub fn write(&self, values: &Value) {
        fs::write(&self.values, values.to_string()).unwrap();
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.stage.world.deployer.helm(&[args, &["--namespace", &self.stage.name]].concat())
    }

    /// Installs or upgrades, with the values last written.
    pub fn upgrade(&self) -> Outcome {
        Outcome::of(&mut self.upgrade_command(), "")
    }

    pub fn upgrade_command(&self) -> Command {
        let mut command = self.stage.world.deployer.command(Program::Helm.path().unwrap());
        command
            .args(["upgrade", "--install", self.release])
            .arg(&self.chart)
            .arg(NO_CLIENT_VALIDATION);
        command
            .arg("--values")
            .arg(&self.values)
            .args(["--namespace", &self.stage.name])
            .args(self.flags);
        command
    }

    /// Writes `values` and upgrades, and asserts that nothing is left to do.
    #[track_caller]
    pub fn deploy(&self, values: &Value) {
        self.write(values);
        self.upgrade().ok();
        self.assert_plan_is_empty();
    }

    /// Helm has no plan, so this upgrades again and asserts that no object changes.
    #[track_caller]
    pub fn assert_plan_is_empty(&self) {
        let before = self.objects();
        assert!(!before.is_empty(), "the release has no objects");
        self.upgrade().ok();
        assert_eq!(self.objects(), before, "a repeated upgrade changed something");
    }

    /// The release's objects by uid, less what moves while a rollout goes on.
    fn objects(&self) -> BTreeMap<String, Value> {
        let get = ["get", CHART_KINDS, "-l", "app.kubernetes.io/managed-by=Helm", "-o", "json"];
        let mut list = self.stage.kubectl(self.stage.world.cluster.admin(), &get).json();
        let moving = json!({"status": null, "metadata": {
            "resourceVersion": null,
            "annotations": {"deployment.kubernetes.io/revision": null},
        }});
        let items = list["items"].as_array_mut().unwrap().drain(..);
        items
            .map(|mut object| {
                json_patch::merge(&mut object, &moving);
                (object["metadata"]["uid"].to_string(), object)
            })
            .collect()
    }
}
