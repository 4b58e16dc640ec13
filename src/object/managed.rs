//! `metadata.managedFields`: which client last set each field.

use serde_json::Value;

use super::path::scalar;
use super::{Change, FieldPath, FieldSet, ObjectRef, SERVER_ANNOTATIONS, Step};

/// One entry of `managedFields`. Its name is whatever the client chose, so it proves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manager {
    pub name: String,
    /// Whether it uses server-side apply, and so sends all of its fields with each write.
    pub applies: bool,
    pub subresource: String,
    pub time: String,
    /// The fields that it manages, without status and the annotations that the API server
    /// maintains.
    pub fields: FieldSet,
}

impl Manager {
    /// Whether this is the field manager of an interactive client such as kubectl.
    pub fn is_by_hand(name: &str) -> bool {
        name.starts_with("kubectl") || ["oc", "k9s"].contains(&name)
    }

    /// Whether this is a kubectl command that edits an existing object and never creates one.
    pub fn is_edit(&self) -> bool {
        let verb = self.name.strip_prefix("kubectl-").unwrap_or_default();
        ["annotate", "edit", "label", "patch", "rollout", "set"].contains(&verb)
    }

    pub fn is_autoscaler(&self) -> bool {
        self.subresource == "scale" && self.name == "kube-controller-manager"
    }

    /// Whether it holds a field that one of `changes` set.
    pub fn holds_any(&self, changes: &[Change]) -> bool {
        changes.iter().any(|change| change.after.is_some() && self.fields.overlaps(&change.path))
    }

    fn is_same_entry(&self, other: &Self) -> bool {
        self.name == other.name
            && self.applies == other.applies
            && self.subresource == other.subresource
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::Deref)]
pub struct ManagedFields(pub Vec<Manager>);

impl ManagedFields {
    pub(super) fn parse(id: &ObjectRef, entries: Option<&Value>) -> Self {
        let entries = entries.and_then(Value::as_array).into_iter().flatten();
        let managers = entries.filter_map(|entry| {
            let text = |field: &str| entry[field].as_str().unwrap_or_default().to_owned();
            let mut fields = parse_fields(entry.get("fieldsV1")?);
            fields.remove(&[Step::Field("status".to_owned())]);
            for name in SERVER_ANNOTATIONS {
                fields.remove(&FieldPath::annotation(name).0);
            }
            // An apply is credited with `stringData`, which is stored as `data`.
            if id.is("", "Secret")
                && let Some(keys) = fields.0.remove(&Step::Field("stringData".to_owned()))
            {
                fields.0.entry(Step::Field("data".to_owned())).or_default().add(&keys);
            }
            Some(Manager {
                name: text("manager"),
                applies: entry["operation"] == "Apply",
                subresource: text("subresource"),
                time: text("time"),
                fields,
            })
        });
        Self(managers.collect())
    }

    pub fn sets(&self) -> Vec<&FieldSet> {
        self.iter().map(|manager| &manager.fields).collect()
    }

    /// The fields that the chosen managers list, whether or not they exist.
    pub fn fields_of(&self, chosen: impl Fn(&Manager) -> bool) -> FieldSet {
        let mut fields = FieldSet::default();
        for manager in self.iter().filter(|manager| chosen(manager)) {
            fields.add(&manager.fields);
        }
        fields
    }

    /// The managers whose fields differ between `old` and these, on either side.
    pub fn altered<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = &'a Manager> {
        let missing_from = |side: &'a Self, other: &'a Self| {
            side.iter().filter(move |manager| {
                !manager.fields.is_empty()
                    && !other.iter().any(|o| o.is_same_entry(manager) && o.fields == manager.fields)
            })
        };
        missing_from(self, old).chain(missing_from(old, self))
    }

    /// The manager that made `changes`, for a request that names none. A write that only removes
    /// fields leaves no trace, and gives `None`.
    pub fn writer(&self, old: Option<&Self>, changes: &[Change]) -> Option<&Manager> {
        let is_fresh = |manager: &Manager| {
            let mut before = old.into_iter().flat_map(|old| &old.0);
            !before.any(|o| o.is_same_entry(manager) && o.time == manager.time)
        };
        // Timestamps have a resolution of one second, so a manager that writes twice within a
        // second may not look fresh. If two managers hold a changed path, one may hold only the
        // enclosing map, so the one with the deeper fields wins.
        let depth = |manager: &Manager| {
            let leaves = manager.fields.leaves();
            changes.iter().filter(|c| leaves.iter().any(|leaf| c.path.covers(leaf))).count()
        };
        let holders: Vec<_> = self.iter().filter(|manager| manager.holds_any(changes)).collect();
        match holders.as_slice() {
            [] => self.iter().find(|manager| is_fresh(manager)),
            [only] => Some(only),
            _ => holders.into_iter().max_by_key(|manager| (is_fresh(manager), depth(manager))),
        }
    }
}

impl Step {
    /// Parses a key of the `FieldsV1` encoding. The key `.` only says that the parent exists, and
    /// gives `None`.
    pub fn from_managed_key(key: &str) -> Option<Self> {
        match key.split_once(':')? {
            ("f", name) => Some(Self::Field(name.to_owned())),
            ("k", keys) => {
                let keys: Value = serde_json::from_str(keys).ok()?;
                Self::item(keys.as_object()?.keys().map(String::as_str), &keys)
            }
            ("v", member) => scalar(&serde_json::from_str(member).ok()?).map(Self::Member),
            _ => None,
        }
    }
}

fn parse_fields(value: &Value) -> FieldSet {
    let children = value.as_object().into_iter().flatten();
    let parse =
        |(key, below): (&String, _)| Some((Step::from_managed_key(key)?, parse_fields(below)));
    FieldSet(children.filter_map(parse).collect())
}
