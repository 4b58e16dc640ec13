//! The secrets of a command line stay out of what a run says.

use serde_json::json;
use testbed::Outcome;

use super::{Workdir, assert_exit};

#[test]
fn a_failing_state_or_tool_command_leaks_no_secret_to_stderr_or_the_summary() {
    let workdir = Workdir::new("run-secrets", &json!({"tool": "terraform"}));
    workdir.install("tofu", r#"echo "refused: $* for $TOKEN$DB_PASSWORD" >&2; exit 1"#);
    for (flag, line, cause) in [
        ("--state-command", "TOKEN=hunter2 tofu state pull", "refused: state pull"),
        ("--state-command", "env TOKEN=hunter2 tofu --token hunter2", "refused:"),
        ("--state-command", "set -x; A=$(echo aHVudGVyMg== | base64 -d) tofu", "refused:"),
        ("--state-command", "bash -c 'TOKEN=hunter2 tofu ('", "syntax error"),
        ("--tool-command", "TOKEN=hunter2 tofu apply", "set TOKEN in the environment"),
        ("--tool-command", "tofu apply -var password=hunter2", "refused:"),
        ("--tool-command", "tofu apply -var 'password=hunter2", "every quote closed"),
        ("--provider=a", "TOKEN=hunter2", "unexpected argument"),
    ] {
        let mut run = workdir.program(&workdir.stage.world.deployer, super::DRIFTGATE);
        run.args(["run", "--stack", &workdir.stage.name, "--summary", "summary", flag, line]);
        let outcome = Outcome::of(run.args(["--", "true"]).env("DB_PASSWORD", "swordfish"), "");
        assert_exit(&outcome, 1, &[cause]);
        let said = [outcome.stdout, outcome.stderr, workdir.read("summary")].concat();
        assert!(!said.contains("hunter2") && !said.contains("swordfish"), "{said}");
    }
    assert!(workdir.read("summary").contains("refused"));
}

#[test]
fn a_state_command_that_never_stops_printing_is_refused_at_the_limit() {
    let workdir = Workdir::new("run-endless", &json!({"tool": "terraform"}));
    let mut run = workdir.script("--state-command yes", "touch ran");
    let outcome = Outcome::of(run.env("DRIFTGATE_MAX_STATE_MIB", "2"), "");
    assert_exit(&outcome, 1, &["larger than the limit of 2 MiB"]);
    assert!(!workdir.has("ran"));
}
