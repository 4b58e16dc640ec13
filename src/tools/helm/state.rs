//! Helm's state: for each release, the manifest of the revision from which Helm upgrades.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools as _;
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::error::HelmError;
use super::manifest::Listed;
use super::objects::{RECORD_PREFIX, RELEASE_NAME, RELEASE_NAMESPACE};
use super::revision::{Revision, is_stuck};
use super::secret::Record;
use crate::api::ToolName;
use crate::object::Packed;
use crate::tools::json::metadata;
use crate::tools::releases::ReleaseHistory;
use crate::tools::state::align::{align, content_of};
use crate::tools::state::{Hooks, Provider, Recorded, Role, StateError, ToolState, max_size};

/// Reads a release Secret, a list of them, or the output of `helm status -o json`.
pub fn read(text: &str) -> Result<ToolState, StateError> {
    let mut value: Value = serde_json::from_str(text)?;
    if value.get("manifest").is_some() {
        let revision: Revision = serde_json::from_str(text)?;
        let is_partial = !revision.is_deployed() && revision.version > 1;
        let mut state = from_revisions(vec![revision], &[]);
        if let Some(address) = state.identity.name.clone().filter(|_| is_partial) {
            let remark = "`helm status` shows only the latest revision, which is not deployed; \
                leave out --state to compare with the last one that is";
            state.remarks.push((address, remark.to_owned()));
        }
        return Ok(state);
    }
    let mut records = match value.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        _ => vec![value],
    };
    records.retain(|record| metadata(record, "name").starts_with(RECORD_PREFIX));
    if records.is_empty() {
        return Err(HelmError::NoRelease.into());
    }
    from_secrets(&records)
}

/// `secrets` are release Secrets of any number of releases: of each, at least the last good one and
/// all after it. Of earlier ones the metadata will do.
pub fn from_secrets(secrets: &[Value]) -> Result<ToolState, StateError> {
    let (mut revisions, mut size) = (Vec::new(), 0);
    for secret in secrets.iter().filter(|secret| Record(secret).is_whole()) {
        let revision = Revision::unpack(secret)?;
        size += revision.manifest_size();
        if size > max_size() {
            return Err(StateError::TooLarge);
        }
        revisions.push(revision);
    }
    Ok(from_revisions(revisions, secrets))
}

fn from_revisions(mut revisions: Vec<Revision>, secrets: &[Value]) -> ToolState {
    revisions.sort_by_key(|revision| revision.version);
    let mut releases: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for revision in revisions {
        releases.entry(revision.address()).or_default().push(revision);
    }
    let key = |secret| (metadata(secret, "namespace"), metadata(secret, "name").to_owned());
    let records: HashMap<_, _> = secrets.iter().map(|it| (key(it), Record(it))).collect();
    let mut state = ToolState::empty(ToolName::Helm);
    state.identity.name = releases.keys().exactly_one().ok().cloned();
    for history in releases.values() {
        let Some(Revision { namespace, name, .. }) = history.first() else { continue };
        let record = |version| {
            records.get(&(namespace.as_str(), super::record_name(name, version))).copied()
        };
        add_release(&mut state, history, record);
    }
    state
}

/// `history` is oldest first, and `record` gives a revision's Secret.
fn add_release<'a>(
    state: &mut ToolState,
    history: &[Revision],
    record: impl Fn(u64) -> Option<Record<'a>>,
) {
    let Some(latest) = history.last().filter(|last| last.info.status != "uninstalled") else {
        return;
    };
    let deployed = history.iter().rfind(|revision| revision.is_deployed());
    let current = deployed.unwrap_or(latest);
    let is_good = |it: &&Revision| {
        it.info.status == "superseded" || record(it.version).is_some_and(Record::is_recorded)
    };
    let since = deployed.or_else(|| history.iter().rfind(is_good)).map_or(0, |good| good.version);
    let others = history.iter().filter(|it| it.version >= since && it.version != current.version);
    let revisions: Vec<_> = std::iter::once(current).chain(others).collect();

    state.written = state.written.max(current.began());
    let previous = latest.version.checked_sub(1).and_then(&record);
    let held = json!(ReleaseHistory {
        deployed: deployed.map(|revision| revision.version),
        latest: latest.version,
        status: latest.info.status.clone(),
        touched: latest.touched(),
        run: record(latest.version).and_then(|it| it.run(previous)).map(str::to_owned),
    });
    let held = Packed::from(held);
    let mut hooks = Hooks::default();
    for revision in &revisions {
        revision.add_hooks(&mut hooks);
    }
    let hooks = Arc::new(hooks);

    let (mut named, mut is_partial) = (HashMap::new(), false);
    for revision in revisions {
        let role = if revision.version == current.version { Role::Whole } else { Role::Creating };
        let manifest = revision.manifest();
        if let unread @ 1.. = manifest.unread() {
            let remark = format!(
                "failed to read {unread} of the documents in the manifest of revision {}, so their objects are not checked",
                revision.version
            );
            state.remarks.push((revision.address(), remark));
            is_partial |= role == Role::Whole;
        }
        for listed in manifest.objects() {
            let resource = recorded(revision, role, listed);
            let id = &resource.id;
            let key = (id.group_kind(), id.namespace.clone(), id.name.clone());
            match named.get(&key).and_then(|index| state.resources.get_mut(*index)) {
                Some(Recorded { declared, .. }) if **declared == *resource.declared => {}
                Some(first) => first.attempted.push(resource.declared.value()),
                // A document that was not read may be this very object's.
                None if is_partial && role == Role::Creating => {}
                None => {
                    named.insert(key, state.resources.len());
                    let (held, hooks) = (held.clone(), Arc::clone(&hooks));
                    state.resources.push(Recorded { held, hooks, ..resource });
                }
            }
        }
    }

    if is_stuck(&latest.info.status) {
        let id =
            super::secret(&latest.namespace, &super::record_name(&latest.name, latest.version));
        let stuck = Recorded::new(latest.address(), provider(), id, Role::Stuck);
        state.resources.push(Recorded { held, ..stuck });
    }
}

fn provider() -> Provider {
    Provider { plugin: "helm", name: "helm".to_owned(), reference: String::new() }
}

/// Helm adds its marks as it sends an object, and leaves them out of the manifest.
pub(super) fn with_marks(revision: &Revision, mut object: Value) -> Value {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return object };
    for (map, key, value) in [
        ("labels", "app.kubernetes.io/managed-by", "Helm"),
        ("annotations", RELEASE_NAME, &revision.name),
        ("annotations", RELEASE_NAMESPACE, &revision.namespace),
    ] {
        match metadata.get_mut(map) {
            Some(Value::Object(map)) => map.insert(key.to_owned(), value.into()),
            _ => metadata.insert(map.to_owned(), json!({key: value})),
        };
    }
    object
}

/// The object as Helm sends it. One that was recorded from the cluster has its marks already.
pub(super) fn as_sent(revision: &Revision, listed: &Listed<'_>) -> Value {
    let object = listed.object.clone();
    if listed.is_recorded { object } else { with_marks(revision, object) }
}

fn recorded(revision: &Revision, role: Role, listed: Listed<'_>) -> Recorded {
    let (object, id) = (as_sent(revision, &listed), listed.id);
    let mut declared = content_of(&id, object.clone());
    for (name, written) in object.as_object().into_iter().flatten() {
        if let Some(content) = declared.get_mut(name).filter(|_| name != "metadata") {
            keep_blanks(written, content);
        }
    }
    Recorded {
        view: Some(|recorded, live| align(&recorded.declared.value(), live)),
        declared: declared.into(),
        source: listed.template.map(str::to_owned),
        manager: revision.is_server_side().then(|| "helm".to_owned()),
        ..Recorded::new(revision.address(), provider(), id, role)
    }
}

/// Puts back the nulls and empty lists that content leaves out. Helm is credited with whatever the
/// API server makes of them.
fn keep_blanks(written: &Value, content: &mut Value) {
    match (written, content) {
        (Value::Object(written), Value::Object(content)) => {
            for (name, written) in written {
                keep_blanks(written, content.entry(name).or_insert_with(|| written.clone()));
            }
        }
        (Value::Array(written), Value::Array(content)) => {
            for (written, content) in written.iter().zip(content) {
                keep_blanks(written, content);
            }
        }
        _ => {}
    }
}

/// Each of a release's resources holds this, in place of a value of its own.
pub fn history(resource: &Recorded) -> ReleaseHistory {
    ReleaseHistory::deserialize(resource.held.value()).unwrap_or_default()
}
