//! Repair after a rollback. Each test starts from a recording, and does to it what a failed run does.

use serde_json::{Value, json};

use super::driver::{FILE, Script, pulumi, repair, snapshot};
use super::{
    CONTAINER, hold, in_container, is_named, lag, live, parse, plain, recording, resource,
    resources,
};
use crate::tools::state::LagKind::{self, Behind, Drifted, Ghost, Orphan};

/// The lag of the resource with this object's name, and the object unless it is a ghost.
type Finding<'a> = (LagKind, &'a str, Option<&'a Value>);

/// What is imported, after orphans have been named as `run` has them named.
fn forward(current: &Value, earlier: Option<&Value>, findings: &[Finding<'_>]) -> Value {
    let (mut current, earlier) = (snapshot(current), earlier.map(snapshot));
    let text = current.text.clone();
    let script = Script::new(&[
        FILE,
        ("stack ls", "[]"),
        ("export", &text),
        ("whoami", r#"{"url": "s3://state"}"#),
    ]);
    if findings.iter().any(|(kind, ..)| *kind == Orphan) {
        pulumi("pulumi up").name_orphans(&script, &mut current, earlier.as_ref()).unwrap();
    }
    let lags = findings.iter().map(|&(kind, name, live)| {
        let at = current.state.resources.iter().position(|own| own.id.name == name).unwrap();
        let mut alone = super::read(&text).unwrap();
        alone.resources = vec![current.state.resources[at].clone()];
        let urn_name = alone.resources[0].address.rsplit("::").next().unwrap();
        crate::tools::state::Lag { resource: Some(at), ..lag(&alone, urn_name, kind, live) }
    });
    repair(&script, &current, &lags.collect::<Vec<_>>(), earlier.as_ref()).unwrap();
    script.imported().unwrap()
}

/// The object of the resource `name`, created again, and the export as it should then be.
fn restored(export: &Value, name: &str) -> (Value, Value) {
    let (mut object, mut wanted) = (live(&export.to_string(), name), export.clone());
    object["metadata"]["uid"] = "restored".into();
    resource(&mut wanted, name)["outputs"]["metadata"]["uid"] = "restored".into();
    (object, wanted)
}

fn by_urn(export: &Value) -> Vec<Value> {
    let mut all = resources(&mut export.clone()).clone();
    all.sort_by_key(|own| own["urn"].to_string());
    all
}

fn set_image(export: &mut Value, copies: &[&str]) {
    let web = resource(export, "web");
    for copy in copies {
        *web.pointer_mut(&format!("{copy}{CONTAINER}/image")).unwrap() = "web:bad".into();
    }
    web["initErrors"] = json!(["timed out"]);
}

#[test]
fn a_failed_update_is_taken_back_and_another_providers_resource_stays() {
    let mut earlier = parse(&recording("in-step"));
    let web = live(&earlier.to_string(), "web");
    let urn = "urn:pulumi:prod::shop::aws:s3/bucket:Bucket::logs";
    let bucket = json!({"urn": urn, "type": "aws:s3/bucket:Bucket", "custom": true, "id": "logs"});
    let (mut landed, mut refused) = (earlier.clone(), earlier.clone());
    set_image(&mut landed, &["/outputs", "/outputs/__inputs"]);
    set_image(&mut refused, &["/outputs/__inputs"]);
    resources(&mut landed).push(bucket.clone());
    resources(&mut refused).push(bucket.clone());

    let landed = forward(&landed, Some(&earlier), &[(Behind, "web", Some(&web))]);
    let refused = forward(&refused, Some(&earlier), &[]);

    resources(&mut earlier).push(bucket);
    assert_eq!((&landed, &refused), (&earlier, &earlier));
}

#[test]
fn an_object_that_is_not_as_it_was_is_corrected_to_what_it_is() {
    let earlier = parse(&recording("in-step"));
    let mut failed = earlier.clone();
    set_image(&mut failed, &["/inputs", "/outputs", "/outputs/__inputs"]);
    for kind in [Behind, Drifted] {
        let mut web = live(&earlier.to_string(), "web");
        *web.pointer_mut(&format!("{CONTAINER}/image")).unwrap() = "web:fix".into();
        hold(&mut web, &in_container(&json!({"f:image": {}})));
        let mut export = forward(&failed, Some(&earlier), &[(kind, "web", Some(&web))]);
        let declared = resource(&mut export, "web")["inputs"].pointer(CONTAINER).unwrap();
        assert_eq!(declared["image"], "web:fix");
    }
}

#[test]
fn a_restored_delete_comes_back_with_its_component_and_its_secrets_wrapped() {
    let earlier = parse(&recording("all-kinds-plaintext"));
    let mut failed = earlier.clone();
    resources(&mut failed).retain(|own| {
        let urn = own["urn"].as_str().unwrap();
        !urn.contains("Chart") && !is_named(urn, "db")
    });
    let ((db, _), (settings, _)) =
        (restored(&earlier, "db"), restored(&earlier, "cache:shop/cache-settings"));
    let findings = [(Orphan, "db", Some(&db)), (Orphan, "cache-settings", Some(&settings))];

    let mut export = forward(&failed, Some(&earlier), &findings);

    assert_eq!(resources(&mut export).len(), resources(&mut failed).len() + 3);
    let chart = resource(&mut export, "cache")["urn"].clone();
    assert_eq!(resource(&mut export, "cache:shop/cache-settings")["parent"], chart);
    let stored = resource(&mut export, "db");
    assert_eq!(stored["outputs"]["metadata"]["uid"], "restored");
    let password = db["data"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
    assert!(stored.to_string().contains(password) && !plain(stored).contains(password));
}

#[test]
fn an_earlier_state_serves_with_its_secrets_encrypted() {
    let (earlier, open) =
        (parse(&recording("all-kinds")), parse(&recording("all-kinds-plaintext")));
    let (script, kept) = (Script::new(&[]), snapshot(&earlier));
    assert_eq!(repair(&script, &snapshot(&open), &[], Some(&kept)).unwrap(), [""; 0]);

    let mut failed = parse(&open.to_string().replace("example-token", "example-next"));
    resource(&mut failed, "web")["initErrors"] = json!(["timed out"]);
    resources(&mut failed).retain(|own| !is_named(own["urn"].as_str().unwrap(), "db"));
    let (web, (db, _)) = (live(&open.to_string(), "web"), restored(&open, "db"));
    let findings = [(Behind, "web", Some(&web)), (Orphan, "db", Some(&db))];

    let mut export = forward(&failed, Some(&earlier), &findings);

    let web = resource(&mut export, "web").to_string();
    assert!(!web.contains("example-next") && !web.contains("initErrors"), "{web}");
    assert!(web.contains("example-token") && !plain(&export).contains("example-"));
    let db = resource(&mut export, "db");
    assert_eq!(db["inputs"], resource(&mut earlier.clone(), "db")["inputs"]);
    assert!(db["outputs"]["data"].to_string().contains("plaintext"));
}

#[test]
fn an_autonamed_replacement_is_undone_however_far_it_got() {
    let mut earlier = parse(&recording("in-step"));
    let old = resource(&mut earlier, "config").clone();
    let name = old["outputs"]["metadata"]["name"].as_str().unwrap();
    let mut finished = earlier.clone();
    *resource(&mut finished, "config") = parse(&old.to_string().replace(name, "config-new"));
    resource(&mut finished, "config")["outputs"]["metadata"]["uid"] = "new".into();
    let mut unfinished = finished.clone();
    resources(&mut unfinished).push(old.clone());
    resources(&mut unfinished).last_mut().unwrap()["delete"] = true.into();
    let ghost = (Ghost, "config-new", None);

    for given in [Some(&earlier), None] {
        assert_eq!(forward(&unfinished, given, &[ghost]), earlier);
    }
    let (object, wanted) = restored(&earlier, "config");
    let orphan = (Orphan, name, Some(&object));
    assert_eq!(forward(&finished, Some(&earlier), &[ghost, orphan]), wanted);

    // The rollback left the new one, as it does a volume claim.
    let mut export = forward(&finished, Some(&earlier), &[orphan]);
    let copies = resources(&mut export).iter().filter(|own| own["urn"] == old["urn"]);
    let copies: Value = copies.map(|own| json!([own["id"], own["delete"]])).collect();
    assert_eq!(copies, json!([[old["id"], null], ["shop/config-new", true]]));
}

#[test]
fn a_replacement_under_one_name_is_undone_however_far_it_got() {
    let earlier = parse(&recording("in-step"));
    let (object, wanted) = restored(&earlier, "flags");
    let mut finished = earlier.clone();
    let new = resource(&mut finished, "flags");
    for copy in ["/inputs", "/outputs", "/outputs/__inputs"] {
        new.pointer_mut(copy).unwrap()["data"] = json!({"other": "1"});
    }
    new["outputs"]["__fieldManager"] = "pulumi-kubernetes-00000000".into();
    let creating = json!([{"type": "creating", "resource": new}]);
    assert_eq!(forward(&finished, Some(&earlier), &[(Behind, "flags", Some(&object))]), wanted);

    let mut deleted = earlier.clone();
    resource(&mut deleted, "flags")["pendingReplacement"] = true.into();
    let mut killed = deleted.clone();
    killed["deployment"]["pending_operations"] = creating;
    for (current, given) in
        [&deleted, &killed].into_iter().flat_map(|c| [(c, Some(&earlier)), (c, None)])
    {
        assert_eq!(forward(current, given, &[(Orphan, "flags", Some(&object))]), wanted);
    }

    // With nothing to take back, the next update must still not conflict with the restored object.
    let mut applied = object.clone();
    json_patch::merge(
        &mut applied["metadata"]["managedFields"][0],
        &json!({"manager": "pulumi-kubernetes-11111111", "operation": "Apply"}),
    );
    let mut export = forward(&finished, None, &[(Behind, "flags", Some(&applied))]);
    let flags = resource(&mut export, "flags");
    assert_eq!(flags["inputs"]["data"], object["data"]);
    assert_eq!(flags["outputs"]["__fieldManager"], "pulumi-kubernetes-11111111");
}

#[test]
fn a_rename_and_a_new_provider_are_taken_back() {
    let earlier = parse(&recording("in-step"));
    let renamed = parse(&earlier.to_string().replace("Deployment::web", "Deployment::front"));
    assert_eq!(by_urn(&forward(&renamed, Some(&earlier), &[])), by_urn(&earlier));

    let mut upgraded = parse(&earlier.to_string().replace("default_4_32_0", "default_4_33_0"));
    set_image(&mut upgraded, &["/outputs/__inputs"]);
    let (mut export, mut earlier) = (forward(&upgraded, Some(&earlier), &[]), earlier);
    for name in ["web", "default_4_32_0"] {
        assert_eq!(resource(&mut export, name), resource(&mut earlier, name));
    }
}

#[test]
fn another_stacks_earlier_state_is_refused() {
    let text = recording("in-step");
    let (current, other) = (parse(&text), parse(&text.replace("pulumi:prod::", "pulumi:dev::")));
    let error = repair(&Script::new(&[]), &snapshot(&current), &[], Some(&snapshot(&other)));
    assert!(error.unwrap_err().to_string().contains("another stack's"));
}
