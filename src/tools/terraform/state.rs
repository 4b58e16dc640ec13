//! The state file, version 4, which Terraform has written since 0.12 and OpenTofu always.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::TerraformError;
use super::resource::{is_kubernetes, recorded};
use super::sensitive::{self, AttributeStep};
use crate::api::ToolName;
use crate::object::Glob;
use crate::tools::state::{Recorded, Role, StateError, ToolState};

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize)]
struct File<'a> {
    lineage: String,
    #[serde(default, borrow)]
    resources: Vec<Resource<'a>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    module: Option<String>,
    mode: Mode,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    #[serde(default)]
    provider: String,
    #[serde(default, borrow)]
    instances: Vec<Instance<'a>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Managed,
    Data,
    Ephemeral,
}

#[derive(Deserialize)]
struct Instance<'a> {
    index_key: Option<Value>,
    status: Option<String>,
    deposed: Option<String>,
    /// Only where OpenTofu's provider has a `for_each` of its own.
    provider: Option<String>,
    /// Left as text, since most of a state may be other providers'.
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    sensitive_attributes: Option<Vec<Vec<AttributeStep>>>,
    #[serde(default)]
    identity: Value,
}

pub fn read(text: &str) -> Result<ToolState, StateError> {
    let Header { version } = serde_json::from_str(text)?;
    if version != 4 {
        let remedy = if version < 4 {
            "run `terraform state pull` with Terraform 0.12 or later"
        } else {
            "upgrade driftgate"
        };
        return Err(TerraformError::UnknownVersion { version, remedy }.into());
    }
    let file: File = serde_json::from_str(text)?;
    let mut state = ToolState::empty(ToolName::Terraform);
    state.identity.lineage = Some(file.lineage);
    for resource in &file.resources {
        if resource.mode == Mode::Managed && is_kubernetes(&resource.type_name) {
            for instance in &resource.instances {
                add_instance(&mut state, resource, instance);
            }
        }
    }
    Ok(state)
}

fn add_instance(state: &mut ToolState, resource: &Resource, instance: &Instance) {
    let module = resource.module.as_deref().unwrap_or_default();
    let address = address(module, &resource.type_name, &resource.name, instance.index_key.as_ref());
    let provider = instance.provider.as_ref().unwrap_or(&resource.provider);
    let attributes = instance.attributes.and_then(|raw| serde_json::from_str(raw.get()).ok());
    let found = attributes.and_then(|attributes| {
        recorded(&resource.type_name, address.clone(), provider, attributes)
    });
    let Some(mut found) = found.filter(|found| !found.id.name.is_empty()) else {
        let remark = "it is not checked, since driftgate cannot read this type of resource";
        return state.remarks.push((address, remark.to_owned()));
    };
    let paths = instance.sensitive_attributes.as_deref().unwrap_or_default();
    if !matches!(found.role, Role::Release { .. }) {
        found.secret = sensitive::fields(&resource.type_name, paths);
    }
    let is_tainted = instance.status.as_deref() == Some("tainted");
    if is_blank(&instance.identity) {
        let Recorded { provider, id, .. } = found.clone();
        let stuck = Recorded::new(address.clone(), provider, id, Role::Stuck);
        let status = "its identity is blank, on which a plan fails with Unexpected Identity Change";
        let held = json!({"status": status, "tainted": is_tainted}).into();
        state.resources.push(Recorded { held, ..stuck });
    }
    let is_tool = |name: &&str| super::MANAGERS.iter().any(|own| Glob::new(*own).matches(name));
    if let Some(manager) = found.manager.as_deref().filter(|name| !is_tool(name)) {
        let remark = format!(
            "it applies as the field manager {manager:?}, so it is unguarded unless the stack's \
            fieldManagers name that; applied as \"Terraform\", it needs no such setting"
        );
        state.remarks.push((address.clone(), remark));
    }
    if instance.deposed.is_some() {
        found.role = Role::Leaving;
    } else if is_tainted {
        let remark = "it is tainted, so the next apply replaces it; `untaint` keeps it";
        state.remarks.push((address, remark.to_owned()));
    }
    state.resources.push(found);
}

/// A create that fails can leave an identity with nothing in it. Terraform keeps that from 1.12 on,
/// and the provider then refuses to read the object, since its real identity is another.
pub fn is_blank(identity: &Value) -> bool {
    identity.as_object().is_some_and(|it| !it.is_empty() && it.values().all(Value::is_null))
}

/// `module` is empty for the root module.
pub fn address(module: &str, type_name: &str, name: &str, key: Option<&Value>) -> String {
    let dot = if module.is_empty() { "" } else { "." };
    // A key is quoted as HCL, in which `${` and `%{` would begin a template.
    let quoted = |key: &Value| key.to_string().replace("${", "$${").replace("%{", "%%{");
    let key = key.map(|key| format!("[{}]", quoted(key))).unwrap_or_default();
    format!("{module}{dot}{type_name}.{name}{key}")
}
