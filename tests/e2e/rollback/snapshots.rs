//! Which snapshots are stored, for how long, and who gets them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use testbed::eventually;

use super::{deploy_all, roll_back, stack};
use crate::requests::ask;
use crate::steps::{assert_mentions, items, settings, text};
use crate::world::World;

const SECRETS: &str = "/api/v1/namespaces/driftgate-system/secrets";

fn stored(stack: &str) -> Vec<Value> {
    let path = format!("{SECRETS}?labelSelector=driftgate.dev/images%3D{stack}");
    items(&World::shared().cluster.admin().api().get(&path).ok()["items"]).to_vec()
}

fn deploys(stack: &str) -> Vec<String> {
    let deploy =
        |secret: &Value| text(&secret["metadata"]["labels"]["driftgate.dev/deploy"]).into();
    stored(stack).iter().map(deploy).collect()
}

#[test]
fn only_a_deploys_first_change_is_kept_for_three_deploys_and_as_long_as_the_stack() {
    let stage = World::shared().stack("images-kept", &json!({}));
    deploy_all(&stage, &[&settings("1")]);
    deploy_all(&stage, &[&settings("2")]);
    assert_mentions(
        &roll_back(&stage, 2, "--yes").fails(),
        &["keeps no before-images", "rollback: {}"],
    );

    stage.declare(&json!({"rollback": {}}));
    stage.deploy(&settings("3"));
    stage.log();
    deploy_all(&stage, &[&settings("3 again")]);
    let dry_run = format!("{}?dryRun=All", stage.path(&settings("")));
    stage.world.deployer.api().apply(&dry_run, "helm", &settings("preview")).ok();
    assert_eq!(deploys("images-kept"), ["3"]);

    for value in ["4", "5", "6"] {
        deploy_all(&stage, &[&settings(value)]);
    }
    eventually("the oldest to be swept", || {
        (deploys("images-kept") == ["4", "5", "6"]).then_some(())
    });
    for deploy in [2, 3] {
        assert_mentions(
            &roll_back(&stage, deploy, "--yes").fails(),
            &["are gone", "last 3 deploys"],
        );
    }
    assert_mentions(&roll_back(&stage, 7, "--yes").fails(), &["has had no deploy 7"]);

    let (alice, image) = (stage.world.alice.api(), stored("images-kept").remove(0));
    let name = text(&image["metadata"]["name"]);
    assert_mentions(&alice.delete(&format!("{SECRETS}/{name}")).refused(), &["before-image"]);
    alice.post(SECRETS, &json!({"metadata": {"name": format!("{name}0")}})).refused();

    drop(stage);
    eventually("all to be swept", || stored("images-kept").is_empty().then_some(()));
}

#[test]
fn a_deployer_gets_its_own_stacks_snapshots_encrypted_and_no_others() {
    let world = World::shared();
    let account =
        |name| json!([{"kind": "ServiceAccount", "namespace": "images-own", "name": name}]);
    let mut deployers = account("ours");
    deployers.as_array_mut().unwrap().push(json!({"kind": "User", "name": world.deployer.name()}));
    let stage = stack("images-own", &json!({"deployers": deployers}));
    let _other = stack("images-other", &json!({"deployers": account("theirs")}));
    deploy_all(&stage, &[&settings("1")]);
    deploy_all(&stage, &[&settings("2")]);

    let [ours, theirs] = ["ours", "theirs"].map(|name| {
        for binding in [
            format!("clusterrolebinding images-{name} --clusterrole driftgate-reader"),
            format!("rolebinding images-{name} --role driftgate-deployer -n driftgate-system"),
            format!("rolebinding images-{name} --clusterrole cluster-admin -n images-own"),
        ] {
            let line = format!("create {binding} --serviceaccount images-own:{name}");
            world.alice.kubectl(&line.split(' ').collect::<Vec<_>>()).ok();
        }
        let who = world.cluster.unprivileged_service_account("images-own", name).unwrap();
        eventually("its rights", || who.api().get(&stage.path(&settings(""))).check().ok());
        assert_eq!(who.api().get(SECRETS).status, 403);
        who
    });
    let line = ["rollback", "--stack", "images-own", "--deploy", "2", "--yes"];
    let refused = world.gate.cli(&theirs, &line);
    assert_mentions(&refused.fails(), &["theirs is not a deployer of stack images-own"]);
    assert_eq!(refused.stdout, "");

    let wanted = json!({"deploy": 2, "key": BASE64_STANDARD.encode([9; 32])});
    let request = ask(&stage, &json!({"action": "images", "images": wanted}));
    let sealed = BASE64_STANDARD.decode(text(&request["status"]["sealed"])).unwrap();
    let piece = stored("images-own").remove(0)["data"]["piece"].take();
    assert!(sealed.len() > text(&piece).len());
    assert!(!String::from_utf8_lossy(&sealed).contains(text(&piece)));

    world.gate.cli(&ours, &line).ok();
    assert_eq!(stage.live(&settings(""))["data"]["level"], "1");
}
