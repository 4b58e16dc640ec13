//! `driftgate diff`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use itertools::Itertools as _;
use jiff::Timestamp;

use super::check::{Checked, Inputs, Purpose};
use super::output::{self, Format};
use super::{Cluster, exit_code, render, status, values, yaml};
use crate::client::patch::Drift;
use crate::client::queries::LedgerReader;
use crate::object::printable;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    inputs: Inputs,
    /// Print the drift that was recorded from this time on, even if the state has since been repaired
    #[arg(long, value_name = "TIME", value_parser = values::start_time)]
    since: Option<Timestamp>,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<ExitCode> {
    let Checked { api, stack, check, .. } = options.inputs.check(cluster, Purpose::Report).await?;
    let mut drift = if let Some(since) = options.since {
        let history = LedgerReader::of(&api, &stack).history(None).await?;
        history.damage.iter().for_each(output::warn);
        Drift::of_entries(history.entries.values().filter(|it| it.time >= since))
    } else {
        let findings = check.assessment.findings.iter().chain(&check.assessment.fixes);
        findings.filter_map(Drift::of_finding).collect()
    };
    for drift in &mut drift {
        drift.declared_in =
            check.state.as_ref().and_then(|it| it.state.declaration_of(&drift.object));
    }
    match options.output {
        Format::Json => output::print_json(&drift)?,
        Format::Text if drift.is_empty() => output::note("No drift."),
        Format::Text => output::print(&drift.iter().map(document).join("---\n"))?,
    }
    Ok(exit_code(drift.is_empty()))
}

fn document(drift: &Drift) -> String {
    let place = drift.declared_in.as_ref().map(|it| format!(" is declared in {it}"));
    let by_hand = drift.by_hand.iter().map(|it| {
        format!("Carry over by hand: {} is now {}", it.path, render::value(it.after.as_ref()))
    });
    let comments = [format!("{}{}", drift.object, place.unwrap_or_default())]
        .into_iter()
        .chain(drift.entries.iter().tail(status::MAX_CAUSES).map(status::cause))
        .chain(drift.deleted.then(|| {
            "It was deleted. Take it out of the source, or deploy to create it again.".to_owned()
        }))
        .chain(
            drift.truncated.then(|| {
                "An entry was cut short, so compare the rest with the cluster.".to_owned()
            }),
        )
        .chain(by_hand);
    let patch = drift.patch.as_ref().map(yaml::block).unwrap_or_default();
    comments.map(|it| format!("# {}\n", printable(&it))).join("") + &patch
}
