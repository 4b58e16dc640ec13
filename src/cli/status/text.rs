//! The status, for a person at a terminal.

use std::fmt::Write as _;

use super::Report;
use crate::api::short_username;
use crate::cli::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use crate::drift::assessment::{Cause, Notice};
use crate::object::printable;

/// A busy object can have thousands.
pub const MAX_CAUSES: usize = 5;

pub fn render(report: &Report<'_>) -> String {
    let style = if report.in_step { GREEN } else { RED };
    let mut text = format!("{style}{}{style:#}\n", report.headline());
    let [old, new] = if report.state.is_some() { ["state:", "cluster:"] } else { ["was:", "now:"] };
    for finding in report.findings {
        let (kind, meaning) = (finding.kind, report.meaning(finding.kind));
        let _ = writeln!(text, "\n{RED}{kind}{RED:#}  {BOLD}{}{BOLD:#}: {meaning}", finding.object);
        if let Some(address) = &finding.address {
            let _ = writeln!(text, "  {DIM}{}{DIM:#}", printable(address));
        }
        for change in &finding.changes {
            let _ = writeln!(text, "  {}", change.path);
            for (side, value, style) in [(old, &change.before, RED), (new, &change.after, GREEN)] {
                let value = render::value(value.as_ref());
                let _ = writeln!(text, "    {side:<9}{style}{value}{style:#}");
            }
        }
        let earlier = finding.entries.len().saturating_sub(MAX_CAUSES);
        if earlier > 0 {
            let _ = writeln!(text, "  {DIM}({earlier} earlier entries){DIM:#}");
        }
        for entry in finding.entries.iter().skip(earlier) {
            let _ = writeln!(text, "  {}", printable(&cause(entry)));
        }
        fix(&mut text, finding.fix.as_deref());
    }
    for notice in report.notices {
        let _ = writeln!(text, "\n{YELLOW}notice{YELLOW:#}  {}", printable(&sentence(notice)));
        fix(&mut text, notice.fix.as_deref());
    }
    for (index, resource) in report.resources.iter().flatten().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        let (object, address) = (resource.object, printable(resource.address));
        let _ = writeln!(text, "{gap}{GREEN}in step{GREEN:#}  {object}  {DIM}{address}{DIM:#}");
    }
    text
}

fn fix(text: &mut String, command: Option<&str>) {
    if let Some(command) = command {
        let _ = writeln!(text, "  fix: {BOLD}{}{BOLD:#}", printable(command));
    }
}

/// `entry 7: update by ci/deploy, 2026-03-01 09:30:00Z, deploy 2`
pub fn cause(entry: &Cause) -> String {
    let by = entry.user.as_deref().map(|user| format!(" by {}", short_username(user)));
    let through = entry.manager.as_ref().map(|manager| format!(" through {manager}"));
    let by = by.or(through).unwrap_or_default();
    let reason = entry.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let (via, time) = (render::via(entry.via, entry.deploy), render::time(entry.time));
    format!("entry {}: {}{by}, {time}, {via}{reason}", entry.seq, entry.operation)
}

pub fn sentence(notice: &Notice) -> String {
    match (&notice.object, &notice.address) {
        (Some(object), _) => format!("{object} {}", notice.message),
        (None, Some(address)) => format!("{address}: {}", notice.message),
        (None, None) => notice.message.clone(),
    }
}
