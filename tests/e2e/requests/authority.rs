//! Who may ask, and who may answer.

use serde_json::json;
use testbed::{Patch, eventually};

use super::{REQUESTS, ask, create, run, run_as};
use crate::steps::{assert_mentions, settings, text};
use crate::world::World;

#[test]
fn a_request_speaks_only_for_its_maker_and_counts_only_from_a_deployer() {
    let world = World::shared();
    let (stage, alice) = (world.stack("askers", &json!({})), &world.alice);
    stage.deploy(&settings("info"));

    let refusal = run_as(&stage, alice, "release --all").fails();
    assert_mentions(&refusal, &["alice is not a deployer of stack askers"]);
    for requester in [json!({"username": world.deployer.name()}), json!({"groups": ["ci"]})] {
        let refusal =
            create(&stage, alice, &json!({"action": "release-all", "requester": requester}));
        assert_mentions(refusal.message(), &["must be your own name and groups"]);
    }
    assert_mentions(
        create(&stage, alice, &json!({"action": "adopt"})).message(),
        &["need objects"],
    );

    let request = ask(&stage, &json!({"action": "acknowledge", "through": 0}));
    let path = format!("{REQUESTS}/{}", text(&request["metadata"]["name"]));
    let edited = alice.api().patch(&path, Patch::Merge, &json!({"spec": {"through": 1}}));
    assert_mentions(edited.message(), &["cannot be changed"]);
    let answer = json!({"status": {"message": "fine"}});
    let answered = alice.api().patch(&format!("{path}/status"), Patch::Merge, &answer);
    assert_mentions(answered.message(), &["Only the driftgate server"]);

    let astray = ask(&stage, &json!({"action": "release-all", "stack": "nowhere"}));
    assert_eq!(astray["status"]["message"], "there is no stack nowhere");
    stage.by_hand("delete configmap settings").refused();
}

#[test]
fn the_installed_roles_are_enough_to_read_and_to_ask() {
    let world = World::shared();
    let deployers = json!([{"kind": "Group", "name": "shippers"}]);
    let stage = world.stack("roles", &json!({"deployers": deployers}));
    stage.plant(&settings("info"));
    let sam = world.cluster.unprivileged_user("sam", &["shippers"]).unwrap();
    let bind = |line: &str| {
        let line = format!("create {line} --user sam --namespace driftgate-system");
        world.alice.kubectl(&line.split(' ').collect::<Vec<_>>()).ok();
    };

    bind("clusterrolebinding sam --clusterrole driftgate-reader");
    bind("rolebinding sam-reads --role driftgate-reader");
    eventually("the reader's rights", || run_as(&stage, &sam, "suggest").check().ok());
    let adopt = || run_as(&stage, &sam, "adopt configmap/roles/settings");
    assert_mentions(&adopt().fails(), &["403", "Role driftgate-deployer"]);

    bind("rolebinding sam-deploys --role driftgate-deployer");
    let answer = eventually("the deployer's rights", || adopt().check().ok());
    assert_eq!(answer.trim(), "Stack roles adopted 1 object.");
}

#[test]
fn suggest_warns_a_reader_whose_role_predates_the_policies() {
    let world = World::shared();
    let stage = world.stack("old-role", &json!({}));
    let kim = world.cluster.unprivileged_user("kim", &[]).unwrap();
    for line in [
        "clusterrole old-reader --verb get,list --resource guardedstacks",
        "clusterrolebinding kim --user kim --clusterrole old-reader",
        "rolebinding kim --user kim --role driftgate-reader --namespace driftgate-system",
    ] {
        world.alice.kubectl(&format!("create {line}").split(' ').collect::<Vec<_>>()).ok();
    }

    let suggest = || run_as(&stage, &kim, "suggest");
    eventually("the reader's rights", || suggest().check().ok());

    assert_mentions(&suggest().stderr, &["failed to read the allow policies", "403"]);
}

#[test]
#[ignore = "full tier: long"]
fn a_request_that_no_server_answers_is_withdrawn() {
    let stage = World::shared().stack("unheard", &json!({}));
    let error = run(&stage, "release --all --ledger-namespace default").fails();
    assert_mentions(&error, &["failed to get an answer", "kubectl get pods --namespace default"]);
    let left = stage.world.alice.kubectl(&["get", "stackrequests", "-n", "default", "-o", "name"]);
    assert_eq!(left.ok().trim(), "");
}
