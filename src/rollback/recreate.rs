//! Prepares a deleted object to be created again, by dropping all that was bound to its old uid.

use serde_json::Value;

use super::undo::Undo;
use crate::object::{FieldPath, Manager, Object, Step, items};

/// The labels by which a Job knows its Pods.
const JOB_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// The snapshot's content, fit to be created. What operators wrote stays: they may not write it twice.
pub fn content(undo: &Undo) -> Value {
    let snapshot = &undo.snapshot.object;
    // Volume bindings and account tokens, which the controllers will make anew.
    let is_binder =
        |entry: &Manager| entry.name == "kube-controller-manager" && !entry.is_autoscaler();
    let mut stale = snapshot.held_by(is_binder).leaves();
    let finalizers = items(&snapshot.content["metadata"]["finalizers"]).iter();
    stale.extend(finalizers.filter_map(Value::as_str).map(|name| {
        let mut path = FieldPath::of(&["metadata", "finalizers"]);
        path.0.push(Step::Member(name.to_owned()));
        path
    }));
    if snapshot.id.is("", "Pod") {
        stale.push(FieldPath::of(&["spec", "nodeName"]));
    }
    if snapshot.id.is("", "PersistentVolumeClaim") {
        stale.push(FieldPath::annotation("volume.kubernetes.io/selected-node"));
    }
    let declared = undo.declared(snapshot);
    stale.retain(|path| !declared.overlaps(path));

    if snapshot.id.is("", "PersistentVolume") {
        stale.extend(["uid", "resourceVersion"].map(|f| FieldPath::of(&["spec", "claimRef", f])));
    }
    if snapshot.id.is("batch", "Job") && snapshot.content["spec"]["manualSelector"] != true {
        stale.push(FieldPath::of(&["spec", "selector"]));
        for label in JOB_LABELS {
            stale.push(FieldPath::of(&["metadata", "labels", label]));
            stale.push(FieldPath::of(&["spec", "template", "metadata", "labels", label]));
        }
    }
    let mut content = snapshot.content.clone();
    for path in stale {
        path.cut(&mut content);
    }
    content
}

/// The volume that a claim was bound to.
pub fn volume(snapshot: &Object) -> Option<&str> {
    let name = snapshot.content["spec"]["volumeName"].as_str();
    name.filter(|_| snapshot.id.is("", "PersistentVolumeClaim"))
}

/// Drops the addresses and ports that a Service was given and did not ask for. They are tried
/// first, since clients may know them, but may be another's by now. Says whether there were any.
pub fn drop_allocations(undo: &Undo, body: &mut Value) -> bool {
    let snapshot = &undo.snapshot.object;
    if !snapshot.id.is("", "Service") {
        return false;
    }
    let (declared, before) = (undo.declared(snapshot), body.clone());
    let field = |name| FieldPath::of(&["spec", name]);
    if !declared.overlaps(&field("clusterIP")) && snapshot.content["spec"]["clusterIP"] != "None" {
        field("clusterIP").cut(body);
        field("clusterIPs").cut(body);
    }
    if !declared.overlaps(&field("healthCheckNodePort")) {
        field("healthCheckNodePort").cut(body);
    }
    let asked = declared.project(&snapshot.content);
    let ports = body.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten() {
        if !items(&asked["spec"]["ports"]).iter().any(|own| own["nodePort"] == port["nodePort"]) {
            FieldPath::of(&["nodePort"]).cut(port);
        }
    }
    *body != before
}
