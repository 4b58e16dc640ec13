//! The property that makes a repair safe, over seeded histories of what can befall a stack: it
//! changes no object but for `managedFields`, it loses no revision of a release, and the next plain
//! deploy ends with the cluster equal to the source.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Outcome, Patch, eventually};

use super::kills::Deployer;
use super::{Running, Victim, run, run_command};
use crate::objects::{config_map, deployment, merged, secret};
use crate::steps::{items, text};
use crate::world::Stage;

const KINDS: &str = "configmaps,secrets,services,deployments,jobs";
/// Each names its objects by the label `part`, since a tool may choose their names.
const EDITS: [&str; 6] = [
    "set image deployment -l part=web web=web:fixed",
    "set env deployment -l part=web DEBUG=1",
    "scale deployment -l part=web --replicas=3",
    "label deployment -l part=web --overwrite shift=night",
    "label configmap -l part=settings --overwrite round=by-hand",
    "delete configmap -l part=flags",
];

#[derive(Clone, Copy, Debug)]
enum Event {
    /// A deploy under `run` whose tool is killed after this many changes.
    Kill(usize),
    /// A plain deploy, one of whose objects the API server refuses.
    Failure,
    /// A command of [`EDITS`], under a grant.
    Edit(&'static str),
    Neighbour,
    JobExpires,
}

/// The source of one version: some objects change, some come and go, and a field is added or dropped.
fn source(version: usize) -> Vec<Value> {
    let data = json!({"round": format!("r{version}")});
    let mut web = deployment("web", &format!("web:{version}"));
    if version % 2 == 1 {
        web["spec"]["template"]["spec"]["containers"][0]["env"] =
            json!([{"name": "ODD", "value": "yes"}]);
    }
    let objects = [
        config_map("settings", &data),
        config_map("flags", &json!({"beta": "off"})),
        config_map(&format!("extra-{version}"), &data),
        secret("token", &data),
        web,
        expiring_job(&format!("migrate-{version}")),
    ];
    let labelled = |object: &Value| {
        let labels = json!({"part": object["metadata"]["name"], "round": format!("r{version}")});
        merged(object, &json!({"metadata": {"labels": labels}}))
    };
    objects.iter().map(labelled).collect()
}

pub fn expiring_job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "job:1"}]});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}},
    })
}

/// Has the Pods of every Job succeed, and says how many there were.
pub fn finish_jobs(stage: &Stage) -> usize {
    let node = stage.world.cluster.admin().api();
    let pods = format!("/api/v1/namespaces/{}/pods", stage.name);
    let query = "labelSelector=job-name&fieldSelector=status.phase!%3DSucceeded";
    let found = node.get(&format!("{pods}?{query}")).ok();
    for pod in items(&found["items"]) {
        let path = format!("{pods}/{}/status", text(&pod["metadata"]["name"]));
        let written = node.patch(&path, Patch::Merge, &json!({"status": {"phase": "Succeeded"}}));
        assert!([200, 404].contains(&written.status), "{}", written.status);
    }
    items(&found["items"]).len()
}

/// Lets every Job of the namespace finish and expire.
pub fn expire_jobs(stage: &Stage) {
    let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", stage.name);
    eventually("the Jobs to expire", || {
        finish_jobs(stage);
        items(&stage.world.cluster.admin().api().get(&jobs).ok()["items"]).is_empty().then_some(())
    });
}

/// The test, on a declared and empty stack on which Alice may break glass. `neighbour` deploys the
/// given version of something else that shares the namespace, and has no label `part`. The tool must
/// not wait for a Job to finish.
pub fn assert_repairs_do_no_harm(
    stage: &Stage,
    tool: &impl Deployer,
    neighbour: &dyn Fn(usize),
    (seed, histories): (u64, usize),
) {
    let _kubelet = stage.world.cluster.kubelet(&stage.name);
    let unlock = ["unlock", "--stack", &stage.name, "--reason", "outage"];
    let (mut random, mut version, mut repairs) = (fastrand::Rng::with_seed(seed), 0, 0);
    tool.write(&source(0));
    run(stage, &[], &tool.command()).ok();
    neighbour(0);

    for _ in 0..histories {
        let (good, events) = (version, history(&mut random));
        println!("{events:?}");
        for event in &events {
            match *event {
                Event::Kill(after) => {
                    version += 1;
                    tool.write(&source(version));
                    kill_after(stage, &tool.command(), after);
                }
                Event::Failure => {
                    version += 1;
                    let mut objects = source(version);
                    objects[0]["data"]["no such key!"] = "x".into();
                    tool.write(&objects);
                    Outcome::of(&mut tool.command(), "").fails();
                }
                Event::Edit(line) => {
                    stage.world.gate.cli(&stage.world.alice, &unlock).ok();
                    stage.by_hand(line).ok();
                }
                Event::Neighbour => neighbour(random.usize(1..1000)),
                Event::JobExpires => expire_jobs(stage),
            }
        }

        // The author either gives the change up or goes on.
        version += 1;
        let wanted = source(if random.bool() { good } else { version });
        tool.write(&wanted);
        let before = snapshot(stage);
        let repaired = repair_only(stage, &tool.command());
        let story = format!("after {events:?}: {repaired}");
        assert!(repaired.succeeded(), "{story}");
        repairs += usize::from(repaired.stderr.contains("Repair"));
        let mut after = snapshot(stage);
        after.retain(|name, _| before.contains_key(name) || !is_revision(name));
        assert_eq!(after, before, "{story}");

        Outcome::of(&mut tool.command(), "").ok();
        let mut live = snapshot(stage);
        let is_own = |object: &Value| object["metadata"]["labels"]["part"].is_string();
        for (name, object) in before.iter().filter(|(name, it)| !is_own(it) && !is_revision(name)) {
            assert_eq!(live.get(name), Some(object), "{story}");
        }
        live.retain(|_, object| is_own(object));
        assert_eq!(summaries(live.values()), summaries(wanted.iter()), "{story}");
        let settled = repair_only(stage, &tool.command());
        assert!(settled.succeeded() && !settled.stderr.contains("Repair"), "{story}\n{settled}");
        tool.write(&source(version));
        run(stage, &[], &tool.command()).ok();
    }
    assert!(2 * repairs >= histories, "only {repairs} histories needed a repair");
}

/// A kill can only come first, since `run` starts no tool on a state that lags.
fn history(random: &mut fastrand::Rng) -> Vec<Event> {
    let first = if random.bool() { Event::Kill(random.usize(1..6)) } else { Event::Failure };
    let rest = (0..random.usize(2..5)).map(|_| match random.u8(..8) {
        0 => Event::Failure,
        1 | 2 => Event::Neighbour,
        3 | 4 => Event::JobExpires,
        _ => Event::Edit(EDITS[random.usize(..EDITS.len())]),
    });
    std::iter::once(first).chain(rest).collect()
}

/// A tool that is quicker than the kill has made a deploy that succeeded.
fn kill_after(stage: &Stage, tool: &Command, changes: usize) {
    let count = || stage.world.gate.log(&stage.name, &[]).len();
    let wanted = count() + changes;
    let mut running = Running::start(stage, &[], tool);
    eventually("the tool to write", || (running.has_ended() || count() >= wanted).then_some(()));
    let was_running = running.signal(Victim::Tool, "KILL");
    let (status, output) = running.wait();
    assert!(was_running || status.success(), "{output}");
}

/// A run that repairs the state of `tool`, and then deploys nothing.
pub fn repair_only(stage: &Stage, tool: &Command) -> Outcome {
    wrapped(stage, &["--repair", "--revert-break-glass"], tool, "true")
}

/// A run whose command is the shell's `script`, in which `"$@"` is `tool`.
pub fn wrapped(stage: &Stage, flags: &[&str], tool: &Command, script: &str) -> Outcome {
    let (line, wrapper) = wrapper(tool, script);
    Outcome::of(
        &mut run_command(stage, &[flags, &["--tool-command", &line]].concat(), &wrapper),
        "",
    )
}

/// The value for `--tool-command`, and the wrapper.
pub fn wrapper(tool: &Command, script: &str) -> (String, Command) {
    let words = || std::iter::once(tool.get_program()).chain(tool.get_args());
    let line = shlex::try_join(words().map(|word| word.to_str().unwrap())).unwrap();
    let mut wrapper = Command::new("/bin/sh");
    wrapper.args(["-c", script, "wrapper"]).args(words());
    wrapper.envs(tool.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(dir) = tool.get_current_dir() {
        wrapper.current_dir(dir);
    }
    (line, wrapper)
}

fn is_revision(name: &str) -> bool {
    name.starts_with("Secret/sh.helm.release.")
}

/// The namespace's objects by `KIND/NAME`, less what controllers and a repair may change. Of a
/// release's Secret there is only the uid.
pub fn snapshot(stage: &Stage) -> BTreeMap<String, Value> {
    let moving = json!({"status": null, "metadata": {
        "resourceVersion": null,
        "managedFields": null,
        "generation": null,
        "annotations": {"deployment.kubernetes.io/revision": null},
    }});
    let list = stage.by_hand(&format!("get {KINDS} -o json")).json();
    let objects = items(&list["items"]).iter().filter(|object| {
        let metadata = &object["metadata"];
        metadata["deletionTimestamp"].is_null() && metadata["name"] != "kube-root-ca.crt"
    });
    let entry = |object: &Value| {
        let name = format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
        let uid = object["metadata"]["uid"].clone();
        let kept = if is_revision(&name) { uid } else { merged(object, &moving) };
        (name, kept)
    };
    objects.map(entry).collect()
}

/// All that a source sets or an edit changes. A Job may have expired, so Jobs do not count.
fn summaries<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let summary = |object: &Value| {
        let (labels, spec) = (&object["metadata"]["labels"], &object["spec"]);
        let container = &spec["template"]["spec"]["containers"][0];
        let data = if object["kind"] == "ConfigMap" { &object["data"] } else { &Value::Null };
        let [part, round, shift] = ["part", "round", "shift"].map(|name| &labels[name]);
        json!([part, round, shift, data, spec["replicas"], container["image"], container["env"]])
    };
    let objects = objects.filter(|object| object["kind"] != "Job");
    let mut all: Vec<_> = objects.map(|object| summary(object).to_string()).collect();
    all.sort();
    all
}
