//! A repair that a person applies: a corrected copy of the state, or a script of the tool's commands.

use std::fmt::Write as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use itertools::izip;
use serde::Serialize;

use super::backup::write_privately;
use super::error::RepairError;
use super::fields::release_fields;
use crate::api::Stack;
use crate::drift::assessment::{Conflict, Finding};
use crate::drift::check::{Check, in_progress};
use crate::drift::state_file::{self, StateFileError};
use crate::k8s::Api;
use crate::object::{ObjectRef, printable, shell_word};
use crate::tools;
use crate::tools::driver::StateExport;
use crate::tools::state::{Advice, Lag, LagKind};

#[derive(Debug, thiserror::Error)]
pub enum ManualRepairError {
    #[error("--out takes a file: a state may hold secrets, which are never printed")]
    OutIsStdout,
    #[error("--out {} is the input, which is never overwritten", .0.display())]
    OutIsInput(PathBuf),
    #[error("--out {} is not a regular file", .0.display())]
    OutIsNoFile(PathBuf),
    #[error("stack {stack} has no state to repair; pass one with --state{}", command.map(|command| format!(": {command} > FILE")).unwrap_or_default())]
    NoState { stack: String, command: Option<&'static str> },
    #[error(transparent)]
    State(#[from] StateFileError),
    #[error("{0}; no file was written")]
    Fields(RepairError),
    #[error("failed to write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

pub struct Options<'a> {
    /// The files that the state and the plan are read from.
    pub state: Option<&'a Path>,
    pub plan: Option<&'a Path>,
    /// Where the corrected state or the script goes.
    pub out: Option<&'a Path>,
    pub release_fields: bool,
}

/// What was done, and what is left to do. `repair -o json` prints it.
#[derive(Serialize)]
pub struct Report<'a> {
    pub stack: &'a str,
    pub findings: Vec<Outcome<'a>>,
    /// How many have no remedy.
    pub left: usize,
    /// The objects whose fields were credited to the tool.
    pub released: Vec<&'a ObjectRef>,
    pub out: Option<String>,
    /// What is still to be run, in order.
    pub commands: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Outcome<'a> {
    #[serde(flatten)]
    pub finding: &'a Finding,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    /// The corrected state has it.
    State,
    Command,
    None,
}

impl Options<'_> {
    /// Refuses an `--out` that is one of the inputs. It compares inodes, since a file can have many names.
    pub fn refuse_to_overwrite(&self) -> Result<(), ManualRepairError> {
        let Some(out) = self.out else { return Ok(()) };
        if state_file::is_stdin(out) {
            return Err(ManualRepairError::OutIsStdout);
        }
        let Ok(existing) = fs::metadata(out) else { return Ok(()) };
        let inputs = self.state.into_iter().chain(self.plan);
        let mut inputs = inputs.flat_map(|path| {
            fs::metadata(if state_file::is_stdin(path) { Path::new("/dev/stdin") } else { path })
        });
        if inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino())) {
            return Err(ManualRepairError::OutIsInput(out.to_owned()));
        }
        if !existing.is_file() {
            return Err(ManualRepairError::OutIsNoFile(out.to_owned()));
        }
        Ok(())
    }
}

pub async fn repair<'a>(
    api: &Api,
    stack: &'a Stack,
    check: &'a Check,
    advice: &Advice,
    options: &Options<'_>,
) -> Result<Report<'a>, ManualRepairError> {
    let assessment = &check.assessment;
    let Some(StateExport { text, state }) = &check.state else {
        let (stack, command) = (stack.name.clone(), tools::of(stack).state_command);
        return Err(ManualRepairError::NoState { stack, command });
    };

    let out = options.out.map(|path| path.display().to_string());
    let (mut commands, mut notes) = (advice.commands.clone(), advice.notes.clone());
    if let Some(run) = &check.ledger.summary.run {
        notes.insert(0, format!("{} Wait for it to end, and check again.", in_progress(run)));
    }
    let mut corrected = vec![false; assessment.lags.len()];
    let import = state.tool().state_import;
    let content = if let Some(import) = import {
        let input = options.state.unwrap_or(Path::new(""));
        let result =
            (import.correct)(text, state, &assessment.lags).map_err(state_file::about(input))?;
        corrected = result.corrected;
        notes.extend(result.notes);
        notes.extend(unmarked_secrets(check, &corrected));
        if corrected.contains(&true) {
            match &out {
                Some(out) => commands.insert(0, import.command(out)),
                None => notes.push(
                    "Nothing was written. Add --out FILE for the corrected state.".to_owned(),
                ),
            }
        }
        result.text
    } else {
        script(&commands, &notes)
    };

    // The cluster goes first: if it refuses the caller, there is no new state to import by mistake.
    let released = if options.release_fields {
        release_fields(api, &assessment.conflicts).await.map_err(ManualRepairError::Fields)?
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
    if let Some(path) = options.out {
        let failed = |source| ManualRepairError::Write { path: path.to_owned(), source };
        write_privately(path, content.as_bytes()).map_err(failed)?;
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
    Ok(Report { stack: &stack.name, findings, left, released, out, commands, notes })
}

/// An interrupted run leaves no trace of which of its new values were secret.
fn unmarked_secrets(Check { state, assessment, .. }: &Check, corrected: &[bool]) -> Vec<String> {
    let is_unmarked = |lag: &Lag| {
        let resource = state.as_ref().and_then(|it| it.state.resource_of(lag));
        lag.kind != LagKind::Orphan && resource.is_some_and(|resource| resource.secret.is_empty())
    };
    let hides_a_value = |finding: &Finding| {
        let mut values = finding.changes.iter().flat_map(|change| &change.after);
        values.any(|after| after.to_string().contains("(redacted"))
    };
    let mut notes = Vec::new();
    for (finding, lag, is_corrected) in izip!(&assessment.findings, &assessment.lags, corrected) {
        if *is_corrected && is_unmarked(lag) && hides_a_value(finding) {
            notes.push(format!(
                "The corrected state takes env values or redacted fields of {} from the cluster. If one is a secret, it is stored unencrypted until the next run.",
                finding.object
            ));
        }
    }
    notes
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
