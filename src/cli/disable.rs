//! `driftgate disable`

use anyhow::Result;
use clap::Args;

use super::{Cluster, output, values};
use crate::client::install::switch;

#[derive(Args)]
pub struct Options {
    /// Turn the gate off for this stack only. By default, for all stacks
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
}

pub async fn run(cluster: &Cluster, Options { stack }: &Options) -> Result<()> {
    switch::disable(&cluster.connect().await?, stack.as_deref()).await?;
    let (stacks, flag) = match stack {
        Some(stack) => (format!("stack {stack}"), format!(" --stack {stack}")),
        None => ("all stacks".to_owned(), String::new()),
    };
    output::print(&format!(
        "The gate is off for {stacks}. Nothing is refused, and a running server still records what \
         it observes.\nTo turn it back on: driftgate enable{flag}\n"
    ))
}
