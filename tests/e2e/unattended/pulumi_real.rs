//! Real Pulumi under `run --repair`. These are in the full tier.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};
use testbed::{Outcome, wait_for};

use super::kills::{ALL_KILLS, Deployer, assert_converges_after_kills};
use super::{Running, Victim, run};
use crate::lag::pulumi_steps::{assert_findings, container, get};
use crate::objects::merged;
use crate::steps::{assert_mentions, items, text};
use crate::tools::drivers::{Pulumi, fixture};
use crate::world::{Stage, World};

/// A stack, and the Pulumi stack that deploys it. Pods get ready only during [`Self::deploy`], so
/// any other run waits for its rollout until it is stopped.
pub struct Shop<'a> {
    pub stage: &'a Stage<'a>,
    pub pulumi: Pulumi<'a>,
}

pub fn stack(name: &str, overrides: &Value) -> Stage<'static> {
    World::shared().stack(name, &merged(&json!({"tool": "pulumi"}), overrides))
}

pub fn web(changes: &Value) -> Value {
    let web = json!({"image": "web:1", "greeting": "hello", "token": "example-token"});
    json!({"web": merged(&web, changes)})
}

impl<'a> Shop<'a> {
    pub fn new(stage: &'a Stage<'a>) -> Self {
        Self { stage, pulumi: Pulumi::init(stage) }
    }

    pub fn up(&self) -> Command {
        let args = ["up", "--yes", "--skip-preview", "-s", &self.stage.name];
        self.pulumi.command(&self.stage.world.deployer, &args)
    }

    pub fn attempt(&self, flags: &[&str], want: &Value) -> Outcome {
        self.pulumi.write(want);
        let outcome = run(self.stage, flags, &self.up());
        assert!(!outcome.to_string().contains("example-token"), "a secret was printed: {outcome}");
        outcome
    }

    /// Returns all that was printed.
    #[track_caller]
    pub fn deploy(&self, flags: &[&str], want: &Value) -> String {
        let _kubelet = self.stage.world.cluster.kubelet(&self.stage.name);
        let outcome = self.attempt(flags, want);
        outcome.ok() + &outcome.stderr
    }

    /// Starts a run, and returns it once `has_landed`.
    #[track_caller]
    pub fn start(&self, flags: &[&str], want: &Value, has_landed: impl Fn() -> bool) -> Running {
        self.pulumi.write(want);
        let mut running = Running::start(self.stage, flags, &self.up());
        let landed = wait_for("Pulumi's write to land", Duration::from_mins(5), || {
            assert!(!running.has_ended(), "the run ended early:\n{}", running.output());
            // Each look starts kubectl, which would starve Pulumi on a small machine.
            thread::sleep(Duration::from_secs(1));
            Ok(has_landed().then_some(()))
        });
        landed.unwrap();
        running
    }

    #[track_caller]
    pub fn assert_nothing_to_do_for(&self, want: &Value) {
        self.pulumi.write(want);
        self.assert_settled();
    }

    pub fn container(&self) -> Value {
        container(&get(self.stage, "Deployment/web")).clone()
    }

    /// The names of the namespace's objects of a kind, but for those that Kubernetes puts there.
    pub fn names(&self, kind: &str) -> Vec<String> {
        let all = get(self.stage, kind);
        let names = all["items"].as_array().into_iter().flatten();
        let names = names.map(|own| text(&own["metadata"]["name"]).to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect()
    }

    /// A file for another provider's resource to note its creates in, and the program's key for it.
    pub fn ticket(&self, seconds: u32) -> (PathBuf, Value) {
        let file = self.stage.world.cluster.scratch_dir().unwrap().join("tickets");
        (file.clone(), json!({"ticket": {"file": file, "seconds": seconds}}))
    }
}

impl Deployer for Shop<'_> {
    /// Pulumi names what comes and goes, and `settings`, so that both kinds of replacement occur.
    fn write(&self, objects: &[Value]) {
        let adapt = |object: &Value| {
            let name = text(&object["metadata"]["name"]);
            let name = (name != "settings" && !name.contains('-')).then_some(name);
            // No Pod is behind these Services, and no Job ends by itself.
            let skips = matches!(text(&object["kind"]), "Service" | "Job")
                .then(|| json!({"pulumi.com/skipAwait": "true"}));
            merged(object, &json!({"metadata": {"name": name, "annotations": skips}}))
        };
        self.pulumi.write(&json!({"objects": objects.iter().map(adapt).collect::<Value>()}));
    }

    fn command(&self) -> Command {
        self.up()
    }

    #[track_caller]
    fn assert_settled(&self) {
        let preview = self.pulumi.run(&["preview", "--expect-no-changes", "--diff"]).ok();
        assert!(!preview.contains("pending operation"), "{preview}");
    }
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn one_repair_converges_after_each_of_twenty_kills() {
    let stage = stack("pulumi-kills", &json!({}));
    assert_converges_after_kills(&stage, &Shop::new(&stage), ALL_KILLS);
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn an_interrupted_update_needs_no_person() {
    let stage = stack("pulumi-run-update", &json!({}));
    let (shop, program) = (Shop::new(&stage), web(&json!({})));
    shop.deploy(&[], &program);
    let before = shop.container();
    let has_landed = || shop.container() != before;

    let mut running = shop.start(&["--repair"], &web(&json!({"image": "web:2"})), has_landed);
    assert!(running.signal(Victim::Run, "INT"));
    let (status, output) = running.wait();
    assert!(!status.success() && output.contains("Deployment::web"), "{output}");
    shop.deploy(&[], &program);
    assert_eq!(shop.container(), before);

    shop.start(&[], &web(&json!({"env": {"DEBUG": "1"}})), has_landed).lose_the_machine();
    assert_mentions(&shop.deploy(&["--repair"], &program), &["Lifted the lock"]);
    assert_eq!(shop.container(), before);
    assert!(!shop.pulumi.export(&[]).contains("example-token"));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_killed_first_deploy_leaves_one_object() {
    let stage = stack("pulumi-run-create", &json!({}));
    let (shop, program) = (Shop::new(&stage), json!({"worker": "worker:1"}));
    let output =
        shop.start(&[], &program, || !shop.names("Deployments").is_empty()).kill(Victim::Tool);
    assert_mentions(&output, &["Lifted the lock", "orphan"]);
    let created = shop.names("Deployments");

    // From another directory, as the command says.
    let inside = shop.up();
    let mut outside = shop.up();
    outside
        .arg("-C")
        .arg(inside.get_current_dir().unwrap())
        .current_dir(stage.world.cluster.scratch_dir().unwrap());
    run(&stage, &["--repair"], &outside).ok();

    assert_eq!(shop.names("Deployments"), created);
    shop.assert_settled();
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn ghosts_stop_a_run_and_go_with_their_component_under_repair() {
    let stage = stack("pulumi-run-ghosts", &json!({}));
    let (shop, program) = (Shop::new(&stage), json!({"chart": fixture("chart")}));
    shop.deploy(&[], &program);
    for kind in ["ConfigMap", "Secret", "ServiceAccount", "Service", "Deployment"] {
        stage.kubectl(&stage.world.deployer, &["delete", kind, "cache"]).ok();
    }
    assert_eq!(shop.attempt(&[], &program).code, Some(2));

    let output = shop.deploy(&["--repair"], &program);

    assert_mentions(&output, &["Chart::cache, now empty"]);
    assert_eq!(shop.names("Deployments"), ["cache"]);
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_break_glass_fix_is_undone_only_on_request_and_with_no_conflict() {
    let grant = json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}});
    let stage = stack("pulumi-run-break-glass", &grant);
    let (shop, program) = (Shop::new(&stage), web(&json!({})));
    shop.deploy(&[], &program);
    let before = get(&stage, "Deployment/web");
    let scale = "scale Deployment/web --replicas=3";
    assert_mentions(&stage.by_hand(scale).refused(), &["driftgate unlock"]);
    stage.by_hand("delete Deployment/web").refused();

    let unlock = ["unlock", "--stack", &stage.name, "--for", "30m", "--reason", "load"];
    stage.world.gate.cli(&stage.world.alice, &unlock).ok();
    for line in [scale, "label Deployment/web team=night", "set env Deployment/web DEBUG=1"] {
        stage.by_hand(line).ok();
    }
    let state = shop.pulumi.export(&[]);
    let stopped = shop.attempt(&["--repair"], &program);
    assert_eq!(stopped.code, Some(2), "{stopped}");
    assert_mentions(&stopped.to_string(), &["drifted", "--revert-break-glass"]);
    assert_eq!(get(&stage, "Deployment/web")["spec"]["replicas"], 3);
    assert_eq!(shop.pulumi.export(&[]), state);

    shop.deploy(&["--repair", "--revert-break-glass"], &program);

    let after = get(&stage, "Deployment/web");
    assert_eq!((&after["spec"], after["metadata"].get("labels")), (&before["spec"], None));
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn both_kinds_of_replacement_show_as_one_deploy() {
    let stage = stack("pulumi-run-config", &json!({}));
    let shop = Shop::new(&stage);
    let program = |word: &str| {
        merged(&web(&json!({"greeting": word})), &json!({"flags": {"data": {"word": word}}}))
    };
    shop.deploy(&[], &program("hello"));
    let first = stage.committed().len();

    shop.deploy(&[], &program("hi"));

    let entries = stage.committed().split_off(first);
    let count = |operation| entries.iter().filter(|entry| entry["operation"] == operation).count();
    assert_eq!([count("create"), count("update"), count("delete")], [2, 1, 2], "{entries:#?}");
    assert!(entries.iter().all(|entry| entry["deploy"] == 2), "{entries:#?}");
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn another_providers_pending_operation_is_never_erased() {
    let stage = stack("pulumi-run-pending", &json!({"rollback": {}}));
    let shop = Shop::new(&stage);
    let (file, ticket) = shop.ticket(600);
    let program = merged(&ticket, &json!({"worker": "worker:1"}));
    let has_landed = || fs::exists(&file).unwrap() && !shop.names("Deployments").is_empty();
    shop.start(&[], &program, has_landed).kill(Victim::Tool);
    let state = shop.pulumi.export(&[]);
    let operations =
        &serde_json::from_str::<Value>(&state).unwrap()["deployment"]["pending_operations"];
    assert_eq!(items(operations).len(), 2);

    let stopped = shop.attempt(&["--repair"], &program);

    assert_eq!(stopped.code, Some(2), "{stopped}");
    assert_mentions(&stopped.to_string(), &["Resource::ticket", "pulumi refresh"]);
    assert_eq!(shop.pulumi.export(&[]), state);
    assert_findings(
        &stage,
        &state,
        &[&format!("orphan Deployment/{}", shop.names("Deployments")[0])],
    );
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_create_that_is_cancelled_just_before_a_kill_leaves_one_object() {
    let stage = stack("pulumi-cut-off", &json!({}));
    let (shop, program) = (Shop::new(&stage), json!({"worker": "worker:1"}));
    shop.start(&[], &program, || !shop.names("Deployments").is_empty()).lose_the_machine();
    let created = shop.names("Deployments");

    // Too brief a moment to aim at, so this leaves what a cancelled request does: no trace.
    let file = shop.pulumi.checkpoint();
    let mut checkpoint: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert!(checkpoint["checkpoint"]["latest"]["pending_operations"].take().is_array());
    fs::write(&file, checkpoint.to_string()).unwrap();

    assert_mentions(&shop.deploy(&["--repair"], &program), &["orphan"]);
    assert_eq!(shop.names("Deployments"), created);
    shop.assert_settled();
}

#[test]
#[ignore = "full tier: needs Pulumi on PATH"]
fn a_kill_in_the_middle_of_saving_a_checkpoint_needs_no_person() {
    let stage = stack("pulumi-sidecar", &json!({}));
    let shop = Shop::new(&stage);
    shop.deploy(&[], &web(&json!({})));
    let new = web(&json!({"image": "web:2"}));
    shop.start(&[], &new, || shop.container()["image"] == "web:2").lose_the_machine();

    // Too brief a moment to aim a kill at, so this leaves what such a kill does.
    fs::write(shop.pulumi.checkpoint().with_added_extension("attrs"), "").unwrap();
    assert_mentions(&shop.pulumi.run(&["stack", "export"]).fails(), &["checkpoint: EOF"]);

    assert_mentions(&shop.deploy(&["--repair"], &web(&json!({}))), &["Lifted the lock"]);
    assert_eq!(shop.container()["image"], "web:1");
    shop.assert_settled();
}
