//! What is known of a stack before it is declared, and the `GuardedStack` that says it.

use std::collections::BTreeSet;

use super::yaml;
use crate::api::{StateIdentity, SubjectSpec, ToolName};
use crate::object::{ObjectRef, printable};

pub struct Sketch {
    tool: ToolName,
    pub namespaces: BTreeSet<String>,
    pub cluster_scoped: bool,
    pub state: StateIdentity,
    /// What to review, in whole sentences.
    pub remarks: Vec<String>,
}

impl Sketch {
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
        let words = words.filter_map(|word| word.rsplit('/').next());
        let text = words.collect::<Vec<_>>().join("-").to_lowercase();
        let runs = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty());
        let name: String = runs.collect::<Vec<_>>().join("-").chars().take(63).collect();
        match name.trim_end_matches('-') {
            "" => self.namespaces.first().cloned().unwrap_or_default(),
            name => name.to_owned(),
        }
    }

    pub fn render(&self, name: &str, deployers: &[SubjectSpec], is_caller: bool) -> String {
        let mut lines: Vec<String> = vec!["# Review this, then: kubectl apply -f FILE".into()];
        lines.extend(self.remarks.iter().map(|remark| format!("# {}", printable(remark))));
        lines.extend([
            "apiVersion: driftgate.dev/v1alpha1".into(),
            "kind: GuardedStack".into(),
            format!("metadata: {{name: {}}}", yaml::scalar(name)),
            "spec:".into(),
            format!("  tool: {}", self.tool),
            "  # Where it deploys today. Add those that it will deploy to; a name may hold *."
                .into(),
            format!("  namespaces: {}", yaml::list(&self.namespaces)),
            "  # Whether its cluster-scoped objects, such as CRDs, are guarded too.".into(),
            format!("  clusterScoped: {}", self.cluster_scoped),
            if is_caller {
                "  # This is you. If CI runs the tool, put its identity here instead.".into()
            } else {
                "  # Whoever has these credentials can pose as the tool.".into()
            },
            "  deployers:".into(),
        ]);
        lines.extend(deployers.iter().map(|subject| format!("    - {}", yaml::subject(subject))));

        let StateIdentity { name: release, project, stack, lineage } = &self.state;
        let fields =
            [("name", release), ("project", project), ("stack", stack), ("lineage", lineage)];
        let fields = fields.into_iter().filter_map(|(field, value)| {
            Some(format!("    {field}: {}", yaml::scalar(value.as_ref()?)))
        });
        let fields: Vec<_> = fields.collect();
        if !fields.is_empty() {
            lines.push("  # What the tool calls it, which tells it from its neighbours.".into());
            lines.push("  state:".into());
            lines.extend(fields);
        }
        lines.extend([
            "  # Audit refuses nothing. Before you change it to enforce, see what would be refused:"
                .into(),
            format!("  #   driftgate suggest --stack {name}"),
            "  mode: audit".into(),
            "  # Under enforce, anyone's `kubectl diff` or preview gets a warning, not an error.".into(),
            "  dryRuns: warn".into(),
        ]);
        lines.join("\n") + "\n"
    }
}
