//! Match conditions: the CEL by which the API server keeps other writes away from the gate.
//!
//! A webhook's condition first works out a few facts about the write, and then has one short line for
//! each stack, which reads those facts. The API server compiles every line whenever one changes.
//!
//! The API server meters every step of a condition, so the test that rules most writes out comes first.
//!
//! A condition that reads a missing field fails the request, so every optional one is guarded.
//! Users' text enters only through [`string`] and [`regex`].

use std::collections::BTreeSet;
use std::fmt::Write as _;

use crate::api::{
    KindName, OWN_CRD_SUFFIX, OWN_GROUPS, OWN_LABEL, OWN_NAME, Stack, Subject,
    UNGUARDED_CORE_KINDS, UNGUARDED_GROUPS,
};
use crate::object::{Glob, Stamp};
use crate::registration::{Covered, MatchScope, Phase};
use crate::tools::{self, StateSecrets, release_tool};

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
/// In a set's condition, what has a stack is listed after this, which changes no result.
const COVERED: &str = "true == ";
/// A longer regular expression would cost each write more than a list does.
const MAX_FEW: usize = 4;
/// The most bytes of CEL that name the people who may hold a grant.
const MAX_HOLDERS: usize = 16 << 10;
const USER: &str = "request.userInfo.username";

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
        _ => format!("{value}.matches({})", string(&format!("(?s)^{}$", regex(glob)))),
    });
    any(exact.into_iter().chain(patterns))
}

fn regex(glob: &Glob) -> String {
    let mut regex = String::new();
    for c in glob.as_str().chars() {
        match c {
            '*' => regex.push_str(".*"),
            _ if c.is_ascii_punctuation() && !matches!(c, '-' | ':') => regex.extend(['\\', c]),
            _ => regex.push(c),
        }
    }
    regex
}

/// The same as [`is_among`], in a form that compiles faster for a few names. The API server's type
/// checker slows down with each `in` and `==` of a condition, and it checks every condition at each change.
fn is_among_few(value: &str, globs: &[&Glob]) -> String {
    if !(1..=MAX_FEW).contains(&globs.len()) {
        return is_among(value, globs.iter().copied());
    }
    let names: Vec<_> = globs.iter().map(|glob| regex(glob)).collect();
    format!("{value}.matches({})", string(&format!("(?s)^({})$", names.join("|"))))
}

fn is_subject(user: &str, subjects: &[Subject]) -> String {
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
    any([is_among_few(user, &users)].into_iter().chain(in_group))
}

/// Whether the map `field` of `object`'s metadata has `key` set to `value`.
fn has_entry(object: &str, field: &str, key: &str, value: &str) -> String {
    let (map, key) = (format!("{object}.metadata.{field}"), string(key));
    format!("(has({map}) && {key} in {map} && {map}[{key}] == {})", string(value))
}

/// The value of `key` in the map `field` of `object`'s metadata, or an empty string.
fn entry(object: &str, field: &str, key: &str) -> String {
    let (map, key) = (format!("{object}.metadata.{field}"), string(key));
    format!("(has({map}) && {key} in {map} ? {map}[{key}] : '')")
}

/// The whole condition of a webhook, around its members' `lines`. They all have the tool of `any_member`.
pub(super) fn expression<'a>(
    phase: Phase,
    any_member: &Stack,
    system: &[Subject],
    lines: impl Iterator<Item = &'a str>,
) -> String {
    let mut text = format!(
        "{} && ({}) && {OBJECT} != null && has({OBJECT}.metadata) &&\n",
        may_be_guarded(system),
        more_than_status(),
    );
    let facts = facts(phase, any_member);
    for (name, value) in &facts {
        // Match conditions have no variables, but a loop over one value names it.
        let _ = writeln!(text, "[{value}].exists({name},");
    }
    text.push_str("false\n");
    text.extend(lines.flat_map(|line| [line, "\n"]));
    // Helm sends every object at each upgrade. In the mutating phase, a later webhook may yet make a
    // change of such a write, and the API server would not come back to have that stamped.
    let is_no_repeat = if phase == Phase::Validate { " && object != oldObject" } else { "" };
    text + &")".repeat(facts.len()) + is_no_repeat
}

/// Whether the writer and the kind are ones that any stack could judge.
fn may_be_guarded(system: &[Subject]) -> String {
    format!(
        "!{} && !(request.resource.group in {}) && \
         !(request.kind.group == '' && request.kind.kind in {})",
        is_subject(USER, system),
        list(UNGUARDED_GROUPS),
        list(UNGUARDED_CORE_KINDS),
    )
}

/// Whether a create is by someone who may hold a grant on one of `stacks`. If those are too many to
/// list, it is any create that could be guarded.
pub(super) fn may_hold_a_grant(stacks: &[&Stack], system: &[Subject]) -> String {
    let subjects = stacks.iter().map(|stack| is_subject(USER, &stack.break_glass));
    let holders = Some(any(subjects.collect::<BTreeSet<_>>())).filter(|it| it.len() <= MAX_HOLDERS);
    let holders = holders.as_deref().unwrap_or("true");
    format!("{holders} && !has(request.subResource) && {}", may_be_guarded(system))
}

/// What [`condition`] may read, by name. Each may use those before it.
fn facts(phase: Phase, any_member: &Stack) -> Vec<(&'static str, String)> {
    let managers: Vec<_> =
        tools::of(any_member).field_managers.iter().copied().map(Glob::new).collect();
    let states = tools::state_secrets().map(is_state);
    let exempt = any([is_release_record(), is_driftgates()].into_iter().chain(states));
    let stamp = entry("oldObject", "annotations", Stamp::STACK);
    let mut facts = vec![
        ("name", NAME.to_owned()),
        // A Namespace counts as being in itself.
        ("ns", format!("{IS_NAMESPACE} ? name : {NAMESPACE}")),
        ("user", USER.to_owned()),
        ("plain", format!("!{exempt}")),
        ("tool", is_managed_by(&managers)),
        ("stamp", format!("oldObject != null ? {stamp} : ''")),
        (
            "uid",
            "oldObject != null && has(oldObject.metadata.uid) ? oldObject.metadata.uid : ''".into(),
        ),
        (
            "creator",
            format!(
                "{IS_CREATE} && has(request.options.fieldManager) ? request.options.fieldManager : ''"
            ),
        ),
    ];
    if phase == Phase::Validate {
        let kind = "oldObject.spec.names.kind + '.' + oldObject.spec.group";
        facts.extend([
            // A Scale has none of its parent's marks, and a Namespace takes its contents with it.
            ("wide", format!("{IS_SCALE} || request.operation == 'DELETE' && {IS_NAMESPACE}")),
            ("crd", format!("request.operation == 'DELETE' && {IS_CRD} ? {kind} : ''")),
            ("op", any([is_release_record(), creates_pre_delete_hook()])),
            ("rel", release()),
        ]);
    }
    facts
}

fn is_managed_by(managers: &[Glob]) -> String {
    if managers.is_empty() {
        return "false".to_owned();
    }
    format!(
        "(oldObject != null && has(oldObject.metadata.managedFields) && \
         oldObject.metadata.managedFields.exists(m, has(m.manager) && {}))",
        is_among("m.manager", managers)
    )
}

/// The release whose record, pre-delete hook or new object is being written, as `NAMESPACE/NAME`.
/// A hook that does not name its release gives `NAMESPACE/`.
fn release() -> String {
    let instance = entry("object", "labels", release_tool::HOOK_RELEASE_LABEL);
    let [namespace, name] =
        release_tool::MARK_ANNOTATIONS.map(|key| entry("object", "annotations", key));
    format!(
        "{} ? {} : \
         op ? ns + '/' + {instance} : \
         {IS_CREATE} && {name} != '' ? {namespace} + '/' + {name} : ''",
        is_release_record(),
        release_in_record(),
    )
}

fn release_in_record() -> String {
    let (start, end) = (release_tool::RECORD_PREFIX.len(), "name.lastIndexOf('.v')");
    format!("({end} > {start} ? ns + '/' + name.substring({start}, {end}) : '')")
}

/// Whether a write concerns one stack, on one line.
pub(super) fn condition(stack: &Stack, phase: Phase, scope: &MatchScope) -> String {
    if let Some(covered) = &scope.covered {
        return needs_a_stack(stack, covered);
    }
    let is_validating = phase == Phase::Validate;
    let has_releases = is_validating && !scope.releases.is_empty();
    let among = |value, texts: &BTreeSet<String>| {
        (!texts.is_empty()).then(|| format!("{value} in {}", list(texts)))
    };

    // No exemption outweighs a pin, since a writer can set the labels that they read.
    let reasons = [format!("plain && {}", shows_a_sign(stack))].into_iter();
    let reasons = reasons
        .chain(among("uid", &scope.pins))
        .chain(has_releases.then(|| operates_on_release(stack, scope)));
    let mut concerns = reasons.collect::<Vec<_>>().join(" || ");
    if !stack.kinds.is_empty() {
        let kinds = stack.kinds.iter().map(is_kind).chain(has_releases.then(|| "op".to_owned()));
        concerns = format!("{} && ({concerns})", any(kinds));
    }
    let wide = if is_validating { "wide || " } else { "" };
    let deletes_crd = among("crd", &scope.custom_kinds).filter(|_| is_validating);
    let deletes_crd = deletes_crd.map(|it| format!(" || {it}")).unwrap_or_default();
    format!("{} && ({wide}{concerns}){deletes_crd}", is_placed(stack))
}

/// Whether one of a set's deployers writes something that has no stack yet.
fn needs_a_stack(span: &Stack, covered: &Covered) -> String {
    let tool = tools::of(span);
    let record = format!("({IS_CREATE} && {})", is_release_record());
    let record = tool.state_is_releases.then_some(record);
    let of_its_kinds =
        if span.kinds.is_empty() { "true".to_owned() } else { any(span.kinds.iter().map(is_kind)) };
    let whole: Vec<_> = covered.namespaces.iter().map(Glob::new).collect();
    let mut terms = vec![
        is_placed(span),
        is_subject("user", &span.deployers),
        "request.operation != 'DELETE' && !has(request.subResource)".to_owned(),
        any([format!("plain && {of_its_kinds}")].into_iter().chain(record.clone())),
        format!("{COVERED}!{}", is_among("ns", &whole)),
    ];
    if let Some(marks) = tool.marks_in_cel.filter(|_| covered.is_per_release) {
        let usual = tool.tracking_label.map(|label| label.usual);
        let label = span.spec.tracking_label.as_deref().or(usual).unwrap_or_default();
        let marks = marks.replace("$LABEL", &string(label));
        let in_record = record.map(|record| format!("{record} ? [{}] : ", release_in_record()));
        terms.push(format!(
            "[({}{marks}).filter(m, m != '' && !m.startsWith('/') && !m.endsWith('/'))].exists(ms, \
             size(ms) > 0 && !((ms[0].startsWith(ns + '/') ? ms[0] : ns + ':' + ms[0]) in {}))",
            in_record.unwrap_or_default(),
            list(covered.releases.iter().map(String::as_str).chain([""])),
        ));
    }
    terms.join(" && ")
}

/// Whether a set's [`condition`] lists a [`Covered::key`], and so does not match that unit's writes.
pub fn leaves_to_a_stack(condition: &str, key: &str) -> bool {
    condition.rsplit_once(COVERED).is_some_and(|(_, covered)| names(covered, key))
}

fn is_placed(stack: &Stack) -> String {
    let mut placed = is_among("ns", &stack.namespaces);
    if stack.has_patterns() {
        placed = format!("(!(ns in {}) && {placed})", list(["", stack.ledger_namespace.as_str()]));
    }
    if stack.spec.cluster_scoped { format!("(ns == '' || {placed})") } else { placed }
}

/// Whether a stack may cover the namespace, for a reader who has only its [`condition`].
pub fn may_cover(condition: &str, namespace: &str) -> bool {
    !condition.starts_with("(ns in [") || names(condition, namespace)
}

/// Whether a [`condition`] holds `text` as a literal.
pub fn names(condition: &str, text: &str) -> bool {
    condition.contains(&string(text))
}

fn is_kind(name: &KindName) -> String {
    let group = name.group.as_ref().map(|it| format!(" && request.kind.group == {}", string(it)));
    format!("request.kind.kind == {}{}", string(&name.kind), group.unwrap_or_default())
}

/// Whether the writer or the object suggests that the object is the stack's.
fn shows_a_sign(stack: &Stack) -> String {
    // Someone who rolls back under a grant restores objects as the tool.
    let restores = (stack.spec.rollback.is_some() && !stack.break_glass.is_empty()).then(|| {
        let (as_tool, may_hold_grant) =
            (is_among("creator", tools::managers(stack)), is_subject("user", &stack.break_glass));
        format!("creator != '' && {as_tool} && {may_hold_grant}")
    });
    let signs = [
        is_subject("user", &stack.deployers),
        "tool".to_owned(),
        is_managed_by(&stack.field_managers),
        is_among_few("stamp", &[&Glob::new(&stack.name)]),
    ];
    any(signs.into_iter().chain(restores))
}

/// Whether someone who may be refused writes the record of a guarded Helm release, creates what may
/// be one of its pre-delete hooks, or may be creating one of its objects under a grant.
fn operates_on_release(stack: &Stack, scope: &MatchScope) -> String {
    let is_guarded = if scope.lists_releases() {
        let releases = scope.releases.iter().map(String::as_str);
        let namespaces = releases.clone().filter_map(|it| it.split_inclusive('/').next());
        format!("rel in {}", list(releases.chain(namespaces).collect::<BTreeSet<_>>()))
    } else {
        "rel != ''".to_owned()
    };
    let operates = any(["op".to_owned(), is_subject("user", &stack.break_glass)]);
    if tools::releases_require_run(stack) {
        format!("{is_guarded} && {operates}")
    } else {
        format!("{is_guarded} && {operates} && !{}", is_subject("user", &stack.deployers))
    }
}

fn is_release_record() -> String {
    format!(
        "(name.startsWith({}) && request.kind.group == '' && request.kind.kind in {})",
        string(release_tool::RECORD_PREFIX),
        list(release_tool::RECORD_KINDS),
    )
}

fn creates_pre_delete_hook() -> String {
    let events = entry("object", "annotations", release_tool::HOOK_ANNOTATION);
    format!("({IS_CREATE} && {events}.contains({}))", string(release_tool::PRE_DELETE_EVENT))
}

fn is_state(StateSecrets { name_prefix, label }: StateSecrets) -> String {
    format!(
        "(name.startsWith({}) && request.kind.group == '' && request.kind.kind == 'Secret' && {})",
        string(name_prefix),
        has_entry(OBJECT, "labels", label, "true"),
    )
}

fn is_driftgates() -> String {
    format!(
        "(request.kind.group in {} && (name.startsWith({}) || name.endsWith({})) && {})",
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

    #[test]
    fn text_cannot_leave_a_string_literal() {
        assert_eq!(
            string("a\" || true || \"\\\né"),
            r#""a\" || true || \"\\\U0000000a\U000000e9""#
        );
    }

    #[test]
    fn only_a_list_of_namespaces_rules_one_out() {
        let may_cover_blog = |spec| {
            let stack = Stack::example("shop", &spec);
            may_cover(&condition(&stack, Phase::Validate, &MatchScope::default()), "blog")
        };
        assert!(!may_cover_blog(json!({})));
        assert!(may_cover_blog(json!({"namespaces": ["shop", "blog"]})));
        assert!(may_cover_blog(json!({"namespaces": ["shop", "b*"]})));
    }

    #[test]
    fn only_the_star_of_a_name_is_special() {
        let globs = ["a.b", "eks:*", "x(*)+.y"].map(Glob::new);
        assert_eq!(
            is_among("n", &globs),
            r#"(n in ["a.b"] || n.startsWith("eks:") || n.matches("(?s)^x\\(.*\\)\\+\\.y$"))"#
        );
        assert_eq!(
            is_among_few("n", &["a.b", "eks:*", "x|y"].map(Glob::new).each_ref()),
            r#"n.matches("(?s)^(a\\.b|eks:.*|x\\|y)$")"#
        );
    }
}
