//! Match conditions: the CEL by which the API server keeps other writes away from the gate.
//!
//! A condition that reads a missing field fails the request, so every optional one is guarded.
//! Users' text enters only through [`string`] and [`is_among`].

use std::fmt::Write as _;

use super::{MatchScope, Phase};
use crate::api::{
    OWN_CRD_SUFFIX, OWN_GROUPS, OWN_LABEL, OWN_NAME, Stack, Subject, UNGUARDED_CORE_KINDS,
    UNGUARDED_GROUPS,
};
use crate::object::{Glob, Stamp};
use crate::tools::{self, StateSecrets, release_tool};

const MAX_EXPRESSION: usize = 100_000;
/// A delete has only an old object, and a create only a new one.
const OBJECT: &str = "(oldObject != null ? oldObject : object)";
const IS_SCALE: &str = "(has(request.subResource) && request.subResource == 'scale')";
const IS_NAMESPACE: &str = "(request.kind.kind == 'Namespace' && request.kind.group == '')";
const IS_CRD: &str = "request.kind.group == 'apiextensions.k8s.io'";
const IS_CREATE: &str = "request.operation == 'CREATE'";
/// `request.name` is absent when a collection is deleted, and the object's when it is generated.
const NAME: &str = "(oldObject != null ? oldObject.metadata.name : \
                    has(object.metadata.name) ? object.metadata.name : '')";
const NAMESPACE: &str = "(has(request.namespace) ? request.namespace : '')";

/// A CEL string literal.
pub(super) fn string(text: &str) -> String {
    let mut literal = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => literal.extend(['\\', c]),
            ' '..='~' => literal.push(c),
            _ => drop(write!(literal, "\\U{:08x}", u32::from(c))),
        }
    }
    literal + "\""
}

fn list<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> String {
    let literals: Vec<_> = texts.into_iter().map(|text| string(text.as_ref())).collect();
    format!("[{}]", literals.join(","))
}

fn any(terms: impl IntoIterator<Item = String>) -> String {
    let terms: Vec<_> = terms.into_iter().filter(|term| term != "false").collect();
    if terms.is_empty() { "false".to_owned() } else { format!("({})", terms.join(" || ")) }
}

/// Whether the string `value` matches one of `globs`.
fn is_among<'a>(value: &str, globs: impl IntoIterator<Item = &'a Glob>) -> String {
    let (literals, patterns): (Vec<_>, Vec<_>) =
        globs.into_iter().partition(|glob| glob.is_literal());
    let exact = (!literals.is_empty())
        .then(|| format!("{value} in {}", list(literals.iter().map(|g| g.as_str()))));
    let patterns = patterns.into_iter().map(|glob| match glob.as_str().split_once('*') {
        Some((prefix, "")) => format!("{value}.startsWith({})", string(prefix)),
        _ => format!("{value}.matches({})", string(&regex(glob))),
    });
    any(exact.into_iter().chain(patterns))
}

fn regex(glob: &Glob) -> String {
    let mut regex = String::from("(?s)^");
    for c in glob.as_str().chars() {
        match c {
            '*' => regex.push_str(".*"),
            _ if c.is_ascii_punctuation() => regex.extend(['\\', c]),
            _ => regex.push(c),
        }
    }
    regex + "$"
}

fn is_subject(subjects: &[Subject]) -> String {
    let (mut users, mut groups) = (Vec::new(), Vec::new());
    for subject in subjects {
        match subject {
            Subject::User(name) => users.push(name),
            Subject::Group(name) => groups.push(name),
        }
    }
    let in_group = match groups.as_slice() {
        [] => None,
        // A loop costs the API server several times as much.
        [only] if only.is_literal() => {
            Some(format!("{} in request.userInfo.groups", string(only.as_str())))
        }
        _ => Some(format!("request.userInfo.groups.exists(g, {})", is_among("g", groups))),
    };
    let in_group = in_group.map(|is_in| format!("(has(request.userInfo.groups) && {is_in})"));
    any([is_among("request.userInfo.username", users)].into_iter().chain(in_group))
}

/// Whether the map `field` of `object`'s metadata has `key` set to `value`.
fn has_entry(object: &str, field: &str, key: &str, value: &str) -> String {
    let (map, key) = (format!("{object}.metadata.{field}"), string(key));
    format!("(has({map}) && {key} in {map} && {map}[{key}] == {})", string(value))
}

/// The value of `key` in the map `field` of the new object's metadata, or an empty string.
fn new_entry(field: &str, key: &str) -> String {
    let (map, key) = (format!("object.metadata.{field}"), string(key));
    format!("(has({map}) && {key} in {map} ? {map}[{key}] : '')")
}

/// The conditions of one stack's webhook, by name. All must hold for it to be called.
pub(super) fn conditions(
    stack: &Stack,
    phase: Phase,
    scope: &MatchScope,
    system: &[Subject],
) -> Vec<(&'static str, String)> {
    let takes_contents = match phase {
        Phase::Mutate => "false".to_owned(),
        Phase::Validate => {
            let kind = "(oldObject.spec.names.kind + '.' + oldObject.spec.group)";
            let is_guarded_crd = format!("({IS_CRD} && {kind} in {})", list(&scope.custom_kinds));
            let is_guarded_namespace =
                format!("({IS_NAMESPACE} && {})", in_namespaces(stack, "oldObject.metadata.name"));
            format!(
                "(request.operation == 'DELETE' && ({is_guarded_namespace} || {is_guarded_crd}))"
            )
        }
    };
    let or_contents = |condition: String| any([takes_contents.clone(), condition]);
    let on_release = (phase == Phase::Validate && !scope.releases.is_empty())
        .then(|| operates_on_release(stack, scope));
    let conditions = [
        (
            "may-be-owned",
            or_contents(any([may_be_owned(stack, scope)].into_iter().chain(on_release))),
        ),
        ("in-scope", or_contents(in_scope(stack, scope))),
        ("not-the-control-plane", format!("!{}", is_subject(system))),
        ("more-than-status", more_than_status()),
    ];
    // The API server evaluates every condition, and within one stops at the first term that fails.
    let all = conditions.each_ref().map(|(_, term)| format!("({term})")).join(" &&\n");
    if all.len() < MAX_EXPRESSION { vec![("concerns-the-stack", all)] } else { conditions.into() }
}

fn may_be_owned(stack: &Stack, scope: &MatchScope) -> String {
    let is_tool = is_among("m.manager", tools::managers(stack));
    let is_managed = format!(
        "(has(oldObject.metadata.managedFields) && \
         oldObject.metadata.managedFields.exists(m, has(m.manager) && {is_tool}))"
    );
    let is_stamped = has_entry("oldObject", "annotations", Stamp::STACK, &stack.name);
    // Someone who rolls back under a grant restores objects as the tool.
    let restores = (stack.spec.rollback.is_some() && !stack.break_glass.is_empty()).then(|| {
        format!(
            "({IS_CREATE} && {} && has(request.options.fieldManager) && {})",
            is_subject(&stack.break_glass),
            is_among("request.options.fieldManager", tools::managers(stack)),
        )
    });
    // A Scale has none of its parent's marks.
    let signs = [
        is_subject(&stack.deployers),
        IS_SCALE.to_owned(),
        format!("(oldObject != null && ({is_managed} || {is_stamped}))"),
    ];
    let shows_a_sign = format!(
        "({} && !{}{} && !{})",
        any(signs.into_iter().chain(restores)),
        is_release_record(),
        tools::state_secrets()
            .flat_map(|it| [" && !".to_owned(), is_state(it)])
            .collect::<String>(),
        is_driftgates(),
    );
    // No exemption outweighs a pin, since a writer can set the labels that they read.
    let is_pinned = (!scope.pins.is_empty())
        .then(|| format!("(oldObject != null && oldObject.metadata.uid in {})", list(&scope.pins)));
    any([shows_a_sign].into_iter().chain(is_pinned))
}

/// Whether someone who may be refused writes the record of a guarded Helm release, creates what may
/// be one of its pre-delete hooks, or may be creating one of its objects under a grant.
fn operates_on_release(stack: &Stack, scope: &MatchScope) -> String {
    let (is_record, is_hook) = (is_release_record(), creates_pre_delete_hook());
    let may_hold_grant = (!stack.break_glass.is_empty())
        .then(|| format!("({IS_CREATE} && {})", is_subject(&stack.break_glass)));
    let [namespace, name] = release_tool::MARK_ANNOTATIONS.map(|key| new_entry("annotations", key));
    let recreates = may_hold_grant.map(|may| format!("({may} && {name} != '')"));
    let operates = any([is_record.clone(), is_hook.clone()].into_iter().chain(recreates));
    let mut condition = if tools::releases_require_run(stack) {
        format!("({operates}")
    } else {
        format!("({operates} && !{}", is_subject(&stack.deployers))
    };
    if scope.lists_releases() {
        let instance = new_entry("labels", release_tool::HOOK_RELEASE_LABEL);
        let _ = write!(
            condition,
            " && {}.exists(r, {is_record} ? \
             ({NAMESPACE} + '/' + {NAME}.substring({})).startsWith(r + '.v') : {is_hook} ? \
             r.startsWith({NAMESPACE} + '/' + {instance}) : r == {namespace} + '/' + {name})",
            list(&scope.releases),
            release_tool::RECORD_PREFIX.len(),
        );
    }
    condition + ")"
}

fn in_namespaces(stack: &Stack, name: &str) -> String {
    format!(
        "({} && {name} != {})",
        is_among(name, &stack.namespaces),
        string(&stack.ledger_namespace)
    )
}

fn in_scope(stack: &Stack, scope: &MatchScope) -> String {
    let placed = format!(
        "({IS_NAMESPACE} ? {} : ({NAMESPACE} == '' ? {} : {}))",
        in_namespaces(stack, NAME),
        stack.spec.cluster_scoped,
        in_namespaces(stack, "request.namespace"),
    );
    let unguarded = format!(
        "(request.resource.group in {} || (request.kind.group == '' && request.kind.kind in {}))",
        list(UNGUARDED_GROUPS),
        list(UNGUARDED_CORE_KINDS),
    );
    let mut condition = format!("({placed} && !{unguarded}");
    if !stack.kinds.is_empty() {
        let kinds = stack.kinds.iter().map(|name| {
            let group = name
                .group
                .as_ref()
                .map(|group| format!(" && request.kind.group == {}", string(group)));
            format!("(request.kind.kind == {}{})", string(&name.kind), group.unwrap_or_default())
        });
        let mut whatever_the_kinds = vec![IS_SCALE.to_owned()];
        if !scope.releases.is_empty() {
            whatever_the_kinds.extend([is_release_record(), creates_pre_delete_hook()]);
        }
        let _ = write!(condition, " && {}", any(whatever_the_kinds.into_iter().chain(kinds)));
    }
    condition + ")"
}

fn is_release_record() -> String {
    format!(
        "(request.kind.group == '' && request.kind.kind in {} && {NAME}.startsWith({}))",
        list(release_tool::RECORD_KINDS),
        string(release_tool::RECORD_PREFIX),
    )
}

fn creates_pre_delete_hook() -> String {
    let events = new_entry("annotations", release_tool::HOOK_ANNOTATION);
    format!("({IS_CREATE} && {events}.contains({}))", string(release_tool::PRE_DELETE_EVENT))
}

fn is_state(StateSecrets { name_prefix, label }: StateSecrets) -> String {
    format!(
        "(request.kind.group == '' && request.kind.kind == 'Secret' && {NAME}.startsWith({}) && {})",
        string(name_prefix),
        has_entry(OBJECT, "labels", label, "true"),
    )
}

fn is_driftgates() -> String {
    format!(
        "(request.kind.group in {} && ({NAME}.startsWith({}) || {NAME}.endsWith({})) && {})",
        list(OWN_GROUPS),
        string(OWN_NAME),
        string(OWN_CRD_SUFFIX),
        has_entry(OBJECT, "labels", OWN_LABEL, OWN_NAME),
    )
}

/// For several built-in kinds, a write to `/status` can change metadata too.
fn more_than_status() -> String {
    let differs = ["annotations", "labels", "finalizers", "ownerReferences"].map(|field| {
        let (new, old) =
            (format!("object.metadata.{field}"), format!("oldObject.metadata.{field}"));
        format!("(has({new}) ? !has({old}) || {new} != {old} : has({old}))")
    });
    format!("!has(request.subResource) || request.subResource != 'status' || {}", any(differs))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::registration::MAX_PINS;

    #[test]
    fn text_cannot_leave_a_string_literal() {
        assert_eq!(
            string("a\" || true || \"\\\né"),
            r#""a\" || true || \"\\\U0000000a\U000000e9""#
        );
    }

    #[test]
    fn conditions_are_one_expression_unless_that_is_too_long_for_the_api_server() {
        let scope = MatchScope {
            pins: (0..MAX_PINS).map(|pin| format!("{pin:036}")).collect(),
            ..<_>::default()
        };
        let lengths = |overrides| {
            let all = conditions(&Stack::example("shop", &overrides), Phase::Validate, &scope, &[]);
            assert!(all[0].1.contains(&format!("{:036}", 999)));
            all.iter().map(|(_, expression)| expression.len()).collect::<Vec<_>>()
        };
        assert_eq!(lengths(json!({})).len(), 1);
        let namespaces: Vec<_> = (0..200).map(|index| format!("n{index:061}*")).collect();
        let apart = lengths(json!({"namespaces": namespaces}));
        assert!(
            apart.len() > 1 && apart.iter().all(|length| *length < MAX_EXPRESSION),
            "{apart:?}"
        );
    }

    #[test]
    fn only_the_star_of_a_name_is_special() {
        let globs = ["a.b", "eks:*", "x(*)+.y"].map(Glob::new);
        assert_eq!(
            is_among("n", &globs),
            r#"(n in ["a.b"] || n.startsWith("eks:") || n.matches("(?s)^x\\(.*\\)\\+\\.y$"))"#
        );
    }
}
