//! A `helm.sh/v3:Release`: one resource for a whole Helm release, of which it holds no objects.

use serde_json::{Value, json};

use super::document::Resource;
use super::layout::Layout;
use super::properties::Properties;
use super::secrets::{self, Secrets};
use crate::object::ObjectRef;
use crate::tools::state::{Lag, RELEASE_API_VERSION, RELEASE_KIND, Recorded, release_address};

pub const TOKEN: &str = "kubernetes:helm.sh/v3:Release";

pub fn id(namespace: Option<&str>, name: &str) -> ObjectRef {
    ObjectRef::named(RELEASE_API_VERSION, RELEASE_KIND, namespace, name)
}

/// The release that a pending create names. The provider has filled in both parts by then.
pub fn named_by(pending: &Resource<'_>) -> Option<ObjectRef> {
    let inputs = Properties::of(pending).ok()?.inputs;
    let text = |field: &str| {
        let is_encrypted = inputs.secrets.encrypted().any(|place| *place == [field]);
        inputs.plain[field].as_str().filter(|_| !is_encrypted)
    };
    Some(id(Some(text("namespace")?), text("name")?))
}

/// Whether Helm refuses to upgrade it. No change to Pulumi's state helps with that.
pub fn is_stuck(lag: &Lag) -> bool {
    lag.live_value("status").is_some_and(|status| status != "deployed" && status != "failed")
}

/// The resource at the release's latest revision, such that Pulumi's next run upgrades it.
///
/// Pulumi upgrades only if the program differs from the outputs, and no output says what a killed
/// upgrade left running. The description is one that changes no object, and that a refresh keeps.
pub fn catch_up(
    resource: &Resource<'_>,
    recorded: &Recorded,
    lag: &Lag,
    layout: Layout<'_>,
) -> serde_json::Result<Resource<'static>> {
    let ObjectRef { namespace, name, .. } = &recorded.id;
    let mut members = resource.members()?;
    let mut outputs = members.value("outputs")?;
    if !outputs.is_object() {
        let inputs = members.value("inputs")?;
        outputs = if inputs.is_object() { inputs.clone() } else { json!({}) };
        outputs["__inputs"] = secrets::wrap(&inputs);
        members.set("id", Value::from(release_address(&recorded.id)).to_string());
    }
    let (status, secrets) = Secrets::open(outputs["status"].take());
    let mut status =
        if status.is_object() { status } else { json!({"name": name, "namespace": namespace}) };
    for field in ["revision", "status"] {
        if let Some(value) = lag.live_value(field) {
            status[field] = value.clone();
        }
    }
    outputs["description"] =
        format!("Revision {} was not made by this stack's last update", status["revision"]).into();
    outputs["status"] = secrets.close(status);
    members.set("outputs", layout.inner().value(&outputs));
    Resource::parse(layout.object(&members))
}
