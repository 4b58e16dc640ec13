//! `driftgate adopt`

use std::io::{self, IsTerminal as _};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::output::{self, Format};
use super::{Cluster, values};
use crate::api::{Action, Extent, MAX_TARGETS, Stack};
use crate::client::adopt::{self, Source};
use crate::client::requests;
use crate::drift::state_file;
use crate::k8s::Api;

#[derive(Args)]
pub struct Options {
    /// The stack. By default, the one that the state belongs to. With no state and no object, a Helm
    /// stack adopts what its releases hold
    #[arg(long, value_name = "NAME", value_parser = values::stack, required_unless_present = "state")]
    stack: Option<String>,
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

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let state = options.state.as_deref().map(state_file::read).transpose()?;
    let (api, stack) = cluster.open_for(options.stack.as_deref(), state.as_ref()).await?;
    let extent = if options.part { Extent::Part } else { Extent::Whole };
    let source = match options.state.as_deref().zip(state) {
        Some((path, state)) => Source::State { path, state, providers: &options.provider },
        None if options.objects.is_empty() => Source::Releases,
        None => Source::Named { objects: &options.objects, extent },
    };
    let objects = adopt::objects(&api, &stack, source, &|text| output::warn(text)).await?;
    let total = objects.len();
    request(&api, &stack, Action::Adopt { objects, from: None }, total, options.output).await
}

/// Prints the answer to a request about `total` objects, and fails if any was skipped.
pub async fn request(
    api: &Api,
    stack: &Stack,
    action: Action,
    total: usize,
    format: Format,
) -> Result<()> {
    let progress = |count| {
        if total > MAX_TARGETS && io::stderr().is_terminal() {
            output::note(&format!("{count} of {total} objects"));
        }
    };
    let answer = requests::ask(api, stack, action, progress).await?;
    match format {
        Format::Json => output::print_json(&answer)?,
        Format::Text => {
            answer.skipped.iter().for_each(|text| output::note(&format!("skipped {text}")));
            answer.warning.iter().for_each(output::warn);
            output::print(&format!("{}\n", answer.message))?;
        }
    }
    ensure!(answer.skipped.is_empty(), "skipped {} of {total} objects", answer.skipped.len());
    Ok(())
}
