//! `driftgate doctor`

use std::fmt::Write as _;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Cluster;
use super::output::Format;
use super::render::{BOLD, GREEN, RED, YELLOW};
use crate::client::install::doctor::{self, Check, Severity};
use crate::object::printable;

#[derive(Args)]
pub struct Options {
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<ExitCode> {
    let checks = doctor::run_checks(&cluster.connect().await?, &cluster.ledger_namespace).await?;
    let is_healthy = checks.iter().all(|check| check.grade != Severity::Problem);
    let json = json!({"healthy": is_healthy, "checks": checks});
    options.output.print(&json, || describe(&checks))?;
    Ok(u8::from(!is_healthy).into())
}

fn describe(checks: &[Check]) -> String {
    let (mut text, mut heading) = (String::new(), None);
    for Check { name, stack, grade, message, fix } in checks {
        if let Some(stack) = stack.as_ref().filter(|stack| heading.replace(*stack) != Some(*stack))
        {
            let _ = writeln!(text, "\n{BOLD}Stack {}{BOLD:#}", printable(stack));
        }
        let (style, word) = match grade {
            Severity::Ok => (GREEN, "ok"),
            Severity::Warning => (YELLOW, "warning"),
            Severity::Problem => (RED, "problem"),
        };
        let _ = writeln!(text, "{style}{word:<9}{style:#}{name:<13}{}", printable(message));
        if let Some(fix) = fix {
            let _ = writeln!(text, "{:<9}{:<13}{BOLD}{}{BOLD:#}", "", "fix:", printable(fix));
        }
    }
    text
}
