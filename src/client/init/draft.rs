//! What is known of a stack before it is declared.

use std::collections::BTreeSet;

use itertools::Itertools as _;

use crate::api::{StateIdentity, ToolName};
use crate::object::{ObjectRef, dns_label, mark_names};
use crate::tools::survey::Found;

pub struct StackDraft {
    pub tool: ToolName,
    pub namespaces: BTreeSet<String>,
    pub cluster_scoped: bool,
    pub state: StateIdentity,
    pub tracking_label: Option<String>,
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
            tracking_label: None,
            remarks: Vec::new(),
        }
    }

    /// Widens the scope to take in the object.
    pub fn cover(&mut self, id: &ObjectRef) {
        match id.place() {
            // A name that is yet to be generated is empty.
            Some(name) => self.namespaces.extend((!name.is_empty()).then(|| name.to_owned())),
            None => self.cluster_scoped = true,
        }
    }

    pub fn takes_in(&self, Found { tool, id, mark }: &Found) -> bool {
        let is_marked = |name: &String| mark.as_ref().is_some_and(|it| mark_names(it, name));
        self.tool == *tool
            && self.state.name.as_ref().is_none_or(is_marked)
            && id.place().map_or(self.cluster_scoped, |it| self.namespaces.contains(it))
    }

    /// Makes the scope one that a stack may have. Returns whether there is anything to guard.
    pub fn settle(&mut self, ledger_namespace: &str) -> bool {
        if self.namespaces.remove(ledger_namespace) {
            self.remarks
                .push(format!("Namespace {ledger_namespace} holds the ledger, and is left out."));
        }
        if self.namespaces.is_empty() && self.cluster_scoped {
            self.namespaces.insert("default".to_owned());
            self.remarks.push("No object has a namespace, but a stack must name one.".to_owned());
        }
        !self.namespaces.is_empty()
    }

    /// The tool's name for it, or else its first namespace, made fit to be an object's name.
    pub fn name(&self) -> String {
        let StateIdentity { name, project, stack, .. } = &self.state;
        let words = [name, project, stack].into_iter().flatten();
        let name = dns_label(&words.filter_map(|word| word.rsplit('/').next()).join("-"), 63);
        match name.as_str() {
            "" => self
                .namespaces
                .first()
                .map(|name| dns_label(name, 63))
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| self.tool.to_string()),
            name => name.to_owned(),
        }
    }
}
