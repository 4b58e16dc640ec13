//! Programs and observations for the scenarios with OpenTofu.

use std::fs;

use serde_json::{Value, json};

use super::{Running, Victim, run};
use crate::objects::{deployment, merged};
use crate::steps::items;
use crate::tools::drivers::{Tofu, fixture};
use crate::world::{Stage, World};

pub fn stack(name: &str, overrides: &Value) -> Stage<'static> {
    World::shared().stack(name, &merged(&json!({"tool": "terraform"}), overrides))
}

pub fn kubernetes() -> Value {
    json!({"kubernetes": {}})
}

pub fn metadata(stage: &Stage, name: &str) -> Value {
    json!({"namespace": stage.name, "name": name})
}

pub fn typed_config(stage: &Stage, name: &str, level: &str) -> Value {
    json!({"metadata": metadata(stage, name), "data": {"level": level}})
}

/// It does not wait for its rollout, unless it is [`waiting`].
pub fn typed_deployment(stage: &Stage, name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"container": {"name": name, "image": image}});
    json!({
        "metadata": metadata(stage, name),
        "wait_for_rollout": false,
        "spec": {
            "replicas": 1,
            "selector": {"match_labels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// With no kubelet, an apply of this goes on until it is stopped.
pub fn waiting(deployment: &Value) -> Value {
    merged(deployment, &json!({"wait_for_rollout": true}))
}

pub fn with_container(deployment: &Value, fields: &Value) -> Value {
    merged(deployment, &json!({"spec": {"template": {"spec": {"container": fields}}}}))
}

pub fn manifest(stage: &Stage, object: &Value) -> Value {
    json!({"manifest": merged(object, &json!({"metadata": {"namespace": stage.name}}))})
}

/// Of the chart in the fixtures, which has five objects.
pub fn release(stage: &Stage, name: &str, image: &str, waits: bool) -> Value {
    let values = json!({"image": image}).to_string();
    let rest = json!({"chart": fixture("chart"), "values": [values], "wait": waits});
    merged(&metadata(stage, name), &rest)
}

/// A release of just these objects, from a chart that it writes into the root module.
pub fn release_of(stage: &Stage, tofu: &Tofu, name: &str, objects: &[Value]) -> Value {
    let chart = tofu.dir().join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: objects, version: 1.0.0}").unwrap();
    let template = "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}";
    fs::write(chart.join("templates/all.yaml"), template).unwrap();
    let values = json!({"objects": objects}).to_string();
    merged(&metadata(stage, name), &json!({"chart": chart, "values": [values], "wait": false}))
}

/// Applies `resources` under `run FLAGS`, asserts success, and returns all that was printed.
#[track_caller]
pub fn deploy(stage: &Stage, tofu: &Tofu, flags: &[&str], resources: &Value) -> String {
    tofu.write(resources);
    let outcome = run(stage, flags, &tofu.apply_command());
    outcome.ok() + &outcome.stderr
}

/// Starts an apply of `resources` under `run FLAGS`, and waits until it has made `count` changes.
#[track_caller]
pub fn start(
    stage: &Stage,
    tofu: &Tofu,
    flags: &[&str],
    resources: &Value,
    count: usize,
) -> Running {
    tofu.write(resources);
    let before = stage.committed().len();
    let mut apply = tofu.apply_command();
    // The tool saves its state every 20 seconds, which only a slow machine would come to.
    let mut running = Running::start(stage, flags, apply.env("TF_STATE_PERSIST_INTERVAL", "3600"));
    running.await_changes(stage, before + count);
    running
}

/// As when the runner is lost.
#[track_caller]
pub fn die_after(stage: &Stage, tofu: &Tofu, resources: &Value, count: usize) {
    start(stage, tofu, &[], resources, count).kill(Victim::Run);
}

/// The one container of the live Deployment `name`.
pub fn container(stage: &Stage, name: &str) -> Value {
    stage.live(&deployment(name, ""))["spec"]["template"]["spec"]["containers"][0].take()
}

/// The attributes that the state has for the resource `name` of this type.
#[track_caller]
pub fn attributes(tofu: &Tofu, type_name: &str, name: &str) -> Value {
    let state = tofu.run(&["state", "pull"]).json();
    let mut resources = items(&state["resources"]).iter();
    let found = resources.find(|found| found["type"] == type_name && found["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {state}"))["instances"][0]["attributes"].clone()
}

/// Asserts that `resources` are what the state and the cluster have. A refresh would hide a lag.
#[track_caller]
pub fn assert_nothing_to_do(tofu: &Tofu, resources: &Value) {
    tofu.write(resources);
    tofu.run(&["plan", "-detailed-exitcode", "-refresh=false"]).ok();
    tofu.assert_plan_is_empty();
}
