//! `kubectl_manifest`, of the providers `alekc/kubectl` and `gavinbunney/kubectl`.
//!
//! Its state holds the YAML that was applied, which a refresh never changes, and two digests of
//! the declared fields: as they were applied, and as they were last read. It applies again when
//! those differ.

use serde_json::Value;

use crate::object::{FieldPath, Object, ObjectRef, Packed, Redactor, ResourceVersion, diff, items};
use crate::tools::json;
use crate::tools::state::align::{align, content_of};
use crate::tools::state::{Recorded, Role, View};

pub const TYPE: &str = "kubectl_manifest";

/// The attribute with the digest as applied.
pub const APPLIED: &str = "yaml_incluster";

/// A repair puts this in [`APPLIED`], followed by the version of the object that it saw. It equals
/// no digest, and unlike a change to the YAML it never has the object replaced.
pub const STALE_SINCE: &str = "driftgate:";

pub fn recorded(
    attributes: &Value,
    new: impl FnOnce(ObjectRef, Role) -> Recorded,
) -> Option<Recorded> {
    let text = |name: &str| json::text(&attributes[name]);
    let mut id =
        ObjectRef::named(text("api_version")?, text("kind")?, text("namespace"), text("name")?);
    id.uid = text("live_uid").unwrap_or_default().into();
    let applies = attributes["server_side_apply"] == true;
    let ignored = items(&attributes["ignore_fields"]).iter();
    let body = text("yaml_body").and_then(json::from_yaml).filter(Value::is_object);
    let content = body.map(|body| content_of(&id, body)).unwrap_or_default();
    let mut recorded = Recorded {
        declared: Packed::new(&content),
        // Client-side, `view` has set aside every addition that could be a default.
        has_defaults: !applies,
        ignored: ignored.filter_map(|path| path.as_str()?.parse().ok()).collect(),
        manager: applies.then(|| text("field_manager").unwrap_or("kubectl").to_owned()),
        ..new(id, Role::Whole)
    };
    if let Some(version) = text(APPLIED).and_then(|digest| digest.strip_prefix(STALE_SINCE)) {
        recorded.version = Some(ResourceVersion::parse(version));
    } else if text(APPLIED) == text("live_manifest_incluster") && !content.is_null() {
        recorded.held = content.into();
        recorded.view = Some(view);
    }
    Some(recorded)
}

/// A client-side apply removes only what an earlier one set, so no other addition is its lag.
fn view(recorded: &Recorded, live: &Object) -> View {
    let mut view = align(&recorded.held.value(), live);
    if recorded.manager.is_none() {
        let applied = live.annotation(Redactor::LAST_APPLIED).unwrap_or_default();
        let applied = content_of(&live.id, serde_json::from_str(applied).unwrap_or_default());
        let changes = diff(&view.content, &live.content, &live.managed.sets()).into_iter();
        let added = changes.filter(|change| change.before.is_none()).map(|change| change.path);
        view.opaque.extend(added.filter(|path: &FieldPath| path.find(&applied).is_none()));
    }
    view
}
