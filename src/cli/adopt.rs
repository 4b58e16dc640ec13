//! `driftgate adopt`

use std::io::{self, IsTerminal as _};
use std::path::PathBuf;

use clap::Args;

use super::output::{self, Format};
use super::{Cluster, Error, values};
use crate::api::{Action, Extent, MAX_TARGETS};
use crate::client::adopt::{self, Source};
use crate::client::requests;
use crate::k8s::Api;

#[derive(Args)]
pub struct Options {
    /// The stack. With no state and no object, a Helm stack adopts what its releases hold
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// Objects, as KIND/NAMESPACE/NAME, or KIND/NAME if cluster-scoped
    #[arg(value_name = "OBJECT", conflicts_with = "state")]
    objects: Vec<String>,
    /// Guard only the fields that the tool holds in them, as for a patch of someone else's object
    #[arg(long, requires = "objects")]
    part: bool,
    /// Adopt the objects of this state, or of standard input for -
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Only what this provider of the state deploys. It may be repeated
    #[arg(long, value_name = "NAME", requires = "state")]
    provider: Vec<String>,
    /// How to print the answer
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    let api = cluster.connect().await?;
    let stack = cluster.stack(&api, &options.stack).await?;
    let extent = if options.part { Extent::Part } else { Extent::Whole };
    let source = match &options.state {
        Some(path) => Source::State { path, providers: &options.provider },
        None if options.objects.is_empty() => Source::Releases,
        None => Source::Named { objects: &options.objects, extent },
    };
    let warn = |text: &str| output::note(&format!("warning: {text}"));
    let objects = adopt::objects(&api, &stack, source, &warn).await?;
    let total = objects.len();
    request(cluster, &api, &stack.name, Action::Adopt { objects }, total, options.output).await
}

/// Prints the answer to a request about `total` objects, and fails if any was skipped.
pub async fn request(
    cluster: &Cluster,
    api: &Api,
    stack: &str,
    action: Action,
    total: usize,
    format: Format,
) -> Result<(), Error> {
    let progress = |count| {
        if total > MAX_TARGETS && io::stderr().is_terminal() {
            output::note(&format!("{count} of {total} objects"));
        }
    };
    let answer = requests::ask(api, &cluster.ledger_namespace, stack, action, progress).await?;
    match format {
        Format::Json => output::print_json(&answer)?,
        Format::Text => {
            answer.skipped.iter().for_each(|text| output::note(&format!("skipped {text}")));
            answer.warning.iter().for_each(|text| output::note(&format!("warning: {text}")));
            output::print(&format!("{}\n", answer.message))?;
        }
    }
    match answer.skipped.len() {
        0 => Ok(()),
        count => Err(Error::Skipped { count, total }),
    }
}
