//! `driftgate uninstall`

use std::io::{
    IsTerminal as _, {self},
};

use clap::Args;

use super::{Cluster, Error, output};
use crate::client::install::{
    Part, SAVED_STACKS, Uninstall, {self},
};
use crate::object::{printable, shell_word};

#[derive(Args)]
pub struct Options {
    /// List what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Without a terminal it never does
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    if let Some(home) = install::home(&api).await?.filter(|home| home != namespace) {
        return Err(Error::Other(format!(
            "driftgate is installed in namespace {home}, so nothing was changed; add --ledger-namespace {home}"
        )));
    }
    let uninstall = Uninstall::find(&api, namespace).await?;
    if uninstall.parts.is_empty() {
        return Ok(output::print("driftgate is not installed in this cluster.\n")?);
    }
    if options.dry_run {
        let line = |part: &Part| format!("would remove {}\n", printable(&part.title));
        return Ok(output::print(&uninstall.parts.iter().map(line).collect::<String>())?);
    }
    let question = format!("Remove driftgate from {}, keeping its ledgers?", api.server());
    if !options.yes && io::stdin().is_terminal() && !output::confirm(&question)? {
        return Err(Error::Other("nothing was changed".to_owned()));
    }
    // A reader that has seen enough must not stop it halfway.
    let removed =
        |part: &Part| drop(output::print(&format!("removed {}\n", printable(&part.title))));
    let saved = uninstall.carry_out(removed).await;
    let saved = saved.map_err(|cause| Error::Other(format!("{cause}. It is safe to run again")))?;

    let kept = format!(
        "\nThe ledgers and their key stay in namespace {namespace}. Deleting it deletes them.\n"
    );
    let stacks = saved.then(|| {
        format!(
            "To declare the same stacks after another install:\n  kubectl --namespace {namespace} get configmap \
             {SAVED_STACKS} -o jsonpath='{{.data.stacks}}' | kubectl apply -f -\n"
        )
    });
    let release = uninstall.release.as_deref().map(|release| {
        format!(
            "Helm still has its record:\n  helm uninstall {} --namespace {namespace}\n",
            shell_word(release)
        )
    });
    Ok(output::print(&[Some(kept), stacks, release].into_iter().flatten().collect::<String>())?)
}
