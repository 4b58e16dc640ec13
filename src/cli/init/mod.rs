//! `driftgate init`

mod from_cluster;
mod from_state;
mod sketch;
pub mod yaml;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::adopt::Kinds;
use super::{Cluster, Error, output, state_file, values};
use crate::api::{SubjectKind, SubjectSpec, ToolName};
use crate::client::requests::who_am_i;
use crate::k8s::ApiError;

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
    /// Look only for this tool: pulumi, terraform, helm, flux or argocd
    #[arg(long, value_name = "NAME", value_parser = tool, conflicts_with = "state")]
    tool: Option<ToolName>,
    /// Who runs the tool: serviceaccount:NAMESPACE/NAME, user:NAME or group:NAME. It may be
    /// repeated. By default, you
    #[arg(long, value_name = "SUBJECT", value_parser = subject)]
    deployer: Vec<SubjectSpec>,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    let api = cluster.connect().await;
    let mut sketch = if let Some(path) = &options.state {
        let (state, _) = state_file::read(path)?;
        // A state is enough, but only the cluster knows for sure which kinds have a namespace.
        let kinds = async { Kinds::read(&api.clone()?.within(Duration::from_secs(5))).await };
        let kinds: Result<_, ApiError> = kinds.await;
        from_state::sketch(&state, kinds.ok().as_ref())
    } else {
        from_cluster::sketch(&api.clone()?, &cluster.ledger_namespace, options).await?
    };
    if sketch.namespaces.remove(&cluster.ledger_namespace) {
        let namespace = &cluster.ledger_namespace;
        sketch.remarks.push(format!("Namespace {namespace} holds the ledger, and is left out."));
    }
    if sketch.namespaces.is_empty() {
        if !sketch.cluster_scoped {
            return Err(Error::Other("found no Kubernetes object to guard".to_owned()));
        }
        sketch.namespaces.insert("default".to_owned());
        sketch.remarks.push("No object has a namespace, but a stack must name one.".to_owned());
    }

    let mut deployers = options.deployer.clone();
    if deployers.is_empty() {
        let caller = async { Ok::<_, Error>(who_am_i(&api?).await?) }.await;
        let caller = caller.map_err(|e| Error::Other(format!("{e}. Name a --deployer instead")))?;
        deployers.push(SubjectSpec::of_user(&caller.username));
    }
    let name = options.stack.clone().unwrap_or_else(|| sketch.name());
    Ok(output::print(&sketch.render(&name, &deployers, options.deployer.is_empty()))?)
}

fn tool(text: &str) -> Result<ToolName, &'static str> {
    let tool = serde_json::from_value(text.replace("opentofu", "terraform").into()).ok();
    tool.filter(|tool| *tool != ToolName::Custom)
        .ok_or("expected pulumi, terraform, helm, flux or argocd")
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
