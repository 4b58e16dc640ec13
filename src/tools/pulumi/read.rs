//! From a state's resources and pending operations to the objects that they stand for.

use std::collections::BTreeSet;

use itertools::Itertools as _;
use jiff::Timestamp;
use serde_json::Value;

use super::document::{Document, Head, Pending, Resource, Urn};
use super::ignore;
use super::properties::{Properties, with_metadata};
use super::release::{self, TOKEN as RELEASE};
use super::view::{ResourceFlags, path_of, view};
use crate::api::{Generation, ToolName};
use crate::object::{FieldPath, FieldSet, Object, Step, printable};
use crate::tools::json::text;
use crate::tools::state::{Provider, Recorded, Role, StateError, ToolState};

/// How each remark on a pending operation starts.
pub const INTERRUPTED: &str = "Pulumi was interrupted while";

/// Where in a document a [`Recorded`] comes from.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Resource(usize),
    Pending(usize),
}

pub fn read(text: &str) -> Result<ToolState, StateError> {
    let document = Document::parse(text)?;
    let mut resources = Vec::new();
    let remarks = visit_resources(&document, |_, recorded| resources.push(recorded));
    let written = document.manifest.time.parse().ok().filter(|it| *it > Timestamp::UNIX_EPOCH);
    let (tool, identity) = (ToolName::Pulumi, document.identity());
    Ok(ToolState { tool, identity, written, resources, remarks })
}

/// Hands over each object in order, and returns the remarks.
pub fn visit_resources(
    document: &Document<'_>,
    mut found: impl FnMut(Origin, Recorded),
) -> Vec<(String, String)> {
    let renderers: BTreeSet<_> = document.resources.iter().filter_map(as_renderer).collect();
    let pending = document.pending.iter().into_group_map_by(|it| it.resource.head.urn.as_str());

    let mut remarks = Vec::new();
    let mut take = |origin, head: &Head, outcome| match outcome {
        Ok(recorded) => found(origin, recorded),
        Err(remark) => remarks.push((head.urn.clone(), remark)),
    };
    for (index, resource) in document.resources.iter().enumerate() {
        let head = &resource.head;
        if !head.is_kubernetes() || head.external || head.pending_replacement {
            continue;
        }
        let outcome = if renderers.contains(&head.provider) {
            Err(Unchecked::Rendered)
        } else if head.token == RELEASE {
            release(resource, pending.contains_key(head.urn.as_str()))
        } else {
            let role = if head.delete { Role::Leaving } else { Role::Whole };
            object(resource, role, pending.get(head.urn.as_str()).map_or(&[], Vec::as_slice))
        };
        take(Origin::Resource(index), head, outcome.map_err(|why| why.to_string()));
    }
    for (index, Pending { action, resource, .. }) in document.pending.iter().enumerate() {
        let head = &resource.head;
        let outcome = if !head.is_kubernetes() || renderers.contains(&head.provider) {
            Err(Unchecked::OutsideCluster)
        } else if action == "creating" {
            creation(resource)
        } else {
            // The resource itself is compared with the cluster, which shows how far it got.
            continue;
        };
        let remark = |why| format!("{INTERRUPTED} {} it; {why}", printable(action));
        take(Origin::Pending(index), head, outcome.map_err(remark));
    }
    remarks
}

/// The object that a resource stands for, or stood for before it was replaced.
pub fn object_of(resource: &Resource<'_>) -> Option<Recorded> {
    let head = &resource.head;
    let is_object = head.is_kubernetes() && !head.external && head.token != RELEASE;
    is_object.then(|| object(resource, Role::Whole, &[]).ok())?
}

/// The reference of a provider that writes files in place of objects.
fn as_renderer(resource: &Resource<'_>) -> Option<String> {
    let reference = resource.head.as_provider()?;
    let inputs = resource.members().ok()?.value("inputs").ok()?;
    let directory = inputs.get("renderYamlToDirectory")?;
    (!directory.is_null() && directory != "").then_some(reference)
}

fn provider(head: &Head) -> Provider {
    let name = Urn::parse(head.provider_urn()).map_or("default", |urn| urn.name);
    Provider { plugin: "kubernetes", name: name.to_owned(), reference: head.provider.clone() }
}

/// The namespace and name in a resource's id.
fn split_id(id: &str) -> (Option<&str>, &str) {
    id.split_once('/').map_or((None, id), |(namespace, name)| (Some(namespace), name))
}

/// Why a resource cannot be compared with the cluster.
#[derive(Debug, thiserror::Error)]
enum Unchecked {
    #[error("its properties are not as the Kubernetes provider writes them")]
    Unreadable,
    #[error("its name is encrypted or missing; try an export with --show-secrets")]
    Nameless,
    #[error("it is a patch, which the next run applies again")]
    PendingPatch,
    #[error("its provider renders YAML to a directory, and reaches no cluster")]
    Rendered,
    #[error("it is in no cluster, so check it yourself: an import forgets the operation")]
    OutsideCluster,
    #[error("it is an old Helm release that Pulumi has yet to delete")]
    OldRelease,
    #[error("the state does not have its revision")]
    NoRevision,
    #[error("the state does not have its apiVersion and kind")]
    NoKind,
}

fn properties_of(resource: &Resource<'_>) -> Result<Properties, Unchecked> {
    Properties::of(resource).map_err(|_| Unchecked::Unreadable)
}

fn release(resource: &Resource<'_>, is_pending: bool) -> Result<Recorded, Unchecked> {
    let head = &resource.head;
    if head.delete {
        return Err(Unchecked::OldRelease);
    }
    let outputs = properties_of(resource)?.live.plain;
    let status = &outputs["status"];
    let revision = status["revision"].as_u64().ok_or(Unchecked::NoRevision)?;
    let (namespace, name) = split_id(&head.id);
    let namespace = text(&status["namespace"]).or(namespace);
    let id = release::id(namespace, text(&status["name"]).unwrap_or(name));
    let recorded = Recorded::new(head.urn.clone(), provider(head), id, Role::Release { revision });
    let held = ResourceFlags { is_pending, ..ResourceFlags::default() }.hold(Value::Null);
    Ok(Recorded { held, ..recorded })
}

fn creation(resource: &Resource<'_>) -> Result<Recorded, Unchecked> {
    let head = &resource.head;
    if head.token != RELEASE {
        return object(resource, Role::Creating, &[]);
    }
    let id = release::named_by(resource).ok_or(Unchecked::Nameless)?;
    let encrypted = properties_of(resource)?.encrypted();
    let (encrypted, patched) = (encrypted.into_iter().collect(), FieldSet::default());
    let held = ResourceFlags { encrypted, patched, is_pending: true }.hold(Value::Null);
    Ok(Recorded { held, ..Recorded::new(head.urn.clone(), provider(head), id, Role::Creating) })
}

/// `pending` are the operations on the same URN.
fn object(
    resource: &Resource<'_>,
    role: Role,
    pending: &[&Pending<'_>],
) -> Result<Recorded, Unchecked> {
    let head = &resource.head;
    let properties = properties_of(resource)?;
    let (mut secret, mut encrypted) = (properties.secret(), properties.encrypted());
    secret.extend(head.additional_secret_outputs.iter().map(|name| vec![name.clone()]));
    // A value that an interrupted update brought in is marked as secret only in its operation.
    for operation in pending.iter().filter(|operation| operation.action == "updating") {
        let properties = properties_of(&operation.resource)?;
        secret.extend(properties.secret());
        encrypted.extend(properties.encrypted());
    }

    let manager = properties.applies_as().map(str::to_owned);
    let Properties { inputs, live, applied, .. } = properties;
    let type_of = |field: &str| {
        let text = live.plain[field].as_str().or(inputs.plain[field].as_str());
        text.map(str::to_owned).ok_or(Unchecked::NoKind)
    };
    let (api_version, kind) = (type_of("apiVersion")?, type_of("kind")?);
    let parse = |object: Value| {
        Object::parse_as(&api_version, &kind, with_metadata(object))
            .map_err(|_| Unchecked::Unreadable)
    };
    let is_patch = head.token.ends_with(&format!(":{kind}Patch"));
    let role = match role {
        Role::Creating if is_patch => return Err(Unchecked::PendingPatch),
        Role::Whole if is_patch => Role::Patch,
        other => other,
    };

    let mut declared = if applied.plain.is_object() { applied } else { inputs };
    declared.encode_string_data();
    let is_generated = declared.plain["metadata"]["generateName"].is_string();
    let declared = parse(declared.plain)?;
    let has_defaults = role != Role::Creating && live.plain.is_object();
    let mut held = if has_defaults { parse(live.plain)? } else { declared.clone() };
    if held.id.name.is_empty() && !head.id.is_empty() {
        let (namespace, name) = split_id(&head.id);
        (held.id.namespace, held.id.name) = (namespace.map(str::to_owned), name.to_owned());
    }
    if held.id.name.is_empty() && !(role == Role::Creating && is_generated) {
        return Err(Unchecked::Nameless);
    }

    let flags = ResourceFlags {
        encrypted: encrypted.into_iter().collect(),
        patched: match role {
            Role::Patch => patched(&held, &declared, manager.as_ref()),
            _ => FieldSet::default(),
        },
        is_pending: role == Role::Creating || !pending.is_empty(),
    };
    let ignored = head.ignore_changes.iter().filter_map(|path| ignored(path, &held)).collect();
    let generation = held.stamp.generation.as_ref().and_then(|text| text.parse().ok());
    Ok(Recorded {
        version: Some(held.version).filter(|version| version.0 > 0),
        generation: generation.map(Generation),
        held: flags.hold(held.content),
        view: Some(view),
        declared: declared.content.into(),
        has_defaults,
        secret: secret.iter().map(path_of).collect(),
        ignored,
        manager,
        source: head.source(),
        ..Recorded::new(head.urn.clone(), provider(head), held.id, role)
    })
}

/// `managedFields` know a list's items apart, which the inputs alone do not.
fn patched(held: &Object, declared: &Object, manager: Option<&String>) -> FieldSet {
    let fields = held.held_by(|entry| Some(&entry.name) == manager);
    if fields.is_empty() { FieldSet::all_of(&declared.content) } else { fields }
}

fn ignored(text: &str, held: &Object) -> Option<FieldPath> {
    let mut path = ignore::parse(text)?;
    if let Some(Step::Field(name)) = path.0.first_mut()
        && name == "stringData"
        && held.id.is("", "Secret")
    {
        "data".clone_into(name);
    }
    Some(ignore::keyed(path, &held.content))
}
