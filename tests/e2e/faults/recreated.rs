//! A stack that is deleted and declared again.

use serde_json::json;
use testbed::eventually;

use super::steps::is_gap;
use crate::steps::{assert_mentions, settings, text};
use crate::world::World;

#[test]
fn its_gap_blames_the_deletion_and_not_the_watcher() {
    let stage = World::shared().stack("declared-again", &json!({}));
    stage.deploy(&settings("info"));
    stage.log();

    stage.world.cluster.admin().api().delete(&stage.stack_path()).ok();
    stage.declare(&json!({}));

    eventually("a gap", || stage.log().into_iter().find(is_gap));
    for gap in stage.log().into_iter().filter(is_gap) {
        assert_eq!(gap["cause"], "scope");
        assert_mentions(text(&gap["reason"]), &["deleted", "declared again"]);
    }
}
