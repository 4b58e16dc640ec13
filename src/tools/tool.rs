//! The one interface between driftgate and an infrastructure-as-code tool.

use super::driver::{Command, Driver, DriverError};
use super::state::{Advice, Corrected, Lag, StateError, ToolState};
use crate::api::ToolName;
use crate::object::{Manager, Object};

/// Everything that is peculiar to one tool. The first three methods are enough to guard its
/// objects. The others add checking its state, and repairing it under `run`.
pub trait Tool: Sync {
    /// The value of `spec.tool` that selects it.
    fn name(&self) -> ToolName;

    /// Its name as people write it.
    fn title(&self) -> &'static str;

    /// The field managers that it writes as. A name may hold `*`.
    fn field_managers(&self) -> &'static [&'static str];

    // How it writes objects.

    /// Whether a deployer's write under some other field manager is the tool's all the same.
    fn borrows_manager(&self, _manager: &str, _object: &Object) -> bool {
        false
    }

    /// Whether it can hold a part of someone else's object.
    fn patches(&self) -> bool {
        false
    }

    /// A field manager that applies the live labels and annotations back, whoever set them.
    fn echoing_manager(&self) -> Option<&'static str> {
        None
    }

    /// Whether a stamp is harmless to it with no set-up.
    fn stamps_by_default(&self) -> bool {
        true
    }

    /// Whether any stamp would break the objects that it writes as this field manager.
    fn is_broken_by_stamps(&self, _manager: &str) -> bool {
        false
    }

    /// The release or application that its marks on an object name, as `NAME` or `NAMESPACE/NAME`.
    fn mark(&self, _object: &Object) -> Option<String> {
        None
    }

    /// The annotation that makes an object one of its hooks.
    fn hook_annotation(&self) -> Option<&'static str> {
        None
    }

    /// The command that deploys the source, given an object's mark. Refusals suggest it.
    fn deploy_command(&self, _mark: Option<&str>) -> Option<String> {
        None
    }

    // Its state.

    /// Whether it has a state that can lag. If not, its own writes acknowledge themselves.
    fn keeps_state(&self) -> bool {
        true
    }

    /// Whether its state is the records of releases, which are read from the cluster.
    fn state_is_releases(&self) -> bool {
        false
    }

    /// Whether its state can hold whole releases as resources.
    fn embeds_releases(&self) -> bool {
        false
    }

    /// The command that prints its state, unless that is read from the cluster.
    fn state_command(&self) -> Option<&'static str> {
        None
    }

    /// How to recognise and read its state.
    fn state_format(&self) -> Option<&'static StateFormat> {
        None
    }

    /// The Secrets in which it may keep its state. They never become owned.
    fn state_secrets(&self) -> Option<StateSecrets> {
        None
    }

    /// Whether it may have left an object that it created out of its state on purpose.
    fn may_have_let_go(&self, _object: &Object) -> bool {
        true
    }

    /// Whether it takes this manager's fields by itself, so that they are no conflict.
    fn takes_over(&self, _manager: &Manager) -> bool {
        false
    }

    /// What else to do about a resource that it applies under a field manager which the stack does
    /// not name. `None` if the gate recognises such an apply anyway.
    fn unknown_manager_remedy(&self) -> Option<&'static str> {
        None
    }

    /// Its own commands for what lags. `program` is what the user calls it, if they have said.
    fn advise(&self, _state: &ToolState, _lags: &[Lag], _program: Option<&str>) -> Advice {
        Advice::default()
    }

    fn state_import(&self) -> Option<&dyn StateImport> {
        None
    }

    fn plan_reader(&self) -> Option<PlanReader> {
        None
    }

    // Under `run`.

    /// The usual names of its program. It has a [`Driver`] only if there are any.
    fn programs(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its driver for one command. `None` if the command runs another program.
    fn driver(&self, _command: &Command) -> Result<Option<Box<dyn Driver>>, DriverError> {
        Ok(None)
    }

    /// An environment variable that makes it note `run`, the id of a run, in its locks.
    fn run_variable(&self, _run: &str) -> Option<(&'static str, String)> {
        None
    }

    /// The plugins through which it changes things.
    fn plugin(&self) -> Option<Plugin> {
        None
    }

    /// Whether its own process locks and writes, so that merely running shows it to be at work.
    fn works_without_plugins(&self) -> bool {
        false
    }
}

/// The capability of a tool that takes a corrected copy of its state.
pub trait StateImport {
    /// Corrects `lags` in `text`, from which `state` was read.
    fn correct(&self, text: &str, state: &ToolState, lags: &[Lag])
    -> Result<Corrected, StateError>;

    /// The command that imports this file.
    fn command(&self, file: &str) -> String;
}

/// Adds to a state what a saved plan calls the objects that it lacks. It is for a tool whose state
/// does not record the creates that it has begun, so that only a plan can name those objects.
pub type PlanReader = fn(&mut ToolState, &str) -> Result<(), StateError>;

pub struct StateFormat {
    /// What error messages call the format.
    pub name: &'static str,
    /// The command that error messages suggest for printing it.
    pub command: &'static str,
    /// The first that fits a JSON document decides what it is.
    pub signatures: &'static [Signature],
    pub read: fn(&str) -> Result<ToolState, StateError>,
}

/// A top-level key by which one of a tool's JSON documents is recognised.
pub enum Signature {
    State {
        key: &'static str,
    },
    /// Something that is easily mistaken for a state, such as a plan.
    Other {
        key: &'static str,
        what: &'static str,
        remedy: &'static str,
    },
}

impl Signature {
    pub fn key(&self) -> &'static str {
        let (Self::State { key } | Self::Other { key, .. }) = self;
        key
    }
}

#[derive(Clone, Copy)]
pub struct StateSecrets {
    pub name_prefix: &'static str,
    /// A label that is set to `true` on them.
    pub label: &'static str,
}

#[derive(Clone, Copy)]
pub struct Plugin {
    /// How the names of the plugins' programs begin.
    pub prefix: &'static str,
    /// Whether one runs only while the tool holds its lock, and not for a preview too.
    pub runs_only_under_lock: bool,
    /// Whether one dies as soon as the tool is killed.
    pub dies_with_tool: bool,
}
