//! The loss of the key behind the ledger's digests.

use serde_json::{Value, json};
use testbed::eventually;

use super::steps::is_gap;
use crate::objects::secret;
use crate::steps::level;
use crate::world::World;

const KEY: &str = "/api/v1/namespaces/driftgate-system/secrets/driftgate-key";

/// Deletes the key as the admission policy's message says to, and returns what it held.
fn lose_key(world: &World) -> Value {
    let admin = world.cluster.admin();
    let key = admin.api().get(KEY).ok()["data"].take();
    admin.kubectl(&["delete", "validatingadmissionpolicybinding", "driftgate-ledger"]).ok();
    eventually("the policy to lapse", || admin.api().delete(KEY).check().ok());
    key
}

fn stored_key(world: &World) -> Value {
    eventually("a key", || world.cluster.admin().api().get(KEY).check().ok())["data"].take()
}

#[test]
fn a_running_replica_puts_a_deleted_key_back() {
    let world = World::exclusive();
    let stage = world.stack("key-restored", &json!({}));
    stage.deploy(&secret("database", &json!({"password": "first"})));

    let key = lose_key(&world);

    assert_eq!(stored_key(&world), key);
    stage.deploy(&secret("database", &json!({"password": "second"})));
    assert!(!stage.log().iter().any(is_gap));
    assert_eq!(stage.briefs(), ["create database via deploy", "update database via deploy"]);
}

#[test]
fn a_key_that_is_lost_with_every_replica_down_costs_a_gap_and_no_more() {
    let world = World::exclusive();
    let stage = world.stack("key-lost", &json!({}));
    stage.deploy(&level("settings", "info"));
    stage.deploy(&level("untouched", "info"));

    let key = world.while_down(|| lose_key(&world));

    assert_ne!(stored_key(&world), key);
    stage.await_entry("gap: key-lost");
    stage.edit(&world.alice, &level("settings", "by hand")).refused();
    stage.deploy(&level("settings", "debug"));
    assert_eq!(stage.briefs()[2..], ["update settings via deploy"]);
    stage.edit(&world.platform(), &level("untouched", "debug")).ok();
    stage.await_entry("update untouched via observed");
    stage.verify().ok();
}
