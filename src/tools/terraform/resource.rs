//! What one instance of each type of resource says about the cluster.

use serde_json::{Value, json};

use super::{kinds, kubectl, typed};
use crate::api::Generation;
use crate::object::{FieldPath, Object, ObjectRef, Packed, ResourceVersion, Stamp, items};
use crate::tools::json::text;
use crate::tools::state::align::{align, content_of};
use crate::tools::state::{Provider, RELEASE_API_VERSION, RELEASE_KIND, Recorded, Role, View};

pub const MANIFEST: &str = "kubernetes_manifest";
pub const RELEASE: &str = "helm_release";

/// What the provider applies as, unless it is told otherwise.
const MANAGER: &str = "Terraform";

/// Whether a type writes to a cluster, so that it deserves a word if it cannot be read.
pub fn is_kubernetes(type_name: &str) -> bool {
    ["kubernetes_", "kubectl_", "helm_", "kustomization_"]
        .iter()
        .any(|prefix| type_name.starts_with(prefix))
}

/// `None` for a type that is not known, or attributes that name no object.
pub fn recorded(
    type_name: &str,
    address: String,
    provider: &str,
    attributes: Value,
) -> Option<Recorded> {
    let plugin = match type_name {
        RELEASE => "helm",
        kubectl::TYPE => "kubectl",
        _ => "kubernetes",
    };
    let provider = provider_of(plugin, provider);
    let new = |id, role| Recorded::new(address, provider, id, role);
    match type_name {
        RELEASE => release(&attributes, new),
        kubectl::TYPE => kubectl::recorded(&attributes, new),
        MANIFEST => manifest(&attributes, new),
        "kubernetes_labels"
        | "kubernetes_annotations"
        | "kubernetes_env"
        | "kubernetes_config_map_v1_data"
        | "kubernetes_secret_v1_data" => patch(type_name, &attributes, new),
        _ => {
            let (api_version, kind) = kinds::of_type(type_name)?;
            let metadata = &attributes["metadata"][0];
            // The default ServiceAccount is Kubernetes' own, which the resource only takes over.
            let is_borrowed = type_name.starts_with("kubernetes_default_");
            let role = if is_borrowed { Role::Patch } else { Role::Whole };
            let new = new(id(&api_version, kind, metadata), role);
            Some(Recorded {
                version: text(&metadata["resource_version"]).map(ResourceVersion::parse),
                generation: generation(metadata),
                has_defaults: true,
                view: Some(typed::view),
                held: attributes.into(),
                ..new
            })
        }
    }
}

/// `reference` is such as `module.app.provider["registry.terraform.io/hashicorp/kubernetes"].east`.
fn provider_of(plugin: &'static str, reference: &str) -> Provider {
    let source = reference.split_once("provider[\"").and_then(|(_, rest)| rest.split_once("\"]"));
    let name = source.map_or_else(
        || plugin.to_owned(),
        |(source, alias)| format!("{}{alias}", source.rsplit('/').next().unwrap_or(source)),
    );
    Provider { plugin, name, reference: reference.to_owned() }
}

fn id(api_version: &str, kind: &str, metadata: &Value) -> ObjectRef {
    let field = |name| text(&metadata[name]);
    let id =
        ObjectRef::named(api_version, kind, field("namespace"), field("name").unwrap_or_default());
    ObjectRef { uid: field("uid").unwrap_or_default().into(), ..id }
}

fn generation(metadata: &Value) -> Option<Generation> {
    text(&metadata["annotations"][Stamp::GENERATION])?.parse().ok().map(Generation)
}

/// Its `held` value is its status.
fn release(attributes: &Value, new: impl FnOnce(ObjectRef, Role) -> Recorded) -> Option<Recorded> {
    text(&attributes["name"])?;
    // A block before version 3 of the provider, and an object since.
    let metadata = attributes["metadata"].get(0).unwrap_or(&attributes["metadata"]);
    let role = Role::Release { revision: metadata["revision"].as_u64().unwrap_or(0) };
    let mut id = id(RELEASE_API_VERSION, RELEASE_KIND, attributes);
    id.namespace.get_or_insert_with(|| "default".to_owned());
    Some(Recorded { held: Packed::new(&attributes["status"]), ..new(id, role) })
}

fn manifest(attributes: &Value, new: impl FnOnce(ObjectRef, Role) -> Recorded) -> Option<Recorded> {
    // A state pairs a value of no fixed type with its type. A plan does not.
    let [manifest, object] = ["manifest", "object"].map(|name| {
        let pair = &attributes[name];
        pair.get("value").filter(|_| pair.get("kind").is_none()).unwrap_or(pair)
    });
    // An import leaves no `manifest`, and a plan may not know the `object`.
    let known = if object["kind"].is_string() { object } else { manifest };
    let id = id(text(&known["apiVersion"])?, text(&known["kind"])?, &known["metadata"]);
    let manager = text(&attributes["field_manager"][0]["name"]).unwrap_or(MANAGER);
    let computed = items(&attributes["computed_fields"]).iter();
    let mut ignored: Vec<FieldPath> =
        computed.filter_map(|path| path.as_str()?.parse().ok()).collect();
    // These two are computed by default, and are compared all the same: `object` has them.
    ignored.retain(|path| {
        ["labels", "annotations"].iter().all(|name| *path != FieldPath::of(&["metadata", name]))
    });
    Some(Recorded {
        held: content_of(&id, known.clone()).into(),
        view: Some(aligned),
        declared: content_of(&id, manifest.clone()).into(),
        has_defaults: object["kind"].is_string(),
        ignored,
        manager: Some(manager.to_owned()),
        ..new(id, Role::Whole)
    })
}

fn aligned(recorded: &Recorded, live: &Object) -> View {
    align(&recorded.held.value(), live)
}

fn patch(
    type_name: &str,
    attributes: &Value,
    new: impl FnOnce(ObjectRef, Role) -> Recorded,
) -> Option<Recorded> {
    let (api_version, kind) = match type_name {
        "kubernetes_config_map_v1_data" => ("v1", "ConfigMap"),
        "kubernetes_secret_v1_data" => ("v1", "Secret"),
        _ => (text(&attributes["api_version"])?, text(&attributes["kind"])?),
    };
    let in_template = |template: Value| match kind {
        "Pod" => template,
        "CronJob" => json!({"spec": {"jobTemplate": {"spec": {"template": template}}}}),
        _ => json!({"spec": {"template": template}}),
    };
    let object = match type_name {
        "kubernetes_labels" => json!({"metadata": {"labels": attributes["labels"]}}),
        "kubernetes_annotations" => {
            let template = &attributes["template_annotations"];
            let has_template = template.as_object().is_some_and(|map| !map.is_empty());
            let mut object = if has_template {
                in_template(json!({"metadata": {"annotations": template}}))
            } else {
                json!({})
            };
            object["metadata"] = json!({"annotations": attributes["annotations"]});
            object
        }
        "kubernetes_env" => {
            let init = text(&attributes["init_container"]).map(|name| ("initContainers", name));
            let (list, name) =
                init.or(text(&attributes["container"]).map(|name| ("containers", name)))?;
            let env = typed::guess_list("env", &attributes["env"]);
            in_template(json!({"spec": {list: [{"name": name, "env": env}]}}))
        }
        "kubernetes_secret_v1_data" => json!({"stringData": attributes["data"]}),
        _ => json!({"data": attributes["data"]}),
    };
    let id = id(api_version, kind, &attributes["metadata"][0]);
    let content = Packed::from(content_of(&id, object));
    Some(Recorded {
        held: content.clone(),
        view: Some(aligned),
        declared: content,
        manager: Some(text(&attributes["field_manager"]).unwrap_or(MANAGER).to_owned()),
        ..new(id, Role::Patch)
    })
}
