//! The driver against a scripted Pulumi.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::{lag, parse, read, recording, resource};
use crate::object::ObjectRef;
use crate::tools::Tool as _;
use crate::tools::driver::{Command, Driver, DriverError, Output, Repair, Shell, StateExport};
use crate::tools::pulumi::Pulumi;
use crate::tools::state::{Lag, LagKind};

const FLAGS: &str = " --non-interactive --color=never";
pub const FILE: (&str, &str) = ("whoami", r#"{"user": "ci", "url": "file:///state"}"#);
pub const CLOUD: (&str, &str) = ("whoami", r#"{"user": "ci", "url": "https://app.pulumi.com/ci"}"#);

/// Answers each command that holds the first text with the second, and any other with nothing.
pub struct Script<'a> {
    answers: Vec<(&'a str, &'a str)>,
    ran: RefCell<Vec<(String, Command)>>,
}

impl<'a> Script<'a> {
    pub fn new(answers: &[(&'a str, &'a str)]) -> Self {
        Self { answers: answers.to_vec(), ran: RefCell::default() }
    }

    pub fn lines(&self) -> Vec<String> {
        self.ran.borrow().iter().map(|(line, _)| line.clone()).collect()
    }

    pub fn imported(&self) -> Option<Value> {
        let ran = self.ran.borrow();
        let (_, import) = ran.iter().find(|(line, _)| line.starts_with("stack import"))?;
        Some(serde_json::from_slice(&import.input).unwrap())
    }
}

impl Shell for Script<'_> {
    fn ensure_uninterrupted(&self) -> Result<(), DriverError> {
        Ok(())
    }

    fn output(&self, command: &Command) -> Result<Output, DriverError> {
        let line = command.args.join(" ".as_ref()).into_string().unwrap();
        assert!(line.contains(FLAGS), "{line} may ask a question");
        let answer = self.answers.iter().find(|(part, _)| line.contains(part));
        let answer = answer.map_or("", |(_, answer)| answer);
        self.ran.borrow_mut().push((line.replace(FLAGS, ""), command.clone()));
        let succeeded = !answer.starts_with("error:");
        let (stdout, stderr) = if succeeded { (answer, "") } else { ("", answer) };
        Ok(Output { succeeded, stdout: stdout.into(), stderr: stderr.into() })
    }

    fn patch_secret(
        &self,
        secret: &ObjectRef,
        _: &dyn Fn(&Value) -> Option<Value>,
    ) -> Result<(), DriverError> {
        panic!("{secret} was patched")
    }
}

pub fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    // Whoever runs the tests may have a backend of their own.
    let env = vec![("PULUMI_BACKEND_URL".into(), "".into())];
    Command { program: words.next().unwrap().into(), env, ..Command::default() }.with(words)
}

pub fn pulumi(line: &str) -> Box<dyn Driver> {
    Pulumi.driver(&command(line)).unwrap().unwrap()
}

/// As a survey leaves it, with the provider `east` in another cluster.
pub fn snapshot(export: &Value) -> StateExport {
    let text = export.to_string();
    let mut state = read(&text).unwrap();
    for own in &mut state.resources {
        own.is_checked = own.provider.name != "east" && !own.id.name.is_empty();
    }
    StateExport { text, state }
}

pub fn repair(
    script: &Script<'_>,
    current: &StateExport,
    lags: &[Lag],
    earlier: Option<&StateExport>,
) -> Result<Vec<String>, DriverError> {
    pulumi("pulumi up --config-file ci.yaml").repair(script, &Repair { current, lags, earlier })
}

#[test]
fn the_stack_and_directory_are_carried_over_however_they_are_spelt() {
    for (line, wanted) in [
        ("pulumi up --yes", ""),
        ("/opt/bin/pulumi up --stack acme/shop/prod", " --stack=acme/shop/prod"),
        ("pulumi --cwd infra up --stack=prod", " --cwd=infra --stack=prod"),
        ("pulumi -Cinfra up -s=prod", " --cwd=infra --stack=prod"),
        ("pulumi up -yfs prod -C infra", " --cwd=infra --stack=prod"),
        ("pulumi up -s dev -ysprod", " --stack=prod"),
        ("pulumi up -m -sales --message --stack -r=false -- -s no", ""),
        ("pulumi up -mships -c aws:region=us -s", ""),
        ("pulumi destroy --disable-integrity-checking", " --disable-integrity-checking"),
    ] {
        let script = Script::new(&[]);
        pulumi(line).state(&script).unwrap();
        assert_eq!(script.lines(), [format!("stack export --show-secrets{wanted}")], "{line}");
    }
    for wrapper in ["make pulumi", "./pulumi.sh up", "pulumi/deploy"] {
        assert!(Pulumi.driver(&command(wrapper)).unwrap().is_none(), "{wrapper}");
    }
}

#[test]
fn options_in_the_environment_choose_the_stack_and_reach_no_other_command() {
    let env = [("SHOW_SECRETS", "true"), ("FILE", "out.json"), ("STACK", "prod"), ("CWD", "infra")];
    let env = env.map(|(flag, value)| (format!("PULUMI_OPTION_{flag}").into(), value.into()));
    let up = Pulumi.driver(&Command { env: env.into(), ..command("pulumi up") }).unwrap().unwrap();

    let script = Script::new(&[]);

    up.backup(&script, &snapshot(&parse(&recording("in-step")))).unwrap();

    assert_eq!(script.lines(), ["stack export --cwd=infra --stack=prod"]);
    let (_, export) = &script.ran.borrow()[0];
    for name in ["PULUMI_OPTION_SHOW_SECRETS", "PULUMI_OPTION_FILE"] {
        assert!(export.unset.contains(&name.into()), "{name} is inherited");
        assert!(export.env.iter().all(|(own, _)| own != name), "{name} is set");
    }
}

#[test]
fn an_export_that_shows_secrets_is_no_backup() {
    let current = snapshot(&parse(&recording("in-step")));
    let backup = |name| {
        let export = recording(name);
        pulumi("pulumi up").backup(&Script::new(&[("export", &export)]), &current)
    };
    assert_eq!(backup("all-kinds").unwrap(), recording("all-kinds").as_bytes());
    assert!(backup("all-kinds-plaintext").unwrap_err().to_string().contains("in plain text"));
}

#[test]
fn an_export_is_its_own_backup_only_if_it_holds_no_secret() {
    let (shown, encrypted) = (recording("all-kinds-plaintext"), recording("all-kinds"));
    let harmless = json!({"version": 3, "deployment": {}}).to_string();
    for (printed, kept, starts) in [(&harmless, &harmless, 1), (&shown, &encrypted, 2)] {
        let script = Script::new(&[("--show-secrets", printed), ("export", &encrypted)]);
        let up = pulumi("pulumi up");
        let text = String::from_utf8(up.state(&script).unwrap().unwrap()).unwrap();
        let current = crate::tools::read_export(text, crate::api::ToolName::Pulumi).unwrap();

        assert_eq!(up.backup(&script, &current).unwrap(), kept.as_bytes());
        assert_eq!(script.lines().len(), starts);
    }
}

#[test]
fn a_stack_may_be_missing_only_once_the_command_has_removed_it() {
    let export = recording("in-step");
    for (line, was_there, is_removed) in [
        ("pulumi destroy --yes --remove -s prod", true, true),
        ("pulumi -C . down --remove=true", true, true),
        ("pulumi stack rm prod", true, true),
        ("pulumi destroy --remove -s prdo", false, false),
        ("pulumi destroy --remove=false", true, false),
        ("pulumi up -m --remove", true, false),
    ] {
        for error in ["error: no stack named 'prod' found", "error: no stack selected; please use"]
        {
            let (pulumi, gone) = (pulumi(line), Script::new(&[FILE, ("stack", error)]));
            if was_there {
                pulumi.state(&Script::new(&[("export", &export)])).unwrap();
            }
            assert_eq!(pulumi.state(&gone).ok(), is_removed.then_some(None), "{line}");
            assert_eq!(pulumi.locks(&gone, None).ok(), is_removed.then(Vec::new), "{line}");
        }
    }
}

#[test]
fn pulumi_clouds_history_names_a_restored_object() {
    let update = |version, kind, result| json!({"version": version, "kind": kind, "startTime": "2026-03-01T09:00:00.000Z", "result": result});
    let history = json!([
        update(10, "import", "succeeded"),
        update(9, "refresh", "succeeded"),
        update(8, "update", "failed"),
        update(7, "update", "succeeded"),
    ]);
    let history = history.to_string();
    let (earlier, mut export) = (recording("in-step"), parse(&recording("in-step")));
    super::resources(&mut export).retain(|own| own["outputs"]["kind"] != "Secret");
    let script = Script::new(&[CLOUD, ("history", &history), ("--version=7", &earlier)]);

    let mut current = snapshot(&export);
    pulumi("pulumi up").name_orphans(&script, &mut current, None).unwrap();

    assert_eq!(current.state.resources.last().unwrap().id.kind, "Secret");
}

#[test]
fn pending_operations_that_came_to_nothing_are_dropped() {
    let mut deleting = parse(&recording("in-step"));
    let operation = json!({"type": "deleting", "resource": resource(&mut deleting, "web")});
    deleting["deployment"]["pending_operations"] = json!([operation]);
    let mut provider = parse(&recording("in-step"));
    let operation =
        json!({"type": "updating", "resource": resource(&mut provider, "default_4_32_0")});
    provider["deployment"]["pending_operations"] = json!([operation]);
    for mut export in
        [provider, parse(&recording("killed-create")), parse(&recording("killed-update")), deleting]
    {
        let current = snapshot(&export);
        let script = Script::new(&[("export", &current.text)]);

        let lines = repair(&script, &current, &[], None).unwrap();

        assert!(lines.len() == 1 && lines[0].starts_with("dropped the pending"), "{lines:?}");
        export["deployment"].as_object_mut().unwrap().remove("pending_operations");
        assert_eq!(
            script.imported().unwrap()["deployment"]["resources"],
            export["deployment"]["resources"]
        );
    }
    let (script, clean) = (Script::new(&[]), snapshot(&parse(&recording("in-step"))));
    assert_eq!(repair(&script, &clean, &[], None).unwrap(), [""; 0]);
    assert_eq!(script.lines(), [""; 0]);
}

#[test]
fn a_pending_operation_that_this_cluster_cannot_settle_stops_the_import() {
    let bucket = "urn:pulumi:prod::shop::aws:s3/bucket:Bucket::logs";
    let elsewhere = "urn:pulumi:prod::shop::pulumi:providers:kubernetes::east::1";
    for patch in [
        json!({"urn": bucket, "type": "aws:s3/bucket:Bucket"}),
        json!({"type": "kubernetes:helm.sh/v3:Release"}),
        json!({"provider": elsewhere}),
        json!({"inputs": {"metadata": {"name": null, "generateName": "worker-"}}}),
    ] {
        let mut export = parse(&recording("killed-create"));
        let pending = &mut export["deployment"]["pending_operations"][0]["resource"];
        json_patch::merge(pending, &patch);
        let urn = pending["urn"].as_str().unwrap().to_owned();
        let (current, script) = (snapshot(&export), Script::new(&[]));

        assert_eq!(repair(&script, &current, &[], None).unwrap(), [""; 0]);
        let lags = [lag(&current.state, "db", LagKind::Ghost, None)];
        let error = repair(&script, &current, &lags, None).unwrap_err().to_string();

        assert!(error.contains(&format!("creating {urn}")), "{error}");
        assert_eq!(script.lines(), [""; 0]);
    }
}

#[test]
fn a_state_that_has_moved_is_not_overwritten() {
    let (current, moved) = (snapshot(&parse(&recording("in-step"))), recording("killed-create"));
    let script = Script::new(&[("export", &moved)]);
    let lags = [lag(&current.state, "db", LagKind::Ghost, None)];
    let error = repair(&script, &current, &lags, None).unwrap_err().to_string();
    assert!(error.contains("has changed since it was read"), "{error}");
    assert_eq!(script.imported(), None);
}

#[test]
fn a_restored_object_that_nothing_names_stops_everything() {
    let current = snapshot(&parse(&recording("in-step")));
    let script = Script::new(&[("export", &current.text)]);
    let ghost = lag(&current.state, "db", LagKind::Ghost, None);
    let orphan = Lag { kind: LagKind::Orphan, resource: None, ..ghost.clone() };

    let error = repair(&script, &current, &[ghost, orphan], None).unwrap_err().to_string();

    assert!(error.contains("--earlier-state") && script.imported().is_none(), "{error}");
}

#[test]
fn a_restored_object_is_named_by_the_preview() {
    let (mut export, live) =
        (parse(&recording("killed-create")), parse(&recording("killed-create-live")));
    let mut planned = export["deployment"]["pending_operations"].take()[0]["resource"].take();
    planned["inputs"]["metadata"]["name"] = "worker-00000000".into();
    planned["inputs"]["spec"]["template"] = "[secret]".into();
    let current = snapshot(&export);
    let orphan = [Lag {
        resource: None,
        live: Some(live),
        ..lag(&current.state, "web", LagKind::Orphan, None)
    }];
    let attempt = |planned: &Value| {
        let preview = json!({"steps": [{"op": "create", "newState": planned}]}).to_string();
        let script = Script::new(&[("export", &current.text), ("preview", &preview)]);
        assert_eq!(repair(&script, &current, &orphan, None).is_ok(), script.imported().is_some());
        script.imported()
    };

    let worker = resource(&mut attempt(&planned).unwrap(), "worker").take();

    assert_eq!(worker["id"], "shop/worker-34c3bdf5");
    assert_eq!(worker["inputs"]["metadata"]["name"], "worker-34c3bdf5");
    assert!(
        worker.to_string().contains("image")
            && worker["outputs"]["spec"]["template"]["plaintext"].is_string()
    );
    for other in [
        json!({"urn": "urn:pulumi:prod::shop::kubernetes:apps/v1:Deployment::work"}),
        json!({"inputs": {"kind": "StatefulSet"}}),
        json!({"inputs": {"metadata": {"namespace": "other"}}}),
        json!({"inputs": {"metadata": {"annotations": null}}}),
    ] {
        let mut planned = planned.clone();
        json_patch::merge(&mut planned, &other);
        assert_eq!(attempt(&planned), None, "{other}");
    }
}

#[test]
fn only_empty_sidecars_are_deleted_and_only_when_pulumi_fails_on_one() {
    let files = [
        ("shop/prod.json", ""),
        ("shop/prod.json.attrs", ""),
        ("shop/dev.json.attrs", "{}"),
        ("older.json.gz.attrs", ""),
    ];
    let torn = "error: failed to load checkpoint: EOF";
    for (url, error, is_mended) in [
        ("file://ROOT/infra/state", torn, true),
        ("file://./state?no_tmp_dir=true", torn, true),
        ("file://./state", "error: no stack named 'prod' found", false),
        ("s3://state", torn, false),
    ] {
        let root = tempfile::tempdir().unwrap();
        let stacks = root.path().join("infra/state/.pulumi/stacks");
        std::fs::create_dir_all(stacks.join("shop")).unwrap();
        for (name, text) in files {
            std::fs::write(stacks.join(name), text).unwrap();
        }
        let login = json!({"url": url.replace("ROOT", root.path().to_str().unwrap())}).to_string();
        let script = Script::new(&[("whoami", &login), ("stack export", error)]);
        let up = Command { dir: Some(root.path().into()), ..command("pulumi up --cwd infra") };

        let failure = Pulumi.driver(&up).unwrap().unwrap().state(&script).unwrap_err();

        assert!(failure.to_string().contains(error), "{failure}");
        let left = files.map(|(name, _)| stacks.join(name).exists());
        assert_eq!(left, [true, !is_mended, true, !is_mended], "{url}");
        let exports = script.lines().iter().filter(|line| line.starts_with("stack export")).count();
        assert_eq!(exports, 1 + usize::from(is_mended), "{url}");
    }
}
