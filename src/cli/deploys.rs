//! `driftgate deploys`

use anyhow::Result;
use clap::Args;
use itertools::Itertools as _;

use super::log::ensure_whole;
use super::output::Format;
use super::progress::during;
use super::render::{self, cell};
use super::{Cluster, values};
use crate::api::short_username;
use crate::client::queries::{self, DeploySummary, LedgerReader};
use crate::ledger::Fact;

#[derive(Args)]
pub struct Options {
    /// The name of the stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, Options { stack, output }: &Options) -> Result<()> {
    let api = cluster.connect().await?;
    let ledger = LedgerReader::new(&api, &cluster.ledger_namespace, stack);
    let events = during("Reading the ledger", ledger.events(None)).await?.0.events;
    let deploys = queries::deploys(&events);
    let heading = ["DEPLOY", "OUTCOME", "STARTED", "TOOK", "BY", "CHANGED", "COMMIT", "JOB"];
    output.print(&deploys, || render::table(heading, deploys.iter().map(row), "No deploys."))?;
    let lost = events.iter().filter(|it| matches!(it.fact, Fact::Loss { .. }));
    ensure_whole(&lost.map(|it| it.stack.clone()).collect_vec())
}

fn row(deploy: &DeploySummary) -> [String; 8] {
    let counts =
        [("created", &deploy.created), ("updated", &deploy.updated), ("deleted", &deploy.deleted)];
    let counts = counts
        .iter()
        .filter(|(_, it)| !it.is_empty())
        .map(|(verb, it)| format!("{} {verb}", it.len()));
    let commit = deploy.commit.as_ref().map(|it| it.chars().take(12).collect::<String>());
    [
        deploy.deploy.to_string(),
        deploy.outcome.to_string(),
        render::time(deploy.started),
        format!("{}s", deploy.ended.duration_since(deploy.started).as_secs()),
        cell(Some(deploy.users.iter().map(|it| short_username(it)).join(", "))),
        cell(Some(counts.format(", "))),
        cell(commit.or_else(|| deploy.revision.clone())),
        cell(deploy.link.as_ref()),
    ]
}
