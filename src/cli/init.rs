//! `driftgate init`

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::Args;

use super::{Cluster, init_text, output, values};
use crate::api::{SubjectKind, SubjectSpec, ToolName};
use crate::client::init::{self, Basis, Deployers, Source, Wanted};
use crate::tools;

#[derive(Args)]
pub struct Options {
    /// Print the sets, stacks and role bindings for all that is not declared yet, in audit mode
    #[arg(long, conflicts_with = "stack")]
    all: bool,
    /// The stack's name. By default, made from the tool's name for it
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
    /// Work it out from this state, or from standard input for -, instead of from the cluster.
    /// With --all it may be repeated, and each state gets a stack
    #[arg(long, value_name = "FILE")]
    state: Vec<PathBuf>,
    /// Look only in this namespace. It may hold `*`, and may be repeated
    #[arg(long, short, value_name = "NAME", value_parser = values::namespace_pattern)]
    namespace: Vec<String>,
    #[arg(long, value_name = "NAME", value_parser = tool)]
    #[arg(help = format!("Look only for this tool: {}", tool_names()))]
    tool: Option<ToolName>,
    /// Who runs the tool: serviceaccount:NAMESPACE/NAME, user:NAME or group:NAME. It may be
    /// repeated. By default, the tool's controllers or else you. --all also reads the role bindings
    #[arg(long, value_name = "SUBJECT", value_parser = subject)]
    deployer: Vec<SubjectSpec>,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, namespace) = (cluster.connect().await, &cluster.ledger_namespace);
    let Options { tool, namespace: namespaces, state: states, deployer: deployers, .. } = options;
    if options.all {
        let plan = init::plan_cluster(
            &api?,
            namespace,
            &Wanted { tool: *tool, namespaces, states, deployers },
        )
        .await?;
        output::print(&init_text::plan(&plan, namespace))?;
        if plan.sets.is_empty() && plan.stacks.is_empty() {
            output::note("Found nothing that needs a new set or stack.");
        }
        plan.needs.iter().for_each(|need| output::note(&format!("note: {need}")));
        return Ok(());
    }
    let source = match states.as_slice() {
        [] => Source::Cluster { tool: *tool, namespaces },
        [path] if tool.is_none() && namespaces.is_empty() => Source::State(path),
        _ => bail!(
            "--state cannot be used with --namespace, --tool or another --state, except with --all"
        ),
    };
    let draft = init::draft(api.clone(), namespace, source).await?;
    let deployers = if deployers.is_empty() {
        init::deployers(api, draft.tool).await?
    } else {
        Deployers { subjects: deployers.clone(), basis: Basis::Given }
    };
    let name = options.stack.clone().unwrap_or_else(|| draft.name());
    output::print(&init_text::single_stack(&draft, &name, &deployers))
}

fn tool_names() -> String {
    tools::one_of(init::recognisable_tools().map(|tool| tool.to_string()))
}

fn tool(text: &str) -> Result<ToolName> {
    let name = text.replace("opentofu", "terraform");
    let tool = init::recognisable_tools().find(|tool| tool.to_string() == name);
    tool.ok_or_else(|| anyhow!("expected {}", tool_names()))
}

fn subject(text: &str) -> Result<SubjectSpec, &'static str> {
    let (kind, name) = text.split_once(':').unwrap_or_default();
    let subject = match (kind.to_lowercase().as_str(), name.split_once('/')) {
        ("user", _) => Some(SubjectSpec::new(SubjectKind::User, None, name)),
        ("group", _) => Some(SubjectSpec::new(SubjectKind::Group, None, name)),
        ("serviceaccount", Some((namespace, name))) if !namespace.is_empty() => {
            Some(SubjectSpec::new(SubjectKind::ServiceAccount, Some(namespace), name))
        }
        _ => None,
    };
    subject
        .filter(|subject| !subject.name.is_empty())
        .ok_or("expected serviceaccount:NAMESPACE/NAME, user:NAME or group:NAME")
}
