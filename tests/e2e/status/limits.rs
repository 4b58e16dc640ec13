//! The limit on a state's size, under the cap on memory that it is stated for.

use std::fs;

use serde_json::json;
use testbed::Outcome;

use crate::steps::assert_mentions;
use crate::world::World;

#[test]
fn a_state_past_the_limit_is_refused_within_a_gibibyte_however_it_arrives() {
    let stage = World::shared().stack("oversized-state", &json!({"tool": "pulumi"}));
    let dir = stage.world.cluster.scratch_dir().unwrap();
    fs::File::create(dir.join("large")).unwrap().set_len(476 << 20).unwrap();
    let status = "\"$0\" status --stack oversized-state --state";
    for line in [
        format!("{status} large"),
        format!("yes | {status} -"),
        format!(
            "head -c 1M large | gzip > part; for _ in $(seq 2000); do cat part; done | {status} -"
        ),
    ] {
        let mut shell = stage.world.deployer.command("bash");
        let script = format!("ulimit -v 1048576; {line}");
        shell.current_dir(&dir).args(["-c", &script, env!("CARGO_BIN_EXE_driftgate")]);
        let outcome = Outcome::of(&mut shell, "");
        assert_eq!(outcome.code, Some(1), "{outcome}");
        assert_mentions(&outcome.stderr, &["larger than the limit of 64 MiB"]);
    }
}
