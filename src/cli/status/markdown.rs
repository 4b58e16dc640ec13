//! The status, for a pull request or a job's summary.

use std::fmt::Write as _;

use super::Report;
use super::text::{MAX_CAUSES, cause, sentence};
use crate::cli::render;
use crate::object::{Change, printable};

pub fn render(report: &Report<'_>) -> String {
    let mut page = format!("## driftgate status\n\n{}\n", prose(&report.headline()));
    let sides = if report.state.is_some() { "State | Cluster" } else { "Was | Now" };
    for finding in report.findings {
        let (object, meaning) = (code(&finding.object.to_string()), report.meaning(finding.kind));
        let _ = writeln!(page, "\n### {}: {object}\n\nIn short, {meaning}.", finding.kind);
        if let Some(address) = &finding.address {
            let _ = writeln!(page, "Its address is {}.", code(address));
        }
        if !finding.changes.is_empty() {
            let _ = writeln!(page, "\n| Field | {sides} |\n|---|---|---|");
        }
        for Change { path, before, after } in &finding.changes {
            let [before, after] = [before, after].map(|it| cell(&render::value(it.as_ref())));
            let _ = writeln!(page, "| {} | {before} | {after} |", cell(&path.to_string()));
        }
        page.push('\n');
        for entry in finding.entries.iter().skip(finding.entries.len().saturating_sub(MAX_CAUSES)) {
            let _ = writeln!(page, "- {}", code(&cause(entry)));
        }
        if let Some(fix) = &finding.fix {
            let _ = writeln!(page, "- Fix: {}", code(fix));
        }
    }
    if !report.notices.is_empty() {
        page.push_str("\n### Notices\n\n");
    }
    for notice in report.notices {
        let fix = notice.fix.as_ref().map(|fix| format!(" Fix: {}", code(fix))).unwrap_or_default();
        let _ = writeln!(page, "- {}.{fix}", prose(sentence(notice).trim_end_matches('.')));
    }
    if let Some(resources) = &report.resources {
        page.push_str("\n### In step\n\n");
        page.extend(resources.iter().map(|it| format!("- {}\n", code(&it.object.to_string()))));
    }
    page
}

/// A code span, fenced by more backticks than the text has in a row.
fn code(text: &str) -> String {
    let text = printable(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A table is split at each pipe before its code spans are read.
fn cell(text: &str) -> String {
    code(&text.replace("\\|", "\\u005c|")).replace('|', "\\|")
}

pub fn prose(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>&#~|!$@".contains(c).then_some('\\');
    printable(text).chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_leave_its_cell_or_become_markup() {
        assert_eq!(cell("a|b\n``c"), r"``` a\|b\u000a``c ```");
        assert_eq!(prose("<img> [x](y) *z*"), r"\<img\> \[x\](y) \*z\*");
    }
}
