//! `driftgate verify`

use std::fmt::Write as _;

use anyhow::{Result, bail};
use clap::Args;

use super::output::Format;
use super::progress::during;
use super::{Cluster, values};
use crate::client::queries::LedgerReader;
use crate::ledger::Report;
use crate::object::printable;

#[derive(Args)]
pub struct Options {
    /// The name of the stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, stack) = (cluster.connect().await?, &options.stack);
    let ledger = LedgerReader::new(&api, &cluster.ledger_namespace, stack);
    let report = during("Reading the ledger", ledger.verify()).await?;
    options.output.print(&report, || describe(&report))?;
    if let Some(first) = report.damage.first() {
        bail!("the ledger of stack {stack} is not intact: {first}");
    }
    Ok(())
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    for damage in &report.damage {
        let _ = writeln!(text, "{}", printable(&damage.to_string()));
    }
    for stray in &report.strays {
        let _ = writeln!(text, "ConfigMap {stray} is no part of the chain, and was left as it is");
    }
    let verdict = if report.intact { "is intact" } else { "is not intact. Readable" };
    let Report { stack, entries, segments, checkpoint_shards, first_seq, last_seq, .. } = report;
    let seqs = first_seq.zip(*last_seq).map(|(first, last)| format!(" (seq {first} to {last})"));
    let _ = writeln!(
        text,
        "The ledger of stack {stack} {verdict}: {entries} entries{}, in the head and {segments} segments; \
         {checkpoint_shards} checkpoint shards.",
        seqs.unwrap_or_default()
    );
    text
}
