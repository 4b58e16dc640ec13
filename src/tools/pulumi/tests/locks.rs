//! Whose a lock is, and what lifting it touches.

use std::fs;

use serde_json::json;

use super::driver::{CLOUD, FILE, Script, command, pulumi};
use crate::tools::Tool as _;
use crate::tools::driver::{Command, Holder};
use crate::tools::pulumi::Pulumi;

const LOCKED: &str = "error: the stack is currently locked by 1 lock(s). Either wait for the other \
    process(es) to end or delete the lock file with `pulumi cancel`.\n  \
    file:///state/.pulumi/locks/organization/shop/prod/1.json?no_tmp_dir=true: created by \
    ci@example.com@runner-7 (pid 41) at 2026-03-01T10:00:00+01:00\n";

#[test]
fn a_diy_lock_has_its_process_and_is_cancelled_only_if_no_other_has_appeared() {
    let script = Script::new(&[FILE, ("--show-name", "prod\n"), ("rename", LOCKED)]);
    let locks = pulumi("pulumi up").locks(&script, None).unwrap();
    assert_eq!(script.lines()[2], "stack rename --stack=prod prod");
    assert_eq!((locks.len(), locks[0].host.as_deref()), (1, Some("runner-7")));
    assert_eq!(locks[0].holder, Holder::Process(41));
    assert_eq!(locks[0].taken.to_string(), "2026-03-01T09:00:00Z");

    pulumi("pulumi up").unlock(&script, &locks).unwrap();
    assert_eq!(script.lines().last().unwrap(), "cancel --yes");

    let taken_since = LOCKED.replace("pid 41", "pid 42");
    let script = Script::new(&[FILE, ("rename", &taken_since)]);
    let error = pulumi("pulumi up -s prod").unlock(&script, &locks).unwrap_err();
    assert!(error.to_string().contains("pid 42"), "{error}");
    assert!(!script.lines().concat().contains("cancel"));
}

#[test]
fn only_the_expected_refusal_means_that_there_is_no_lock() {
    let locks = |refusal: &str| {
        pulumi("pulumi up -s prod").locks(&Script::new(&[FILE, ("rename", refusal)]), None)
    };
    assert_eq!(locks("error: a stack named prod already exists").unwrap(), []);
    assert!(locks("error: access denied").unwrap_err().to_string().contains("access denied"));
    assert!(locks(&LOCKED.replace("by 1 lock", "by 2 lock")).is_err());
}

#[test]
fn on_a_file_backend_a_lock_that_appears_after_the_last_look_stays() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(".pulumi/locks/organization/shop/prod");
    fs::create_dir_all(&folder).unwrap();
    let files = ["1.json", "1.json.attrs", "2.json"].map(|name| folder.join(name));
    for file in &files {
        fs::write(file, "{}").unwrap();
    }
    let login = json!({"url": format!("file://{}", root.path().display())}).to_string();
    let (script, up) =
        (Script::new(&[("whoami", &login), ("rename", LOCKED)]), pulumi("pulumi up -s prod"));

    up.unlock(&script, &up.locks(&script, None).unwrap()).unwrap();

    assert_eq!(files.map(|file| file.exists()), [false, false, true]);
    assert!(!script.lines().concat().contains("cancel"));

    fs::remove_file(folder.join("2.json")).unwrap();
    let starts = script.lines().len();
    assert_eq!(up.locks(&script, None).unwrap(), []);
    assert_eq!(script.lines().len(), starts, "Pulumi was asked about an empty folder");
}

#[test]
fn a_backend_that_the_environment_names_is_not_asked_for() {
    let mut up = command("pulumi up -s prod");
    up.env.push(("PULUMI_BACKEND_URL".into(), "s3://state".into()));
    let script = Script::new(&[CLOUD, ("rename", LOCKED)]);

    let locks = Pulumi.driver(&up).unwrap().unwrap().locks(&script, None).unwrap();

    assert_eq!((locks.len(), script.lines().len()), (1, 1));
}

#[test]
fn pulumi_cloud_is_locked_by_an_update_in_progress_which_may_name_its_run() {
    for (result, agent, wanted) in [
        ("in-progress", "driftgate/run-1", vec![Holder::Run("run-1".into())]),
        ("in-progress", "pulumi/actions@v6", vec![Holder::Operation("refresh".into())]),
        ("failed", "driftgate/run-1", vec![]),
    ] {
        let history = json!([{
            "version": 8,
            "kind": "refresh",
            "startTime": "2026-03-01T09:00:00.000Z",
            "result": result,
            "environment": {"exec.agent": agent},
        }]);
        let history = history.to_string();
        let script = Script::new(&[CLOUD, ("history", &history)]);
        let locks = pulumi("pulumi up").locks(&script, None).unwrap();
        assert_eq!(locks.into_iter().map(|lock| lock.holder).collect::<Vec<_>>(), wanted);
        assert!(!script.lines().concat().contains("rename"));
    }
}

#[test]
fn a_process_counts_only_if_it_locks_this_stack_of_this_project() {
    let root = tempfile::tempdir().unwrap();
    for project in ["shop", "blog"] {
        fs::create_dir_all(root.path().join(project).join("src")).unwrap();
        fs::write(root.path().join(project).join("Pulumi.yaml"), "").unwrap();
    }
    let within = |dir: &str, line| Command { dir: Some(root.path().join(dir)), ..command(line) };
    let own = Pulumi.driver(&within("", "pulumi up -C shop -s acme/prod")).unwrap().unwrap();
    for (dir, line, wanted) in [
        ("", "pulumi up -f -C shop -s prod", Some("update")),
        ("shop", "pulumi up -yfsprod -C shop", Some("update")),
        ("shop/src", "/bin/pulumi -v 3 dn --skip-preview -s acme/shop/prod", Some("destroy")),
        ("shop", "pulumi up -s prod -mf", Some("preview and update")),
        ("shop", "pulumi up -f", Some("update, perhaps of another stack")),
        ("shop", "pulumi stack import -s prod", Some("edit of the state")),
        ("shop", "pulumi up -f -s dev", None),
        ("shop", "pulumi up -f -s other/prod", None),
        ("blog", "pulumi up -f -s prod", None),
        ("shop", "pulumi preview -s prod -m up", None),
        ("shop", "pulumi refresh --preview-only -s prod", None),
        ("shop", "pulumi stack export -s prod", None),
        ("shop", "make up", None),
    ] {
        assert_eq!(own.operation(&within(dir, line)).as_deref(), wanted, "{line}");
    }
    let env = vec![("PULUMI_STACK".into(), "dev".into())];
    assert_eq!(own.operation(&Command { env, ..within("shop", "pulumi up") }), None);
}
