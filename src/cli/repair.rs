//! `driftgate repair`

use std::fmt::Write as _;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::check::{Checked, Inputs, Purpose};
use super::output::Format;
use super::render::{BOLD, GREEN, RED};
use super::{Cluster, exit_code};
use crate::client::requests::who_am_i;
use crate::drift::assessment::Finding;
use crate::drift::check::{CheckError, StateChecker};
use crate::drift::repair::manual::{self, Outcome, Remedy, Report};
use crate::drift::repair::{RepairError, record_on_request};
use crate::object::printable;
use crate::tools::release_tool;
use crate::tools::releases::ReleaseRevision;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the corrected Pulumi state, or for other tools a script of the commands
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Credit the fields that others took to the tool, so that its next run meets no conflict. It
    /// changes `managedFields` and no value, and takes a deployer
    #[arg(long)]
    release_fields: bool,
    /// Append to this Helm release a revision that records what is live, and credit the fields that
    /// others took to Helm. REVISION must still be its latest. It takes a deployer
    #[arg(long, value_name = "NAMESPACE/RELEASE@REVISION", conflicts_with_all = ["state", "out"])]
    record: Option<ReleaseRevision>,
    /// How to print it
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<ExitCode> {
    if let Some(release) = &options.record {
        return record(cluster, options.inputs.stack.as_deref(), release, options.output).await;
    }
    let request = manual::Options {
        state: options.inputs.state.as_deref(),
        plan: options.inputs.plan.as_deref(),
        out: options.out.as_deref(),
        release_fields: options.release_fields,
    };
    request.refuse_to_overwrite()?;
    let Checked { api, stack, check, advice } =
        &options.inputs.check(cluster, Purpose::Repair).await?;
    let report = manual::repair(api, stack, check, advice, &request).await?;
    options.output.print(&report, || describe(&report))?;
    Ok(exit_code(report.left == 0))
}

async fn record(
    cluster: &Cluster,
    stack: Option<&str>,
    release: &ReleaseRevision,
    format: Format,
) -> Result<ExitCode> {
    let (api, stack) = &cluster.open_for(stack, None).await?;
    let caller = who_am_i(api).await?;
    let repaired = match record_on_request(StateChecker::new(api, stack), release, &caller).await {
        Err(RepairError::Check(CheckError::Ledger(error))) => {
            return Err(cluster.explain(api, &stack.name, error).await);
        }
        repaired => repaired?,
    };
    let (name, address, tool) = (&stack.name, release.address(), release_tool::TITLE);
    let mut text = String::new();
    for object in &repaired.released {
        let _ = writeln!(text, "The fields of {object} are {tool}'s again.");
    }
    for step in &repaired.steps {
        let _ = writeln!(text, "Repair: {step}.");
    }
    if text.is_empty() {
        text = format!("Release {address} has nothing to record.\n");
    }
    let json = json!({"stack": name, "released": repaired.released, "steps": repaired.steps});
    format.print(&json, || text)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(report: &Report<'_>) -> String {
    let mut text = String::new();
    if report.findings.is_empty() {
        let stack = report.stack;
        text = format!("The state of stack {stack} is in step. There is nothing to repair.\n");
    }
    for Outcome { finding: Finding { kind, object, .. }, remedy } in &report.findings {
        let (style, how) = match remedy {
            Remedy::State => (GREEN, "corrected in the state"),
            Remedy::Command => (GREEN, "see the commands below"),
            Remedy::None => (RED, "left as it is"),
        };
        let kind = kind.to_string();
        let _ = writeln!(text, "{kind:<8} {BOLD}{object}{BOLD:#}: {style}{how}{style:#}");
    }
    for object in &report.released {
        let _ = writeln!(text, "released {BOLD}{object}{BOLD:#}: its fields are the tool's again");
    }
    if let Some(out) = &report.out {
        let _ = writeln!(text, "\nWrote {}.", printable(out));
    }
    for note in &report.notes {
        let _ = writeln!(text, "\n{}", printable(note));
    }
    if !report.commands.is_empty() {
        text.push_str("\nNow run:\n");
    }
    for command in &report.commands {
        let _ = writeln!(text, "  {BOLD}{}{BOLD:#}", printable(command));
    }
    text
}
