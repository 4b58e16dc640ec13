//! A `helm.sh/v3:Release` after a kill, once Helm's own record has been put right.

use serde_json::{Value, json};

use super::driver::{Script, repair, snapshot};
use super::{find, lag, parse, read, recording, resource, resources};
use crate::object::{Change, FieldPath};
use crate::tools::driver::StateExport;
use crate::tools::pulumi::secrets::Secrets;
use crate::tools::state::{Lag, LagKind, Role};

/// Killed while it was doing `action` to the release.
fn killed(action: &str) -> Value {
    let mut export = parse(&recording("all-kinds-plaintext"));
    let mut release = resource(&mut export, "queue").clone();
    if action == "creating" {
        resources(&mut export).retain(|own| own["urn"] != release["urn"]);
        release.as_object_mut().unwrap().retain(|name, _| name != "outputs" && name != "id");
    }
    export["deployment"]["pending_operations"] = json!([{"type": action, "resource": release}]);
    export
}

fn at_revision_3(current: &StateExport, kind: LagKind, status: &str) -> Lag {
    let change =
        |name, after| Change { path: FieldPath::of(&[name]), before: None, after: Some(after) };
    let changes = vec![change("revision", json!(3)), change("status", json!(status))];
    Lag { changes, ..lag(&current.state, "queue", kind, None) }
}

#[test]
fn the_state_takes_the_latest_revision_and_differs_from_any_program() {
    let before = resource(&mut parse(&recording("all-kinds-plaintext")), "queue").take();
    for (action, kind) in [("updating", LagKind::Behind), ("creating", LagKind::Orphan)] {
        let current = snapshot(&killed(action));
        let script = Script::new(&[("export", &current.text)]);

        repair(&script, &current, &[at_revision_3(&current, kind, "deployed")], None).unwrap();

        let mut imported = script.imported().unwrap();
        let state = read(&imported.to_string()).unwrap();
        assert_eq!(find(&state, "queue").1.role, Role::Release { revision: 3 });
        assert_eq!(imported["deployment"].get("pending_operations"), None);
        let after = resource(&mut imported, "queue");
        assert_eq!((&after["id"], &after["inputs"]), (&before["id"], &before["inputs"]));
        assert_ne!(after["outputs"]["description"], after["inputs"]["description"]);
        assert!(
            after["outputs"]["__inputs"]["plaintext"].is_string(),
            "the provider needs a secret"
        );
        assert_eq!(Secrets::open(after["outputs"]["__inputs"].take()).0, before["inputs"]);
        assert!(!script.lines().concat().contains("refresh"));
    }
}

#[test]
fn a_release_that_is_still_stuck_is_not_passed_off_as_repaired() {
    let current = snapshot(&killed("updating"));
    let script = Script::new(&[("export", &current.text)]);
    let stuck = at_revision_3(&current, LagKind::Behind, "pending-upgrade");

    let error = repair(&script, &current, &[stuck], None).unwrap_err().to_string();

    assert!(error.contains("unfinished operation") && script.lines().is_empty(), "{error}");
}

#[test]
fn helm_is_asked_whether_a_killed_uninstall_reached_its_end() {
    let current = snapshot(&killed("deleting"));
    let script = Script::new(&[("export", &current.text)]);

    repair(&script, &current, &[], None).unwrap();

    let target = "--target=urn:pulumi:prod::shop::kubernetes:helm.sh/v3:Release::queue";
    let refresh = format!("refresh --yes --skip-preview --config-file=ci.yaml {target}");
    assert_eq!(script.lines()[1..], ["stack import".to_owned(), refresh]);
}
