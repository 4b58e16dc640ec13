//! What a real tool cannot be made to do on cue.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::object::ObjectRef;
use crate::tools::Tool as _;
use crate::tools::driver::{Command, DriverError, Output, Repair, Shell, StateExport};
use crate::tools::state::{Lag, LagKind};
use crate::tools::terraform::document::Document;
use crate::tools::terraform::{Terraform, read};

/// A Terraform whose `state pull` takes no variables. It answers that with its state, fails all
/// else, and notes each command.
struct Backend {
    state: String,
    asked: RefCell<Vec<String>>,
}

impl Shell for Backend {
    fn ensure_uninterrupted(&self) -> Result<(), DriverError> {
        Ok(())
    }

    fn output(&self, command: &Command) -> Result<Output, DriverError> {
        if command.args[0] == "version" {
            let stdout = br#"{"terraform_version": "1.14.9"}"#.to_vec();
            return Ok(Output { succeeded: true, stdout, stderr: String::new() });
        }
        let words = [&command.program].into_iter().chain(&command.args);
        let words: Vec<_> = words.map(|word| word.to_str().unwrap()).collect();
        self.asked.borrow_mut().push(words.join(" "));
        let succeeded = command.args.iter().any(|arg| arg == "pull");
        Ok(Output { succeeded, stdout: self.state.clone().into(), stderr: "no".to_owned() })
    }

    fn patch_secret(
        &self,
        secret: &ObjectRef,
        _: &dyn Fn(&serde_json::Value) -> Option<serde_json::Value>,
    ) -> Result<(), DriverError> {
        panic!("{secret} was patched")
    }
}

fn state(lineage: &str, serial: u64) -> String {
    let instance = json!({"attributes": {"metadata": [{"namespace": "shop", "name": "web"}]}});
    let resource = json!({"mode": "managed", "type": "kubernetes_service_v1", "name": "web", "instances": [instance]});
    json!({"version": 4, "lineage": lineage, "serial": serial, "resources": [resource]}).to_string()
}

/// The error from a repair of serial 7, and the commands that it ran.
fn repair(root: &Path, now: String, earlier: Option<String>) -> (String, Vec<String>) {
    let snapshot = |text: String| StateExport { state: read(&text).unwrap(), text };
    let (current, earlier) = (snapshot(state("a", 7)), earlier.map(snapshot));
    let object = current.state.resources[0].id.clone();
    let (kind, changes) = (LagKind::Behind, Vec::new());
    let lags = [Lag {
        kind,
        object,
        resource: Some(0),
        live: None,
        changes,
        is_opaque: false,
        undone: None,
    }];
    let command =
        Command { program: "terraform".into(), dir: Some(root.into()), ..Command::default() };
    let driver = Terraform
        .driver(&command.with(["apply", "-var", "key=example-password"]))
        .unwrap()
        .unwrap();
    let backend = Backend { state: now, asked: RefCell::default() };
    let repair = Repair { current: &current, lags: &lags, earlier: earlier.as_ref() };
    (driver.repair(&backend, &repair).unwrap_err().to_string(), backend.asked.take())
}

#[test]
fn nothing_is_written_unless_the_state_is_the_latest_of_its_lineage() {
    let root = tempfile::tempdir().unwrap();
    let assert_stops = |now, earlier, cause: &str| {
        let (error, asked) = repair(root.path(), now, earlier);
        assert!(error.contains(cause), "{error}");
        assert!(asked.iter().all(|line| line == "terraform state pull -no-color"), "{asked:?}");
    };
    assert_stops(state("a", 8), None, "from serial 7 to 8");
    assert_stops(state("b", 7), None, "has moved");
    assert_stops(state("a", 7), Some(state("b", 6)), "another lineage");
    let forked = state("a", 9).replace(r#""name":"web""#, r#""name":"api""#);
    fs::write(root.path().join("errored.tfstate"), forked).unwrap();
    assert_stops(state("a", 7), None, "terraform state push errored.tfstate");
}

#[test]
fn a_command_that_fails_is_named_without_its_variables() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("errored.tfstate"), state("a", 3)).unwrap();
    let (error, asked) = repair(root.path(), state("a", 7), None);
    assert_eq!(error, "failed to run `terraform apply -refresh-only -auto-approve`: no");
    assert!(asked[1].contains("key=example-password"), "{asked:?}");
}

#[test]
fn a_state_that_is_written_again_differs_in_its_serial_alone() {
    let huge = "123456789012345678901234567890.000000000000000001";
    let text = |serial| {
        state("a", serial).replace(r#""attributes":{"#, &format!(r#""new":{huge},"attributes":{{"#))
    };
    let written = Document::parse(text(7).as_bytes()).unwrap().successor().unwrap();
    let written = String::from_utf8(written).unwrap();
    assert!(written.contains(huge), "{written}");
    let [written, expected] =
        [written, text(8)].map(|text| serde_json::from_str::<Value>(&text).unwrap());
    assert_eq!(written, expected);
}
