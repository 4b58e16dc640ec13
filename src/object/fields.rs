//! Sets of fields, as a tree of path steps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{FieldPath, Step, is_empty_value};

/// A leaf stands for its field and everything below it. The empty set is a root with no children.
/// It is stored as nested JSON maps, keyed by each step's text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldSet(pub(super) BTreeMap<Step, FieldSet>);

impl FieldSet {
    /// Every field of `content`, with each list as one field.
    pub fn all_of(content: &Value) -> Self {
        let fields = content.as_object().into_iter().flatten();
        let fields = fields.filter(|(_, value)| !is_empty_value(value));
        Self(fields.map(|(name, value)| (Step::Field(name.clone()), Self::all_of(value))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, path: &FieldPath) {
        let nest = |inner, step: &Step| Self(BTreeMap::from([(step.clone(), inner)]));
        self.add(&path.0.iter().rfold(Self::default(), nest));
    }

    /// Adds `other`. Where one set has a leaf and the other goes deeper, the deeper one wins.
    pub fn add(&mut self, other: &Self) {
        for (step, below) in &other.0 {
            self.0.entry(step.clone()).or_default().add(below);
        }
    }

    /// Removes `path` and all below it.
    pub fn remove(&mut self, path: &[Step]) {
        let Some((step, rest)) = path.split_first() else { return };
        let Some(below) = self.0.get_mut(step) else { return };
        let was_leaf = below.is_empty();
        below.remove(rest);
        if rest.is_empty() || (below.is_empty() && !was_leaf) {
            self.0.remove(step);
        }
    }

    pub fn leaves(&self) -> Vec<FieldPath> {
        let mut leaves = Vec::new();
        for (step, below) in &self.0 {
            let tails = if below.is_empty() { vec![FieldPath::default()] } else { below.leaves() };
            leaves.extend(tails.into_iter().map(|mut tail| {
                tail.0.insert(0, step.clone());
                tail
            }));
        }
        leaves
    }

    /// Whether a change at `path` alters a field of this set.
    pub fn overlaps(&self, path: &FieldPath) -> bool {
        let mut node = self;
        for step in &path.0 {
            match node.0.get(step) {
                Some(below) if below.is_empty() => return true,
                Some(below) => node = below,
                // A list with a repeated key is compared by position, which may be any item here.
                None => return matches!(step, Step::Index(_)) && !node.is_empty(),
            }
        }
        !node.is_empty()
    }

    /// The part of `value` that this set names, in its own order.
    pub fn project(&self, value: &Value) -> Value {
        let part = |below: &Self, value: &Value| {
            if below.is_empty() {
                return Some(value.clone());
            }
            Some(below.project(value)).filter(|part| !is_empty_value(part))
        };
        match value {
            Value::Array(_) => {
                self.children_in(value).filter_map(|(_, below, item)| part(below, item)).collect()
            }
            Value::Object(map) => {
                let fields = self.0.iter().filter_map(|(step, below)| {
                    let Step::Field(name) = step else { return None };
                    Some((name.clone(), part(below, map.get(name)?)?))
                });
                Value::Object(fields.collect::<Map<_, _>>())
            }
            scalar => scalar.clone(),
        }
    }

    /// Keeps the fields that have a value in `value`.
    ///
    /// In `managedFields`, a leaf means either that the manager owns the whole value or only that
    /// the map exists. It means the latter if the map is empty, or if any manager holds something
    /// inside it.
    pub(super) fn resolve(&self, value: &Value, managers: &[&Self]) -> Self {
        let resolved = self.children_in(value).filter_map(|(step, below, value)| {
            let managers = Self::descend(managers, step);
            if below.is_empty() {
                let never_atomic =
                    step.selects_field("annotations") || step.selects_field("labels");
                let is_container_only = is_empty_value(value)
                    || (value.is_object() && never_atomic)
                    || managers.iter().any(|set| !set.is_empty());
                return (!is_container_only).then(|| (step.clone(), Self::default()));
            }
            let below = below.resolve(value, &managers);
            (!below.is_empty()).then(|| (step.clone(), below))
        });
        Self(resolved.collect())
    }

    /// The number of steps in its longest path.
    pub fn depth(&self) -> usize {
        self.0.values().map(|below| below.depth() + 1).max().unwrap_or(0)
    }

    /// The set with all that is more than `depth` steps deep folded into its parent.
    pub fn to_depth(&self, depth: usize) -> Self {
        let children = self.0.iter().filter(|_| depth > 0);
        Self(children.map(|(step, below)| (step.clone(), below.to_depth(depth - 1))).collect())
    }

    pub(super) fn descend<'a>(sets: &[&'a Self], step: &Step) -> Vec<&'a Self> {
        sets.iter().filter_map(|set| set.0.get(step)).collect()
    }

    /// The children of this set that exist in `value`, each with its value.
    fn children_in<'a>(
        &'a self,
        value: &'a Value,
    ) -> impl Iterator<Item = (&'a Step, &'a Self, &'a Value)> {
        let fields = self.0.iter().filter_map(|(step, below)| match step {
            Step::Field(name) => Some((step, below, value.get(name)?)),
            _ => None,
        });
        let items = value.as_array().into_iter().flatten().filter_map(|item| {
            let (step, below) = self.0.get_key_value(&self.0.keys().next()?.with_keys_of(item)?)?;
            Some((step, below, item))
        });
        fields.chain(items)
    }
}
