//! Which part of an object a stack owns, and how certain that is.

use std::sync::Arc;

use itertools::Itertools as _;
use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};

use crate::object::FieldSet;

/// Declared fields beyond this many bytes of JSON are folded into their parents.
const MAX_DECLARED: usize = 4096;
const MAX_DECLARED_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    /// The tool owns the whole object.
    Whole,
    /// The tool patches someone else's object. Only the declared fields are guarded.
    Part,
}

#[skip_serializing_none]
#[apply(bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ownership {
    pub extent: Extent,
    pub declared: Declared,
    /// The release or application named in the labels or annotations that the tool put on the
    /// object.
    pub mark: Option<String>,
    /// The release that contains the object, as `NAMESPACE/NAME`, whichever tool installed it.
    pub release: Option<String>,
    /// Another stack has an equal claim.
    pub ambiguous: bool,
    /// The ownership was inferred from `managedFields`, which name a tool but not a stack. The next
    /// deploy confirms it.
    pub presumed: bool,
}

impl Ownership {
    /// Whether no other stack of the same tool can have a claim.
    pub fn is_certain(&self) -> bool {
        !self.ambiguous && !self.presumed
    }

    /// Whether the tool owned only some fields and now declares none, so that it owns nothing.
    pub fn is_spent(&self) -> bool {
        self.extent == Extent::Part && self.declared.fields().is_empty()
    }
}

/// The fields that the tool declared. Every owned object has such a set in memory, so it is kept as
/// JSON text, which is a tenth of the size of the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "FieldSet", into = "FieldSet")]
pub struct Declared(Arc<str>);

impl Declared {
    pub fn fields(&self) -> FieldSet {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// Folding only ever widens the set, so a large one guards more, never less.
impl From<FieldSet> for Declared {
    fn from(fields: FieldSet) -> Self {
        let fields = fields.without_secrets();
        let depths = (1..=fields.depth().clamp(1, MAX_DECLARED_DEPTH)).rev();
        let texts = depths.flat_map(|depth| serde_json::to_string(&fields.to_depth(depth)));
        Self(texts.find_or_last(|text| text.len() <= MAX_DECLARED).unwrap_or_default().into())
    }
}

impl From<Declared> for FieldSet {
    fn from(declared: Declared) -> Self {
        declared.fields()
    }
}
