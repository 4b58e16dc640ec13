//! All that is peculiar to one infrastructure-as-code tool, in one module each.

mod argocd;
mod custom;
pub mod driver;
mod flags;
mod flux;
pub mod helm;
mod keeping;
mod masking;
pub mod pulumi;
pub mod state;
pub mod terraform;

use std::sync::LazyLock;

use self::{
    driver::{Command, Driver, DriverError},
    keeping::Keeping,
};
use crate::{
    object::{FieldPath, FieldSet, Glob, Manager, Object},
    stack::{OWN_LABEL, OWN_NAME, Stack, Tool, is_own_name},
};

pub use self::{helm::RELEASE_PREFIX, terraform::STATE_LABEL};

pub struct Profile {
    /// As people write it.
    pub title: &'static str,
    /// The field managers that it writes as.
    managers: LazyLock<Vec<Glob>>,
    /// Whether it has a state that can lag. If not, its own writes acknowledge themselves.
    pub keeps_state: bool,
    pub keeping: Keeping,
    /// Whether it can hold a part of someone else's object.
    pub patches: bool,
    /// Whether a stamp is harmless to it with no set-up.
    stamps_by_default: bool,
    /// Field managers that any stamp would break.
    never_stamped: &'static [&'static str],
    /// A field manager that applies the live labels and annotations back, whoever set them.
    echoes: Option<&'static str>,
    /// Whether a deployer's write of an object under some other manager is the tool's all the same.
    borrows: fn(&str, &Object) -> bool,
    /// Whether an object that it manages was deployed somewhere that the stack does not cover.
    is_from_elsewhere: fn(&Stack, &Object) -> bool,
    /// The release or application that its marks on an object name, as `NAME` or `NAMESPACE/NAME`.
    pub mark: fn(&Object) -> Option<String>,
    /// The command that deploys the source, given the object's mark.
    pub deploy_command: fn(Option<&str>) -> Option<String>,
}

pub fn profile(stack: &Stack) -> &'static Profile {
    profile_of(stack.spec.tool)
}

pub fn profile_of(tool: Tool) -> &'static Profile {
    match tool {
        Tool::Pulumi => &pulumi::PROFILE,
        Tool::Terraform => &terraform::PROFILE,
        Tool::Helm => &helm::PROFILE,
        Tool::Flux => &flux::PROFILE,
        Tool::ArgoCd => &argocd::PROFILE,
        Tool::Custom => &custom::PROFILE,
    }
}

fn globs(names: &[&str]) -> Vec<Glob> {
    names.iter().copied().map(Glob::new).collect()
}

/// The field managers that stand for the stack's tool.
pub fn managers(stack: &Stack) -> impl Iterator<Item = &Glob> {
    profile(stack).managers.iter().chain(&stack.field_managers)
}

pub fn is_tool(stack: &Stack, manager: &str) -> bool {
    managers(stack).any(|name| name.matches(manager))
}

/// Whether a deployer who writes `object` as `manager` is running the tool.
pub fn writes_as(stack: &Stack, manager: &str, object: &Object) -> bool {
    is_tool(stack, manager)
        || managers(stack).next().is_none()
        || (profile(stack).borrows)(manager, object)
}

/// Whether the object's `managedFields` name the tool.
pub fn manages(stack: &Stack, object: &Object) -> bool {
    object.managed.iter().any(|entry| entry.subresource != "status" && is_tool(stack, &entry.name))
}

/// The fields that `managedFields` credit to the tool, or to `writer` on its behalf.
pub fn listed_fields(stack: &Stack, object: &Object, writer: Option<&str>) -> FieldSet {
    let is_own =
        |entry: &Manager| is_tool(stack, &entry.name) || Some(entry.name.as_str()) == writer;
    let mut fields = object.managed.fields_of(is_own);
    if object.managed.iter().any(|entry| Some(entry.name.as_str()) == profile(stack).echoes) {
        let shared =
            object.managed.fields_of(|entry| !is_own(entry) && !Manager::is_by_hand(&entry.name));
        let metadata = FieldPath::of(&["metadata"]);
        for leaf in shared.leaves().iter().filter(|leaf| leaf.0.len() == 3 && metadata.covers(leaf))
        {
            fields.remove(&leaf.0);
        }
    }
    fields
}

/// Those of the tool's listed fields that exist.
pub fn held_fields(stack: &Stack, object: &Object) -> FieldSet {
    object.existing(&listed_fields(stack, object, None))
}

pub fn is_from_elsewhere(stack: &Stack, object: &Object) -> bool {
    (profile(stack).is_from_elsewhere)(stack, object)
}

pub fn stamps(stack: &Stack) -> bool {
    stack.spec.stamp.unwrap_or(profile(stack).stamps_by_default)
}

/// Whether a stamp on this object would do the tool no harm.
pub fn may_stamp(stack: &Stack, object: &Object, writer: Option<&str>) -> bool {
    let mut names = object.managed.iter().map(|entry| entry.name.as_str()).chain(writer);
    stamps(stack) && !names.any(|name| profile(stack).never_stamped.contains(&name))
}

/// Whether the object is some tool's own record, or a part of driftgate itself. Any tool may embed
/// Helm, so all are checked.
pub fn is_bookkeeping(object: &Object) -> bool {
    helm::is_release_record(object)
        || terraform::is_state(object)
        || (object.label(OWN_LABEL) == Some(OWN_NAME) && is_own_name(&object.id.name))
}

/// Whether `mark` is the release or application `name`, which may leave out the namespace.
pub fn mark_names(mark: &str, name: &str) -> bool {
    mark == name || mark.split_once('/').is_some_and(|(_, bare)| bare == name)
}

/// The tools that have a [`Driver`].
pub const DRIVEN: [Tool; 3] = [Tool::Pulumi, Tool::Terraform, Tool::Helm];

/// A tool, and its driver for one command.
pub type Driven = (Tool, Box<dyn Driver>);

/// `None` if the command's program is no such tool.
pub fn driver_for(command: &Command) -> Result<Option<Driven>, DriverError> {
    let drivers = [pulumi::driver, terraform::driver, helm::driver];
    let mut found = DRIVEN
        .into_iter()
        .zip(drivers)
        .map(|(tool, driver)| Ok(driver(command)?.map(|driver| (tool, driver))));
    found.find_map(Result::transpose).transpose()
}
