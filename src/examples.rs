//! Objects and writes for unit tests, with the `managedFields` that an API server would give them.

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::api::Identity;
use crate::object::{FieldPath, FieldSet, Key, Manager, Object, diff};
use crate::policy::{Attempt, Route};

pub const DEPLOYER: &str = "system:serviceaccount:ci:deploy";
pub const OPERATOR: &str = "system:serviceaccount:ops:operator";
pub const ALICE: &str = "alice";

pub fn key() -> Key {
    Key::new(b"a key for tests")
}

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        cases: 256,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

/// An object of the namespace `shop` that `manager` has just created with `content`.
pub fn created(kind: &str, name: &str, manager: &str, content: &Value) -> Object {
    let api_version = if kind == "Deployment" { "apps/v1" } else { "v1" };
    let metadata = json!({"name": name, "namespace": "shop", "uid": format!("uid-{name}")});
    let blank = Object::parse_as(api_version, kind, json!({"metadata": metadata})).unwrap();
    edited(&blank, manager, content)
}

pub fn deployment(manager: &str) -> Object {
    let container = json!({"name": "web", "image": "web:1"});
    let spec = json!({"replicas": 1, "template": {"spec": {"containers": [container]}}});
    created("Deployment", "web", manager, &json!({"spec": spec}))
}

/// The object after `manager` has sent a merge patch: it takes each field that it changes.
pub fn edited(old: &Object, manager: &str, patch: &Value) -> Object {
    let mut new = old.clone();
    new.version.0 += 1;
    json_patch::merge(&mut new.content, patch);
    let mut taken = FieldSet::default();
    for change in diff(&old.content, &new.content, &[]) {
        new.managed.0.iter_mut().for_each(|entry| entry.fields.remove(&change.path.0));
        let leaves = change.after.as_ref().map(|after| FieldSet::all_of(after).leaves());
        match leaves {
            Some(leaves) if leaves.is_empty() => taken.insert(&change.path),
            leaves => {
                for leaf in leaves.into_iter().flatten() {
                    taken.insert(&FieldPath([change.path.0.clone(), leaf.0].concat()));
                }
            }
        }
    }
    if !new.managed.iter().any(|entry| entry.name == manager) {
        new.managed.0.push(Manager { name: manager.to_owned(), ..Manager::default() });
    }
    for entry in new.managed.0.iter_mut().filter(|entry| entry.name == manager) {
        entry.fields.add(&taken);
    }
    new.managed.0.retain(|entry| !entry.fields.is_empty());
    new
}

/// The same, as a server-side apply.
pub fn applied(old: &Object, manager: &str, patch: &Value) -> Object {
    let mut new = edited(old, manager, patch);
    new.managed
        .0
        .iter_mut()
        .filter(|entry| entry.name == manager)
        .for_each(|entry| entry.applies = true);
    new
}

pub fn attempt(
    user: &str,
    manager: Option<&str>,
    old: Option<&Object>,
    new: Option<&Object>,
) -> Attempt {
    let identity = Identity { username: user.to_owned(), groups: Vec::new() };
    Attempt::new(identity, manager.map(str::to_owned), Route::Object, old.cloned(), new.cloned())
        .unwrap()
}

pub fn update(user: &str, manager: &str, old: &Object, patch: &Value) -> Attempt {
    attempt(user, Some(manager), Some(old), Some(&edited(old, manager, patch)))
}

/// Asserts that a file which is made from the code has this text. `DRIFTGATE_UPDATE=1` writes it.
#[track_caller]
pub fn assert_is_current(path: &str, text: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("DRIFTGATE_UPDATE").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    let is_current = std::fs::read_to_string(file).unwrap() == text;
    assert!(
        is_current,
        "{path} is out of date; run `DRIFTGATE_UPDATE=1 cargo test --lib reference`"
    );
}
