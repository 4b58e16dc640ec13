//! `driftgate log`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::objects::{config_map, deployment, service};
use crate::steps::{assert_mentions, headline, settings, text};
use crate::world::{Stage, World};

const STORY: [&str; 4] = [
    "create Deployment/web via deploy",
    "create Service/web via deploy",
    "update Deployment/web via deploy",
    "delete Service/web via out-of-band",
];

/// A stack that has lived through [`STORY`], and then a create that never landed.
static HISTORY: LazyLock<Stage> = LazyLock::new(|| {
    let stage = World::shared().stack("history", &json!({"mode": "audit"}));
    stage.deploy(&deployment("web", "web:1"));
    stage.deploy(&service("web"));
    stage.deploy(&deployment("web", "web:2"));
    stage.by_hand("delete service/web").ok();
    stage.plant(&settings("mine"));
    let path = "/api/v1/namespaces/history/configmaps?fieldManager=helm";
    assert_eq!(stage.world.deployer.api().post(path, &settings("info")).status, 409);
    assert_eq!(stage.story(), STORY);
    stage
});

fn filtered(args: &[&str]) -> Vec<String> {
    let entries = HISTORY.world.gate.log(&HISTORY.name, args);
    entries.iter().filter(|entry| entry["operation"] != "gap").map(headline).collect()
}

fn printed(stage: &Stage) -> String {
    stage.world.gate.cli(&stage.world.alice, &["log", "--stack", &stage.name]).ok()
}

#[test]
fn aborted_entries_show_only_when_all_are_asked_for() {
    assert_eq!(filtered(&[]), STORY);
    assert_eq!(filtered(&["--all"]).last().unwrap(), "create ConfigMap/settings via deploy");
}

#[test]
fn entries_are_filtered_by_object_user_and_deploy() {
    assert_eq!(filtered(&["--object", "web"]), STORY);
    assert_eq!(filtered(&["--object", "Deployment/web"]), [STORY[0], STORY[2]]);
    assert_eq!(filtered(&["--object", "service/web"]), [STORY[1], STORY[3]]);
    assert_eq!(filtered(&["--object", "we"]), [""; 0]);
    assert_eq!(filtered(&["--user", "alice"]), [STORY[3]]);
    assert_eq!(filtered(&["--deploy", "1"]), STORY[..3]);
    assert_eq!(filtered(&["--deploy", "2"]), [""; 0]);
    assert_eq!(filtered(&["--deploy", "1", "--object", "Service/web"]), [STORY[1]]);
}

#[test]
fn entries_are_filtered_by_time_or_age() {
    let entries = HISTORY.committed();
    let time = |entry: &Value| text(&entry["time"]).parse::<jiff::Timestamp>().unwrap();
    let middle = time(&entries[2]);
    let matching = |fits: &dyn Fn(&&Value) -> bool| -> Vec<_> {
        entries.iter().filter(fits).map(headline).collect()
    };

    assert_eq!(
        filtered(&["--since", &middle.to_string()]),
        matching(&|entry| time(entry) >= middle)
    );
    assert_eq!(
        filtered(&["--until", &middle.to_string()]),
        matching(&|entry| time(entry) <= middle)
    );
    assert_eq!(filtered(&["--since", "1h"]), STORY);
    assert_eq!(filtered(&["--until", "1h"]), [""; 0]);
}

#[test]
fn the_terminal_output_shows_who_changed_which_field_from_what_to_what() {
    let output = printed(&HISTORY);

    assert_mentions(&output, &["Deployment", "Service", "alice", "out-of-band"]);
    let change = output.lines().rfind(|line| line.contains("containers[name=web].image"));
    assert_mentions(change.unwrap_or(&output), &["web:1", "web:2"]);
    assert!(!output.contains('\x1b'), "a pipe gets no colours:\n{output}");
}

#[test]
fn a_value_cannot_write_to_the_terminal_or_forge_a_line() {
    let stage = World::shared().stack("escapes", &json!({}));
    let path = format!("{}?fieldManager=helm", stage.path(&stage.deploy(&settings("info"))));
    let garbled = settings("\x1b[2Jcleared\r\nforged\u{9b}\u{202e}");
    stage.world.deployer.api().put(&path, &garbled).ok();
    assert_eq!(stage.story().len(), 2);

    let output = printed(&stage);

    assert!(!output.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{output:?}");
    assert!(
        output.lines().any(|line| line.contains("cleared") && line.contains("forged")),
        "{output}"
    );
}

#[test]
fn following_prints_the_past_and_then_each_new_entry() {
    let stage = World::shared().stack("followed", &json!({}));
    stage.deploy(&config_map("earlier", &json!({"level": "info"})));
    let mut command = stage.world.alice.command(env!("CARGO_BIN_EXE_driftgate"));
    command.args(["log", "--stack", "followed", "--follow"]).stdout(Stdio::piped());
    let mut follower = command.spawn().unwrap();
    let (output, (sender, lines)) = (follower.stdout.take().unwrap(), mpsc::channel());
    thread::spawn(move || {
        BufReader::new(output).lines().try_for_each(|line| sender.send(line.ok()?).ok())
    });
    let wait_for =
        |word| while !lines.recv_timeout(Duration::from_mins(1)).expect(word).contains(word) {};

    wait_for("earlier");
    stage.deploy(&config_map("later", &json!({"level": "info"})));
    wait_for("later");

    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn a_mistake_is_an_error_and_not_an_empty_history() {
    let world = HISTORY.world;
    let nobody = world.cluster.unprivileged_user("nobody", &[]).unwrap();

    for (who, args, expected) in [
        (&world.alice, &["--stack", "misspelt"][..], "misspelt"),
        (&world.alice, &["--stack", "history", "--since", "teatime"], "teatime"),
        (&nobody, &["--stack", "history"], "forbidden"),
    ] {
        let outcome = world.gate.cli(who, &[&["log"], args].concat());
        assert_mentions(&outcome.fails(), &[expected]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn one_date_for_since_and_until_is_that_whole_day_in_the_zone_that_it_names() {
    let stage = World::shared().stack("log-day", &json!({}));
    stage.deploy(&crate::steps::settings("info"));
    let time: jiff::Timestamp = stage.committed()[0]["time"].as_str().unwrap().parse().unwrap();
    let count =
        |day: &str| stage.world.gate.log(&stage.name, &["--since", day, "--until", day]).len();
    let day_in = |zone| time.in_tz(zone).unwrap().date();

    assert_eq!(count(&day_in("UTC").to_string()), 1);
    assert_eq!(count(&day_in("UTC").yesterday().unwrap().to_string()), 0);
    // At any time, one of these is on another day than UTC.
    for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
        assert_eq!(count(&format!("{}[{zone}]", day_in(zone))), 1, "{zone}");
    }
}
