//! The seeded kills, with real OpenTofu and a backend whose lock outlasts them.

use std::process::Command;

use serde_json::{Value, json};

use super::kills::{ALL_KILLS, Deployer, assert_converges_after_kills};
use super::opentofu_steps::{kubernetes, stack, typed_deployment};
use crate::objects::merged;
use crate::steps::text;
use crate::tools::drivers::Tofu;
use crate::world::Stage;

struct Typed<'a> {
    stage: &'a Stage<'a>,
    tofu: Tofu<'a>,
}

impl Deployer for Typed<'_> {
    fn write(&self, objects: &[Value]) {
        let mut resources = json!({});
        for object in objects {
            let (name, spec) = (text(&object["metadata"]["name"]), &object["spec"]);
            let (type_name, body) = match text(&object["kind"]) {
                "ConfigMap" => ("kubernetes_config_map_v1", json!({"data": object["data"]})),
                "Secret" => ("kubernetes_secret_v1", json!({"data": object["stringData"]})),
                "Service" => (
                    "kubernetes_service_v1",
                    json!({"spec": {"selector": spec["selector"], "port": spec["ports"]}}),
                ),
                _ => {
                    let image = text(&spec["template"]["spec"]["containers"][0]["image"]);
                    ("kubernetes_deployment_v1", typed_deployment(self.stage, name, image))
                }
            };
            let metadata = merged(&object["metadata"], &json!({"namespace": self.stage.name}));
            resources[type_name][name] = merged(&body, &json!({"metadata": metadata}));
        }
        self.tofu.write(&resources);
    }

    /// By default nearly all the changes are made at once, and every point would be the same.
    fn command(&self) -> Command {
        self.tofu.command(&["apply", "-auto-approve", "-parallelism=2"])
    }

    fn assert_settled(&self) {
        self.tofu.assert_plan_is_empty();
    }
}

#[test]
#[ignore = "full tier: long"]
fn one_repair_converges_after_each_of_twenty_kills() {
    let stage = stack("run-tofu-kills", &json!({}));
    let tofu = Tofu::init_in_cluster(&stage, &kubernetes());
    assert_converges_after_kills(&stage, &Typed { stage: &stage, tofu }, ALL_KILLS);
}
