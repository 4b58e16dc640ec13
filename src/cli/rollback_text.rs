//! A rollback's plan and outcome, for a person at a terminal.

use std::fmt::Write as _;

use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use crate::object::{Change, printable};
use crate::rollback::{Action, Outcome, Plan, Reason, Skip};

const INDENT: &str = "           ";

pub fn plan(plan: &Plan) -> String {
    let Plan { stack, deploy, steps, skipped, unchanged, .. } = plan;
    let opening = if steps.is_empty() { "Nothing to do to roll" } else { "To roll" };
    let end = if steps.is_empty() && skipped.is_empty() { '.' } else { ':' };
    let mut text = format!("{BOLD}{opening} back deploy {deploy} of stack {stack}{end}{BOLD:#}\n");
    for step in steps {
        let style = if step.action == Action::Remove { RED } else { GREEN };
        let action = step.action.to_string();
        let _ = writeln!(text, "  {style}{action:<9}{style:#}{BOLD}{}{BOLD:#}", step.object);
        for Change { path, before, after } in &step.changes {
            let (before, after) = (render::value(before.as_ref()), render::value(after.as_ref()));
            let _ =
                writeln!(text, "{INDENT}{path}: {RED}{before}{RED:#} → {GREEN}{after}{GREEN:#}");
        }
        if let Some(remark) = &step.remark {
            let _ = writeln!(text, "{INDENT}{DIM}({}){DIM:#}", printable(remark));
        }
    }
    text.extend(skipped.iter().map(skip));
    if *unchanged > 0 {
        let objects =
            if *unchanged == 1 { "object is as it was" } else { "objects are as they were" };
        let _ = writeln!(text, "  {DIM}{unchanged} {objects} before the deploy.{DIM:#}");
    }
    text
}

pub fn outcome(outcome: &Outcome) -> String {
    let style = if outcome.is_complete() { GREEN } else { RED };
    let mut text = format!("{style}{}{style:#}\n", outcome.headline());
    text.extend(outcome.skipped.iter().map(skip));
    if outcome.is_unfinished() {
        let Outcome { stack, deploy, .. } = outcome;
        let command = format!("driftgate rollback --stack {stack} --deploy {deploy}");
        let _ = writeln!(text, "To go on from here: {BOLD}{command}{BOLD:#}");
    }
    if !outcome.done.is_empty() {
        let _ = writeln!(text, "{}", Outcome::WARNING);
    }
    text
}

fn skip(Skip { object, reason, message }: &Skip) -> String {
    let (style, word) = if *reason == Reason::Failed { (RED, "failed") } else { (YELLOW, "skip") };
    format!("  {style}{word:<9}{style:#}{BOLD}{object}{BOLD:#}: {}\n", printable(message))
}
