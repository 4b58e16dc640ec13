use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::examples::{created, key, path, seeded};

fn paths(before: &Value, after: &Value) -> Vec<String> {
    diff(before, after, &[]).iter().map(|change| change.path.to_string()).collect()
}

#[test]
fn a_diff_names_list_items_by_key() {
    let pod = |containers| json!({"containers": containers});
    let before = pod(json!([{"name": "web", "image": "1"}, {"name": "log", "image": "1"}]));
    let after = pod(json!([{"name": "new"}, {"name": "web", "image": "2"}]));
    assert_eq!(
        paths(&before, &after),
        ["containers[name=web].image", "containers[name=log]", "containers[name=new]"]
    );

    let ports = |target| json!({"ports": [{"port": 53, "protocol": "TCP"}, {"port": 53, "protocol": "UDP", "to": target}]});
    assert_eq!(paths(&ports(1), &ports(2)), ["ports[port=53,protocol=UDP].to"]);
    assert_eq!(paths(&json!({}), &json!({"finalizers": ["a.io/b"]})), ["finalizers[=a.io/b]"]);
    assert_eq!(paths(&json!({"args": ["a"]}), &json!({"args": ["b"]})), ["args"]);
    assert_eq!(
        paths(&json!({"rules": [{"verbs": ["a"]}]}), &json!({"rules": [{"verbs": []}]})),
        ["rules[0].verbs"]
    );
}

#[test]
fn a_diff_takes_the_keys_of_a_custom_list_from_managed_fields() {
    let widget = |size: u8| {
        let fields = json!({"f:spec": {"f:parts": {r#"k:{"id":7}"#: {".": {}, "f:size": {}}}}});
        let metadata = json!({"managedFields": [{"manager": "helm", "fieldsV1": fields}]});
        let widget = json!({"metadata": metadata, "spec": {"parts": [{"id": 7, "name": "x", "size": size}]}});
        Object::parse_as("example.com/v1", "Widget", widget).unwrap()
    };
    assert_eq!(widget(2).changes_from(&widget(1))[0].path, path("spec.parts[id=7].size"));
}

#[test]
fn reordering_a_keyed_list_is_a_change() {
    let env = |names: [&str; 2]| json!({"env": names.map(|name| json!({"name": name}))});
    let changes = diff(&env(["A", "B"]), &env(["B", "A"]), &[]);
    assert_eq!(changes.len(), 1);
    assert_eq!(changes[0].after, Some(json!(["[name=B]", "[name=A]"])));
}

#[test]
fn content_leaves_out_status_bookkeeping_and_the_stamp() {
    let parse = |value| Object::parse_as("rbac.authorization.k8s.io/v1", "Role", value).unwrap();
    let annotations = json!({"driftgate.dev/generation": "3"});
    let metadata = json!({"resourceVersion": "9", "generation": 4, "annotations": annotations});
    let stored = parse(json!({"metadata": metadata, "rules": null, "status": {"ready": true}}));
    assert_eq!(stored.content, parse(json!({"metadata": {"labels": {}}, "rules": []})).content);
    assert_eq!(stored.stamp.generation.as_deref(), Some("3"));
}

#[test]
fn a_map_that_a_manager_merely_created_is_not_its_field() {
    let entry = |name, fields| json!({"manager": name, "fieldsV1": {"f:spec": fields}});
    let managed = [
        entry("helm", json!({"f:selector": {}, "f:resources": {}, "f:context": {}})),
        entry("operator", json!({"f:context": {"f:user": {}}})),
    ];
    let spec = json!({"selector": {"app": "web"}, "resources": {}, "context": {"user": 1}});
    let object = Object::parse_as(
        "v1",
        "Pod",
        json!({"metadata": {"managedFields": managed}, "spec": spec}),
    );
    assert_eq!(
        object.unwrap().held_by(|entry| entry.name == "helm").leaves(),
        [path("spec.selector")]
    );
}

#[test]
fn a_pattern_covers_what_is_at_or_below_it() {
    let image = path("spec.containers[name=web].image");
    for pattern in ["spec", ".spec.containers", "spec.containers[*].image", "spec.*[name=web]"] {
        assert!(path(pattern).covers(&image), "{pattern}");
    }
    for pattern in ["spe", "spec.containers[name=db]", "spec.containers[name=web].image.tag"] {
        assert!(!path(pattern).covers(&image), "{pattern}");
    }
    assert!(path("ports[port=80]").covers(&path("ports[protocol=TCP,port=80]")));
}

#[test]
fn a_bad_path_says_where_it_goes_wrong() {
    let error = "metadata.labels.example.com/tier".parse::<FieldPath>().unwrap_err().to_string();
    assert!(error.contains("at byte 27") && error.contains(r#"["example.com/name"]"#), "{error}");
    for text in ["", "a..b", "a[", "a[b]", "a[\"b]", "a[b=c,]", "a b"] {
        assert!(text.parse::<FieldPath>().is_err(), "{text}");
    }
}

#[test]
fn no_secret_survives_redaction_and_a_changed_one_still_shows() {
    let shown = |kind, content| {
        let paths = [path("spec.auth"), path("spec.users[name=root].password")];
        Redactor { key: &key(), paths: &paths }.content(&created(kind, "x", "helm", &content))
    };
    let with = |secret: &str| {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": secret});
        let spec = json!({
            "containers": [{"name": "web", "env": [{"name": "TOKEN", "value": secret}]}],
            "worker": {"env": {"TOKEN": secret}, "extraEnv": [format!("TOKEN={secret}")]},
            "auth": {secret: true},
            "users": [{"name": "root", "password": secret}],
        });
        json!([
            shown("Pod", json!({"metadata": {"annotations": annotations}, "spec": spec})),
            shown("Secret", json!({"data": {"a": secret}}))
        ])
    };
    let text = with("hunter2").to_string();
    assert!(!text.contains("hunter2") && text.contains("TOKEN") && text.contains("root"), "{text}");
    assert_eq!(diff(&with("hunter2"), &with("hunter3"), &[]).len(), 7);
}

#[test]
fn a_digest_depends_on_the_key_and_not_on_the_order_of_fields() {
    let value = |text| serde_json::from_str::<Value>(text).unwrap();
    let digest = key().digest(&value(r#"{"a":1,"b":2}"#));
    assert_eq!(digest, key().digest(&value(r#"{"b":2,"a":1}"#)));
    assert!(!digest.is_comparable(Key::new(b"another").digest(&value(r#"{"a":1,"b":2}"#))));
    assert_eq!(digest.to_string().parse::<Digest>(), Ok(digest));
}

#[test]
fn text_cannot_act_on_a_terminal_or_a_shell() {
    assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}é"), r"a\u001b[2J\u009b\u202eé");
    assert_eq!(shell_word("a; $(b)"), "'a; $(b)'");
    assert!(Glob::new("a?*").matches("a?b") && !Glob::new("a?*").matches("abc"));
}

fn any_step() -> impl Strategy<Value = Step> {
    let keys = prop::collection::btree_map(".{0,4}", ".{0,4}", 1..3);
    prop_oneof![
        "(?s).{0,6}".prop_map(Step::Field),
        "[a-z0-9*]{1,4}".prop_map(Step::Field),
        keys.prop_map(|keys| Step::Item(keys.into_iter().collect())),
        ".{0,4}".prop_map(Step::Member),
        any::<usize>().prop_map(Step::Index),
        Just(Step::Any),
    ]
}

/// Few names and values, so that two of these often overlap.
fn any_content() -> impl Strategy<Value = Value> {
    let map = |inner| {
        prop::collection::btree_map("name|a|finalizers", inner, 0..3).prop_map(|map| json!(map))
    };
    let leaf = prop_oneof![Just(Value::Null), "x|y".prop_map(Value::from)];
    let tree = leaf.prop_recursive(3, 16, 3, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), map(inner)]
    });
    map(tree.boxed())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_path_reads_back_as_it_was_written(steps in prop::collection::vec(any_step(), 1..5)) {
        let written = FieldPath(steps);
        let text = written.to_string();
        prop_assert_eq!(printable(&text), text.as_str());
        prop_assert_eq!(text.parse(), Ok(written));
    }

    #[test]
    fn a_diff_is_empty_exactly_when_nothing_differs(before in any_content(), after in any_content()) {
        prop_assert_eq!(diff(&before, &after, &[]).is_empty(), before == after);
        prop_assert!(diff(&before, &before, &[]).is_empty());
    }

    #[test]
    fn a_field_set_reads_back_and_folding_it_only_widens_it(
        paths in prop::collection::vec(prop::collection::vec(any_step(), 1..4), 0..5),
        depth in 1..4_usize,
    ) {
        let mut set = FieldSet::default();
        for steps in paths {
            set.insert(&FieldPath(steps));
        }
        prop_assert_eq!(&serde_json::from_value::<FieldSet>(json!(set)).unwrap(), &set);
        prop_assert!(set.leaves().iter().all(|leaf| set.to_depth(depth).overlaps(leaf)));
    }
}
