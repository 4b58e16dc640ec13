//! `driftgate repair`

use std::fmt::Write as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use serde::Serialize;

use super::check::{Checked, Inputs};
use super::output::{self, Format};
use super::status::in_progress;
use super::words::{BOLD, GREEN, RED};
use super::{Cluster, Error, Exit, state_file};
use crate::client::run::write_privately;
use crate::drift::assessment::{Conflict, Finding};
use crate::drift::check::{self, Check};
use crate::object::{ObjectRef, printable, shell_word};
use crate::tools;
use crate::tools::driver::StateExport;
use crate::tools::releases::ReleaseRevision;
use crate::tools::state::{Lag, LagKind};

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

/// The JSON that is printed.
#[derive(Serialize)]
struct Report<'a> {
    stack: &'a str,
    findings: Vec<Outcome<'a>>,
    /// How many have no remedy.
    left: usize,
    /// The objects whose fields were credited to the tool.
    released: Vec<&'a ObjectRef>,
    out: Option<String>,
    /// What is still to be run, in order.
    commands: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Remedy {
    /// The corrected state has it.
    State,
    Command,
    None,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<Exit, Error> {
    if let Some(release) = &options.record {
        return super::record::run(cluster, &options.inputs.stack, release, options.output).await;
    }
    options.refuse_to_overwrite()?;
    let Checked { api, stack, check, advice } = &options.inputs.check(cluster, true).await?;
    let assessment = &check.assessment;
    let Some(StateExport { text, state }) = &check.state else {
        let hint = tools::of(stack)
            .state_command()
            .map(|command| format!(": {command} > FILE"))
            .unwrap_or_default();
        return Err(Error::Other(format!(
            "stack {} has no state to repair; pass one with --state{hint}",
            stack.name
        )));
    };

    let out = options.out.as_ref().map(|path| path.display().to_string());
    let (mut commands, mut notes) = (advice.commands.clone(), advice.notes.clone());
    if let Some(run) = &check.ledger.summary.run {
        notes.insert(0, format!("{} Wait for it to end, and check again.", in_progress(run)));
    }
    let mut corrected = vec![false; assessment.lags.len()];
    let import = state.tool().state_import();
    let content = if let Some(import) = import {
        let input = options.inputs.state.clone().unwrap_or_default();
        let result =
            import.correct(text, state, &assessment.lags).map_err(state_file::about(&input))?;
        corrected = result.corrected;
        notes.extend(result.notes);
        notes.extend(unmarked_secrets(check, &corrected));
        match &out {
            Some(out) if corrected.contains(&true) => {
                commands.insert(0, import.command(out));
            }
            None if corrected.contains(&true) => notes
                .push("Nothing was written. Add --out FILE for the corrected state.".to_owned()),
            _ => {}
        }
        result.text
    } else {
        script(&commands, &notes)
    };

    // The cluster goes first: if it refuses the caller, there is no new state to import by mistake.
    let released = if options.release_fields {
        let released = check::release_fields(api, &assessment.conflicts).await;
        released.map_err(|error| Error::Other(format!("{error}; no file was written")))?
    } else {
        Vec::new()
    };
    let is_handed_back = |conflict: &&Conflict| {
        let is_lagging = assessment.lags.iter().any(|lag| lag.object == conflict.object);
        options.release_fields || (state.is_releases() && is_lagging)
    };
    for conflict in assessment.conflicts.iter().filter(|conflict| !is_handed_back(conflict)) {
        notes.push(format!(
            "{} has fields held by {}, so the next run may fail on a field conflict, or leave them as they are. Add --release-fields.",
            conflict.object,
            conflict.managers.join(" and ")
        ));
    }
    if let Some(path) = &options.out {
        write_privately(path, content.as_bytes()).map_err(|error| {
            Error::Other(format!("failed to write {}: {error}", path.display()))
        })?;
    }

    let findings = assessment.findings.iter().enumerate().map(|(index, finding)| {
        let remedy = match (corrected.get(index), advice.fixes.get(index)) {
            (Some(true), _) => Remedy::State,
            (_, Some(Some(_))) => Remedy::Command,
            _ => Remedy::None,
        };
        Outcome { finding, remedy }
    });
    let findings: Vec<_> = findings.collect();
    // A script goes on to import a corrected state, so one that is not whole must stop it.
    let is_left = |outcome: &&Outcome<'_>| match outcome.remedy {
        Remedy::State => false,
        Remedy::Command => import.is_some(),
        Remedy::None => true,
    };
    let left = findings.iter().filter(is_left).count();
    let report = Report { stack: &stack.name, findings, left, released, out, commands, notes };
    match options.output {
        Format::Text => output::print(&describe(&report)),
        Format::Json => output::print_json(&report),
    }?;
    Ok(if left == 0 { Exit::Done } else { Exit::Lagging })
}

impl Options {
    /// By inode, since one file can have many names.
    fn refuse_to_overwrite(&self) -> Result<(), Error> {
        let Some(out) = &self.out else { return Ok(()) };
        if state_file::is_stdin(out) {
            return Err(Error::Other(
                "--out takes a file: a state may hold secrets, which are never printed".to_owned(),
            ));
        }
        let Ok(existing) = fs::metadata(out) else { return Ok(()) };
        let inputs = self.inputs.state.iter().chain(&self.inputs.plan);
        let mut inputs = inputs.flat_map(|path| {
            fs::metadata(if state_file::is_stdin(path) { Path::new("/dev/stdin") } else { path })
        });
        if inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino())) {
            return Err(Error::Other(format!(
                "--out {} is the input, which is never overwritten",
                out.display()
            )));
        }
        if !existing.is_file() {
            return Err(Error::Other(format!("--out {} is not a regular file", out.display())));
        }
        Ok(())
    }
}

/// An interrupted run leaves no trace of which of its new values were secret.
fn unmarked_secrets(Check { state, assessment, .. }: &Check, corrected: &[bool]) -> Vec<String> {
    let is_unmarked = |lag: &Lag| {
        let resource =
            state.as_ref().zip(lag.resource).and_then(|(it, at)| it.state.resources.get(at));
        lag.kind != LagKind::Orphan && resource.is_some_and(|resource| resource.secret.is_empty())
    };
    let hides_a_value = |finding: &Finding| {
        finding
            .changes
            .iter()
            .filter_map(|change| change.after.as_ref())
            .any(|after| after.to_string().contains("(redacted"))
    };
    let all = assessment.findings.iter().zip(&assessment.lags).zip(corrected);
    let unmarked = all.filter(|((finding, lag), is_corrected)| {
        **is_corrected && is_unmarked(lag) && hides_a_value(finding)
    });
    let note = |((finding, _), _): ((&Finding, _), _)| {
        format!(
            "The corrected state takes env values or redacted fields of {} from the cluster. If one is a secret, it is stored unencrypted until the next run.",
            finding.object
        )
    };
    unmarked.map(note).collect()
}

fn script(commands: &[String], notes: &[String]) -> String {
    let mut script = "#!/bin/sh\n".to_owned();
    for note in notes {
        let _ = writeln!(script, "# {}", printable(note));
    }
    script.push_str("set -eu\n");
    let own =
        env::current_exe().ok().filter(|_| commands.iter().any(|it| it.starts_with("driftgate ")));
    if let Some(own) = own.as_deref().and_then(Path::to_str).map(shell_word) {
        let _ =
            writeln!(script, "command -v driftgate >/dev/null || driftgate() {{ {own} \"$@\"; }}");
    }
    script.extend(commands.iter().flat_map(|command| [command, "\n"]));
    script
}

fn describe(report: &Report<'_>) -> String {
    let mut text = String::new();
    if report.findings.is_empty() {
        let _ = writeln!(
            text,
            "The state of stack {} is in step. There is nothing to repair.",
            report.stack
        );
    }
    for Outcome { finding, remedy } in &report.findings {
        let (style, how) = match remedy {
            Remedy::State => (GREEN, "corrected in the state"),
            Remedy::Command => (GREEN, "see the commands below"),
            Remedy::None => (RED, "left as it is"),
        };
        let _ = writeln!(
            text,
            "{:<8} {BOLD}{}{BOLD:#}: {style}{how}{style:#}",
            finding.kind.to_string(),
            finding.object
        );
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
