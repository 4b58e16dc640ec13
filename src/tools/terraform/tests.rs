use serde_json::{Value, json};

use super::advice::advise;
use super::document::Document;
use super::plan::add_plan;
use super::read;
use crate::examples::path;
use crate::object::{Change, Object, diff};
use crate::tools::state::{Lag, LagKind, Role, ToolState};

const PROVIDER: &str = r#"provider["registry.terraform.io/hashicorp/kubernetes"]"#;

fn resource(type_name: &str, instances: &Value) -> Value {
    json!({"mode": "managed", "type": type_name, "name": "web", "provider": PROVIDER, "instances": instances})
}

fn state(resources: &[Value]) -> ToolState {
    read(&json!({"version": 4, "lineage": "l", "resources": resources}).to_string()).unwrap()
}

fn named() -> Value {
    json!({"metadata": [{"namespace": "shop", "name": "web", "labels": null, "annotations": {}}]})
}

/// The paths that differ, and those that are opaque.
fn compare(type_name: &str, attributes: &Value, mut live: Value) -> [Vec<String>; 2] {
    let mut whole = named();
    json_patch::merge(&mut whole, attributes);
    let state = state(&[resource(type_name, &json!([{"attributes": whole}]))]);
    let recorded = &state.resources[0];
    live["metadata"]["name"] = "web".into();
    let live = Object::parse_as(&recorded.id.api_version, &recorded.id.kind, live).unwrap();
    let view = recorded.view(&live);
    let changed =
        diff(&view.content, &live.content, &[]).into_iter().map(|change| change.path).collect();
    [changed, view.opaque].map(|paths| paths.iter().map(ToString::to_string).collect())
}

fn lag(state: &ToolState, index: usize, kind: LagKind) -> Lag {
    let object = state.resources[index].id.clone();
    Lag {
        kind,
        object,
        resource: Some(index),
        live: None,
        changes: Vec::new(),
        is_opaque: false,
        undone: None,
    }
}

#[test]
fn every_instance_has_its_address_its_provider_and_its_role() {
    let mut counted = resource(
        "kubernetes_cron_job_v1",
        &json!([
            {"index_key": 0, "status": "tainted", "attributes": named()},
            {"index_key": "a\"${b}", "deposed": "00000001", "attributes": named()},
        ]),
    );
    json_patch::merge(
        &mut counted,
        &json!({"module": "module.app[1]", "provider": format!("{PROVIDER}.east")}),
    );
    let mut data = resource("kubernetes_secret", &json!([{"attributes": named()}]));
    data["mode"] = "data".into();
    let one = json!([{"attributes": {}}]);
    let state = state(&[
        counted,
        data,
        resource("aws_vpc", &one),
        resource("kustomization_resource", &one),
    ]);

    let [first, second] = &state.resources[..] else { panic!("{state:?}") };
    assert_eq!(first.address, "module.app[1].kubernetes_cron_job_v1.web[0]");
    assert_eq!(second.address, r#"module.app[1].kubernetes_cron_job_v1.web["a\"$${b}"]"#);
    assert_eq!([first.role, second.role], [Role::Whole, Role::Leaving]);
    assert_eq!(
        [&first.provider.name, &first.id.api_version, &first.id.kind],
        ["kubernetes.east", "batch/v1", "CronJob"]
    );
    let remarked: Vec<_> = state.remarks.iter().map(|(address, _)| address).collect();
    assert_eq!(remarked, [&first.address, "kustomization_resource.web"]);
}

#[test]
fn another_version_is_refused_by_name() {
    let error = read(r#"{"version": 3, "lineage": "l", "modules": []}"#).unwrap_err().to_string();
    assert!(error.contains("version 3, and only version 4"), "{error}");
}

#[test]
fn a_typed_resource_is_compared_field_by_field() {
    let held = json!({"target_state": ["Running"], "spec": [{
        "host_ipc": true,
        "volume": [{"name": "v", "secret": [{"default_mode": "0644", "optional": false}], "nfs": []}],
        "container": [{
            "name": "c",
            "image": "web:1",
            "resources": [{"limits": {"cpu": "1000m"}, "requests": null}],
            "env": [{"name": "GONE", "value": "1", "value_from": []}],
        }],
    }]});
    let live = json!({
        "metadata": {"labels": {"team": "a"}, "annotations": {"kubectl.kubernetes.io/x": "1"}},
        "spec": {
            "hostIPC": true,
            "hostUsers": false,
            "volumes": [{"name": "v", "secret": {"defaultMode": 420}}],
            "containers": [{"name": "c", "image": "web:2", "resources": {"limits": {"cpu": "1"}}}],
        },
    });
    let [changed, opaque] = compare("kubernetes_pod_v1", &held, live);
    let in_container =
        ["env[name=GONE]", "image"].map(|rest| format!("spec.containers[name=c].{rest}"));
    assert_eq!(changed, ["metadata.labels.team", &in_container[0], &in_container[1]]);
    assert_eq!(opaque, [r#"metadata.annotations["kubectl.kubernetes.io/x"]"#, "spec.hostUsers"]);
}

#[test]
fn a_secret_is_plain_in_the_state_unless_it_is_write_only() {
    let live = json!({"data": {"a": "MQ==", "b": "/w=="}});
    let held = |a| json!({"data": {"a": a}, "binary_data": {"b": "/w=="}});
    assert_eq!(compare("kubernetes_secret_v1", &held("1"), live.clone())[0], [""; 0]);
    assert_eq!(compare("kubernetes_secret_v1", &held("2"), live.clone())[0], ["data.a"]);
    assert_eq!(
        compare("kubernetes_secret_v1", &json!({"data_wo_revision": 1}), live),
        [vec![], vec!["data"]]
    );
}

#[test]
fn a_sensitive_attribute_hides_its_field_or_else_what_holds_it() {
    let hidden = |type_name, steps: &str| {
        let step = |step: &str| match step.parse::<u8>() {
            Ok(index) => json!({"type": "index", "value": {"value": index, "type": "number"}}),
            Err(_) => json!({"type": "get_attr", "value": step}),
        };
        let mut attributes = named();
        attributes["manifest"] = json!({"value": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}, "type": []});
        let steps: Vec<_> = steps.split('.').map(step).collect();
        let instance = json!([{"attributes": attributes, "sensitive_attributes": [steps]}]);
        state(&[resource(type_name, &instance)]).resources[0].secret[0].to_string()
    };
    assert_eq!(hidden("kubernetes_config_map", "data.url"), "data.url");
    assert_eq!(hidden("kubernetes_pod", "spec.0.container.0.args.1"), "spec.containers[*].args");
    assert_eq!(
        hidden("kubernetes_pod", "spec.0.container.0.liveness_probe.0.exec"),
        "spec.containers[*]"
    );
    assert_eq!(hidden("kubernetes_manifest", "manifest.spec.hosts.0"), "spec.hosts[*]");
}

#[test]
fn only_an_orphan_that_the_plan_names_is_imported() {
    let twice =
        json!([{"index_key": 0, "attributes": named()}, {"index_key": 1, "attributes": named()}]);
    let mut state = state(&[resource("kubernetes_service_v1", &twice)]);
    let manifest =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "a"}});
    let change = |address: &str, action| {
        let change = json!({"actions": [action], "after": {"manifest": manifest}});
        json!({"address": address, "type": "kubernetes_manifest", "change": change})
    };
    let declared =
        json!([{"address": "kubernetes_manifest.a", "provider_config_key": "kubernetes"}]);
    let plan = json!({
        "format_version": "1.2",
        "planned_values": {},
        "resource_changes": [change(r#"module.m["x.]"].kubernetes_manifest.a"#, "create"), change("b", "update")],
        "configuration": {
            "provider_config": {"kubernetes": {"full_name": "registry.terraform.io/hashicorp/kubernetes"}},
            "root_module": {"module_calls": {"m": {"module": {"resources": declared}}}},
        },
    });
    add_plan(&mut state, &plan.to_string()).unwrap();
    assert_eq!(
        (state.resources.len(), &state.resources[2].provider),
        (3, &state.resources[0].provider)
    );
    assert!(
        add_plan(&mut state, r#"{"version": 4}"#).unwrap_err().to_string().contains("not a plan")
    );

    let orphan = lag(&state, 2, LagKind::Orphan);
    let unnamed = Lag { resource: None, ..orphan.clone() };
    let lags = [lag(&state, 0, LagKind::Behind), lag(&state, 1, LagKind::Ghost), orphan, unnamed];
    let advice = advise(&state, &lags, "tofu");
    let words: Vec<_> =
        advice.commands.iter().map(|line| shlex::split(line).unwrap().join(" ")).collect();
    assert_eq!(
        words,
        [
            "tofu state rm kubernetes_service_v1.web[1]",
            r#"tofu import module.m["x.]"].kubernetes_manifest.a apiVersion=v1,kind=Pod,namespace=shop,name=a"#,
            "tofu apply -refresh-only -auto-approve -target=kubernetes_service_v1.web[0]",
        ]
    );
    assert!(advice.fixes[3].is_none() && advice.notes[0].contains("--plan"));
}

#[test]
fn a_release_is_refreshed_even_if_it_is_stuck() {
    let attributes = json!({"name": "db", "namespace": "shop", "status": "deployed", "metadata": [{"revision": 2}]});
    let state = state(&[resource("helm_release", &json!([{"attributes": attributes}]))]);
    let mut lags = [lag(&state, 0, LagKind::Behind)];
    let change = |name, after| Change { path: path(name), before: None, after: Some(after) };
    lags[0].changes.push(change("revision", json!(3)));
    assert_eq!(
        advise(&state, &lags, "tofu").commands,
        ["tofu apply -refresh-only -auto-approve -target=helm_release.web"]
    );
    lags[0].changes.push(change("status", json!("pending-upgrade")));
    assert_eq!(
        advise(&state, &lags, "tofu").commands,
        ["tofu apply -refresh-only -auto-approve -target=helm_release.web"]
    );
}

#[test]
fn a_release_is_marked_for_an_upgrade_once_and_never_at_the_cost_of_its_write_only_values() {
    let amended = |write_only: u64| {
        let attributes = json!({"name": "db", "values": ["a: 1"], "set_wo_revision": write_only});
        let resources = [resource("helm_release", &json!([{"attributes": attributes}]))];
        let lag = lag(&state(&resources), 0, LagKind::Behind);
        let text = json!({"resources": resources}).to_string();
        let mut document = Document::parse(text.as_bytes()).unwrap();
        let mut amend = || document.amend("helm_release.web", &lag).map_err(|it| it.to_string());
        assert!(amend()? && !amend()?);
        let written: Value = serde_json::from_slice(&document.successor().unwrap()).unwrap();
        let attributes = &written["resources"][0]["instances"][0]["attributes"];
        assert!(attributes["values"][0] == "a: 1" && attributes["values"][1].is_string());
        Ok::<_, String>(attributes["set_wo_revision"].as_u64().unwrap())
    };
    assert_eq!([amended(0), amended(3)], [Ok(0), Ok(2)]);
    assert!(amended(1).unwrap_err().contains("Raise its set_wo_revision"));
}

#[test]
fn a_resource_of_an_unknown_mode_is_not_passed_over() {
    let mut odd = resource("kubernetes_pod_v1", &json!([{"attributes": named()}]));
    odd["mode"] = "Managed".into();
    let error = read(&json!({"version": 4, "lineage": "l", "resources": [odd]}).to_string());
    assert!(error.unwrap_err().to_string().contains("unexpected value"));
}

#[test]
fn a_blank_identity_is_corrected_by_no_command_that_forgets_a_deposed_object() {
    let blank = json!({"status": "tainted", "attributes": named(), "identity": {"name": null}});
    let advice = |instances: Value| {
        let state = state(&[resource("kubernetes_pod_v1", &instances)]);
        assert_eq!(state.resources[0].role, Role::Stuck);
        advise(&state, &[lag(&state, 0, LagKind::Behind)], "terraform").commands
    };
    assert_eq!(
        advice(json!([blank])),
        [
            "state rm kubernetes_pod_v1.web",
            "import kubernetes_pod_v1.web shop/web",
            "taint kubernetes_pod_v1.web"
        ]
        .map(|line| format!("terraform {line}"))
    );
    assert_eq!(advice(json!([blank, {"deposed": "00000001", "attributes": named()}])), [""; 0]);
}
