use jiff::Timestamp;
use serde_json::{Value, json};

use super::Evidence;
use super::compare::Comparison;
use crate::api::{Seq, Stack};
use crate::examples::{ALICE, DEPLOYER, OPERATOR, attempt, deployment, edited, key, path};
use crate::ledger::{History, Item, LedgerView, Record};
use crate::object::{FieldPath, Object};
use crate::server::webhook::Evaluation;
use crate::tools::state::{LagKind, Provider, Recorded, Role, View};

const TOOL: &str = "pulumi-kubernetes";
const IMAGE: &str = "spec.template.spec.containers[name=web].image";

fn containers(containers: &Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": containers}}}})
}

/// A state that holds the object as it was created. Its `secret` paths are encrypted.
fn recorded(object: &Object) -> Recorded {
    let provider = Provider { plugin: "kubernetes", name: String::new(), reference: String::new() };
    Recorded {
        version: Some(object.version),
        held: object.content.clone().into(),
        declared: object.content.clone().into(),
        has_defaults: true,
        view: Some(|recorded, _| View {
            content: recorded.held.value(),
            opaque: recorded.secret.clone(),
        }),
        ..Recorded::new(String::new(), provider, object.id.clone(), Role::Whole)
    }
}

/// What is found after each of `writes` has gone through a gate in `warn` mode.
fn found(
    edit_state: impl Fn(&mut Recorded),
    writes: &[(&str, &str, Value)],
) -> Option<(LagKind, Value)> {
    let allow =
        json!([{"subjects": [{"kind": "User", "name": "keda"}], "fields": ["spec.replicas"]}]);
    let stack = Stack::example("shop", &json!({"tool": "pulumi", "mode": "warn", "allow": allow}));
    let (mut live, mut history, ledger) =
        (deployment(TOOL), History::new("shop"), LedgerView::default());
    let mut state = recorded(&live);
    edit_state(&mut state);
    for (seq, (user, manager, patch)) in (1..).zip(writes) {
        let new = edited(&live, manager, patch);
        let attempt = attempt(user, Some(manager), Some(&live), Some(&new));
        let evaluation =
            Evaluation::new(&stack, &ledger, &[], &attempt, Timestamp::UNIX_EPOCH, <_>::default());
        let mut intent = evaluation.intent(&key()).unwrap();
        intent.write.seq = Seq(seq);
        history.add(Item::Record(Record::Intent(Box::new(intent))));
        live = new;
    }
    let evidence = Evidence::new(&stack, &ledger, &history);
    let difference = Comparison::new(&evidence, &state, &live, &[]).difference()?;
    Some((difference.kind, json!(difference.shown)))
}

fn one(
    kind: LagKind,
    path: &str,
    before: impl Into<Value>,
    after: impl Into<Value>,
) -> (LagKind, Value) {
    (kind, json!([{"path": path, "before": before.into(), "after": after.into()}]))
}

#[test]
fn who_made_a_difference_decides_whether_it_is_lag_and_of_which_kind() {
    let (scale, label) =
        (json!({"spec": {"replicas": 3}}), json!({"metadata": {"labels": {"a": "b"}}}));
    let table = [
        ((DEPLOYER, TOOL, scale.clone()), Some(one(LagKind::Behind, "spec.replicas", 1, 3))),
        ((ALICE, "kubectl", scale.clone()), Some(one(LagKind::Drifted, "spec.replicas", 1, 3))),
        (
            (ALICE, "some-gui", label.clone()),
            Some(one(LagKind::Drifted, "metadata.labels.a", (), "b")),
        ),
        (("keda", "keda", scale.clone()), None),
        ((OPERATOR, "operator", label), None),
    ];
    for (write, expected) in table {
        assert_eq!(found(|_| (), std::slice::from_ref(&write)), expected, "{write:?}");
    }
    assert_eq!(
        found(|state| state.ignored = vec![path("spec.replicas")], &[(ALICE, "kubectl", scale)]),
        None
    );
}

#[test]
fn the_ledger_speaks_for_an_encrypted_part_and_shows_no_more_than_its_images() {
    let encrypt = |state: &mut Recorded| {
        state.secret = vec![FieldPath::of(&["spec", "template", "spec", "containers"])];
    };
    let deploy = |web: Value| (DEPLOYER, TOOL, containers(&json!([web])));
    let image = |tag| deploy(json!({"name": "web", "image": tag}));
    assert_eq!(
        found(encrypt, &[image("web:2")]),
        Some(one(LagKind::Behind, IMAGE, "web:1", "web:2"))
    );
    assert_eq!(found(encrypt, &[image("web:2"), image("web:1")]), None);

    let with_token = deploy(json!({"name": "web", "image": "web:1", "args": ["--token=hunter2"]}));
    let args = "spec.template.spec.containers[name=web].args";
    assert_eq!(found(encrypt, &[with_token]), Some(one(LagKind::Behind, args, (), "(redacted)")));
}
