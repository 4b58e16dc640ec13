use serde_json::{Value, json};

use super::*;
use crate::api::{Extent, Ownership};
use crate::examples::{DEPLOYER, applied, attempt, created, deployment, edited, key, path, update};
use crate::ledger::{LedgerView, ObjectRecord, ObjectStatus, Record};
use crate::policy::Attempt;

fn alone(tool: &str, object: &Object, attempt: Option<&Attempt>) -> Option<Ownership> {
    let stack = Stack::example("shop", &json!({"tool": tool}));
    attribute(Candidate::new(&stack, &LedgerView::default()), &[], object, attempt)
}

fn knowing(object: &Object, status: ObjectStatus) -> LedgerView {
    let (object, version) = (object.id.clone(), object.version);
    let record =
        ObjectRecord { object, status, version, fingerprint: None, deleting: false, pinned: false };
    let mut state = LedgerView::default();
    state.apply(Record::Object(Box::new(record)));
    state
}

fn deployed(object: &Object) -> ObjectStatus {
    ObjectStatus::Owned(Ownership { presumed: false, ..alone("helm", object, None).unwrap() })
}

fn release(name: &str) -> Value {
    let annotations =
        json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "shop"});
    json!({"metadata": {"annotations": annotations}})
}

/// What stacks `a` and `b` each make of a deployer's create: `None`, or whether it is ambiguous.
fn contest(a: &LedgerView, b_spec: &Value, object: &Object) -> [Option<bool>; 2] {
    let (stacks, none) =
        ([Stack::example("a", &json!({})), Stack::example("b", b_spec)], LedgerView::default());
    let [a, b] = [Candidate::new(&stacks[0], a), Candidate::new(&stacks[1], &none)];
    let create = attempt(DEPLOYER, Some("helm"), None, Some(object));
    [(a, b), (b, a)]
        .map(|(own, rival)| attribute(own, &[rival], object, Some(&create)).map(|o| o.ambiguous))
}

#[test]
fn stored_managers_make_an_object_owned_and_copied_marks_do_not() {
    assert!(alone("helm", &deployment("helm"), None).is_some());
    let mut copy = edited(&deployment("operator"), "operator", &release("shop"));
    copy.stamp.stack = Some("shop".to_owned());
    assert_eq!(alone("helm", &copy, None), None);
    assert_eq!(
        alone(
            "helm",
            &created("Secret", "sh.helm.release.v1.shop.v1", "helm", &json!({"type": "x"})),
            None
        ),
        None
    );
}

#[test]
fn a_released_object_stays_released_until_the_tool_writes_it() {
    let (stack, object) = (Stack::example("shop", &json!({})), deployment("helm"));
    let state = knowing(&object, ObjectStatus::Released);
    let deploy = update(DEPLOYER, "helm", &object, &json!({"spec": {"replicas": 2}}));
    assert_eq!(attribute(Candidate::new(&stack, &state), &[], &object, None), None);
    assert!(attribute(Candidate::new(&stack, &state), &[], &object, Some(&deploy)).is_some());
}

#[test]
fn two_stacks_are_told_apart_by_name_annotation_and_mark_or_both_record() {
    let (plain, none) = (deployment("helm"), LedgerView::default());
    assert_eq!(contest(&none, &json!({}), &plain), [Some(true), Some(true)]);

    let mut earlier = plain.clone();
    earlier.id.uid = "replaced".into();
    assert_eq!(
        contest(&knowing(&earlier, ObjectStatus::Gone), &json!({}), &plain),
        [Some(false), None]
    );

    let mut annotated = plain.clone();
    annotated.stamp.stack = Some("b".to_owned());
    assert_eq!(contest(&none, &json!({}), &annotated), [None, Some(false)]);

    let marked = edited(&plain, "helm", &release("web"));
    assert_eq!(contest(&none, &json!({"state": {"name": "web"}}), &marked), [None, Some(false)]);
    assert_eq!(contest(&none, &json!({"state": {"name": "db"}}), &marked), [Some(false), None]);
    let sibling = created("ConfigMap", "settings", "helm", &release("web"));
    assert_eq!(
        contest(&knowing(&sibling, deployed(&sibling)), &json!({}), &marked),
        [Some(false), None]
    );

    let other_identity = json!({"deployers": [{"kind": "User", "name": "someone"}]});
    assert_eq!(contest(&none, &other_identity, &plain), [Some(false), None]);
}

#[test]
fn the_only_open_run_decides_where_nothing_else_does() {
    let opened = json!({"run": {"deploy": 1, "event": "opened", "time": "2026-03-01T09:30:00Z", "user": DEPLOYER}});
    let mut running = LedgerView::default();
    running.apply(serde_json::from_value(opened).unwrap());
    let mut object = deployment("helm");
    assert_eq!(contest(&running, &json!({}), &object), [Some(false), None]);
    object.stamp.stack = Some("b".to_owned());
    assert_eq!(contest(&running, &json!({}), &object), [None, Some(false)]);
}

#[test]
fn driftgates_own_objects_never_become_owned() {
    let labelled = json!({"metadata": {"labels": {"app.kubernetes.io/name": "driftgate"}}});
    let is_owned = |api_version: &str, name, content| {
        let mut object = created("Role", name, "helm", content);
        api_version.clone_into(&mut object.id.api_version);
        alone("helm", &object, None).is_some()
    };
    let rbac = "rbac.authorization.k8s.io/v1";
    assert!(!is_owned(rbac, "driftgate-objects", &labelled));
    assert!(is_owned("example.com/v1", "driftgate-objects", &labelled));
    assert!(is_owned(rbac, "settings", &labelled));
    assert!(is_owned(rbac, "driftgate-notes", &json!({"data": {"a": "1"}})));
}

#[test]
fn a_patch_owns_its_part_and_an_edited_object_stays_whole() {
    let theirs = created("ConfigMap", "tenants", "kubectl-create", &json!({"data": {"a": "1"}}));
    let patched = applied(&theirs, "pulumi-kubernetes-1234abcd", &json!({"data": {"b": "2"}}));
    assert_eq!(alone("pulumi", &patched, None).unwrap().extent, Extent::Part);

    let blank = created("ConfigMap", "own", "nobody", &json!({}));
    let own = applied(&blank, "pulumi-kubernetes-1234abcd", &json!({"data": {"b": "2"}}));
    let labelled = edited(&own, "kubectl-label", &json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(alone("pulumi", &labelled, None).unwrap().extent, Extent::Whole);
}

#[test]
fn an_update_keeps_what_was_declared_before_and_an_apply_does_not() {
    let stack = Stack::example("shop", &json!({}));
    let before = alone("helm", &deployment("helm"), None).unwrap();
    let scaled = edited(&deployment("helm"), "kubectl", &json!({"spec": {"replicas": 3}}));
    let declares_replicas = |write: fn(&Object, &str, &Value) -> Object| {
        let new = write(&scaled, "helm", &json!({"spec": {"paused": true}}));
        let after = after_deploy(
            &stack,
            &before,
            &attempt(DEPLOYER, Some("helm"), Some(&scaled), Some(&new)),
        );
        after.declared.fields().overlaps(&path("spec.replicas"))
    };
    assert!(declares_replicas(edited));
    assert!(!declares_replicas(applied));
}

#[test]
fn a_fingerprint_moves_for_hand_edits_and_not_for_controllers_or_autoscalers() {
    let (stack, object) = (Stack::example("shop", &json!({})), deployment("helm"));
    let ownership = alone("helm", &object, None).unwrap();
    let departs = |new: &Object| {
        fingerprint(&stack, &key(), &ownership, new).differs_from(fingerprint(
            &stack,
            &key(),
            &ownership,
            &object,
        ))
    };
    let (label, scale) =
        (json!({"metadata": {"labels": {"a": "b"}}}), json!({"spec": {"replicas": 3}}));
    assert!(departs(&edited(&object, "kubectl-label", &label)));
    assert!(!departs(&edited(&object, "operator", &label)));

    let mut scaled = edited(&object, "kube-controller-manager", &scale);
    assert!(departs(&scaled));
    scaled.managed.0[1].subresource = "scale".to_owned();
    assert!(!departs(&scaled));
}
