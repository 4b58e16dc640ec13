//! Pulumi's recorded states, over objects that the tests create through the gate as Pulumi would.

use std::fs;

use serde_json::{Value, json};

use super::pulumi_steps::{IMAGE, assert_findings, container, headlines, repair, run, stack};
use crate::objects::{config_map, merged};
use crate::steps::{assert_mentions, items, text};
use crate::tools::drivers::fixture;
use crate::world::Stage;

/// A recorded export, moved to the stage's namespace.
struct Recording<'a> {
    stage: &'a Stage<'a>,
    export: Value,
}

impl<'a> Recording<'a> {
    /// Creates the objects of the recording, and puts them in it as they were stored.
    fn deploy(stage: &'a Stage<'a>, name: &str) -> Self {
        let recorded = fs::read_to_string(fixture(&format!("pulumi/states/{name}.json"))).unwrap();
        let moved = recorded
            .replace(r#""namespace": "shop""#, &format!(r#""namespace": "{}""#, stage.name))
            .replace(r#""id": "shop/"#, &format!(r#""id": "{}/"#, stage.name));
        let mut recording = Self { stage, export: serde_json::from_str(&moved).unwrap() };
        for resource in recording.resources() {
            let token = text(&resource["type"]).to_owned();
            if !resource["inputs"]["kind"].is_string() {
                continue;
            }
            let mut object = resource["inputs"].clone();
            let mut live = if token.ends_with("Patch") {
                stage.plant(&merged(&object, &json!({"data": {"shop": null, "other": "x"}})));
                apply(stage, resource, &object)
            } else if token.ends_with(":Secret") {
                object["data"] = json!({"password": "b25l"});
                merged(&create(stage, &object), &json!({"data": null}))
            } else {
                create(stage, &object)
            };
            for (key, kept) in resource["outputs"].as_object().unwrap() {
                if key.starts_with("__") || kept.get("ciphertext").is_some() {
                    live[key] = kept.clone();
                }
            }
            resource["outputs"] = live;
        }
        recording
    }

    fn resources(&mut self) -> &mut Vec<Value> {
        self.export["deployment"]["resources"].as_array_mut().unwrap()
    }

    fn resource(&mut self, name: &str) -> &mut Value {
        let suffix = format!("::{name}");
        self.resources().iter_mut().find(|own| text(&own["urn"]).ends_with(&suffix)).unwrap()
    }

    fn inputs(&mut self, name: &str) -> Value {
        self.resource(name)["inputs"].clone()
    }

    /// What the killed run was sending.
    fn pending_inputs(&self) -> Value {
        self.export["deployment"]["pending_operations"][0]["resource"]["inputs"].clone()
    }

    /// Updates an object, and leaves the state as it was.
    fn send(&mut self, name: &str, object: &Value) -> Value {
        apply(self.stage, self.resource(name), object)
    }

    #[track_caller]
    fn assert_findings(&self, wanted: &[&str]) -> Value {
        assert_findings(self.stage, &self.export.to_string(), wanted)
    }

    /// Takes on the corrected state, and returns the names of the resources that it has changed.
    #[track_caller]
    fn repair(&mut self, flags: &[&str]) -> Vec<String> {
        let before = self.resources().clone();
        let corrected = repair(self.stage, &self.export.to_string(), flags);
        self.export = serde_json::from_str(&corrected).unwrap();
        assert_eq!(self.export["deployment"].get("pending_operations"), None);
        let changed = self.resources().iter().filter(|own| !before.contains(own));
        changed.map(|own| text(&own["urn"]).rsplit("::").next().unwrap().to_owned()).collect()
    }

    /// A plain run, which sends `program` only if the state differs from it. Returns what is then live.
    fn up(&mut self, name: &str, program: &Value) -> Value {
        let outputs = &self.resource(name)["outputs"];
        if prune(outputs, &outputs["__inputs"]) != *program {
            self.send(name, program);
        }
        self.stage.live(program)
    }
}

fn create(stage: &Stage, object: &Value) -> Value {
    let path = stage.path(object);
    let path = format!("{}?fieldManager=pulumi-kubernetes", path.rsplit_once('/').unwrap().0);
    stage.world.deployer.api().post(&path, object).ok()
}

/// As the provider does: it takes over its own create's fields and kubectl's, then applies unforced.
fn apply(stage: &Stage, resource: &Value, object: &Value) -> Value {
    let (api, path) = (stage.world.deployer.api(), stage.path(object));
    let manager = text(&resource["outputs"]["__fieldManager"]);
    let is_taken = |entry: &Value| {
        let name = text(&entry["manager"]);
        (name.starts_with("kubectl") || name.starts_with("pulumi"))
            && entry["subresource"].is_null()
    };
    let entries = items(&stage.live(object)["metadata"]["managedFields"]).to_vec();
    let (taken, mut entries): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_taken);
    if let Some(first) = taken.first() {
        let mut own = merged(first, &json!({"manager": manager, "operation": "Apply"}));
        for entry in &taken {
            json_patch::merge(&mut own["fieldsV1"], &entry["fieldsV1"]);
        }
        entries.push(own);
        let patch = json!({"metadata": {"managedFields": entries}});
        stage.patch_as(&stage.world.deployer, object, &patch).ok();
    }
    api.apply(&path, manager, object).ok()
}

/// Cuts `value` down to the shape of `shape`, lists by position.
fn prune(value: &Value, shape: &Value) -> Value {
    match (value, shape) {
        (Value::Object(fields), Value::Object(shape)) => fields
            .iter()
            .filter_map(|(name, field)| Some((name.clone(), prune(field, shape.get(name)?))))
            .collect(),
        (Value::Array(list), Value::Array(shape)) => {
            list.iter().zip(shape).map(|(item, shape)| prune(item, shape)).collect()
        }
        _ => value.clone(),
    }
}

fn with_image(deployment: &Value, image: &str) -> Value {
    let mut deployment = deployment.clone();
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    deployment
}

#[test]
fn after_ctrl_c_the_next_plain_run_puts_the_old_image_back() {
    let stage = stack("pulumi-lag-ctrl-c", "enforce");
    let mut state = Recording::deploy(&stage, "ctrl-c");
    let program = state.inputs("web");
    state.assert_findings(&[]);

    state.send("web", &with_image(&program, "web:5"));
    assert_eq!(container(&state.up("web", &program))["image"], "web:5");

    let finding = &state.assert_findings(&["behind Deployment/web"])["findings"][0];
    assert_eq!(finding["changes"], json!([{"path": IMAGE, "before": "web:1", "after": "web:5"}]));
    assert_eq!(finding["address"], state.resource("web")["urn"]);
    assert_eq!(state.repair(&[]), ["web"]);
    assert_eq!(container(&state.up("web", &program))["image"], "web:1");
}

#[test]
fn after_a_kill_the_next_plain_run_undoes_what_was_changed_or_added() {
    for recording in ["killed-update", "killed-addition"] {
        let stage = stack(&format!("pulumi-lag-{recording}"), "enforce");
        let mut state = Recording::deploy(&stage, recording);
        let (program, sent) = (state.inputs("web"), state.pending_inputs());
        let before = stage.live(&program);
        state.send("web", &sent);

        state.assert_findings(&["behind Deployment/web"]);
        let notes = run(&stage, &["repair"], &state.export.to_string()).json()["notes"].to_string();
        assert_mentions(&notes, &["pulumi cancel"]);
        assert_eq!(state.repair(&[]), ["web"]);

        assert_eq!(state.inputs("web"), sent);
        assert_eq!(state.up("web", &program)["spec"], before["spec"]);
    }
}

#[test]
fn what_no_pending_create_names_is_reported_but_called_no_orphan() {
    let stage = stack("pulumi-lag-unnamed", "enforce");
    let mut state = Recording::deploy(&stage, "killed-create");
    // A neighbour with the same program and identity, which no stack declares.
    create(&stage, &state.pending_inputs());
    state.export["deployment"]["pending_operations"].take();

    let report = state.assert_findings(&[]);

    assert_eq!(headlines(&report["notices"]), ["untracked Deployment/worker-34c3bdf5"]);
    assert_mentions(text(&report["notices"][0]["fix"]), &["driftgate release"]);
}

#[test]
fn a_killed_create_is_adopted_and_not_made_again() {
    let stage = stack("pulumi-lag-create", "enforce");
    let mut state = Recording::deploy(&stage, "killed-create");
    let program = state.pending_inputs();
    state.assert_findings(&[]);
    let created = create(&stage, &program);

    state.assert_findings(&["orphan Deployment/worker-34c3bdf5"]);
    assert_eq!(state.repair(&[]), ["worker"]);

    let worker = state.resource("worker");
    assert_eq!(worker["id"], format!("{}/worker-34c3bdf5", stage.name));
    assert_eq!(worker["outputs"]["metadata"]["uid"], created["metadata"]["uid"]);
    assert_eq!(prune(&worker["outputs"], &worker["outputs"]["__inputs"]), program);
}

#[test]
fn a_charts_ghosts_go_with_its_component() {
    let stage = stack("pulumi-lag-ghosts", "enforce");
    let mut state = Recording::deploy(&stage, "ctrl-c");
    let chart = state.resource("cache")["urn"].clone();
    state.resource("web")["dependencies"].as_array_mut().unwrap().push(chart);
    for name in ["cache:shop/cache", "cache:shop/cache-settings"] {
        stage.destroy(&state.inputs(name));
    }
    let count = state.resources().len();

    state.assert_findings(&["ghost ServiceAccount/cache", "ghost ConfigMap/cache-settings"]);
    assert_eq!(state.repair(&[]), ["web"]);

    assert_eq!(state.resources().len(), count - 3);
    assert!(!state.export.to_string().contains("Chart"));
}

#[test]
fn a_scale_and_additions_by_hand_are_undone_with_no_conflict() {
    let stage = stack("pulumi-lag-scale", "warn");
    let mut state = Recording::deploy(&stage, "in-step");
    let program = state.inputs("web");
    let before = stage.live(&program);
    stage.by_hand("scale Deployment/web --replicas=3").ok();
    stage.by_hand("label Deployment/web team=night").ok();
    stage.by_hand("set env Deployment/web DEBUG=1").ok();

    let report = state.assert_findings(&["drifted Deployment/web"]);
    assert_eq!(items(&report["findings"][0]["changes"]).len(), 3, "{report:#}");
    assert_eq!(headlines(&report["notices"]), ["conflict Deployment/web"]);
    assert_eq!(state.repair(&["--release-fields"]), ["web"]);

    let after = state.up("web", &program);
    assert_eq!((&after["spec"], after["metadata"].get("labels")), (&before["spec"], None));
}

#[test]
fn config_that_is_replaced_under_its_name_leaves_a_workload_stale() {
    let stage = stack("pulumi-lag-config", "enforce");
    let mut state = Recording::deploy(&stage, "in-step");
    let flags = state.inputs("flags");
    stage.by_hand("delete ConfigMap/flags").refused();
    stage.destroy(&flags);
    create(&stage, &merged(&flags, &json!({"data": {"beta": "on"}})));

    let report = state.assert_findings(&["behind ConfigMap/flags"]);
    assert_eq!(headlines(&report["notices"]), ["stale-config Deployment/web"]);
    assert_eq!(state.repair(&[]), ["flags"]);
    assert_eq!(state.inputs("flags")["data"], json!({"beta": "on"}));

    stage.by_hand("rollout restart Deployment/web").ok();
    assert_eq!(state.assert_findings(&[])["notices"], json!([]));
}

#[test]
fn a_change_to_what_is_encrypted_is_found_and_left_to_a_refresh() {
    let stage = stack("pulumi-lag-encrypted", "warn");
    let state = Recording::deploy(&stage, "in-step");
    stage.by_hand(r#"patch Secret/db -p {"stringData":{"password":"example-password"}}"#).ok();

    let report = state.assert_findings(&["drifted Secret/db"]);
    assert_mentions(text(&report["findings"][0]["fix"]), &["pulumi refresh", "Secret::db"]);
    let outcome = run(&stage, &["repair"], &state.export.to_string());
    assert_eq!(outcome.code, Some(2), "{outcome}");
    assert_mentions(&outcome.stdout, &["--show-secrets"]);
}

#[test]
fn what_a_state_rightly_lacks_or_ignores_is_no_lag() {
    let stage = stack("pulumi-lag-none", "warn");
    let mut state = Recording::deploy(&stage, "ctrl-c");

    state.resource("web")["ignoreChanges"] = json!(["spec.template.spec.containers[0].image"]);
    stage.by_hand("set image Deployment/web web=web:9").ok();
    stage.by_hand(r#"patch ConfigMap/tenants -p {"data":{"other":"y"}}"#).ok();

    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let retained = json!({"kind": "PersistentVolumeClaim", "data": null, "spec": spec});
    create(&stage, &merged(&config_map("data", &Value::Null), &retained));

    let marks = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "queue", "meta.helm.sh/release-namespace": stage.name},
    }});
    let released = merged(&config_map("queue-settings", &json!({"size": "small"})), &marks);
    stage
        .world
        .deployer
        .api()
        .apply(&stage.path(&released), "pulumi-resource-kubernetes", &released)
        .ok();
    let record = |revision: &str| {
        let labels =
            json!({"owner": "helm", "name": "queue", "version": revision, "status": "deployed"});
        let metadata =
            json!({"name": format!("sh.helm.release.v1.queue.v{revision}"), "labels": labels});
        let kind = "helm.sh/release.v1";
        create(
            &stage,
            &json!({"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata}),
        );
    };
    record("1");

    let sibling = stage.world.stage("pulumi-lag-none-sibling");
    sibling.declare(&json!({"tool": "pulumi", "namespaces": [stage.name]}));
    let theirs = json!({"metadata": {"annotations": {"driftgate.dev/stack": sibling.name}}});
    create(&stage, &merged(&config_map("theirs", &json!({"a": "b"})), &theirs));

    let provider = "urn:pulumi:prod::shop::pulumi:providers:kubernetes::west";
    let west = merged(state.resource("default_4_32_0"), &json!({"urn": provider, "id": "1"}));
    let remote = json!({
        "urn": "urn:pulumi:prod::shop::kubernetes:core/v1:ConfigMap::remote",
        "provider": format!("{provider}::1"),
        "outputs": {"metadata": {"name": "remote", "uid": "0"}},
    });
    let remote = merged(state.resource("flags"), &remote);
    state.resources().extend([west, remote]);

    let report = state.assert_findings(&[]);
    assert_eq!(
        headlines(&report["notices"]),
        ["unchecked", "untracked PersistentVolumeClaim/data"]
    );
    assert_mentions(&report["notices"].to_string(), &["west", "--provider"]);

    record("2");
    let report = state.assert_findings(&["behind Release/queue"]);
    assert_mentions(text(&report["findings"][0]["fix"]), &["driftgate repair"]);
    assert_eq!(state.repair(&[]), ["queue"]);
}

#[test]
fn nothing_is_written_for_another_stacks_state_or_for_a_caller_who_is_refused() {
    let stage = stack("pulumi-lag-refused", "enforce");
    let mut state = Recording::deploy(&stage, "in-step");
    stage.destroy(&state.inputs("flags"));
    let folder = stage.world.cluster.scratch_dir().unwrap();
    let (file, out) = (folder.join("state.json"), folder.join("corrected.json"));
    fs::write(&file, state.export.to_string()).unwrap();
    let [file_name, out_name] = [&file, &out].map(|path| path.to_str().unwrap());
    let args = ["repair", "--stack", &stage.name, "--state", file_name, "--out", out_name];

    let nobody = stage.world.cluster.unprivileged_user("nobody", &[]).unwrap();
    let outcome = stage.world.gate.cli(&nobody, &args);
    assert_eq!(outcome.code, Some(1), "{outcome}");

    stage.declare(&json!({"tool": "pulumi", "state": {"project": "shop", "stack": "staging"}}));
    assert_mentions(&stage.world.driftgate(&args).fails(), &["prod", "staging"]);
    assert!(!out.exists());
}
