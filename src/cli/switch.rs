//! `driftgate disable` and `driftgate enable`

use clap::Args;

use super::{Cluster, Error, output, values};
use crate::k8s::{Api, Named, Resource};
use crate::registration;

#[derive(Args)]
pub struct Options {
    /// Only this stack. By default, all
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
    let api = cluster.connect().await?;
    if let Some(stack) = &options.stack {
        refuse_unknown(&api, stack).await?;
    }
    registration::disable(&api, options.stack.as_deref()).await?;
    let flag = options.stack.as_ref().map(|stack| format!(" --stack {stack}")).unwrap_or_default();
    Ok(output::print(&format!(
        "The gate is off for {}. Nothing is refused, and a running server still records what it observes.\n\
         To turn it back on: driftgate enable{flag}\n",
        options.subject()
    ))?)
}

/// A typo must not pass for success in an emergency. Any other failure is no reason to stop.
async fn refuse_unknown(api: &Api, stack: &str) -> Result<(), Error> {
    match api.get::<Named>(&Resource::STACK.within(None).path_of(stack)).await {
        Ok(None) => Err(Error::Other(format!(
            "there is no stack {stack}, so nothing was changed. To turn the gate off for all: driftgate disable"
        ))),
        _ => Ok(()),
    }
}

pub async fn enable(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    registration::enable(&cluster.connect().await?, options.stack.as_deref()).await?;
    Ok(output::print(&format!(
        "The server may now register {} again. To see it enforced: kubectl get guardedstacks\n",
        options.subject()
    ))?)
}
