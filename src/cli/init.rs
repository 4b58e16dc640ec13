//! `driftgate init`

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use itertools::Itertools as _;

use super::{Cluster, output, values, yaml};
use crate::api::{StateIdentity, SubjectKind, SubjectSpec, ToolName};
use crate::client::init::{self, Source, StackDraft};
use crate::object::printable;
use crate::tools;

#[derive(Args)]
pub struct Options {
    /// The stack's name. By default, made from the tool's name for it
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
    /// Work it out from this state, or from standard input for -, instead of from the cluster
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Look only in this namespace. It may be repeated
    #[arg(long, short, value_name = "NAME", value_parser = values::namespace, conflicts_with = "state")]
    namespace: Vec<String>,
    #[arg(long, value_name = "NAME", value_parser = tool, conflicts_with = "state")]
    #[arg(help = format!("Look only for this tool: {}", tool_names()))]
    tool: Option<ToolName>,
    /// Who runs the tool: serviceaccount:NAMESPACE/NAME, user:NAME or group:NAME. It may be
    /// repeated. By default, you
    #[arg(long, value_name = "SUBJECT", value_parser = subject)]
    deployer: Vec<SubjectSpec>,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let api = cluster.connect().await;
    let source = match &options.state {
        Some(path) => Source::State(path),
        None => Source::Cluster { tool: options.tool, namespaces: &options.namespace },
    };
    let draft = init::draft(api.clone(), &cluster.ledger_namespace, source).await?;
    let mut deployers = options.deployer.clone();
    if deployers.is_empty() {
        deployers.push(init::caller(api).await?);
    }
    let name = options.stack.clone().unwrap_or_else(|| draft.name());
    output::print(&render(&draft, &name, &deployers, options.deployer.is_empty()))
}

fn render(draft: &StackDraft, name: &str, deployers: &[SubjectSpec], is_caller: bool) -> String {
    let StackDraft { tool, namespaces, cluster_scoped, state, remarks } = draft;
    let remarks = remarks.iter().map(|remark| format!("# {}\n", printable(remark))).join("");
    let (quoted_name, namespaces) = (yaml::scalar(name), yaml::list(namespaces));
    let caution = if is_caller {
        "This is you. If CI runs the tool, put its identity here instead."
    } else {
        "Whoever has these credentials can pose as the tool."
    };
    let deployers = deployers.iter().map(yaml::subject).join("\n    - ");

    let StateIdentity { name: release, project, stack, lineage } = state;
    let fields = [("name", release), ("project", project), ("stack", stack), ("lineage", lineage)];
    let fields = fields.into_iter().filter_map(|(field, value)| {
        Some(format!("\n    {field}: {}", yaml::scalar(value.as_ref()?)))
    });
    let mut state: String = fields.collect();
    if !state.is_empty() {
        state.insert_str(
            0,
            "\n  # What the tool calls it, which tells it from its neighbours.\n  state:",
        );
    }
    format!(
        "\
# Review this, then: kubectl apply -f FILE
{remarks}apiVersion: driftgate.dev/v1alpha1
kind: GuardedStack
metadata: {{name: {quoted_name}}}
spec:
  tool: {tool}
  # Where it deploys today. Add those that it will deploy to; a name may hold *.
  namespaces: {namespaces}
  # Whether its cluster-scoped objects, such as CRDs, are guarded too.
  clusterScoped: {cluster_scoped}
  # {caution}
  deployers:
    - {deployers}{state}
  # Audit refuses nothing. Before you change it to enforce, see what would be refused:
  #   driftgate suggest --stack {name}
  mode: audit
  # Under enforce, anyone's `kubectl diff` or preview gets a warning, not an error.
  dryRuns: warn
"
    )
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
