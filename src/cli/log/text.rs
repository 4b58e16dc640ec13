//! Entries, for a person at a terminal.

use std::fmt::Write as _;

use anstyle::Style;
use serde_json::Value;

use crate::api::{Operation, Via};
use crate::cli::words::{
    BOLD, DIM, GREEN, RED, YELLOW, time, user, {self},
};
use crate::ledger::{Entry, EntryOperation, Outcome};
use crate::object::{Change, printable};

const INDENT: &str = "        ";

/// Words entries in turn. A run's commit and CI job head its first one.
pub struct Scribe {
    verbose: bool,
    heading: String,
}

impl Scribe {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, heading: String::new() }
    }

    pub fn write(&mut self, next: &Entry) -> String {
        let commit = next.commit.as_ref().map(|commit| format!("commit {commit}"));
        let source: Vec<_> = commit.into_iter().chain(next.link.clone()).collect();
        let heading = format!("{}: {}", words::via(next.via, next.deploy), source.join("  "));
        if source.is_empty() || heading == self.heading {
            return entry(next, self.verbose);
        }
        self.heading = heading;
        format!("      {DIM}{}{DIM:#}\n{}", printable(&self.heading), entry(next, self.verbose))
    }
}

fn entry(entry: &Entry, verbose: bool) -> String {
    let mut text = format!("{DIM}{:>4}  {}{DIM:#}  ", entry.seq.0, time(entry.time));
    let reason = entry.reason.as_deref().map(printable);
    let (EntryOperation::Write(operation), Some(object)) = (entry.operation, &entry.object) else {
        let since =
            entry.since.map(|since| format!(" (since {})", time(since))).unwrap_or_default();
        return format!("{text}{YELLOW}gap{YELLOW:#}  {}{since}\n", reason.unwrap_or_default());
    };

    let style = if matches!(entry.via, Via::Deploy | Via::Allowed) { Style::new() } else { YELLOW };
    let via = words::via(entry.via, entry.deploy);
    let _ = write!(text, "{style}{via}{style:#}  {BOLD}{operation} {object}{BOLD:#}");
    let users: Vec<_> = entry.user.iter().chain(&entry.also_by).map(|name| user(name)).collect();
    if !users.is_empty() {
        let _ = write!(text, "  by {}", printable(&users.join(" or ")));
    } else if let Some(manager) = &entry.manager {
        let _ = write!(text, "  through {}", printable(manager));
    }
    let remarks = [
        (entry.outcome == Outcome::Pending, "pending"),
        (entry.outcome == Outcome::Aborted, "aborted"),
        (entry.outcome == Outcome::Unknown, "outcome unknown"),
        (entry.ambiguous, "ambiguous"),
    ];
    for (_, remark) in remarks.into_iter().filter(|(applies, _)| *applies) {
        let _ = write!(text, "  {YELLOW}[{remark}]{YELLOW:#}");
    }
    text.push('\n');

    if let Some(reason) = reason {
        let _ = writeln!(text, "{INDENT}reason: {reason}");
    }
    if operation != Operation::Create || verbose {
        text.extend(entry.changes.iter().map(|one| change(one, entry.before_unknown)));
        if entry.before_unknown {
            let _ = writeln!(
                text,
                "{INDENT}{DIM}(changed while nobody watched; earlier values are unknown){DIM:#}"
            );
        }
        if entry.truncated {
            let _ = writeln!(text, "{INDENT}{DIM}(truncated){DIM:#}");
        }
    }
    text
}

fn change(Change { path, before, after }: &Change, before_unknown: bool) -> String {
    let show =
        |style: Style, value: &Value| format!("{style}{}{style:#}", words::value(Some(value)));
    match (before, after) {
        (Some(before), Some(after)) => {
            format!("{INDENT}~ {path}: {} → {}\n", show(RED, before), show(GREEN, after))
        }
        (None, Some(after)) if before_unknown => {
            format!("{INDENT}~ {path}: ? → {}\n", show(GREEN, after))
        }
        (None, Some(after)) => format!("{INDENT}+ {path}: {}\n", show(GREEN, after)),
        (Some(before), None) => format!("{INDENT}- {path}: {}\n", show(RED, before)),
        (None, None) => format!("{INDENT}~ {path}\n"),
    }
}
