//! `/scale`. A Scale has nothing of its parent but the uid and version, so the parent is read, and
//! the write is judged and recorded as the change to it that it is.

use serde_json::Value;

use crate::k8s::{Api, ApiError, Discovery, Resource};
use crate::object::{FieldPath, FieldSet, Manager, Object};
use crate::policy::{Attempt, Route};

/// `None` if the parent has gone, which fails the write anyway.
pub async fn on_parent(
    api: &Api,
    discovery: &Discovery,
    parents: &Resource,
    scale: Attempt,
) -> Result<Option<Attempt>, ApiError> {
    let id = &scale.stored.id;
    let named = parents.within(id.namespace.as_deref()).named(&id.name);
    let page = api.page::<Value>(&named.query(&[])).await?;
    let Some(parent) = page.items.into_iter().flatten().next() else { return Ok(None) };
    // Only the list names the parent's kind.
    let kind = page.kind.strip_suffix("List").unwrap_or(&page.kind);
    let kind = parent["kind"].as_str().unwrap_or(kind).to_owned();
    let parent = Object::parse_as(&parents.api_version, &kind, parent)
        .map_err(|e| ApiError::Garbled(e.to_string()))?;
    if parent.id.uid != id.uid {
        return Ok(None);
    }
    let path = discovery.replicas_path(parents).await?;
    let path: Vec<_> = path.split('.').filter(|name| !name.is_empty()).collect();
    Ok(as_parent_update(parent, &path, scale))
}

fn as_parent_update(mut parent: Object, path: &[&str], scale: Attempt) -> Option<Attempt> {
    // A Scale leaves out a count of zero.
    let count = |scale: &Object| scale.content["spec"]["replicas"].as_i64().unwrap_or(0);
    let (before, after) = (count(&scale.stored), count(scale.updated.as_ref()?));

    // The parent may be newer than the Scale. The write then fails and is tried again, and its
    // intent must rest on the version that it would have replaced.
    parent.version = scale.stored.version;
    let mut scaled = parent.clone();
    if before != after {
        set(&mut parent.content, path, before);
        set(&mut scaled.content, path, after);
        let path = FieldPath::of(path);
        for entry in &mut scaled.managed.0 {
            entry.fields.remove(&path.0);
        }
        let mut fields = FieldSet::default();
        fields.insert(&path);
        let name = scale.manager.clone().unwrap_or_default();
        scaled.managed.0.push(Manager {
            name,
            subresource: "scale".to_owned(),
            fields,
            ..Manager::default()
        });
    }
    let attempt =
        Attempt::new(scale.identity, scale.manager, Route::Scale, Some(parent), Some(scaled))?;
    Some(Attempt { is_dry_run: scale.is_dry_run, ..attempt })
}

fn set(value: &mut Value, path: &[&str], count: i64) {
    match (path.split_first(), value) {
        (None, value) => *value = count.into(),
        (Some((name, rest)), Value::Object(map)) => {
            set(map.entry(*name).or_insert_with(|| Value::Object(<_>::default())), rest, count);
        }
        _ => {}
    }
}
