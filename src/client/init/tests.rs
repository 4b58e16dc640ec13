use std::collections::BTreeSet;

use itertools::Itertools as _;
use serde_json::{Value, json};

use super::planner::Planner;
use super::rights::Rights;
use super::*;
use crate::api::{Stack, StackSet};
use crate::k8s::{Catalog, Resource};
use crate::object::ObjectRef;
use crate::tools::survey::{Found, Survey};

/// A ConfigMap in each namespace, with the mark that goes with it if there is one.
fn survey(tool: ToolName, objects: &[(&str, &str)]) -> Survey {
    let found = objects.iter().map(|(namespace, mark)| {
        let (api_version, kind, name) =
            ("v1".to_owned(), "ConfigMap".to_owned(), "settings".to_owned());
        let id = ObjectRef {
            api_version,
            kind,
            namespace: Some((*namespace).to_owned()),
            name,
            uid: "".into(),
        };
        Found { tool, id, mark: Some((*mark).to_owned()).filter(|mark| !mark.is_empty()) }
    });
    let releases = objects.iter().map(|(_, mark)| (*mark).to_owned()).collect();
    Survey { found: found.collect(), releases, ..Survey::default() }
}

/// Binds the service account `NAMESPACE/NAME`, or a user, to a role.
fn bind(namespace: Option<&str>, role: &str, subject: &str) -> Value {
    let subject = match subject.split_once('/') {
        Some((namespace, name)) => {
            json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
        }
        None => json!({"kind": "User", "name": subject}),
    };
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    json!({"metadata": {"name": "any", "namespace": namespace}, "roleRef": role, "subjects": [subject]})
}

fn plan_for(survey: &Survey, bindings: &[Value], stacks: &[Stack], sets: &[StackSet]) -> Plan {
    let role = |name, verb| json!({"metadata": {"name": name}, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": [verb]}]});
    let grants = [&[role("edit", "*"), role("view", "list")], bindings].concat();
    let mut catalog = Catalog::default();
    catalog.resources.insert(Resource::CONFIG_MAP.group_kind(), Resource::CONFIG_MAP);
    let planner = Planner {
        catalog: &catalog,
        rights: &Rights::new(&serde_json::from_value::<Vec<_>>(grants.into()).unwrap(), |_| false),
        controllers: &[],
        fallback: &Deployers { subjects: vec![SubjectSpec::of_user("me")], basis: Basis::Caller },
        namespaces: &[],
        stacks,
        sets,
    };
    planner.plan(survey, Vec::new())
}

fn words(subjects: impl IntoIterator<Item = SubjectSpec>) -> String {
    subjects.into_iter().map(|it| it.namespace.into_iter().chain([it.name]).join("/")).join(" ")
}

fn sets(plan: &Plan) -> Vec<String> {
    let brief = |set: &SetDraft| {
        format!("{} {:?} by {}", set.name, set.namespaces, words(set.deployers.subjects.clone()))
    };
    plan.sets.iter().map(brief).collect()
}

#[test]
fn namespaces_with_the_same_deployers_share_a_set_and_previews_become_a_pattern() {
    let releases = [
        ("blog", "blog/web"),
        ("pr-7", "pr-7/web"),
        ("shop", "shop/api"),
        ("shop", "shop/web"),
        ("wiki", "wiki/web"),
    ];
    let bindings = [
        bind(None, "edit", "ci/platform"),
        bind(None, "edit", "root"),
        bind(None, "edit", "kube-system/controller"),
        bind(Some("blog"), "edit", "blog/deploy"),
        bind(Some("shop"), "edit", "shop/deploy"),
        bind(Some("shop"), "edit", "alice"),
        bind(Some("shop"), "view", "shop/dashboard"),
        bind(Some("pr-7"), "edit", "ci/previews"),
    ];

    let plan = plan_for(&survey(ToolName::Helm, &releases), &bindings, &[], &[]);

    let expected = [
        r#"helm ["*"] by ci/platform"#,
        r#"helm-blog ["blog", "shop"] by {namespace}/deploy"#,
        r#"helm-pr ["pr-*"] by ci/previews"#,
    ];
    assert_eq!(sets(&plan), expected);
    assert_eq!(plan.sets.iter().map(|set| set.stacks).collect_vec(), [1, 3, 1]);
    assert_eq!(words(plan.cli_users), "blog/deploy shop/deploy ci/platform ci/previews");
    assert_eq!(plan.needs, [] as [String; 0]);
}

#[test]
fn a_release_that_spans_namespaces_is_declared_by_itself() {
    let plan = plan_for(
        &survey(ToolName::Helm, &[("shop", "shop/web"), ("edge", "shop/web")]),
        &[],
        &[],
        &[],
    );

    let [(name, draft, _)] = plan.stacks.as_slice() else { panic!("expected one stack") };
    assert_eq!((name.as_str(), draft.state.name.as_deref()), ("web", Some("shop/web")));
    assert_eq!(draft.namespaces, BTreeSet::from(["edge", "shop"].map(str::to_owned)));
    assert!(
        plan.needs[0].starts_with("No deployer was found for set helm, stack web"),
        "{:?}",
        plan.needs
    );
}

#[test]
fn what_is_declared_already_is_neither_printed_again_nor_has_its_name_taken() {
    let releases = [("shop", "shop/web"), ("team-a", "team-a/web"), ("blog", "blog/web")];
    let (stacks, declared) =
        ([Stack::example("shop", &json!({}))], [StackSet::example("helm", &json!({}))]);
    let plan_of = |releases| plan_for(&survey(ToolName::Helm, releases), &[], &stacks, &declared);

    assert_eq!(sets(&plan_of(&releases[..2])), [] as [String; 0]);
    let plan = plan_of(&releases);
    assert_eq!((sets(&plan), plan.sets[0].stacks), (vec![r#"helm-2 ["*"] by me"#.to_owned()], 1));
}

#[test]
fn a_tool_that_marks_nothing_gets_a_stack_for_each_namespace_and_asks_for_its_states() {
    let plan = plan_for(
        &survey(ToolName::Pulumi, &[("blog", ""), ("shop", "")]),
        &[bind(None, "edit", "ci/deploy")],
        &[],
        &[],
    );

    assert_eq!(sets(&plan), [r#"pulumi ["blog", "shop"] by ci/deploy"#]);
    let [need] = plan.needs.as_slice() else { panic!("{:?}", plan.needs) };
    assert!(need.contains("blog, shop") && need.contains("pulumi stack export"), "{need}");
}
