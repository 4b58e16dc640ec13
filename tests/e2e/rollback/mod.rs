//! Rolling a deploy back in the cluster. The tests write as a tool would; `unattended` has real tools.

mod command;
mod dead_runs;
mod interrupted;
mod left_alone;
mod recreation;
mod reverts;
mod snapshots;

use serde_json::{Value, json};
use testbed::{Outcome, Patch};

use crate::objects::merged;
use crate::requests::ask;
use crate::steps::{items, text};
use crate::world::{Stage, World};

/// A stack that keeps snapshots.
fn stack(name: &str, overrides: &Value) -> Stage<'static> {
    World::shared().stack(name, &merged(&json!({"rollback": {}}), overrides))
}

/// Ends the current deploy, so that the deployer's next change starts another.
fn end_deploy(stage: &Stage<'_>) {
    let through = stage.log().last().unwrap()["seq"].clone();
    let request = ask(stage, &json!({"action": "acknowledge", "through": through}));
    assert_eq!(request["status"]["result"], "Done", "{request}");
}

fn deploy_all(stage: &Stage<'_>, objects: &[&Value]) -> Vec<Value> {
    let stored = objects.iter().map(|object| stage.deploy(object)).collect();
    end_deploy(stage);
    stored
}

/// Runs `driftgate rollback` as the deployer, with `flags` split at its spaces.
fn roll_back(stage: &Stage<'_>, deploy: u64, flags: &str) -> Outcome {
    let line = format!("rollback --stack {} --deploy {deploy} {flags}", stage.name);
    stage.world.gate.cli(&stage.world.deployer, &line.split_whitespace().collect::<Vec<_>>())
}

/// Rolls back, expects the exit code, and returns the outcome.
#[track_caller]
fn outcome(stage: &Stage<'_>, deploy: u64, flags: &str, code: i32) -> Value {
    let ran = roll_back(stage, deploy, &format!("--yes -o json {flags}"));
    assert_eq!(ran.code, Some(code), "{ran}");
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["outcome"].take()
}

/// Steps or skips in a few words, such as `revert Deployment/web` or `spared Job/migrate`.
fn brief(list: &Value) -> Vec<String> {
    let line = |item: &Value| {
        let word = item.get("action").unwrap_or(&item["reason"]);
        format!(
            "{} {}/{}",
            text(word),
            text(&item["object"]["kind"]),
            text(&item["object"]["name"])
        )
    };
    items(list).iter().map(line).collect()
}

/// Asserts that a further rollback would do nothing.
#[track_caller]
fn assert_finished(stage: &Stage<'_>, deploy: u64, flags: &str) {
    let plan =
        roll_back(stage, deploy, &format!("--dry-run -o json {flags}")).json()["plan"].take();
    assert_eq!((&plan["steps"], &plan["skipped"]), (&json!([]), &json!([])), "{plan:#}");
}

/// Asserts that the live object has the content and the tool's `managedFields` of `earlier`.
#[track_caller]
fn assert_is_back(stage: &Stage<'_>, earlier: &Value) {
    let essence = |object: &Value| {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let own = entries.filter(|entry| entry["manager"] == stage.manager);
        let own: Vec<_> = own.map(|entry| json!([entry["operation"], entry["fieldsV1"]])).collect();
        let labels = &object["metadata"]["labels"];
        merged(object, &json!({"status": null, "metadata": null, "labels": labels, "own": own}))
    };
    assert_eq!(essence(&stage.live(earlier)), essence(earlier));
}

fn exists(stage: &Stage<'_>, object: &Value) -> bool {
    let found = stage.world.cluster.admin().api().get(&stage.path(object));
    found.status != 404 && found.ok().is_object()
}

/// A merge patch from an operator.
fn patch_as_operator(stage: &Stage<'_>, object: &Value, patch: &Value) {
    let path = format!("{}?fieldManager=operator", stage.path(object));
    stage.operator().api().patch(&path, Patch::Merge, patch).ok();
}

/// `object`, with its one container taking its environment from a ConfigMap.
fn reading(object: &Value, config: &str) -> Value {
    let mut object = object.clone();
    object["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": config}}]);
    object
}

fn image(deployment: &Value) -> &str {
    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"])
}
