//! Kills a tool, or `run` itself, at seeded points in a deploy. One `run --repair` must converge.
//!
//! Each round deploys over the one before it: four objects change, four come and four go. A point
//! is a count of those changes and a pause, so it means the same on a slow machine as on a fast one.

use std::collections::HashSet;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Running, Victim, run};
use crate::objects::{config_map, deployment, merged, secret, service};
use crate::steps::{items, text};
use crate::world::Stage;

/// Enough for a kill after every count of changes.
pub const ALL_KILLS: usize = 20;
const CHANGES: usize = 12;
const SEED: u64 = 1;
const KINDS: [(&str, &str); 4] = [
    ("api/v1", "configmaps"),
    ("api/v1", "secrets"),
    ("api/v1", "services"),
    ("apis/apps/v1", "deployments"),
];

/// A tool that deploys whatever objects it is given.
pub trait Deployer {
    /// Makes `objects` the whole program. They name no namespace. The tool may choose other names
    /// for them, and must keep their labels.
    fn write(&self, objects: &[Value]);

    /// The deploy, yet to be started.
    fn command(&self) -> Command;

    /// Asserts by the tool's own means that it has nothing left to do.
    fn assert_settled(&self);
}

/// The label `part` names each object, and `round` says which deploy last wrote it.
fn objects(round: usize) -> Vec<Value> {
    let (data, image) = (json!({"round": format!("r{round}")}), format!("web:{round}"));
    let name = |stem: &str| format!("{stem}-{round}");
    let objects = [
        config_map("settings", &data),
        config_map(&name("flags"), &data),
        secret("token", &data),
        secret(&name("key"), &data),
        service("front"),
        service(&name("back")),
        deployment("web", &image),
        deployment(&name("worker"), &image),
    ];
    let labelled = |object: &Value| {
        let labels = json!({"part": object["metadata"]["name"], "round": format!("r{round}")});
        merged(object, &json!({"metadata": {"labels": labels}}))
    };
    objects.iter().map(labelled).collect()
}

#[derive(Clone, Copy, Debug)]
struct Point {
    victim: Victim,
    /// The kill follows this many of the deploy's changes, and the pause.
    after: usize,
    pause: Duration,
}

/// Every count of changes is among them, and each victim has half.
fn points() -> Vec<Point> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut victims = [Victim::Tool, Victim::Run].repeat(ALL_KILLS / 2);
    random.shuffle(&mut victims);
    let points = victims.into_iter().zip((1..CHANGES).cycle());
    let pause = |random: &mut fastrand::Rng| Duration::from_millis(random.u64(..20));
    points.map(|(victim, after)| Point { victim, after, pause: pause(&mut random) }).collect()
}

/// The whole test, on a stack that is declared and empty. It makes at least `kills` kills, and goes
/// on until both victims have been killed and a quarter of that many kills left a deploy half done.
pub fn assert_converges_after_kills(stage: &Stage, tool: &impl Deployer, kills: usize) {
    let _kubelet = stage.world.cluster.kubelet(&stage.name);
    tool.write(&objects(0));
    run(stage, &[], &tool.command()).ok();

    let (mut round, mut halfway) = (0, 0);
    let mut victims = Vec::new();
    for mut point in points() {
        loop {
            round += 1;
            let before = live(stage);
            tool.write(&objects(round));
            let (landed, killed) = deploy_and_kill(stage, tool, round, point);
            let left = live(stage);
            let is_halfway = left != before && left != wanted(round);
            println!("round {round}: {point:?}, landed: {landed}, halfway: {is_halfway}");

            let repaired = run(stage, &["--repair"], &tool.command());
            let story = format!("{point:?} in round {round}:\n{killed}\nand then {repaired}");
            assert!(repaired.succeeded(), "{story}");
            assert_eq!(live(stage), wanted(round), "{story}");
            tool.assert_settled();
            stage.await_condition("StateCurrent", "Acknowledged");
            if landed {
                halfway += usize::from(is_halfway);
                break;
            }
            // The tool was quicker than the kill, which therefore does not count.
            assert!(round < 2 * ALL_KILLS, "too few kills found the tool running");
            point = Point { after: point.after.div_ceil(2), pause: Duration::ZERO, ..point };
        }
        victims.push(point.victim);
        let has_both = victims.contains(&Victim::Tool) && victims.contains(&Victim::Run);
        if victims.len() >= kills && has_both && halfway >= kills.div_ceil(4) {
            break;
        }
    }
    assert!(halfway >= kills.div_ceil(4), "only {halfway} kills left the deploy half done");
}

/// Says whether the kill cut the tool short, and what the run printed.
fn deploy_and_kill(
    stage: &Stage,
    tool: &impl Deployer,
    round: usize,
    point: Point,
) -> (bool, String) {
    let changes = watch(stage, round);
    let mut running = Running::start(stage, &[], &tool.command());
    let mut seen = HashSet::new();
    while seen.len() < point.after && !running.has_ended() {
        seen.extend(changes.recv_timeout(Duration::from_millis(200)));
    }
    thread::sleep(point.pause);
    let was_running = running.signal(point.victim, "KILL");
    let (status, output) = running.wait();
    assert!(was_running || status.success(), "round {round} failed by itself:\n{output}");
    (!status.success(), output)
}

fn collection(stage: &Stage, (root, plural): (&str, &str)) -> String {
    format!("/{root}/namespaces/{}/{plural}?labelSelector=part", stage.name)
}

/// The `part` of each object as the deploy of `round` writes or deletes it.
fn watch(stage: &Stage, round: usize) -> Receiver<String> {
    let (sender, changes) = mpsc::channel();
    for kind in KINDS {
        let (admin, path) = (stage.world.cluster.admin().api(), collection(stage, kind));
        let version = admin.get(&path).ok()["metadata"]["resourceVersion"].take();
        let events = admin.watch(&format!("{path}&resourceVersion={}", text(&version))).unwrap();
        let sender = sender.clone();
        thread::spawn(move || {
            let mut events = events.map_while(Result::ok).filter(|event| {
                let labels = &event["object"]["metadata"]["labels"];
                event["type"] == "DELETED" || labels["round"] == format!("r{round}")
            });
            events.try_for_each(|event| {
                sender.send(event["object"]["metadata"]["labels"]["part"].to_string())
            })
        });
    }
    changes
}

/// What tells one round's object from another's.
fn summary(object: &Value) -> String {
    let labels = &object["metadata"]["labels"];
    let image = object["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
    format!("{} {} {}", text(&labels["part"]), text(&labels["round"]), image.unwrap_or_default())
}

fn wanted(round: usize) -> Vec<String> {
    let mut all: Vec<_> = objects(round).iter().map(summary).collect();
    all.sort();
    all
}

/// A duplicate or an orphan is a line too many. What is being deleted does not count.
fn live(stage: &Stage) -> Vec<String> {
    let lists =
        KINDS.map(|kind| stage.world.cluster.admin().api().get(&collection(stage, kind)).ok());
    let all = lists.iter().flat_map(|list| items(&list["items"]));
    let all = all.filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    let mut all: Vec<_> = all.map(summary).collect();
    all.sort();
    all
}
