//! A grant ends with whatever it rests on.

use serde_json::json;
use testbed::{Patch, eventually};

use crate::steps::settings;
use crate::world::{Stage, World};

const GRANTS: &str = "/apis/driftgate.dev/v1alpha1/namespaces/driftgate-system/breakglasses";

fn declare(stage: &Stage) {
    stage.declare(&json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}}));
}

fn unlocked<'a>(world: &'a World, name: &str) -> Stage<'a> {
    let stage = world.stage(name);
    declare(&stage);
    stage.deploy(&settings("info"));
    unlock(&stage);
    stage
}

fn unlock(stage: &Stage) {
    let unlock = ["unlock", "--stack", &stage.name, "--for", "30m", "--reason", "outage"];
    stage.world.gate.cli(&stage.world.alice, &unlock).ok();
    edit(stage).ok();
}

fn edit(stage: &Stage) -> testbed::Response {
    let path = stage.path(&settings("")) + "?dryRun=All&fieldManager=kubectl-patch";
    stage.world.alice.api().patch(&path, Patch::Merge, &json!({"data": {"level": "probe"}}))
}

#[test]
fn a_stack_that_is_declared_again_has_none_of_its_namesakes_grants() {
    let stage = unlocked(World::shared(), "grant-reborn");
    stage.world.cluster.admin().api().delete(&stage.stack_path()).ok();
    declare(&stage);
    assert!(edit(&stage).was_refused());
    unlock(&stage);
}

#[test]
fn a_break_glass_that_is_deleted_while_no_server_runs_ends_its_grant() {
    let world = World::exclusive();
    let (revoked, kept) = (unlocked(&world, "grant-revoked"), unlocked(&world, "grant-kept"));
    let admin = world.cluster.admin().api();
    world.replica().kill();
    let grants = admin.get(GRANTS).ok();
    let mut grants = grants["items"].as_array().unwrap().iter();
    let grant = grants.find(|grant| grant["spec"]["stack"] == revoked.name).unwrap();
    admin.delete(&format!("{GRANTS}/{}", grant["metadata"]["name"].as_str().unwrap())).ok();

    world.replica().restart().unwrap();
    // The first answer of the gate's own must be a refusal.
    let answer = eventually("the gate", || Some(edit(&revoked)).filter(|it| it.status < 500));
    assert!(answer.was_refused(), "{answer}");
    edit(&kept).ok();
}
