//! `driftgate uninstall`

use std::io::{self, IsTerminal as _};

use anyhow::Result;
use clap::Args;

use super::{Cluster, output};
use crate::client::install::{InstalledObject, SAVED_STACKS, Uninstall};
use crate::object::{printable, shell_word};

#[derive(Args)]
pub struct Options {
    /// List what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation. The command never asks when it has no terminal
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    let uninstall = Uninstall::plan(&api, namespace).await?;
    if uninstall.objects.is_empty() {
        return output::print("driftgate is not installed in this cluster.\n");
    }
    if options.dry_run {
        let line =
            |object: &InstalledObject| format!("would remove {}\n", printable(&object.title));
        return output::print(&uninstall.objects.iter().map(line).collect::<String>());
    }
    if !options.yes && io::stdin().is_terminal() {
        output::confirm(&format!("Remove driftgate from {}, keeping its ledgers?", api.server()))?;
    }
    // A failure to print must not stop the uninstall halfway.
    let removed = |object: &InstalledObject| {
        drop(output::print(&format!("removed {}\n", printable(&object.title))));
    };
    let saved = uninstall.execute(removed).await?;

    output::print(&format!(
        "\nThe ledgers and their key stay in namespace {namespace}. Deleting it deletes them.\n"
    ))?;
    if saved {
        output::print(&format!(
            "To declare the same stacks after another install:\n  kubectl --namespace {namespace} get configmap \
             {SAVED_STACKS} -o jsonpath='{{.data.stacks}}' | kubectl apply -f -\n"
        ))?;
    }
    if let Some(release) = uninstall.release.as_deref().map(shell_word) {
        output::print(&format!(
            "Helm still has its record:\n  helm uninstall {release} --namespace {namespace}\n"
        ))?;
    }
    Ok(())
}
