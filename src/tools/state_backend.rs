//! How a tool keeps its state, and how that is put right by hand.

use jiff::Timestamp;

use super::state::{Advice, Corrected, Lag, StateError, ToolState};
use crate::object::{Manager, Object};

type AddPlan = fn(&mut ToolState, &str) -> Result<(), StateError>;

pub struct StateBackend {
    /// The command that prints the state, where it is a file.
    pub command: Option<&'static str>,
    /// Whether the state is Helm's release records, which are in the cluster and hold their own lock.
    pub is_releases: bool,
    /// The tool's own commands for what lags. The last argument is what to call Terraform.
    pub advise: fn(&ToolState, &[Lag], &str) -> Advice,
    pub import: Option<Import>,
    /// Adds what a saved plan calls the objects that the state lacks.
    pub add_plan: Option<AddPlan>,
    /// Whether the tool takes this manager's fields by itself, so that they are no conflict.
    pub takes_over: fn(&Manager) -> bool,
    /// Whether the tool may have left an object, created at that time, out of its state on purpose.
    pub may_have_let_go: fn(&ToolState, &Object, Timestamp) -> bool,
}

/// For a tool that takes a corrected copy of its state.
pub struct Import {
    pub correct: fn(&str, &ToolState, &[Lag]) -> Result<Corrected, StateError>,
    /// The command that takes this file in.
    pub command: fn(&str) -> String,
}

impl StateBackend {
    /// That of a tool with no state that driftgate reads.
    pub(super) const UNKNOWN: Self = Self {
        command: None,
        is_releases: false,
        advise: |_, _, _| Advice::default(),
        import: None,
        add_plan: None,
        takes_over: |_| false,
        // A state that is still empty does not say whose it is.
        may_have_let_go: |_, object, _| super::terraform::may_be_a_charts(object),
    };
}

impl ToolState {
    pub fn backend(&self) -> &'static StateBackend {
        &super::profile_of(self.tool).backend
    }
}
