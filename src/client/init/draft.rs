//! What is known of a stack before it is declared.

use std::collections::BTreeSet;

use itertools::Itertools as _;

use crate::api::{StateIdentity, ToolName};
use crate::object::ObjectRef;

pub struct StackDraft {
    pub tool: ToolName,
    pub namespaces: BTreeSet<String>,
    pub cluster_scoped: bool,
    pub state: StateIdentity,
    /// What to review, in whole sentences.
    pub remarks: Vec<String>,
}

impl StackDraft {
    pub fn new(tool: ToolName) -> Self {
        Self {
            tool,
            namespaces: BTreeSet::new(),
            cluster_scoped: false,
            state: StateIdentity::default(),
            remarks: Vec::new(),
        }
    }

    /// Widens the scope to take in the object.
    pub fn cover(&mut self, id: &ObjectRef) {
        match id.namespace.as_ref().or(id.is_namespace().then_some(&id.name)) {
            // A name that is yet to be generated is empty.
            Some(name) => self.namespaces.extend((!name.is_empty()).then(|| name.clone())),
            None => self.cluster_scoped = true,
        }
    }

    /// The tool's name for it, or else its first namespace, made fit to be an object's name.
    pub fn name(&self) -> String {
        let StateIdentity { name, project, stack, .. } = &self.state;
        let words = [name, project, stack].into_iter().flatten();
        let text = words.filter_map(|word| word.rsplit('/').next()).join("-").to_lowercase();
        let runs = text.split(|c: char| !c.is_ascii_alphanumeric());
        let name: String = runs.filter(|run| !run.is_empty()).join("-").chars().take(63).collect();
        match name.trim_end_matches('-') {
            "" => self.namespaces.first().cloned().unwrap_or_default(),
            name => name.to_owned(),
        }
    }
}
