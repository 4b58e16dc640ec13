use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::examples::{created, key, path, seeded};
use crate::object::diff;

const SECRET: &str = "hunter2";

fn redacted(paths: &[&str], kind: &str, content: &Value) -> Value {
    let paths: Vec<_> = paths.iter().map(|text| path(text)).collect();
    Redactor { key: &key(), paths: &paths }.content(&created(kind, "x", "helm", content))
}

fn holders(x: &str) -> Vec<Value> {
    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": x}});
    let mut holders = vec![
        json!({"envVars": [{"name": "A", "value": x}]}),
        json!({"envVars": [{"key": "a", "value": x}]}),
        json!({"envs": {"name": x}}),
        json!({"environment": [format!("a={x}")]}),
        json!({"environment": format!("a={x}")}),
        json!({"environmentVariables": {"a": {"value": x}}}),
        json!({"extra_env": [{"a": x}]}),
        json!({"envOverrides": {"a": [x]}}),
        json!({"objects": [manifest]}),
        json!({"manifest": {"kind": "Secret", "metadata": {"annotations": {"note": x}}}}),
        json!({"template": {"type": "Opaque", "data": {"name": x}}}),
        json!({"template": {"stringData": {"a": x}}}),
        json!({"copy": manifest.to_string()}),
        json!({"copy": format!("data:\n  a: {x}\nkind: Secret\n")}),
        json!({"copy": format!("env:\n- name: a\n  value: {x}\n")}),
        json!({"httpHeaders": [{"name": "Authorization", "value": x}]}),
        json!({"headers": [{"headerName": "x-api-key", "headerValue": x}]}),
        json!({"patch": [{"op": "add", "path": "/spec/env/0/value", "value": x}]}),
        json!({"credentials": {"prod": [{"name": "a", "key": x}]}}),
        json!({"apiKey": {"name": "a", "key": x}}),
        json!({"secrets": {"DB_NAME": x}}),
        json!({"credentialsFile": format!("[default] id = {x}")}),
        json!({"args": ["--db-password", x]}),
        json!({"args": ["curl", "-u", format!("root:{x}")]}),
        json!({"args": ["--env", format!("a={x}")]}),
    ];
    let names = "password Password DB_PASSWORD db-passwd rootPwd dbpass pass2 passphrase token \
        accessToken X-Auth-Token Authorization auth basicAuth apiKey APIKEY api.key tls.key \
        secretKey client_secret secretId signingKey client-key-data .dockerconfigjson dsn \
        connectionString cookie slackWebhookUrl example.com/token";
    holders.extend(names.split_whitespace().map(|name| json!({name: x})));
    let texts = [
        "--password=#",
        "run --token # --verbose",
        "-Dspring.datasource.password=#",
        "export FOO='a #'; run",
        "postgres://app:#@db:5432/shop",
        "redis://:a/#@cache",
        "https://#@example.com/repo.git",
        "app:#@tcp(db:3306)/shop",
        "https://example.com/?a=1&access_token=#",
        "Server=db;User Id=app;Password=#;",
        "X-Api-Key:#",
        "Authorization: Basic #",
        "Bearer #",
        "requirepass #",
        "<password>#</password>",
        r##"--config={"name":"password","value":"#"}"##,
        "-----BEGIN PRIVATE KEY----- #",
    ];
    holders.extend(texts.map(|text| json!({"note": text.replace('#', x)})));
    holders
}

#[test]
fn no_kind_of_secret_shows_at_any_depth_and_each_change_of_one_does() {
    let nests: [fn(&Value) -> Value; 2] =
        [|it| json!({"spec": it}), |it| json!({"spec": {"a": [{"name": "b", "c": [[it]]}]}})];
    for nest in nests {
        for (old, new) in holders(SECRET).iter().zip(&holders("hunter3")) {
            let [old, new] = [old, new].map(|it| redacted(&[], "Widget", &nest(it)));
            assert!(!old.to_string().contains(SECRET), "{old}");
            assert_eq!(diff(&old, &new, &[]).len(), 1, "{old}");
        }
    }
}

#[test]
fn every_annotation_of_a_secret_is_hidden_and_its_labels_are_not() {
    let metadata = json!({"annotations": {"name": SECRET}, "labels": {"app": "web"}});
    let text = redacted(&[], "Secret", &json!({"metadata": metadata})).to_string();
    assert!(!text.contains(SECRET) && text.contains("web"), "{text}");
}

#[test]
fn references_and_ordinary_values_stay_as_they_are() {
    let selector = json!({"name": "db", "key": "password"});
    let content = json!({"spec": {
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": selector}}],
        "envFrom": [{"secretRef": {"name": "db"}, "prefix": "DB_"}],
        "environment": "production",
        "imagePullSecrets": [{"name": "registry"}],
        "automountServiceAccountToken": false,
        "volumes": [
            {"name": "token", "secret": {"secretName": "db", "defaultMode": 256, "items": [{"key": "a", "path": "b"}]}},
            {"name": "b", "serviceAccountToken": {"audience": "vault", "expirationSeconds": 600, "path": "token"}},
        ],
        "containers": [
            {"name": "auth", "image": "vault-secrets:1.2"},
            {"name": "b", "image": "registry:5000/web:1@sha256:abc"},
        ],
        "args": ["--token-file=/run/token", "--enable-auth", "--port=80", "--secret-name", "db"],
        "auth": {"existingSecret": "db", "enabled": true, "passwordSecretRef": selector},
        "bearerTokenSecret": selector,
        "tokenUrl": "http://auth:8080/token",
        "upstreams": ["token-service:80", "ssh://git@example.com/a", "ops@example.com"],
        "httpHeaders": [{"name": "Accept", "value": "text/plain"}],
        "tolerations": [{"key": "dedicated", "value": "web"}],
        "topologyKey": "zone",
        "labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"},
        "description": "Issues a token for each user",
        "rules": [{"resources": ["secrets", "pods"], "verbs": ["get"]}],
    }});
    assert_eq!(diff(&content, &redacted(&[], "Widget", &content), &[]), []);
}

#[test]
fn a_star_hides_every_value_and_keeps_each_changes_path() {
    let content = |text: &str, number: u64| {
        let ports = json!([{"containerPort": 80, "protocol": "TCP", "name": text}]);
        let web = json!({"name": "web", "image": text, "args": [text], "ports": ports});
        json!({
            "metadata": {"labels": {"name": text}, "finalizers": [format!("a.io/{}", number % 2)]},
            "spec": {"replicas": number, "paused": number.is_multiple_of(2), "containers": [web]},
        })
    };
    let paths = |old: &Value, new: &Value| -> Vec<_> {
        diff(old, new, &[]).into_iter().map(|change| change.path).collect()
    };
    let (old, new) = (content(SECRET, 987_654_320), content("other", 1));
    let [hidden_old, hidden_new] = [&old, &new].map(|it| redacted(&["*"], "Widget", it));

    assert_eq!(paths(&hidden_old, &hidden_new), paths(&old, &new));
    let text = hidden_old.to_string();
    assert!([SECRET, "987654320", "true"].iter().all(|value| !text.contains(value)), "{text}");
}

#[test]
fn a_path_ends_before_an_item_that_is_named_by_a_secret() {
    let cut = |paths: &[FieldPath], text| Redactor { key: &key(), paths }.path(&path(text));
    for (text, kept) in [
        (r#"spec.envs[="a=hunter2"]"#, "spec.envs"),
        (r#"spec.args[="--token=hunter2"]"#, "spec.args"),
        ("spec.users[token=hunter2].role", "spec.users"),
        ("spec.env[name=TOKEN].value", "spec.env[name=TOKEN].value"),
        ("spec.zones[=a]", "spec.zones[=a]"),
    ] {
        assert_eq!(cut(&[], text), path(kept));
        let mut set = FieldSet::default();
        set.insert(&path(text));
        assert_eq!(set.without_secrets().leaves(), [path(kept)]);
    }
    assert_eq!(cut(&[path("*")], "spec.zones[=a]"), path("spec.zones"));
    assert_eq!(cut(&[path("*")], "data.level"), path("data.level"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_cut_between_two_characters(text in "(token|A|é|://|[-=:@ '/{\u{a0}]){0,12}") {
        prop_assert!(secret_start(&text).is_none_or(|start| text.is_char_boundary(start)));
    }
}
