//! `driftgate manifests`

use anyhow::Result;
use clap::Args;

use super::{Cluster, output, values};
use crate::client::install;

#[derive(Args)]
pub struct Options {
    /// The container image of the server. Its entry point must be driftgate
    #[arg(long, default_value = concat!("driftgate:", env!("CARGO_PKG_VERSION")), value_parser = values::image)]
    image: String,
    /// A service account that the server may impersonate to roll back a run that has died. Repeat
    /// the flag for more accounts
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = values::service_account)]
    rollback_service_account: Vec<(String, String)>,
}

pub fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let Options { image, rollback_service_account: accounts } = options;
    output::print(&install::manifests(&cluster.ledger_namespace, image, accounts)?)
}
