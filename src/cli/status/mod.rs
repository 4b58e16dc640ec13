//! `driftgate status`

pub mod markdown;
pub mod text;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use itertools::Itertools as _;
use serde::Serialize;

pub use self::text::{MAX_CAUSES, cause};
use super::check::{Checked, Inputs, Purpose};
use super::{Cluster, exit_code, output};
use crate::api::{Seq, ToolName};
use crate::client::acknowledge::acknowledge;
use crate::drift::assessment::{Finding, Notice};
use crate::drift::check::{Check, in_progress};
use crate::drift::repair::advice;
use crate::object::{ObjectRef, printable};
use crate::tools::state::LagKind;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    /// The addresses for a targeted refresh, one to a line
    Targets,
}

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Options {
    #[command(flatten)]
    inputs: Inputs,
    /// If the state is in step, record that. It takes a deployer
    #[arg(long)]
    ack: bool,
    /// With --ack and no state: acknowledge on your word alone
    #[arg(long, requires = "ack", conflicts_with = "state")]
    unchecked: bool,
    /// Report what is unacknowledged, without reading a Helm stack's releases
    #[arg(long, conflicts_with = "state")]
    ledger_only: bool,
    /// List the resources that are in step too
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// The JSON that is printed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    stack: &'a str,
    in_step: bool,
    /// The tool whose state was compared.
    state: Option<ToolName>,
    /// How many of its resources agree with the cluster.
    agreeing: usize,
    seq: Seq,
    acknowledged: Seq,
    /// The run that holds the stack. What lags may be its work in progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<Running<'a>>,
    findings: &'a [Finding],
    notices: &'a [Notice],
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Vec<InStep<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Running<'a> {
    user: &'a str,
    rolling_back: bool,
    #[serde(skip)]
    sentence: String,
}

#[derive(Serialize)]
struct InStep<'a> {
    object: &'a ObjectRef,
    address: &'a str,
}

impl<'a> Report<'a> {
    /// With `all`, it lists the resources that are in step too.
    pub fn new(stack: &'a str, Check { ledger, state, assessment }: &'a Check, all: bool) -> Self {
        let in_step = assessment.in_step.iter();
        Self {
            stack,
            in_step: assessment.findings.is_empty() && !assessment.is_in_doubt,
            state: state.as_ref().map(|it| it.state.tool),
            agreeing: in_step.len(),
            seq: ledger.summary.seq,
            acknowledged: ledger.summary.acknowledged,
            run: None,
            findings: &assessment.findings,
            notices: &assessment.notices,
            resources: all
                .then(|| in_step.map(|(object, address)| InStep { object, address }).collect()),
        }
    }

    fn headline(&self) -> String {
        let (stack, lagging, agreeing) = (self.stack, self.findings.len(), self.agreeing);
        let acknowledged =
            format!("Acknowledged through entry {} of {}.", self.acknowledged, self.seq);
        if let Some(Running { sentence, .. }) = &self.run {
            let so_far =
                if self.in_step { "" } else { " What differs below may be its unfinished work." };
            return format!(
                "Stack {stack} is held. {sentence}{so_far} Check again once it has ended."
            );
        }
        match (self.state, self.in_step) {
            (Some(_), true) => {
                format!("The state of stack {stack} is in step: {agreeing} checked. {acknowledged}")
            }
            (Some(_), false) => {
                format!("The state of stack {stack} lags: {lagging} found, {agreeing} in step.")
            }
            (None, true) => {
                format!("Stack {stack} has nothing that needs acknowledging. {acknowledged}")
            }
            (None, false) => format!(
                "Stack {stack} has unacknowledged changes, which its state may have missed. {acknowledged}"
            ),
        }
    }

    /// What a finding means. With no state to compare, it is only what the state would be if it missed them.
    fn meaning(&self, kind: LagKind) -> &'static str {
        match (self.state.is_some() && self.run.is_none(), kind) {
            (true, LagKind::Behind) => "the state missed a change that its own tool made",
            (true, LagKind::Drifted) => "the state missed a change that something else made",
            (true, LagKind::Orphan) => "the tool created it, and the state lacks it",
            (true, LagKind::Ghost) => "it is gone, and the state still holds it",
            (false, LagKind::Behind) => "changed by the tool",
            (false, LagKind::Drifted) => "changed by something else",
            (false, LagKind::Orphan) => "created by the tool",
            (false, LagKind::Ghost) => "deleted",
        }
    }
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<ExitCode> {
    let purpose = if options.ledger_only { Purpose::LedgerOnly } else { Purpose::Report };
    let Checked { api, stack, mut check, .. } = options.inputs.check(cluster, purpose).await?;
    if options.ack && !acknowledge(&api, &stack, &mut check, options.unchecked).await? {
        output::note("Not acknowledged, since the state lags.");
    }

    advice::withhold_during_run(&mut check);
    let run = check.ledger.summary.run.as_ref().map(|run| Running {
        user: &run.user,
        rolling_back: run.rolling_back,
        sentence: in_progress(run),
    });
    let report = Report { run, ..Report::new(&stack.name, &check, options.all) };
    match options.output {
        Format::Text => output::print(&text::render(&report)),
        Format::Json => output::print_json(&report),
        Format::Markdown => output::print(&markdown::render(&report)),
        Format::Targets => output::print(&targets(&report)),
    }?;
    Ok(exit_code(report.in_step))
}

/// An orphan is not in the state, so no refresh reaches it.
fn targets(report: &Report<'_>) -> String {
    let refreshable = report.findings.iter().filter(|finding| finding.kind != LagKind::Orphan);
    let addresses = refreshable.filter_map(|finding| finding.address.as_ref()).sorted().dedup();
    addresses.map(|address| printable(address).into_owned() + "\n").collect()
}
