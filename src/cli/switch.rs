//! `driftgate disable` and `driftgate enable`

use clap::Args;

use super::{Cluster, Error, output, values};
use crate::client::install::switch;

#[derive(Args)]
pub struct Options {
    /// Switch only this stack. By default, all stacks
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
}

impl Options {
    fn subject(&self) -> String {
        self.stack
            .as_ref()
            .map_or_else(|| "all stacks".to_owned(), |stack| format!("stack {stack}"))
    }
}

pub async fn disable(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    switch::disable(&cluster.connect().await?, options.stack.as_deref()).await?;
    let flag = options.stack.as_ref().map(|stack| format!(" --stack {stack}")).unwrap_or_default();
    Ok(output::print(&format!(
        "The gate is off for {}. Nothing is refused, and a running server still records what it observes.\n\
         To turn it back on: driftgate enable{flag}\n",
        options.subject()
    ))?)
}

pub async fn enable(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    switch::enable(&cluster.connect().await?, options.stack.as_deref()).await?;
    Ok(output::print(&format!(
        "The server may now register {} again. To see it enforced: kubectl get guardedstacks\n",
        options.subject()
    ))?)
}
