//! The property of a repair, on real Pulumi.

use serde_json::json;

use super::histories::assert_repairs_do_no_harm;
use super::pulumi_real::{Shop, stack};

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn over_random_histories_a_repair_changes_no_object_and_the_next_up_gives_the_source() {
    let grant = json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}});
    let stage = stack("pulumi-histories", &grant);
    // No stack declares the neighbour. Each of its versions replaces an object that Pulumi names.
    let (shop, neighbour) = (Shop::new(&stage), Shop::new(&stage));
    let deploy = |version: usize| {
        neighbour.pulumi.write(&json!({"theirs": version.to_string()}));
        neighbour.pulumi.run(&["up", "--yes", "--skip-preview"]).ok();
    };
    assert_repairs_do_no_harm(&stage, &shop, &deploy, (1, 6));
}
