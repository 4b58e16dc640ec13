//! A root module that has no stack yet, in the same namespace and under the same identity.

use serde_json::json;

use super::opentofu_steps::{deploy, release, typed_config};
use super::run;
use crate::objects::merged;
use crate::steps::assert_mentions;
use crate::tools::drivers::Tofu;
use crate::world::World;

#[test]
fn a_neighbours_object_is_neither_imported_nor_to_be_deleted() {
    let providers = json!({"kubernetes": {}, "helm": {}});
    let stage = World::shared().stage("run-tofu-neighbour");
    let [own, theirs] = [(); 2].map(|()| Tofu::init(&stage, &providers));
    let rule = json!({"api_groups": [""], "resources": ["pods"], "verbs": ["get"]});
    let shared = json!({
        "kubernetes_config_map_v1": {"shared": typed_config(&stage, "shared", "1")},
        "kubernetes_cluster_role_v1": {"reader": {"metadata": {"name": stage.name}, "rule": rule}},
        "helm_release": {"db": release(&stage, "db", "db:1", false)},
    });
    theirs.deploy(&shared);
    stage.declare(&json!({"tool": "terraform"}));
    let config =
        |name: &str| json!({"kubernetes_config_map_v1": {name: typed_config(&stage, name, "1")}});
    deploy(&stage, &own, &[], &config("own"));

    // They make something new, and this program asks for names that they have had for long.
    theirs.deploy(&merged(&shared, &config("new")));
    own.write(&merged(&shared, &config("own")));
    let stopped = run(&stage, &["--repair"], &own.apply_command());
    assert_eq!(stopped.code, Some(2), "{stopped}");
    assert_mentions(&stopped.to_string(), &["ConfigMap", "new"]);
    assert_eq!(own.run(&["state", "list"]).ok(), "kubernetes_config_map_v1.own\n");

    own.run(&["plan", "-out=plan.bin"]).ok();
    let plan = own.save("plan.json", &["show", "-json", "plan.bin"]);
    let state = own.save("state.json", &["state", "pull"]);
    let args = ["repair", "--stack", &stage.name, "--state", &state, "--plan", &plan];
    let advice = stage.world.gate.cli(&stage.world.deployer, &args).to_string();
    assert_mentions(&advice, &["another root module's", "driftgate release"]);
    assert!(!advice.contains(" import ") && !advice.contains("delete"), "{advice}");
}
