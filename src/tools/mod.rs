//! All that is peculiar to one infrastructure-as-code tool, in one module each.

mod argocd;
mod custom;
pub mod driver;
mod flags;
mod flux;
pub mod helm;
mod masking;
pub mod pulumi;
pub mod state;
mod state_backend;
pub mod terraform;

use std::sync::LazyLock;

use self::driver::{Command, Driver, DriverError};
pub use self::helm::RELEASE_PREFIX;
use self::state_backend::StateBackend;
pub use self::terraform::STATE_LABEL;
use crate::api::{OWN_GROUPS, OWN_LABEL, OWN_NAME, Stack, Tool, is_own_name};
use crate::object::{FieldPath, FieldSet, Glob, Manager, Object};

/// How the names of the Secrets begin in which Terraform's `kubernetes` backend keeps states.
pub const STATE_PREFIX: &str = "tfstate-";

/// The annotations that make an object a hook.
pub const HOOKS: [&str; 2] = [helm::guard::HOOK, argocd::HOOK];

pub struct Profile {
    /// As people write it.
    pub title: &'static str,
    /// The field managers that it writes as.
    managers: LazyLock<Vec<Glob>>,
    /// Whether it has a state that can lag. If not, its own writes acknowledge themselves.
    pub keeps_state: bool,
    pub backend: StateBackend,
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
    if echoes(stack, object) {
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

/// Whether the tool applies this object's live labels and annotations back, whoever set them.
pub fn echoes(stack: &Stack, object: &Object) -> bool {
    object.managed.iter().any(|entry| Some(entry.name.as_str()) == profile(stack).echoes)
}

/// Those of the tool's listed fields that exist.
pub fn held_fields(stack: &Stack, object: &Object) -> FieldSet {
    object.existing(&listed_fields(stack, object, None))
}

pub fn is_from_elsewhere(stack: &Stack, object: &Object) -> bool {
    (profile(stack).is_from_elsewhere)(stack, object)
        || ((helm::PROFILE.is_from_elsewhere)(stack, object)
            && helm::guard::is_written_by_helm(stack, object))
}

/// The release or application that the object's marks name, or a Helm hook's labels.
pub fn origin(stack: &Stack, object: &Object) -> Option<String> {
    let of_hook = || helm::guard::release_of_hook(object).filter(|_| stack.spec.tool == Tool::Helm);
    (profile(stack).mark)(object).or_else(of_hook)
}

/// Whether Helm made the object with nothing on it that ties it to this stack, so that it may as
/// well be a neighbour's. `is_contested` says that another stack of the tool covers it too.
pub fn is_untraceable(stack: &Stack, object: &Object, is_contested: bool) -> bool {
    let is_unlike_the_stack = || match (origin(stack, object), stack.mark()) {
        (Some(release), Some(name)) => !mark_names(&release, name),
        (Some(_), None) => false,
        (None, name) => name.is_some() || is_contested,
    };
    helm::guard::is_unmanaged(stack, object)
        && (object.id.namespace.is_none()
            || (stack.spec.tool == Tool::Helm && is_unlike_the_stack()))
}

pub fn stamps(stack: &Stack) -> bool {
    stack.spec.stamp.unwrap_or(profile(stack).stamps_by_default)
}

/// Whether a stamp on this object would do the tool no harm.
pub fn may_stamp(stack: &Stack, object: &Object, writer: Option<&str>) -> bool {
    let mut names = object.managed.iter().map(|entry| entry.name.as_str()).chain(writer);
    stamps(stack) && !names.any(|name| profile(stack).never_stamped.contains(&name))
}

/// Whether the object looks like some tool's own record, or a part of driftgate itself. Any tool may
/// embed Helm, so all are checked. A writer can add a label, so this only keeps an object from
/// becoming owned, and never ends ownership.
pub fn is_bookkeeping(object: &Object) -> bool {
    let id = &object.id;
    (helm::is_release_record(object) && helm::guard::RECORD_KINDS.contains(&id.kind.as_str()))
        || (terraform::is_state(object) && id.name.starts_with(STATE_PREFIX))
        || (OWN_GROUPS.contains(&id.group())
            && is_own_name(&id.name)
            && object.label(OWN_LABEL) == Some(OWN_NAME))
}

/// Whether the object is a hook that runs once, or a part of a test. Its tool makes it afresh each time.
pub fn is_disposable(object: &Object) -> bool {
    (object.id.runs_once() && HOOKS.iter().any(|name| object.annotation(name).is_some()))
        || helm::guard::is_test(object)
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
