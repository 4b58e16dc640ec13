//! Says whose an object is and why, and what one user may do to it.

use itertools::Itertools as _;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::kinds::{self, ObjectNameError};
use super::queries::{self, LedgerReader, QueryError};
use crate::api::{Extent, Identity, Mode, Ownership, Stack, ToolName};
use crate::k8s::{Api, ApiError};
use crate::ledger::{Entry, LedgerView, Outcome};
use crate::object::{FieldPath, Object, ObjectRef, first_few};
use crate::tools::state::ToolState;
use crate::tools::{self, release_store, release_tool};

const MAX_CHANGES: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Name(#[from] ObjectNameError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error("there is no {0}, and no ledger knows of one")]
    Unknown(Box<ObjectRef>),
}

/// This is the JSON that `driftgate explain` prints.
#[derive(Serialize)]
pub struct Explanation {
    pub object: ObjectRef,
    /// `None` if the caller may not read it.
    pub exists: Option<bool>,
    pub owners: Vec<Owner>,
    /// Why no stack owns it, if none does.
    pub unguarded: Option<String>,
    /// The latest, oldest first.
    pub changes: Vec<Entry>,
    pub user: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub stack: String,
    pub tool: ToolName,
    pub mode: Mode,
    pub why: String,
    pub declared_in: Option<String>,
    pub may: Rights,
}

/// What the gate lets the user do, whatever RBAC does.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "they are independent rights")]
pub struct Rights {
    pub deploy: bool,
    pub edit: bool,
    /// What an allow rule opens to them, where they may not edit all of it.
    pub edit_fields: Vec<FieldPath>,
    pub delete: bool,
    pub unlock: bool,
    /// The same, in sentences.
    pub reasons: Vec<String>,
}

/// `state` says where the object is declared. A release's is read from the cluster.
pub async fn explain(
    api: &Api,
    namespace: &str,
    text: &str,
    who: &Identity,
    state: Option<&ToolState>,
) -> Result<Explanation, ExplainError> {
    let catalog = api.catalog().await?;
    let mut id = kinds::object(&catalog, text)?;
    let path = catalog
        .resources
        .get(&id.group_kind())
        .map(|it| it.within(id.namespace.as_deref()).path_of(&id.name));
    let (exists, live) = match api.get::<Value>(&path.unwrap_or_default()).await {
        Err(error) if error.is_for_lack_of_rights() => (None, None),
        live => {
            live.map(|live| (Some(live.is_some()), live.and_then(|it| Object::parse(it).ok())))?
        }
    };
    id = live.as_ref().map_or(id, |live| live.id.clone());

    let mut stacks = queries::stacks(api, namespace).await?;
    stacks.retain(|stack| stack.covers(&id));
    let (mut owners, mut changes, mut released) = (Vec::new(), Vec::new(), None);
    for stack in &stacks {
        let ledger = LedgerReader::of(api, stack);
        let view = ledger.view().await?;
        let ownership = view.owned().find(|(own, _)| own.key() == id.key()).map(|(_, it)| it);
        if ownership.is_none() && view.holder_of(id.key()).is_none() {
            continue;
        }
        let is_its = |it: &Entry| {
            it.outcome != Outcome::Aborted
                && it.object.as_ref().is_some_and(|it| it.key() == id.key())
        };
        changes.extend(ledger.history(None).await?.entries.into_values().filter(is_its));
        released = released.or(view.is_released(&id.uid).then_some(stack));
        if let Some(ownership) = ownership {
            let declared_in = declaration(api, &id, ownership, state).await;
            let (why, may) = (why(stack, ownership), rights(stack, &view, ownership, &id, who));
            owners.push(Owner {
                stack: stack.name.clone(),
                tool: stack.spec.tool,
                mode: stack.spec.mode,
                why,
                declared_in,
                may,
            });
        }
    }
    if exists == Some(false) && changes.is_empty() && owners.is_empty() {
        return Err(ExplainError::Unknown(id.into()));
    }
    changes.sort_by_key(|entry| entry.time);
    changes.drain(..changes.len().saturating_sub(MAX_CHANGES));
    let unguarded = owners.is_empty().then(|| match (exists, released) {
        (Some(false), _) => "It has been deleted.".to_owned(),
        (_, Some(stack)) => {
            format!("Stack {} released it, until its tool next writes it.", stack.name)
        }
        _ => why_not(&stacks, live.as_ref()),
    });
    Ok(Explanation { object: id, exists, owners, unguarded, changes, user: who.username.clone() })
}

/// The user's state and the release's template, as far as each can be read.
async fn declaration(
    api: &Api,
    id: &ObjectRef,
    ownership: &Ownership,
    state: Option<&ToolState>,
) -> Option<String> {
    if let Some(declared) = state.and_then(|state| state.declaration_of(id)) {
        return Some(declared);
    }
    release_store::state(api, ownership.release.as_ref()?).await.ok()?.state.declaration_of(id)
}

fn why(stack: &Stack, ownership: &Ownership) -> String {
    let tool = tools::of(stack).title;
    let mut text = if ownership.presumed {
        format!(
            "Its managedFields name {tool}, and it is in the stack's scope. No deploy has confirmed that yet."
        )
    } else {
        format!("A deployer of the stack wrote it through {tool}, or adopted it.")
    };
    let part = (ownership.extent == Extent::Part).then(|| {
        format!(
            " The stack owns only {}.",
            first_few(ownership.declared.fields().leaves(), 10, ", ")
        )
    });
    text.extend(ownership.mark.as_ref().map(|mark| format!(" It is marked as a part of {mark}.")));
    text.extend(part);
    text.extend(ownership.ambiguous.then_some(" Another stack has an equal claim."));
    text
}

fn why_not(stacks: &[Stack], live: Option<&Object>) -> String {
    let managers =
        live.iter().flat_map(|it| it.managed.iter()).map(|it| &it.name).unique().collect_vec();
    let mut text = match stacks {
        [] => "No stack has it in scope.".to_owned(),
        _ => format!(
            "It is in the scope of {}, and no deploy of theirs has written it.",
            first_few(stacks.iter().map(|it| &it.name), 5, ", ")
        ),
    };
    text.extend(
        (!managers.is_empty())
            .then(|| format!(" It was written through {}.", first_few(managers, 5, ", "))),
    );
    text.extend(
        live.and_then(release_tool::mark)
            .map(|it| format!(" It is marked as a part of release {it}.")),
    );
    text
}

fn rights(
    stack: &Stack,
    view: &LedgerView,
    ownership: &Ownership,
    id: &ObjectRef,
    who: &Identity,
) -> Rights {
    let (deploy, unlock) = (who.is_among(&stack.deployers), who.is_among(&stack.break_glass));
    let grant = view.summary.grant(&who.username, Timestamp::now()).filter(|_| unlock);
    let rules = stack.rules().filter(|rule| rule.applies_to(who, id)).collect_vec();
    let is_open = grant.is_some() || stack.spec.mode != Mode::Enforce;
    let edit = is_open || rules.iter().any(|rule| rule.permits_every_update());
    let by_rule = rules.iter().any(|rule| rule.permits_delete());
    let is_operator = who.is_service_account();
    // A delete shows no field manager, so a deployer's counts as the tool's.
    let as_tool = deploy && (!stack.spec.require_run || view.summary.run.is_some());
    let delete = is_open || by_rule || as_tool || (is_operator && ownership.extent == Extent::Part);
    let edit_fields =
        rules.iter().flat_map(|rule| rule.fields()).filter(|_| !edit).cloned().collect_vec();

    let (tool, run) = (
        tools::of(stack).title,
        if stack.spec.require_run { " under `driftgate run`" } else { "" },
    );
    let reasons = [
        deploy.then(|| format!("May change and delete it through {tool}{run}, as a deployer.")),
        grant.map(|it| {
            format!(
                "May edit and delete it by hand until {:.0}, under a break-glass grant.",
                it.until
            )
        }),
        (stack.spec.mode != Mode::Enforce).then(|| {
            format!("Is refused nothing, since the stack is in {} mode.", stack.spec.mode)
        }),
        (edit && !is_open).then(|| "May edit it, by an allow rule.".to_owned()),
        (!edit_fields.is_empty())
            .then(|| format!("May edit {}, by an allow rule.", edit_fields.iter().join(", "))),
        by_rule.then(|| "May delete it, by an allow rule.".to_owned()),
        (!edit && ownership.extent == Extent::Part)
            .then(|| "May edit the fields that the stack does not own.".to_owned()),
        (!edit && is_operator)
            .then(|| format!("May set fields that {tool} does not declare, but not with kubectl.")),
        (!edit).then(|| {
            format!(
                "Is refused any other edit but a rollout restart{}.",
                if delete { "" } else { ", and a delete" }
            )
        }),
        (unlock && grant.is_none()).then(|| {
            format!(
                "May unlock it: driftgate unlock --stack {} --for 30m --reason REASON",
                stack.name
            )
        }),
    ];
    Rights {
        deploy,
        edit,
        edit_fields,
        delete,
        unlock,
        reasons: reasons.into_iter().flatten().collect(),
    }
}
