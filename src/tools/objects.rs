//! What a stack's tool has to do with an object: which fields it holds, and whose the object is.

use std::sync::LazyLock;

use super::registry::{TOOLS, of, release_tool};
use super::tool::StateSecrets;
use crate::api::{Mode, OWN_GROUPS, OWN_LABEL, OWN_NAME, Stack, ToolName, is_own_name};
use crate::object::{FieldPath, FieldSet, Glob, Manager, Object, ObjectRef};

/// Each tool's field managers, compiled once.
static MANAGERS: LazyLock<Vec<(ToolName, Vec<Glob>)>> = LazyLock::new(|| {
    let globs = |names: &[&str]| names.iter().copied().map(Glob::new).collect();
    TOOLS.iter().map(|tool| (tool.name(), globs(tool.field_managers))).collect()
});

/// The field managers that stand for the stack's tool.
pub fn managers(stack: &Stack) -> impl Iterator<Item = &Glob> {
    let own = MANAGERS.iter().find(|(tool, _)| *tool == stack.spec.tool);
    own.into_iter().flat_map(|(_, globs)| globs).chain(&stack.field_managers)
}

pub fn is_tool(stack: &Stack, manager: &str) -> bool {
    managers(stack).any(|name| name.matches(manager))
}

/// Whether a deployer who writes `object` as `manager` is running the tool.
pub fn writes_as(stack: &Stack, manager: &str, object: &Object) -> bool {
    is_tool(stack, manager)
        || managers(stack).next().is_none()
        || of(stack).borrows_manager(stack, manager, object)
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
    object.managed.iter().any(|entry| Some(entry.name.as_str()) == of(stack).echoing_manager)
}

/// Those of the tool's listed fields that exist.
pub fn held_fields(stack: &Stack, object: &Object) -> FieldSet {
    object.existing(&listed_fields(stack, object, None))
}

fn stamps(stack: &Stack) -> bool {
    stack.spec.stamp.unwrap_or(of(stack).stamps_by_default)
}

/// Whether a stamp on this object would do the tool no harm.
pub fn may_stamp(stack: &Stack, object: &Object, writer: Option<&str>) -> bool {
    let mut names = object.managed.iter().map(|entry| entry.name.as_str()).chain(writer);
    stamps(stack)
        && !names.any(|name| of(stack).echoing_manager == Some(name))
        && !of(stack).strips_annotations(object)
}

/// Whether the tool must leave alone what was changed under a live break-glass grant.
pub fn holds_fixes(stack: &Stack) -> bool {
    let policy = stack.spec.break_glass.as_ref();
    stack.spec.mode == Mode::Enforce
        && policy.is_some_and(|policy| policy.hold.unwrap_or(of(stack).reconciles()))
}

/// Whether the mutating webhook has anything to do for the stack.
pub fn mutates(stack: &Stack) -> bool {
    stamps(stack) || (holds_fixes(stack) && of(stack).reconciles())
}

/// The release or application that the tool's marks on the object name.
pub fn mark(stack: &Stack, object: &Object) -> Option<String> {
    of(stack).mark(object, stack.spec.tracking_label.as_deref())
}

/// Whether the object tells the controllers of the stack's tool what to apply.
pub fn is_source(stack: &Stack, object: &ObjectRef) -> bool {
    of(stack).sources.iter().any(|it| object.is(it.resource.group(), &it.resource.kind))
}

/// Whether it is a source on which the tool has only kept its status and its finalizers.
pub fn is_only_reconciled(stack: &Stack, object: &Object) -> bool {
    is_source(stack, &object.id)
        && !listed_fields(stack, object, None).overlaps(&FieldPath::of(&["spec"]))
}

/// Whether the field makes any tool's controller act or pause, whichever tool deployed the object.
pub fn is_control(object: &ObjectRef, path: &FieldPath) -> bool {
    TOOLS.iter().any(|tool| tool.is_control(object, path))
}

/// Whether the stack's tool wrote the object only as a part of a release.
fn is_written_by_release(stack: &Stack, object: &Object) -> bool {
    let names = object.managed.iter().map(|entry| entry.name.as_str());
    let mut names = names.filter(|name| is_tool(stack, name)).peekable();
    names.peek().is_some() && names.all(|name| release_tool::wrote(object, name))
}

/// Whether a release created the object and will never update it, as with a hook or a CRD.
pub fn is_never_updated(stack: &Stack, object: &Object) -> bool {
    (object.id.is_crd() || release_tool::is_hook(object))
        && release_tool::mark(object).is_none()
        && is_written_by_release(stack, object)
}

/// Whether a cluster-scoped object belongs to a release outside the stack's namespaces. Every
/// release in the cluster is written under the same field manager, so only its mark can tell.
pub fn is_from_elsewhere(stack: &Stack, object: &Object) -> bool {
    let [namespace, _] = release_tool::MARK_ANNOTATIONS;
    object.id.namespace.is_none()
        && !object.id.is_namespace()
        && object.annotation(namespace).is_some_and(|name| !stack.covers_namespace(name))
        && (of(stack).state_is_releases || is_written_by_release(stack, object))
}

/// The release or application that the object's marks name, or that a hook's labels do.
pub fn origin(stack: &Stack, object: &Object) -> Option<String> {
    let of_hook = || release_tool::release_of_hook(object).filter(|_| of(stack).state_is_releases);
    mark(stack, object).or_else(of_hook)
}

/// Whether a release made the object with nothing on it that ties it to this stack, so that it may
/// as well be a neighbour's. `is_contested` says that another stack of the tool covers it too.
pub fn is_untraceable(stack: &Stack, object: &Object, is_contested: bool) -> bool {
    let is_unlike_the_stack = || match origin(stack, object) {
        Some(release) => stack.excludes(&release),
        None => stack.mark().is_some() || is_contested,
    };
    // A set's stack for a release stands for nothing else, not even a Namespace that was made for it.
    (stack.set.is_some() && stack.mark().is_some() && origin(stack, object).is_none())
        || (is_never_updated(stack, object)
            && (object.id.namespace.is_none()
                || (of(stack).state_is_releases && is_unlike_the_stack())))
}

/// Whether the stack is declared for one release or application, and the object names another.
pub fn is_marked_for_another(stack: &Stack, object: &Object) -> bool {
    stack.mark().is_some() && mark(stack, object).is_some_and(|it| stack.excludes(&it))
}

/// Whether the object looks like any tool's own record, or a part of driftgate itself. A writer can
/// add a label, so this only keeps an object from becoming owned, and never ends ownership.
pub fn is_bookkeeping(object: &Object) -> bool {
    let id = &object.id;
    let is_release_record = id.name.starts_with(release_tool::RECORD_PREFIX)
        && release_tool::RECORD_KINDS.iter().any(|kind| id.is("", kind));
    let is_state = |StateSecrets { name_prefix, label }| {
        id.is("", "Secret")
            && id.name.starts_with(name_prefix)
            && object.label(label) == Some("true")
    };
    is_release_record
        || state_secrets().any(is_state)
        || (OWN_GROUPS.contains(&id.group())
            && is_own_name(&id.name)
            && object.label(OWN_LABEL) == Some(OWN_NAME))
}

/// The Secrets in which any tool keeps its states.
pub fn state_secrets() -> impl Iterator<Item = StateSecrets> {
    TOOLS.iter().filter_map(|tool| tool.state_secrets)
}

/// The annotations that make an object a hook of any tool.
pub fn hook_annotations() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().filter_map(|tool| tool.hook_annotation)
}

/// Whether the object is a hook that runs once, or a part of a test. Its tool makes it afresh each time.
pub fn is_disposable(object: &Object) -> bool {
    (object.id.runs_once() && hook_annotations().any(|name| object.annotation(name).is_some()))
        || release_tool::is_test(object)
}

/// Whether even a deployer may start an operation on a release only inside a run.
pub fn releases_require_run(stack: &Stack) -> bool {
    stack.spec.require_run && of(stack).state_is_releases
}
