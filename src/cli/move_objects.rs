//! `driftgate move`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use super::adopt::request;
use super::output::{self, Format};
use super::{Cluster, values};
use crate::api::{Action, Extent};
use crate::client::adopt::{Source, objects_to_move};
use crate::client::queries;
use crate::drift::state_file;

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Options {
    /// The stack that owns the objects now. By default, the one that owns the first object
    #[arg(long, value_name = "NAME", value_parser = values::stack, required_unless_present = "objects")]
    from: Option<String>,
    /// The stack that is to own them
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    to: String,
    /// Objects, as KIND/NAMESPACE/NAME, or KIND/NAME if cluster-scoped
    #[arg(value_name = "OBJECT", group = "what")]
    objects: Vec<String>,
    /// Move every object that the new stack covers
    #[arg(long, group = "what")]
    all: bool,
    /// Move the objects of the new stack's state, which - reads from standard input
    #[arg(long, value_name = "FILE", group = "what")]
    state: Option<PathBuf>,
    /// Only what this provider of the state deploys. It may be repeated
    #[arg(long, value_name = "NAME", requires = "state")]
    provider: Vec<String>,
    /// How to print the answer
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, from) = cluster.open_owner(options.from.as_deref(), &options.objects).await?;
    let to = queries::stack(&api, &cluster.ledger_namespace, &options.to).await?;
    ensure!(from.name != to.name, "the objects are in stack {} already", to.name);
    let source = match &options.state {
        Some(path) => {
            let state = state_file::read(path)?;
            Some(Source::State { path, state, providers: &options.provider })
        }
        None if options.all => None,
        None => Some(Source::Named { objects: &options.objects, extent: Extent::Whole }),
    };
    let objects = objects_to_move(&api, (&from, &to), source, &|text| output::warn(text)).await?;
    let total = objects.len();
    request(&api, &to, Action::Adopt { objects, from: Some(from.name) }, total, options.output)
        .await
}
