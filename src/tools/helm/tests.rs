use std::io::Write as _;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::advice::lagging_release;
use super::manifest::Manifest;
use super::release::Release;
use super::secret::{Record, as_failed};
use super::state::{from_secrets, read};
use crate::object::{Object, diff};
use crate::tools::state::align::align;
use crate::tools::state::{Lag, LagKind, Role, ToolState};

fn revision(version: u64, status: &str, names: &[&str]) -> Value {
    let document = |name| {
        format!(
            "---\n# Source: a.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n"
        )
    };
    let manifest: String = names.iter().map(document).collect();
    json!({"name": "web", "namespace": "shop", "version": version, "info": {"status": status}, "manifest": manifest})
}

fn secret(revision: &Value) -> Value {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(revision.to_string().as_bytes()).unwrap();
    let release = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.finish().unwrap()));
    let name = format!("sh.helm.release.v1.web.v{}", revision["version"]);
    let (version, status) = (revision["version"].to_string(), &revision["info"]["status"]);
    let labels = json!({"name": "web", "version": version, "status": status});
    let metadata = json!({"name": name, "namespace": "shop", "labels": labels});
    json!({"kind": "Secret", "metadata": metadata, "data": {"release": release}})
}

fn state(revisions: &[Value]) -> ToolState {
    from_secrets(&revisions.iter().map(secret).collect::<Vec<_>>()).unwrap()
}

fn roles(state: &ToolState) -> Vec<(&str, Role)> {
    state.resources.iter().map(|resource| (resource.id.name.as_str(), resource.role)).collect()
}

fn lag(state: &ToolState, kind: LagKind, index: usize, live: Option<Value>) -> Lag {
    let resource = &state.resources[index];
    let changes = live.iter().flat_map(|live| {
        let live = Object::parse(live.clone()).unwrap();
        diff(&align(&resource.declared, &live).content, &live.content, &[])
    });
    let (object, changes) = (resource.id.clone(), changes.collect());
    Lag { kind, object, resource: Some(index), live, changes, is_opaque: false, undone: None }
}

fn live_manifest(revisions: &[Value], lags: &[Lag]) -> String {
    let release = Release { secrets: revisions.iter().map(secret).collect() };
    release.live_manifest(&lags.iter().collect::<Vec<_>>(), &|_| true).unwrap().0
}

/// What a manifest of `declared` alone lists once it is corrected for `live`.
fn recorded(declared: &Value, live: &Value) -> Value {
    let mut deployed = revision(1, "deployed", &[]);
    deployed["manifest"] = format!("---\n{declared}\n").into();
    let (mut live, history) = (live.clone(), [deployed]);
    let before = state(&history);
    json_patch::merge(&mut live["metadata"], &before.resources[0].declared["metadata"]);
    let text = live_manifest(&history, &[lag(&before, LagKind::Behind, 0, Some(live.clone()))]);

    let mut next = revision(2, "deployed", &[]);
    next["manifest"] = text.as_str().into();
    assert_eq!(lag(&state(&[next]), LagKind::Behind, 0, Some(live)).changes, [], "it still lags");
    Manifest::parse(&text, "shop").objects().next().unwrap().object.clone()
}

#[test]
fn the_state_is_the_revision_that_helm_upgrades_from_and_what_came_after_the_last_good_one() {
    let stuck = state(&[
        revision(10, "pending-upgrade", &["a", "c"]),
        revision(7, "superseded", &["old"]),
        revision(8, "deployed", &["a"]),
        revision(9, "failed", &["a", "b"]),
    ]);
    let record = ("sh.helm.release.v1.web.v10", Role::Stuck);
    assert_eq!(
        roles(&stuck),
        [("a", Role::Whole), ("b", Role::Creating), ("c", Role::Creating), record]
    );
    let lagging = lagging_release(&stuck, &lag(&stuck, LagKind::Ghost, 0, None));
    assert_eq!(lagging, "shop/web@10".parse().ok());

    let after_a_failed_rollback = state(&[
        revision(1, "superseded", &["old"]),
        revision(2, "superseded", &["a", "b"]),
        revision(3, "failed", &["a"]),
    ]);
    assert_eq!(roles(&after_a_failed_rollback), [("a", Role::Whole), ("b", Role::Creating)]);
    assert_eq!(roles(&state(&[revision(1, "uninstalled", &["a"])])), []);
}

#[test]
fn a_recorded_manifest_gains_orphans_loses_ghosts_and_keeps_the_rest_as_it_was_written() {
    let mut failed = revision(2, "failed", &["new", "data"]);
    let manifest = failed["manifest"].as_str().unwrap();
    let claim = "PersistentVolumeClaim\nmetadata:\n  name: data";
    failed["manifest"] = manifest.replace("ConfigMap\nmetadata:\n  name: data", claim).into();
    let history = [revision(1, "deployed", &["kept", "gone"]), failed];
    let before = state(&history);
    let live = |kind, name| {
        let metadata = json!({"name": name, "namespace": "shop"});
        Some(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}))
    };
    let text = live_manifest(
        &history,
        &[
            lag(&before, LagKind::Ghost, 1, None),
            lag(&before, LagKind::Orphan, 2, live("ConfigMap", "new")),
            lag(&before, LagKind::Orphan, 3, live("PersistentVolumeClaim", "data")),
        ],
    );
    let names: Vec<_> = Manifest::parse(&text, "shop").objects().map(|it| it.id.name).collect();
    assert_eq!(names, ["kept", "new"]);
    assert!(text.starts_with(revision(1, "", &["kept"])["manifest"].as_str().unwrap()), "{text}");
}

#[test]
fn a_recorded_object_takes_what_lags_and_no_default() {
    let pod = |container: Value| {
        let spec = json!({"containers": [container]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec})
    };
    let env = |names: &[&str]| -> Value {
        names.iter().map(|name| json!({"name": name, "value": "on\u{85}\u{7f}\n---\n"})).collect()
    };
    let ports = json!([
        {"containerPort": 53, "protocol": "TCP", "name": "dns"},
        {"containerPort": 53, "protocol": "UDP"},
    ]);
    let declared = json!({"name": "web", "image": "web:1", "ports": [{"containerPort": 53}],
        "env": [{"name": "A"}, {"name": "C"}, {"name": "GONE"}]});
    let wanted =
        json!({"name": "web", "image": "web:2", "ports": ports, "env": env(&["C", "B", "A"])});
    let mut live = wanted.clone();
    live["imagePullPolicy"] = "IfNotPresent".into();
    assert_eq!(recorded(&pod(declared), &pod(live))["spec"]["containers"][0], wanted);
}

#[test]
fn a_recorded_secret_keeps_its_string_data() {
    let secret = |field: &str, value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, field: {"a": value}});
    let recorded = recorded(&secret("stringData", "1"), &secret("data", "Mg=="));
    assert_eq!((&recorded["stringData"], recorded.get("data")), (&json!({"a": "2"}), None));
}

#[test]
fn an_undone_deploy_leads_back_to_the_last_good_revision_before_it() {
    let at = |minute: u64| format!("2026-03-01T09:{minute:02}:00Z");
    let statuses = [(1, "superseded"), (2, "failed"), (3, "superseded"), (4, "deployed")];
    let secrets = statuses.map(|(version, status)| {
        let mut record = secret(&revision(version, status, &["a"]));
        record["metadata"]["creationTimestamp"] = at(version * 10).into();
        record
    });
    let release = Release { secrets: secrets.into() };
    let found = [41, 31, 11, 5].map(|minute| release.good_before(at(minute).parse().unwrap()));
    assert_eq!(found, [Some(3), Some(1), None, None]);
}

#[test]
fn a_label_that_a_revision_inherited_names_no_run() {
    let record = |version, status, labels: Value| {
        let mut record = secret(&revision(version, status, &[]));
        json_patch::merge(&mut record["metadata"]["labels"], &labels);
        record
    };
    let by = |value| json!({"driftgate.dev/run": value});
    let undo = |value| json!({"driftgate.dev/run": "a-0", "driftgate.dev/undo": value});
    let previous = record(1, "deployed", by("a-0"));
    for (latest, run) in [
        (record(2, "pending-upgrade", by("b-0")), Some("b")),
        (record(2, "pending-upgrade", by("a-7")), Some("a")),
        (record(2, "pending-upgrade", by("a-0")), None),
        (record(3, "pending-upgrade", by("b-0")), None),
        (record(2, "pending-rollback", by("b-0")), None),
        (record(2, "pending-rollback", undo("c-2")), Some("c")),
        (record(2, "pending-rollback", undo("c-1")), None),
    ] {
        assert_eq!(Record(&latest).run(Some(Record(&previous))), run, "{}", latest["metadata"]);
    }
}

#[test]
fn only_a_stuck_revision_is_marked_as_failed() {
    for status in ["pending-upgrade", "uninstalling"] {
        let mut record = secret(&revision(2, status, &["a"]));
        let patch = as_failed(&record).unwrap();
        json_patch::merge(&mut record, &patch);
        assert_eq!(roles(&from_secrets(&[record.clone()]).unwrap()), [("a", Role::Whole)]);
        assert_eq!((Record(&record).status(), as_failed(&record)), ("failed", None));
    }
}

#[test]
fn a_secret_a_list_and_a_status_are_read_alike() {
    let deployed = revision(1, "deployed", &["a"]);
    let other = json!({"metadata": {"name": "password"}});
    for file in
        [secret(&deployed), json!({"kind": "List", "items": [other, secret(&deployed)]}), deployed]
    {
        let state = read(&file.to_string()).unwrap();
        assert_eq!(
            (state.identity.name.as_deref(), roles(&state)),
            (Some("shop/web"), vec![("a", Role::Whole)])
        );
    }
}

#[test]
fn a_manifest_is_read_as_helm_reads_it() {
    let mut deployed = revision(1, "deployed", &["a"]);
    let rest =
        "mode: 1\nmode: 0644\ntext: |\n  ---\n  end\n---\n# empty\n---\npassword: [hunter2\n";
    deployed["manifest"] = format!("{}{rest}", deployed["manifest"].as_str().unwrap()).into();
    let state = state(&[deployed]);
    let declared = &state.resources[0].declared;
    assert_eq!((&declared["mode"], &declared["text"]), (&json!(420), &json!("---\nend\n")));
    assert_eq!(declared["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert!(matches!(&state.remarks[..], [(_, remark)] if !remark.contains("hunter2")));
}

#[test]
fn what_is_no_release_is_named_and_not_quoted() {
    let error = |name| {
        let file =
            json!({"kind": "Secret", "metadata": {"name": name}, "data": {"release": "hunter2"}});
        read(&file.to_string()).unwrap_err().to_string()
    };
    assert!(error("password").starts_with("it holds no Helm release"));
    assert_eq!(
        error("sh.helm.release.v1.a.v1"),
        "the release in sh.helm.release.v1.a.v1 is missing or damaged"
    );
}

#[test]
fn an_object_nested_too_deeply_to_read_is_no_orphan_and_stays_in_a_recorded_manifest() {
    let mut deployed = revision(1, "deployed", &["gone", "deep"]);
    let nested = format!("spec: {}1{}\n", "{a: ".repeat(200), "}".repeat(200));
    deployed["manifest"] = format!("{}{nested}", deployed["manifest"].as_str().unwrap()).into();
    let history = [deployed, revision(2, "failed", &["deep"])];
    let state = state(&history);
    assert_eq!((roles(&state), state.remarks.len()), (vec![("gone", Role::Whole)], 1));
    assert!(live_manifest(&history, &[lag(&state, LagKind::Ghost, 0, None)]).ends_with(&nested));
}
