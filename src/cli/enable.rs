//! `driftgate enable`

use anyhow::Result;
use clap::Args;

use super::{Cluster, output, values};
use crate::client::install::switch;

#[derive(Args)]
pub struct Options {
    /// Turn the gate on for this stack only. By default, for all stacks
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
}

pub async fn run(cluster: &Cluster, Options { stack }: &Options) -> Result<()> {
    switch::enable(&cluster.connect().await?, stack.as_deref()).await?;
    let stacks = stack.as_ref().map_or("all stacks".to_owned(), |stack| format!("stack {stack}"));
    output::print(&format!(
        "The server may now register {stacks} again. To see it enforced: kubectl get guardedstacks\n"
    ))
}
