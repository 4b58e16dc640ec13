//! Which of a deploy's writes were its own tool's. Nothing here does I/O.
//!
//! A deploy holds all that deployers wrote while its run was open, for whichever release or state.

use std::collections::{HashMap, HashSet};

use super::timeline::Case;
use super::{Reason, RollbackError};
use crate::api::{Deploy, Extent, Runner, Stack};
use crate::ledger::{LedgerView, ToolProcess};
use crate::object::{ObjectRef, mark_names};
use crate::tools::state::{ToolState, release_address};
use crate::tools::{self, release_tool};

/// Whose writes a rollback undoes.
#[derive(Clone, Debug)]
pub enum Scope {
    Release(String),
    State(StateObjects),
    /// All the writes, whoever's they were.
    Everything,
}

/// The objects and Helm releases that one state holds, held, or is about to create.
#[derive(Clone, Debug, Default)]
pub struct StateObjects {
    by_name: HashMap<String, Vec<ObjectRef>>,
    /// Those whose names are yet to be generated, each with its prefix for a name.
    by_prefix: Vec<ObjectRef>,
    releases: HashSet<String>,
    /// Whether the state from before the deploy is among the sources.
    pub has_earlier: bool,
    /// Whether they cover the creates that a killed tool did not record.
    pub has_creates: bool,
}

impl StateObjects {
    pub fn add(&mut self, state: &ToolState) {
        for recorded in &state.resources {
            let id = recorded.id.clone();
            match &recorded.name_prefix {
                _ if recorded.is_release() => {
                    self.releases.insert(release_address(&id));
                }
                Some(prefix) if id.name.is_empty() => {
                    self.by_prefix.push(ObjectRef { name: prefix.clone(), ..id });
                }
                _ => self.by_name.entry(id.name.clone()).or_default().push(id),
            }
        }
    }

    fn has(&self, id: &ObjectRef, is_new: bool, mark: Option<&str>) -> bool {
        let generated = self.by_prefix.iter().filter(|it| is_new && id.name.starts_with(&it.name));
        let mut named = self.by_name.get(&id.name).into_iter().flatten().chain(generated);
        mark.is_some_and(|mark| self.releases.contains(mark))
            || named.any(|it| id.is_declared_as(it))
    }

    /// Whether the stack owns an object that is not among them, and that `deploy` wrote if one is given.
    pub fn lack_any_of(&self, ledger: &LedgerView, deploy: Option<Deploy>) -> bool {
        let is_meant = |id: &ObjectRef| {
            deploy.is_none_or(|deploy| ledger.known(&id.uid).is_none_or(|it| it.deploy == deploy))
        };
        ledger.owned().any(|(id, ownership)| {
            ownership.extent == Extent::Whole
                && is_meant(id)
                && !self.has(id, deploy.is_some(), ownership.mark.as_deref())
        })
    }
}

impl Scope {
    /// `runner` is the deploy's. One that no run made has no command, and so is undone whole.
    pub(super) fn of(
        stack: &Stack,
        deploy: Deploy,
        runner: Option<&Runner>,
        target: Option<Self>,
        ledger: &LedgerView,
        cases: &[Case<'_>],
    ) -> Result<Self, RollbackError> {
        let is_shared = runner.is_some_and(|runner| {
            runner.shared || may_have_siblings(stack) || has_releases(stack, ledger, cases)
        });
        Ok(match (target, runner.and_then(|runner| runner.release.clone())) {
            (Some(Self::Everything), _) => Self::Everything,
            (_, Some(release)) | (Some(Self::Release(release)), None) => Self::Release(release),
            (Some(Self::State(names)), None) if is_shared || names.has_creates => {
                Self::State(names)
            }
            _ if is_shared => {
                return Err(RollbackError::Shared { stack: stack.name.clone(), deploy });
            }
            _ => Self::Everything,
        })
    }

    /// Why the name is left alone, unless it is known to be the deploy's own.
    pub(super) fn reason_to_skip(&self, case: &Case<'_>) -> Option<(Reason, String)> {
        // Whoever holds it now comes first.
        let mark = case.copies().find_map(release_tool::mark);
        let (id, is_new) = (case.timeline.first.object, case.timeline.is_new());
        let (reason, message) = match (self, mark.as_deref()) {
            (Self::Everything, _) => return None,
            (Self::Release(own), Some(mark)) if mark_names(mark, own) => return None,
            (Self::State(names), mark) if names.has(id, is_new, mark) => return None,
            (Self::Release(_), Some(mark)) => {
                (Reason::OtherWriter, format!("it belongs to release {mark}"))
            }
            (_, None) if case.copies().any(release_tool::is_part_of_a_release) => {
                (Reason::Spared, "it is a hook, and hooks do not name their release".to_owned())
            }
            (Self::Release(own), None) => {
                (Reason::Unattributed, format!("nothing shows that it belongs to release {own}"))
            }
            (Self::State(names), _) if names.has_earlier && !is_new => {
                (Reason::OtherWriter, "it is not in this deploy's state".to_owned())
            }
            (Self::State(_), _) => (
                Reason::Unattributed,
                "neither this deploy's state nor its plan names it".to_owned(),
            ),
        };
        Some((reason, message))
    }
}

/// A pattern takes in namespaces that are yet to come, each with its own state.
fn may_have_siblings(stack: &Stack) -> bool {
    let names_one = stack.spec.state.as_ref().is_some_and(|state| {
        state.name.is_some() || state.stack.is_some() || state.lineage.is_some()
    });
    stack.has_patterns() && !names_one
}

/// Whether it is a Helm stack of more than one release.
fn has_releases(stack: &Stack, ledger: &LedgerView, cases: &[Case<'_>]) -> bool {
    let copies = cases.iter().flat_map(Case::copies);
    let mut marks: HashSet<_> = copies.filter_map(release_tool::mark).collect();
    marks.extend(ledger.owned().filter_map(|(_, ownership)| ownership.mark.clone()));
    tools::of(stack).state_is_releases && marks.len() > 1
}

/// Whether a run's tool can have written anything, going by the processes that the run saw.
pub fn may_have_written(stack: &Stack, runner: &Runner, seen: &[ToolProcess]) -> bool {
    let needs_no_plugin = tools::of(stack).works_without_plugins;
    let worked = |tool: &ToolProcess| needs_no_plugin || tool.working.is_some();
    seen.iter().any(worked) || (seen.is_empty() && !runner.wrapped)
}
