mod driver;
mod forward;
mod locks;
mod neighbours;
mod release;

use serde_json::{Value, json};

use super::advice::advise;
use super::correct::correct;
use super::document::Document;
use super::secrets::SIGNATURE;
use super::{ignore, read};
use crate::object::{Object, diff};
use crate::tools::state::{Corrected, Lag, LagKind, Recorded, Role, ToolState};

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn recording(name: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    std::fs::read_to_string(format!("{root}/tests/fixtures/pulumi/states/{name}.json")).unwrap()
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn is_named(urn: &str, name: &str) -> bool {
    urn.ends_with(&format!("::{name}"))
}

fn resources(export: &mut Value) -> &mut Vec<Value> {
    export["deployment"]["resources"].as_array_mut().unwrap()
}

fn resource<'a>(export: &'a mut Value, name: &str) -> &'a mut Value {
    resources(export).iter_mut().find(|own| is_named(own["urn"].as_str().unwrap(), name)).unwrap()
}

/// A recording, with a merge patch applied to one resource.
fn patched(recorded: &str, name: &str, patch: &Value) -> String {
    let mut export = parse(&recording(recorded));
    json_patch::merge(resource(&mut export, name), patch);
    export.to_string()
}

fn find<'a>(state: &'a ToolState, name: &str) -> (usize, &'a Recorded) {
    state.resources.iter().enumerate().rfind(|(_, own)| is_named(&own.address, name)).unwrap()
}

/// The object as it was when the state was written.
fn live(text: &str, name: &str) -> Value {
    let outputs = resource(&mut parse(text), name)["outputs"].take();
    let (mut object, _) = super::secrets::Secrets::open(outputs);
    object.as_object_mut().unwrap().retain(|key, _| !key.starts_with("__"));
    object
}

/// Credits `fields` to kubectl.
fn hold(object: &mut Value, fields: &Value) {
    let entry = json!({"manager": "kubectl-edit", "operation": "Update", "fieldsV1": fields});
    object["metadata"]["managedFields"].as_array_mut().unwrap().push(entry);
}

fn in_container(fields: &Value) -> Value {
    json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: fields}}}}})
}

fn lag(state: &ToolState, name: &str, kind: LagKind, live: Option<&Value>) -> Lag {
    let (index, recorded) = find(state, name);
    let changes = live.map(|whole| {
        let object = Object::parse(whole.clone()).unwrap();
        diff(&recorded.view(&object).content, &object.content, &object.managed.sets())
    });
    Lag {
        kind,
        object: recorded.id.clone(),
        resource: Some(index),
        live: live.cloned(),
        changes: changes.unwrap_or_default(),
        is_opaque: false,
        undone: None,
    }
}

fn changed_paths(text: &str, name: &str, live: &Value) -> Vec<String> {
    let lag = lag(&read(text).unwrap(), name, LagKind::Drifted, Some(live));
    lag.changes.iter().map(|change| change.path.to_string()).collect()
}

/// Corrects one resource, and asserts that it then agrees with `live`.
#[track_caller]
fn repair(text: &str, name: &str, kind: LagKind, live: &Value) -> Corrected {
    let state = read(text).unwrap();
    let corrected = correct(text, &state, &[lag(&state, name, kind, Some(live))]).unwrap();
    assert_eq!(corrected.corrected, [true]);
    assert_eq!(changed_paths(&corrected.text, name, live), [""; 0]);
    corrected
}

fn remove_ghosts(text: &str, names: &[&str]) -> Corrected {
    let state = read(text).unwrap();
    let lags: Vec<_> = names.iter().map(|name| lag(&state, name, LagKind::Ghost, None)).collect();
    correct(text, &state, &lags).unwrap()
}

/// The names of the resources whose bytes are not in `before`.
fn rewritten(before: &str, after: &str) -> Vec<String> {
    let all = Document::parse(after).unwrap().resources.into_iter();
    let new = all.filter(|own| !before.contains(&*own.text));
    new.map(|own| own.head.urn.rsplit("::").next().unwrap().to_owned()).collect()
}

#[test]
fn reads_each_kind_of_resource() {
    let state = read(&recording("all-kinds")).unwrap();
    assert_eq!(state.identity.project.as_deref(), Some("shop"));
    assert_eq!(state.identity.stack.as_deref(), Some("prod"));
    assert_eq!((state.resources.len(), state.remarks.len()), (9, 0));
    assert_eq!(find(&state, "tenants").1.role, Role::Patch);
    let queue = find(&state, "queue").1;
    assert_eq!(queue.role, Role::Release { revision: 1 });
    assert_eq!(queue.id.to_string(), "Release shop/queue");

    let web = find(&state, "web").1;
    assert_eq!(web.id.uid.as_str(), "d4690714-2733-457d-981a-1aba846cc173");
    assert_eq!((web.version.unwrap().0, web.generation.unwrap().0), (728, 1));
    assert_eq!(web.manager.as_deref(), Some("pulumi-kubernetes-b5985cdf"));
    assert_eq!(web.provider.name, "default_4_32_0");
}

#[test]
fn flags_decide_what_a_resource_stands_for() {
    for (flag, role) in [
        ("external", None),
        ("pendingReplacement", None),
        ("delete", Some(Role::Leaving)),
        ("retainOnDelete", Some(Role::Whole)),
    ] {
        let state = read(&patched("in-step", "web", &json!({flag: true}))).unwrap();
        let web = state.resources.iter().find(|own| own.id.name == "web");
        assert_eq!(web.map(|own| own.role), role, "{flag}");
    }
    let renders = json!({"inputs": {"renderYamlToDirectory": "out"}});
    let state = read(&patched("in-step", "default_4_32_0", &renders)).unwrap();
    assert_eq!((state.resources.len(), state.remarks.len()), (0, 4));
}

#[test]
fn only_versions_3_and_4_are_read() {
    let export = |version: u8| json!({"version": version, "features": ["taint"], "deployment": {}});
    assert!(read(&export(4).to_string()).unwrap().resources.is_empty());
    for version in [2, 5] {
        let error = read(&export(version).to_string()).unwrap_err().to_string();
        assert!(error.contains(&format!("of version {version}")), "{error}");
    }
    let fresh = json!({"version": 3, "checkpoint": {"stack": "organization/shop/prod"}});
    assert_eq!(read(&fresh.to_string()).unwrap().identity.project.as_deref(), Some("shop"));
}

#[test]
fn with_nothing_to_correct_an_export_keeps_its_bytes() {
    for name in ["all-kinds", "killed-create"] {
        let text = recording(name);
        assert_eq!(remove_ghosts(&text, &[]).text.trim_end(), text.trim_end());
    }
}

#[test]
fn an_interrupted_update_changes_one_resource() {
    let (text, live) = (recording("ctrl-c"), parse(&recording("ctrl-c-live")));
    let corrected = repair(&text, "web", LagKind::Behind, &live);
    assert_eq!(rewritten(&text, &corrected.text), ["web"]);

    let mut wanted = resource(&mut parse(&text), "web").take();
    for copy in ["/inputs", "/outputs", "/outputs/__inputs"] {
        *wanted.pointer_mut(&format!("{copy}{CONTAINER}/image")).unwrap() = "web:5".into();
    }
    wanted["outputs"]["metadata"] = live["metadata"].clone();
    wanted["outputs"]["status"] = live["status"].clone();
    assert_eq!(*resource(&mut parse(&corrected.text), "web"), wanted);
}

#[test]
fn additions_are_declared_in_live_order_and_without_defaults() {
    let text = recording("killed-update-checkpoint");
    let mut live = live(&recording("killed-update"), "web");
    let env = json!([{"name": "DEBUG", "value": "1"}, {"name": "MODE", "value": "prod"}]);
    let containers = live["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers[0]["env"] = env.clone();
    containers.insert(0, json!({"name": "proxy", "image": "proxy:1", "imagePullPolicy": "Never"}));
    let debug = json!({r#"k:{"name":"DEBUG"}"#: {"f:name": {}, "f:value": {}}});
    let mut fields = in_container(&json!({"f:env": debug}));
    fields["f:spec"]["f:template"]["f:spec"]["f:containers"][r#"k:{"name":"proxy"}"#] =
        json!({"f:name": {}, "f:image": {}});
    hold(&mut live, &fields);

    let corrected = repair(&text, "web", LagKind::Behind, &live);

    assert_eq!(rewritten(&text, &corrected.text), ["web"]);
    let mut export = parse(&corrected.text);
    assert_eq!(export.get("checkpoint"), None);
    assert_eq!(export["deployment"].get("pending_operations"), None);
    let web = resource(&mut export, "web");
    let declared = &web["inputs"]["spec"]["template"]["spec"]["containers"];
    assert_eq!(declared[0], json!({"name": "proxy", "image": "proxy:1"}));
    assert_eq!(declared[1]["env"], env);
    assert_eq!(web["inputs"], web["outputs"]["__inputs"]);

    live["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().reverse();
    let env = live.pointer_mut(CONTAINER).unwrap().as_object_mut().unwrap().remove("env");
    assert!(env.is_some());
    let mut export = parse(&repair(&corrected.text, "web", LagKind::Drifted, &live).text);
    let first = resource(&mut export, "web")["inputs"].pointer(CONTAINER).unwrap();
    assert_eq!((&first["name"], first.get("env")), (&json!("web"), None));
}

/// The text of all that is not wrapped as a secret.
fn plain(value: &Value) -> String {
    match value {
        Value::Object(fields) if fields.contains_key(SIGNATURE) => String::new(),
        Value::Object(fields) => fields.values().map(plain).collect(),
        Value::Array(items) => items.iter().map(plain).collect(),
        other => other.to_string(),
    }
}

#[test]
fn secrets_stay_wrapped() {
    let text = recording("all-kinds-plaintext");
    let mut web = live(&text, "web");
    *web.pointer_mut(&format!("{CONTAINER}/env/1/value")).unwrap() = "example-token-2".into();
    web["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        "example-token-2".into();

    let mut export = parse(&repair(&text, "web", LagKind::Drifted, &web).text);

    let web = resource(&mut export, "web");
    assert_eq!(web.to_string().matches("example-token-2").count(), 4);
    assert!(!plain(web).contains("example-token"));
}

#[test]
fn what_is_encrypted_is_left_to_the_ledger_and_to_a_refresh() {
    let text = recording("all-kinds");
    let mut web = live(&recording("all-kinds-plaintext"), "web");
    web["spec"]["replicas"] = 3.into();
    let corrected = repair(&text, "web", LagKind::Drifted, &web).text;
    assert!(!corrected.contains("plaintext") && !corrected.contains("example-token"));
    assert_eq!(corrected.matches("ciphertext").count(), text.matches("ciphertext").count());

    let state = read(&text).unwrap();
    let plain = lag(&state, "web", LagKind::Drifted, Some(&web));
    let opaque = [Lag { is_opaque: true, ..plain.clone() }];
    assert_eq!(advise(&state, &[plain]).fixes, [None]);
    assert_eq!(correct(&text, &state, &opaque).unwrap().corrected, [false]);
    let advice = advise(&state, &opaque);
    let urn = "urn:pulumi:prod::shop::kubernetes:apps/v1:Deployment::web";
    assert_eq!(advice.commands, [format!("pulumi refresh --yes --target {urn}")]);
    assert!(advice.notes[0].contains("--show-secrets"));
}

#[test]
fn a_secret_that_only_the_killed_run_knew_is_secret() {
    let mut export = parse(&recording("killed-update"));
    let pending = &mut export["deployment"]["pending_operations"][0]["resource"]["inputs"];
    *pending.pointer_mut(&format!("{CONTAINER}/env/1/value")).unwrap() =
        json!({SIGNATURE: "1b47061264138c4ac30d75fd1eb44270", "ciphertext": "v1:x"});
    let state = read(&export.to_string()).unwrap();
    let web = find(&state, "web").1;
    let view = web.view(&Object::parse(live(&export.to_string(), "web")).unwrap());
    let containers = "spec.template.spec.containers".parse().unwrap();
    assert!(web.secret.contains(&containers) && view.opaque.contains(&containers));
    assert!(advise(&state, &[]).notes[0].contains("pulumi cancel"));
}

#[test]
fn a_killed_create_is_adopted() {
    let (text, live) = (recording("killed-create"), parse(&recording("killed-create-live")));
    assert_eq!(find(&read(&text).unwrap(), "worker").1.role, Role::Creating);
    let corrected = repair(&text, "worker", LagKind::Orphan, &live);
    assert_eq!(rewritten(&text, &corrected.text), ["worker"]);
    let mut export = parse(&corrected.text);
    assert_eq!(export["deployment"].get("pending_operations"), None);
    let worker = resource(&mut export, "worker");
    assert_eq!(worker["id"], "shop/worker-34c3bdf5");
    assert_eq!(worker["outputs"]["__inputs"], worker["inputs"]);
}

#[test]
fn an_adopted_replacement_takes_the_place_of_the_old_resource() {
    let live = parse(&recording("killed-create-live"));
    for (old, wanted) in [
        (
            json!({"id": "shop/worker-0"}),
            json!([["shop/worker-34c3bdf5", null], ["shop/worker-0", true]]),
        ),
        (
            json!({"id": "shop/worker-0", "pendingReplacement": true}),
            json!([["shop/worker-34c3bdf5", null]]),
        ),
        (json!({"id": "shop/worker-34c3bdf5"}), json!([["shop/worker-34c3bdf5", null]])),
    ] {
        let mut export = parse(&recording("killed-create"));
        let mut worker = export["deployment"]["pending_operations"][0]["resource"].clone();
        json_patch::merge(
            &mut worker,
            &json!({"dependencies": null, "propertyDependencies": null}),
        );
        json_patch::merge(&mut worker, &old);
        // Before the ConfigMaps that its replacement depends on.
        resources(&mut export).insert(2, worker);
        let (text, state) = (export.to_string(), read(&export.to_string()).unwrap());

        let lags = [lag(&state, "worker", LagKind::Orphan, Some(&live))];
        let mut export = parse(&correct(&text, &state, &lags).unwrap().text);

        let workers =
            resources(&mut export).iter().filter(|own| own.to_string().contains("::worker"));
        assert_eq!(workers.map(|own| json!([own["id"], own["delete"]])).collect::<Value>(), wanted);
    }
}

#[test]
fn ghosts_go_with_their_component_and_every_reference() {
    let chart = "urn:pulumi:prod::shop::kubernetes:helm.sh/v4:Chart::cache";
    let ties =
        json!({"deletedWith": chart, "replaceWith": [chart], "dependencies": [chart], "x": 1});
    let text = patched("all-kinds", "web", &ties);
    assert!(remove_ghosts(&text, &["cache:shop/cache"]).text.contains("Chart::cache"));

    let corrected =
        remove_ghosts(&text, &["cache:shop/cache", "cache:shop/cache-settings", "flags"]);

    assert!(!corrected.text.contains("Chart") && !corrected.text.contains("::flags"));
    assert_eq!(rewritten(&text, &corrected.text), ["web", "worker"]);
    assert_eq!(resource(&mut parse(&corrected.text), "web")["x"], 1);
    assert!(corrected.notes[0].contains(chart));
}

#[test]
fn another_providers_pending_operation_is_kept_and_named() {
    let mut export = parse(&recording("in-step"));
    let urn = "urn:pulumi:prod::shop::aws:s3/bucket:Bucket::logs";
    let bucket = json!({"urn": urn, "type": "aws:s3/bucket:Bucket", "custom": true});
    export["deployment"]["pending_operations"] = json!([{"type": "creating", "resource": bucket}]);
    assert_eq!(read(&export.to_string()).unwrap().remarks[0].0, urn);
    let corrected = remove_ghosts(&export.to_string(), &["db"]);
    assert!(corrected.text.contains(urn) && corrected.notes[0].contains(urn));
}

#[test]
fn a_state_that_pulumi_would_refuse_is_not_written() {
    let text = patched("in-step", "web", &json!({"parent": "urn:pulumi:prod::shop::a:b:C::lost"}));
    let error = correct(&text, &read(&text).unwrap(), &[]).unwrap_err().to_string();
    assert!(error.contains("refers to urn:pulumi:prod::shop::a:b:C::lost"), "{error}");
}

#[test]
fn ignored_paths_follow_their_item() {
    let ignored = ["spec.template.spec.containers[0].image", r#"metadata.labels["a.b/c"]"#];
    let text = patched("in-step", "web", &json!({"ignoreChanges": ignored}));
    let mut web = live(&text, "web");
    web["metadata"]["labels"] = json!({"a.b/c": "1"});
    let containers = web["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers[0]["image"] = "web:9".into();
    containers.insert(0, json!({"name": "proxy"}));
    assert_eq!(changed_paths(&text, "web", &web), ["spec.template.spec.containers[name=proxy]"]);
    assert_eq!(ignore::parse("a[*].b c.*").unwrap().to_string(), r#"a[*]["b c"][*]"#);
    assert_eq!(ignore::parse("a[x"), None);
}

#[test]
fn a_patch_answers_only_for_its_own_fields() {
    let text = recording("all-kinds");
    let mut tenants = live(&text, "tenants");
    tenants["data"] = json!({"other": "y", "more": "z", "shop": "no"});
    assert_eq!(changed_paths(&text, "tenants", &tenants), ["data.shop"]);
    let mut export = parse(&repair(&text, "tenants", LagKind::Drifted, &tenants).text);
    assert_eq!(resource(&mut export, "tenants")["inputs"]["data"], json!({"shop": "no"}));
}

#[test]
fn the_oldest_outputs_and_underscored_keys_keep_their_form() {
    let mut export = parse(&recording("in-step"));
    let mut flags = live(&export.to_string(), "flags");
    flags["x_kubernetes_map_type"] = "atomic".into();
    let stored = resource(&mut export, "flags");
    stored["outputs"] = json!({"inputs": stored["inputs"], "live": flags});
    let mut flags = live(&recording("in-step"), "flags");
    flags["x-kubernetes-map-type"] = "atomic".into();
    flags["data"]["beta"] = "on".into();
    assert_eq!(changed_paths(&export.to_string(), "flags", &flags), ["data.beta"]);

    let mut export = parse(&repair(&export.to_string(), "flags", LagKind::Drifted, &flags).text);

    let outputs = &resource(&mut export, "flags")["outputs"];
    assert_eq!(outputs["inputs"]["data"]["beta"], "on");
    assert_eq!(outputs["live"]["x_kubernetes_map_type"], "atomic");
}

#[test]
fn encrypted_inputs_stand_in_for_an_orphan_that_nothing_has_changed() {
    let mut export = parse(&recording("killed-create"));
    let secret = json!({SIGNATURE: "1b47061264138c4ac30d75fd1eb44270", "ciphertext": "v1:x"});
    let pending = &mut export["deployment"]["pending_operations"][0]["resource"];
    pending["inputs"]["spec"]["template"] = secret.clone();
    let (text, mut live) = (export.to_string(), parse(&recording("killed-create-live")));

    let mut export = parse(&repair(&text, "worker", LagKind::Orphan, &live).text);
    assert_eq!(resource(&mut export, "worker")["outputs"]["spec"]["template"], secret);

    live["metadata"]["annotations"]["driftgate.dev/generation"] = "2".into();
    let state = read(&text).unwrap();
    let lags = [lag(&state, "worker", LagKind::Orphan, Some(&live))];
    assert_eq!(correct(&text, &state, &lags).unwrap().corrected, [false]);
    assert!(advise(&state, &lags).notes.concat().contains("--show-secrets"));
}
