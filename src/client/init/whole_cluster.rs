//! Gathers what `init --all` plans from: objects, states, rights, and what is declared already.

use std::path::PathBuf;

use super::deployers::{Basis, Deployers};
use super::plan::Plan;
use super::planner::Planner;
use super::rights::Rights;
use super::{InitError, caller, controllers, from_cluster, from_state};
use crate::api::{SubjectSpec, ToolName};
use crate::client::locate::is_declared_for;
use crate::client::queries;
use crate::drift::state_file;
use crate::k8s::Api;
use crate::tools;
use crate::tools::survey::Found;

/// What the user has said. An empty list stands for all, or for "find out".
pub struct Wanted<'a> {
    pub tool: Option<ToolName>,
    pub namespaces: &'a [String],
    pub states: &'a [PathBuf],
    pub deployers: &'a [SubjectSpec],
}

pub async fn plan_cluster(
    api: &Api,
    ledger_namespace: &str,
    wanted: &Wanted<'_>,
) -> Result<Plan, InitError> {
    let catalog = api.catalog().await?;
    let (stacks, sets) = (
        queries::stacks(api, ledger_namespace).await?,
        queries::sets(api, ledger_namespace).await?,
    );
    let (mut drafts, mut needs) = (Vec::new(), Vec::new());
    for path in wanted.states {
        let state = state_file::read(path)?;
        let mut draft = from_state::draft(&state, Some(&catalog));
        if !draft.settle(ledger_namespace) {
            needs.push(format!(
                "The state {} holds no Kubernetes object, and gets no stack.",
                path.display()
            ));
        } else if !stacks.iter().any(|stack| is_declared_for(stack, &state)) {
            drafts.push(draft);
        }
    }
    let survey =
        from_cluster::survey(api, &catalog, ledger_namespace, wanted.tool, wanted.namespaces)
            .await?;
    needs.extend(
        from_cluster::caveat(&survey)
            .map(|caveat| format!("Objects may have been missed: {caveat}.")),
    );

    let mut found_controllers = Vec::new();
    for tool in
        from_cluster::recognisable_tools().filter(|it| !tools::named(*it).controllers.is_empty())
    {
        if survey.found.iter().any(|found| found.tool == tool) {
            found_controllers.push((tool, controllers::find(api, &catalog, tool).await));
        }
    }
    // A chart's own account is an operator's. Those often have wide rights, and deploy nothing.
    let came_with_a_chart = |subject: &SubjectSpec| {
        let is_it = |Found { id, .. }: &&Found| {
            id.is("", "ServiceAccount")
                && (&id.namespace, &id.name) == (&subject.namespace, &subject.name)
        };
        survey.found.iter().filter(is_it).any(|found| found.mark.is_some())
    };
    let is_excluded = |subject: &SubjectSpec| {
        subject.namespace.as_deref() == Some(ledger_namespace)
            || found_controllers.iter().any(|(_, it)| it.subjects.contains(subject))
            || came_with_a_chart(subject)
    };
    let (rights, fallback) = if wanted.deployers.is_empty() {
        let rights = Rights::read(api, is_excluded).await.unwrap_or_else(|error| {
            needs.push(format!(
                "The role bindings could not be read, so no deployer was looked for: {error}."
            ));
            Rights::default()
        });
        (rights, Deployers { subjects: vec![caller(api).await?], basis: Basis::Caller })
    } else {
        (Rights::default(), Deployers { subjects: wanted.deployers.to_vec(), basis: Basis::Given })
    };

    let planner = Planner {
        catalog: &catalog,
        rights: &rights,
        controllers: &found_controllers,
        fallback: &fallback,
        namespaces: wanted.namespaces,
        stacks: &stacks,
        sets: &sets,
    };
    let mut plan = planner.plan(&survey, drafts);
    plan.needs.extend(needs);
    Ok(plan)
}
