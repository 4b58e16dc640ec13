//! The exit codes, JSON fields and metrics of the release, drawn out by a bad day on two stacks.

use serde_json::{Value, json};
use testbed::{ControlPlane, Gate, Identity, Outcome, Patch, Port, eventually};

use super::{Facts, assert_still_offered, binary, ledger};
use crate::objects::merged;
use crate::steps::{level, settings, text};
use crate::tools::drivers::fixture;
use crate::world::{Stage, World};

const CI_VARIABLES: [(&str, &str); 4] = [
    ("GITHUB_SHA", "abc1234"),
    ("GITHUB_SERVER_URL", "https://ci.example"),
    ("GITHUB_REPOSITORY", "shop/infra"),
    ("GITHUB_RUN_ID", "7"),
];

#[test]
fn every_exit_code_json_field_and_metric_is_still_there() {
    let cluster = ControlPlane::start().unwrap();
    let gate = Gate::install(&cluster, binary()).unwrap();
    gate.start_replica(&[]).unwrap();
    let world = World::around(cluster, gate);
    let mut seen = Outputs::default();
    let spec = json!({"breakGlass": {"subjects": [{"kind": "User", "name": "alice"}]}});

    let shop = world.stack("shop", &spec);
    fix_a_release_by_hand(&shop, &mut seen);
    adopt_and_release(&shop, &mut seen);
    let orders = world.stack("orders", &merged(&spec, &json!({"tool": "custom", "rollback": {}})));
    roll_a_deploy_back(&orders, &mut seen);
    audit_two_operators(&orders, &mut seen);

    for stage in [&shop, &orders] {
        stage.log();
        seen.json(stage, &world.alice, "log --all", 0);
        seen.json(stage, &world.alice, "verify", 0);
    }
    seen.add("doctor", &world.driftgate(&["doctor", "-o", "json"]), 0);
    let metrics = world.replica().admin().get("/metrics").ok();
    ledger::record_ledgers(&world, &[&shop, &orders]);
    damage_the_ledger(&shop, &mut seen);

    assert_still_offered("json.txt", &seen.0);
    assert_still_offered("metrics.txt", &metric_facts(text(&metrics)));
}

fn fix_a_release_by_hand(stage: &Stage, seen: &mut Outputs) {
    let World { alice, deployer, .. } = stage.world;
    let mut run = deployer.command(binary());
    run.envs(CI_VARIABLES).args(["run", "--stack", "shop", "--"]);
    run.arg(testbed::Program::Helm.path().unwrap()).args(["install", "shop", "-n", "shop"]);
    Outcome::of(run.arg(fixture("chart")), "").ok();

    seen.json(stage, alice, "unlock --reason outage", 0);
    stage.by_hand("set image deployment/shop web=web:hotfix").ok();
    seen.json(stage, alice, "lock", 0);
    stage.log();
    seen.json(stage, deployer, "status --all", 2);
    seen.json(stage, deployer, "repair --release-fields", 0);
}

fn adopt_and_release(stage: &Stage, seen: &mut Outputs) {
    let deployer = &stage.world.deployer;
    stage.plant(&level("legacy", "1"));
    seen.json(stage, deployer, "adopt ConfigMap/shop/legacy", 0);
    seen.json(stage, deployer, "adopt ConfigMap/shop/legacy ConfigMap/shop/missing", 1);
    seen.json(stage, deployer, "release ConfigMap/shop/legacy", 0);
}

fn roll_a_deploy_back(stage: &Stage, seen: &mut Outputs) {
    let World { alice, deployer, .. } = stage.world;
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {
            "volumeName": "data",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    });
    let end_deploy = |seen: &mut Outputs| {
        stage.log();
        seen.json(stage, deployer, "status --ack --unchecked", 0);
    };
    for object in [&settings("1"), &level("banner", "1"), &ledger::deleted_object(), &claim] {
        stage.deploy(object);
    }
    end_deploy(seen);

    stage.deploy(&settings("2"));
    stage.deploy(&level("banner", "2"));
    stage.destroy(&claim);
    stage.wait_until_gone(&claim);
    end_deploy(seen);
    seen.json(stage, alice, "unlock --reason outage", 0);
    stage.edit(alice, &level("banner", "3")).ok();
    stage.log();
    seen.json(stage, deployer, "rollback --deploy 2 --dry-run", 0);
    seen.json(stage, deployer, "rollback --deploy 2 --yes", 2);
    end_deploy(seen);

    stage.destroy(&ledger::deleted_object());
}

/// Both send the same change, but another webhook stops the first after the gate has allowed it.
fn audit_two_operators(stage: &Stage, seen: &mut Outputs) {
    let World { alice, cluster, .. } = stage.world;
    let scaler = json!({"subjects": [{"kind": "User", "name": "scaler"}]});
    let spec = json!({"tool": "custom", "rollback": {}, "mode": "audit", "allow": [scaler]});
    stage.declare(&spec);
    let (first, second) = (cluster.user("tuner", &[]).unwrap(), stage.operator());

    let unanswered = Port::claim().unwrap();
    let webhook = json!({"metadata": {"name": "down"}, "webhooks": [{
        "name": "down.example.com",
        "clientConfig": {"url": format!("https://{}", unanswered.address)},
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"],
        }],
        "matchConditions": [{"name": "user", "expression": "request.userInfo.username == 'tuner'"}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }]});
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    cluster.admin().api().post(webhooks, &webhook).ok();
    let (change, dry_run) = (settings("tuned"), stage.path(&settings("")) + "?dryRun=All");
    eventually("the other webhook to be called", || {
        (first.api().patch(&dry_run, Patch::Merge, &change).status == 500).then_some(())
    });

    assert_eq!(stage.edit(&first, &change).status, 500);
    stage.edit(&second, &change).ok();
    second.api().delete(&stage.path(&level("banner", ""))).ok();
    stage.log();
    seen.json(stage, alice, "suggest", 0);
}

fn damage_the_ledger(stage: &Stage, seen: &mut Outputs) {
    stage.world.replica().kill();
    let mut head = stage.parts("head").remove(0);
    head["data"]["records"] = "not a record\n".into();
    let path = format!("{}/{}", ledger::CONFIG_MAPS, text(&head["metadata"]["name"]));
    stage.world.gate.account().api().put(&path, &head).ok();
    seen.json(stage, &stage.world.alice, "verify", 1);
}

/// The JSON fields that commands have printed, with their types.
#[derive(Default)]
struct Outputs(Facts);

impl Outputs {
    /// Runs `line` on the stage's stack, and expects this exit code.
    #[track_caller]
    fn json(&mut self, stage: &Stage, who: &Identity, line: &str, code: i32) {
        let args: Vec<_> = line.split(' ').chain(["--stack", &stage.name, "-o", "json"]).collect();
        self.add(args[0], &stage.world.gate.cli(who, &args), code);
    }

    #[track_caller]
    fn add(&mut self, command: &str, outcome: &Outcome, code: i32) {
        assert_eq!(outcome.code, Some(code), "{outcome}");
        let json = serde_json::from_str(&outcome.stdout);
        self.add_fields(command, &json.unwrap_or_else(|error| panic!("{error} from {outcome}")));
    }

    fn add_fields(&mut self, path: &str, value: &Value) {
        self.0.insert(path.to_owned());
        // The two sides of a change are the user's own values.
        if matches!(path.rsplit('.').next(), Some("before" | "after")) {
            return;
        }
        let kind = match value {
            Value::Null => return,
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(items) => {
                for item in items {
                    self.add_fields(&format!("{path}[]"), item);
                }
                "array"
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.add_fields(&format!("{path}.{name}"), field);
                }
                "object"
            }
        };
        self.0.insert(format!("{path} may be {kind}"));
    }
}

/// Each metric with its type, and each series with the names of its labels.
fn metric_facts(metrics: &str) -> Facts {
    let mut facts = Facts::new();
    for line in metrics.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|it| it.split_once(' ')) {
            facts.insert(format!("{name} is a {kind}"));
        } else if !line.starts_with('#') {
            let mut words = line.split([' ', '{', ',']);
            let series = words.next().unwrap();
            let labels = words.filter_map(|word| Some(word.split_once('=')?.0));
            facts.extend(labels.map(|label| format!("{series} has the label {label}")));
            facts.insert(series.to_owned());
        }
    }
    facts
}
