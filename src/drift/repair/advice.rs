//! Words the command that repairs each finding, for a person to run.

use std::collections::HashSet;

use itertools::izip;

use crate::api::Stack;
use crate::drift::assessment::{Assessment, NoticeKind};
use crate::drift::check::Check;
use crate::object::shell_word;
use crate::tools::driver::StateExport;
use crate::tools::state::{Advice, LagKind, ToolState};
use crate::tools::{self, release_tool};

/// What the suggested commands call a corrected state.
const REPAIRED: &str = "repaired.json";

/// How the suggested commands begin. Each repeats the flags that the user gave.
pub struct CommandLines<'a> {
    pub status: String,
    pub repair: String,
    /// `repair` without the flags that name a state, which `--record` does not take.
    pub bare_repair: String,
    /// What the user calls the tool's program, if they have said.
    pub program: Option<&'a str>,
}

/// Gives each finding of `check` its fix, and returns the tool's commands for all of them.
pub fn advise(
    stack: &Stack,
    Check { state, assessment, .. }: &mut Check,
    lines: &CommandLines<'_>,
) -> Advice {
    let Some(StateExport { state, .. }) = state else {
        let piped =
            tools::of(stack).state_command.map(|command| (format!("{command} | "), " --state -"));
        let (from, flag) = piped.unwrap_or_default();
        for finding in &mut assessment.findings {
            finding.fix = Some(format!("{from}{}{flag} --ack", lines.status));
        }
        return Advice::default();
    };
    let own = state.tool().advise(state, &assessment.lags, lines.program);
    let advice = release_tool::add_advice(state, &assessment.lags, own, |release| {
        format!("{} --record {}", lines.bare_repair, shell_word(&release.to_string()))
    });
    add_fixes(state, &advice, &lines.repair, assessment);
    advice
}

/// Removes every fix while a run holds the stack, since what lags may be its unfinished work.
pub fn withhold_during_run(Check { ledger, assessment, .. }: &mut Check) {
    if ledger.summary.run.is_some() {
        assessment.findings.iter_mut().for_each(|finding| finding.fix = None);
        assessment.notices.iter_mut().for_each(|notice| notice.fix = None);
    }
}

fn add_fixes(state: &ToolState, advice: &Advice, repair: &str, assessment: &mut Assessment) {
    let import = state.tool().state_import;
    let (repair, then) = match import {
        Some(it) => (format!("{repair} --out {REPAIRED}"), format!(" && {}", it.command(REPAIRED))),
        None => (repair.to_owned(), String::new()),
    };
    let release = format!("{repair} --release-fields");
    for notice in assessment.notices.iter_mut().filter(|notice| notice.kind == NoticeKind::Conflict)
    {
        notice.fix = Some(release.clone());
    }

    let conflicted: HashSet<_> =
        assessment.conflicts.iter().map(|conflict| &conflict.object.uid).collect();
    let fixes = advice.fixes.iter().cloned().chain(std::iter::repeat(None));
    for (finding, lag, fix) in izip!(&mut assessment.findings, &assessment.lags, fixes) {
        // Recording a release hands its fields back too.
        let has_conflict = conflicted.contains(&finding.object.uid) && !state.is_releases();
        finding.fix = Some(match fix {
            Some(fix)
                if import.is_some() && release_tool::lagging_release(state, lag).is_some() =>
            {
                format!("{fix} && {repair}{then}")
            }
            Some(fix) if has_conflict => format!("{release} && {fix}"),
            Some(fix) => fix,
            None if lag.kind == LagKind::Orphan && lag.resource.is_none() => repair.clone(),
            None => format!("{}{then}", if has_conflict { &release } else { &repair }),
        });
    }
}
