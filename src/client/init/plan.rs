//! What `init --all` prints: the sets and stacks that a cluster needs, and what the user must add.

use std::collections::BTreeSet;

use itertools::Itertools as _;

use super::deployers::{Basis, Deployers};
use super::draft::StackDraft;
use crate::api::{Per, SubjectSpec, ToolName};
use crate::object::first_few;
use crate::tools::{self, survey::Found};

/// How many names one note lists.
pub(super) const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct Plan {
    pub sets: Vec<SetDraft>,
    /// Each with its name.
    pub stacks: Vec<(String, StackDraft, Deployers)>,
    /// Who is to be bound to the roles that the CLI needs.
    pub cli_users: BTreeSet<SubjectSpec>,
    /// What the user has yet to say or check, in whole sentences.
    pub needs: Vec<String>,
}

pub struct SetDraft {
    pub name: String,
    pub tool: ToolName,
    pub per: Per,
    pub namespaces: Vec<String>,
    pub deployers: Deployers,
    pub tracking_label: Option<String>,
    /// How many stacks it will make at once.
    pub stacks: usize,
    /// Its limits, which leave room for twice what there is.
    pub max_stacks: usize,
    pub max_stacks_per_namespace: usize,
}

impl Plan {
    pub(super) fn note_left_out(
        &mut self,
        tool: ToolName,
        objects: &[&Found],
        cause: &str,
        remedy: &str,
    ) {
        if !objects.is_empty() {
            let (title, objects) =
                (tools::named(tool).title, first_few(objects.iter().map(|it| &it.id), 3, ", "));
            self.needs.push(format!(
                "These objects of {title} {cause}, and get no stack: {objects}. {remedy}."
            ));
        }
    }

    pub(super) fn note_unknown_deployers(&mut self) {
        let sets = self.sets.iter().map(|set| (format!("set {}", set.name), set.deployers.basis));
        let stacks = self
            .stacks
            .iter()
            .map(|(name, _, deployers)| (format!("stack {name}"), deployers.basis));
        let by_basis = sets
            .chain(stacks)
            .map(|(name, basis)| (basis, name))
            .sorted()
            .chunk_by(|(basis, _)| *basis);
        for (basis, names) in &by_basis {
            let names = first_few(names.map(|(_, name)| name), MAX_NAMED, ", ");
            self.needs.extend(match basis {
                Basis::Caller => Some(format!(
                    "No deployer was found for {names}, so you are named. If CI deploys, edit `deployers` or pass --deployer."
                )),
                Basis::UsualControllers => Some(format!(
                    "The controllers of {names} were not found, so their usual accounts are named. Check `deployers`."
                )),
                _ => None,
            });
        }
    }
}
