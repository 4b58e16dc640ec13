//! Brings one resource into step with its live object.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::document::Resource;
use super::layout::{Layout, Members};
use super::properties::{LAST_APPLIED, Opened, Properties};
use super::secrets::Place;
use super::view::is_encrypted;
use super::{edit, release};
use crate::object::{Change, FieldPath, Manager, Object, Stamp, Step, sha256};
use crate::tools::state::{Lag, LagKind, Recorded, Role};

/// How the names of the provider's field managers start.
const PREFIX: &str = "pulumi-kubernetes";

/// What the API server and the gate keep on an object beside its content.
const BOOKKEEPING: [&[&str]; 10] = [
    &["status"],
    &["metadata", "uid"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "creationTimestamp"],
    &["metadata", "managedFields"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
    &["metadata", "annotations", Stamp::STACK],
    &["metadata", "annotations", Stamp::DEPLOY],
    &["metadata", "annotations", Stamp::GENERATION],
];

/// Whether a corrected export can put this lag right.
pub fn is_correctable(lag: &Lag, resource: &Recorded) -> bool {
    match (lag.kind, resource.role, &lag.live) {
        _ if lag.is_opaque => false,
        (LagKind::Ghost, role, _) => role != Role::Creating,
        // The provider keeps the inputs among the outputs as one secret, which cannot hold ciphertext.
        _ if resource.is_release() => !release::is_stuck(lag) && !is_encrypted(resource),
        (LagKind::Orphan, Role::Creating, Some(live)) => {
            // Encrypted inputs stand in for the live values, which holds only while nothing has
            // changed those, and never for `stringData`, which is stored in another form.
            let generation = live["metadata"]["annotations"][Stamp::GENERATION].as_str();
            !is_encrypted(resource)
                || (generation.is_none_or(|own| own == "1")
                    && resource.declared.get("stringData").is_none())
        }
        (LagKind::Behind | LagKind::Drifted, role, Some(_)) => {
            matches!(role, Role::Whole | Role::Patch | Role::Leaving)
        }
        _ => false,
    }
}

/// The resource as if Pulumi itself had made the changes, so that its next run undoes them.
pub fn update(
    resource: &Resource<'_>,
    recorded: &Recorded,
    changes: &[Change],
    (whole, live): (&Value, &Object),
    layout: Layout<'_>,
) -> serde_json::Result<Resource<'static>> {
    let mut properties = Properties::of(resource)?;
    if properties.live.plain.is_object() {
        for change in changes {
            edit::apply(&mut properties.live.plain, &live.content, change);
        }
        for path in BOOKKEEPING {
            edit::copy(&mut properties.live.plain, whole, &FieldPath::of(path).0);
        }
    } else {
        properties.live.plain = whole.clone();
    }
    if recorded.id.uid != live.id.uid {
        follow_manager(&mut properties, recorded, live);
    }
    // Defaults are left out of the inputs. Pulumi would take them for fields to remove.
    let chosen = if live.managed.is_empty() {
        live.content.clone()
    } else {
        live.managed.fields_of(|_| true).project(&live.content)
    };
    for inputs in [&mut properties.inputs, &mut properties.applied] {
        declare(inputs, changes, &live.content, &chosen);
    }
    store(resource.members()?, properties, recorded, layout)
}

/// `chosen` is the part of `live` that some field manager holds.
fn declare(inputs: &mut Opened, changes: &[Change], live: &Value, chosen: &Value) {
    if !inputs.plain.is_object() {
        return;
    }
    let (data, last_applied) = (FieldPath::of(&["data"]), FieldPath::of(&LAST_APPLIED));
    if changes.iter().any(|change| data.covers(&change.path)) {
        inputs.encode_string_data();
    }
    for change in changes.iter().filter(|change| change.path != last_applied) {
        let path = change.path.0.as_slice();
        if change.after.is_some() && edit::get(chosen, path).is_some() {
            edit::apply(&mut inputs.plain, chosen, change);
        } else if edit::get(&inputs.plain, path).is_some() {
            edit::apply(&mut inputs.plain, live, change);
        }
    }
}

/// The resource that a pending create would have become.
pub fn adopt(
    pending: &Resource<'_>,
    recorded: &Recorded,
    (whole, live): (&Value, &Object),
    layout: Layout<'_>,
) -> serde_json::Result<Resource<'static>> {
    let mut properties = Properties::of(pending)?;
    let mut plain = whole.clone();
    if !properties.encrypted().is_empty() {
        edit::copy(&mut plain, &json!({}), &FieldPath::of(&LAST_APPLIED).0);
    }
    properties.live = Opened { plain, secrets: properties.inputs.secrets.clone() };
    properties.applied = properties.inputs.clone();
    properties.notes.insert("__initialApiVersion".into(), recorded.id.api_version.as_str().into());
    properties.notes.insert("__fieldManager".into(), field_manager(live).into());
    let mut members = pending.members()?;
    // If the program still has it, its own option replaces this at the next run.
    if live.id.holds_data() {
        members.set("retainOnDelete", "true");
    }
    members.set("id", id_of(live));
    store(members, properties, recorded, layout)
}

/// A former resource as the current one again, with the outputs of the object that it has now.
pub fn restore(
    former: &Resource<'_>,
    recorded: &Recorded,
    mut properties: Properties,
    (whole, live): (&Value, &Object),
    layout: Layout<'_>,
) -> serde_json::Result<Resource<'static>> {
    properties.live.plain = whole.clone();
    properties.live.secrets.forget_ciphertexts();
    follow_manager(&mut properties, recorded, live);
    let mut members = former.members()?;
    members.remove("delete");
    members.remove("pendingReplacement");
    members.set("id", id_of(live));
    store(members, properties, recorded, layout)
}

/// The `id` that the provider gives an object, as JSON.
fn id_of(live: &Object) -> String {
    Value::from(live.id.qualified_name()).to_string()
}

/// Each incarnation of an object has a field manager of its own. To apply a restored one under the
/// name of another would conflict with it.
fn follow_manager(properties: &mut Properties, recorded: &Recorded, live: &Object) {
    let Some(own) = recorded.manager.as_ref().filter(|_| recorded.role != Role::Patch) else {
        return;
    };
    if applier(live).is_some() && !live.managed.iter().any(|entry| entry.name == *own) {
        properties.notes.insert("__fieldManager".into(), field_manager(live).into());
    }
}

/// The provider's manager that holds the most of the object. A patch's holds less.
fn applier(live: &Object) -> Option<&Manager> {
    let own = live.managed.iter().filter(|own| own.name.starts_with(PREFIX));
    own.max_by_key(|own| own.fields.leaves().len()).filter(|own| own.applies)
}

/// The name that the provider chose is lost, unless it applied with it. Any other of its form does.
fn field_manager(live: &Object) -> String {
    let chosen = live.annotation("pulumi.com/patchFieldManager");
    if let Some(name) = chosen.or(applier(live).map(|own| own.name.as_str())) {
        name.to_owned()
    } else if edit::get(&live.content, &FieldPath::of(&LAST_APPLIED).0).is_some() {
        PREFIX.to_owned()
    } else {
        format!("{PREFIX}-{:.8}", sha256(&[live.id.uid.as_str()]))
    }
}

/// The resource that has `members`, with `properties` as its inputs and outputs.
fn store(
    mut members: Members<'_>,
    properties: Properties,
    recorded: &Recorded,
    layout: Layout<'_>,
) -> serde_json::Result<Resource<'static>> {
    let name = |step: &Step| match step {
        Step::Field(name) => Some(name.clone()),
        _ => None,
    };
    let place = |path: &FieldPath| path.0.iter().map_while(name).collect();
    let secret: BTreeSet<Place> = recorded.secret.iter().map(place).collect();
    let (inputs, outputs) = properties.close(&secret);
    if !inputs.is_null() {
        members.set("inputs", layout.inner().value(&inputs));
    }
    members.set("outputs", layout.inner().value(&outputs));
    Resource::parse(layout.object(&members))
}
