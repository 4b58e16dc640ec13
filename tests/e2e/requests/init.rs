//! `init`.

use serde_json::{Value, json};

use super::{pulumi_state, run};
use crate::objects::{cluster_role, merged};
use crate::steps::{assert_mentions, level, settings};
use crate::world::{Stage, World};

/// The stack as the API server would store it.
fn applied(stage: &Stage<'_>, yaml: &str) -> Value {
    let apply = ["apply", "--dry-run=server", "-o", "json", "-f", "-"];
    stage.world.alice.kubectl_with_stdin(&apply, yaml).json()
}

#[test]
fn a_stack_is_worked_out_from_the_cluster_once_the_tool_is_beyond_doubt() {
    let stage = World::shared().stage("sketched");
    let init = || run(&stage, "init --namespace sketched");
    assert_mentions(&init().fails(), &["found no object"]);

    let marks =
        json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "sketched"});
    stage.deploy(&merged(&settings("info"), &json!({"metadata": {"annotations": marks}})));
    let yaml = init().ok();
    assert_mentions(&yaml, &["# This is you", "driftgate suggest --stack sketched"]);
    let wanted = json!({
        "tool": "helm",
        "namespaces": ["sketched"],
        "clusterScoped": false,
        "deployers": [{"kind": "ServiceAccount", "namespace": "ci", "name": "deploy"}],
        "state": {"name": "sketched/web"},
        "mode": "audit",
        "dryRuns": "warn",
        "failurePolicy": "Fail",
    });
    assert_eq!(applied(&stage, &yaml)["spec"], wanted);

    let other = level("other", "info");
    stage.world.deployer.api().apply(&stage.path(&other), "pulumi-kubernetes", &other).ok();
    assert_mentions(&init().fails(), &["pulumi, helm", "--tool"]);
    let yaml = run(&stage, "init --namespace sketched --tool pulumi").ok();
    assert_eq!(applied(&stage, &yaml)["spec"]["tool"], "pulumi");
}

#[test]
fn a_stack_is_worked_out_from_a_state_with_or_without_a_cluster() {
    let stage = World::shared().stage("exported");
    let objects = [stage.plant(&settings("info")), stage.plant(&cluster_role("exported"))];
    let state = pulumi_state(&stage, &objects);
    let args = ["init", "--state", &state, "--deployer", "group:oidc:on", "--deployer", "user:no"];
    let yaml = stage.world.driftgate(&args).ok();
    let offline = [&args[..], &["--kubeconfig", "/nonexistent"]].concat();
    assert_eq!(stage.world.driftgate(&offline).ok(), yaml);

    let stack = applied(&stage, &yaml);
    assert_eq!(stack["metadata"]["name"], "shop-prod");
    let wanted = json!({
        "tool": "pulumi",
        "namespaces": ["exported"],
        "clusterScoped": true,
        "deployers": [{"kind": "Group", "name": "oidc:on"}, {"kind": "User", "name": "no"}],
        "state": {"project": "Shop", "stack": "prod"},
        "mode": "audit",
        "dryRuns": "warn",
        "failurePolicy": "Fail",
    });
    assert_eq!(stack["spec"], wanted);
}
