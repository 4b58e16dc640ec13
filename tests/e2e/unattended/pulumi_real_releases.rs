//! A `helm.sh/v3:Release` in real Pulumi, whose runner is lost while Helm waits for it.

use serde_json::{Value, json};

use super::kills::Deployer as _;
use super::pulumi_real::{Shop, stack};
use super::run;
use crate::lag::pulumi_steps::{container, get};
use crate::steps::{items, text};
use crate::tools::drivers::fixture;

fn program(values: &Value) -> Value {
    json!({"release": {"chart": fixture("chart"), "values": values, "skip_await": false}})
}

fn image(shop: &Shop<'_>) -> Value {
    container(&get(shop.stage, "Deployment/queue"))["image"].clone()
}

/// The status of each revision, from the first on.
fn revisions(shop: &Shop<'_>) -> Vec<String> {
    let list = shop.stage.by_hand("get secrets --selector=owner=helm -o json").json();
    items(&list["items"])
        .iter()
        .map(|own| text(&own["metadata"]["labels"]["status"]).into())
        .collect()
}

/// Repairs without deploying, and asserts that the workload is not touched by that.
#[track_caller]
fn repair(shop: &Shop<'_>) {
    let state = || {
        let workload = get(shop.stage, "Deployment/queue");
        json!([workload["metadata"]["uid"], workload["metadata"]["generation"], workload["spec"]])
    };
    let (before, count) = (state(), revisions(shop).len());
    let look = shop.pulumi.command(&shop.stage.world.deployer, &["stack", "--show-name"]);

    let outcome = run(shop.stage, &["--repair"], &look);

    outcome.ok();
    assert!(!outcome.to_string().contains("helm rollback"), "{outcome}");
    assert_eq!(state(), before);
    assert_eq!(revisions(shop).len(), count + 1, "{outcome}");
}

#[track_caller]
fn deploy_plainly(shop: &Shop<'_>, program: &Value, flags: &[&str]) {
    let _kubelet = shop.stage.world.cluster.kubelet(&shop.stage.name);
    shop.pulumi.write(program);
    shop.pulumi.run(&[&["up", "--yes", "--skip-preview"], flags].concat()).ok();
    shop.assert_settled();
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn after_a_killed_upgrade_the_next_up_gives_the_source_even_if_that_went_back() {
    let stage = stack("pulumi-release-upgrade", &json!({}));
    let shop = Shop::new(&stage);
    let (old, new) = (program(&json!({})), program(&json!({"image": "web:2", "flags": true})));
    shop.deploy(&[], &old);
    let config_maps = shop.names("ConfigMaps");

    for flags in [&[][..], &["--refresh"]] {
        shop.start(&[], &new, || image(&shop) == "web:2").lose_the_machine();
        assert_eq!(revisions(&shop).last().unwrap(), "pending-upgrade");

        repair(&shop);
        deploy_plainly(&shop, &old, flags);

        assert_eq!((image(&shop), &shop.names("ConfigMaps")), (json!("web:1"), &config_maps));
        shop.deploy(&[], &old);
    }
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn after_a_killed_install_the_next_up_upgrades_the_same_release() {
    let stage = stack("pulumi-release-install", &json!({}));
    let shop = Shop::new(&stage);
    let first = program(&json!({"image": "web:2", "password": "example-token"}));
    shop.start(&[], &first, || image(&shop) == "web:2").lose_the_machine();
    assert_eq!(revisions(&shop), ["pending-install"]);

    repair(&shop);
    deploy_plainly(&shop, &program(&json!({})), &[]);

    assert_eq!(image(&shop), "web:1");
    assert_eq!(revisions(&shop), ["failed", "superseded", "deployed"]);
    shop.deploy(&[], &json!({}));
    assert_eq!(shop.names("Deployments"), [""; 0]);
}
