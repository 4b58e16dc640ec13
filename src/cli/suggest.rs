//! `driftgate suggest`

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::output::{self, Format};
use super::yaml;
use super::{Cluster, values};
use crate::client::queries::{self, Suggestion};
use crate::object::printable;

#[derive(Args)]
pub struct Options {
    /// The name of the stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// Consider only entries from this time on: a time, a date in UTC, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = values::start_time)]
    since: Option<Timestamp>,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, stack) = cluster.open(&options.stack).await?;
    let history = queries::history(&api, &stack.ledger_namespace, &stack.name).await?;
    history.damage.iter().for_each(output::warn);
    let suggestions = queries::suggest(&stack, &history, options.since);
    match options.output {
        Format::Json => {
            let allow: Vec<_> = suggestions.iter().map(|suggestion| &suggestion.rule).collect();
            let report = json!({"stack": stack.name, "allow": allow, "suggestions": suggestions});
            output::print_json(&report)?;
        }
        Format::Text if suggestions.is_empty() => {
            output::note("The ledger holds no change that enforce mode would refuse.");
        }
        Format::Text => output::print(&render(&stack.name, &suggestions))?,
    }
    Ok(())
}

fn render(stack: &str, suggestions: &[Suggestion]) -> String {
    let mut lines = vec![
        format!("# These rules would have allowed what enforce mode refuses in stack {stack}."),
        "# Add to spec.allow only those that you mean: each is for every object of its kind."
            .into(),
        "allow:".into(),
    ];
    for Suggestion { rule, entries, last, example, notes } in suggestions {
        let changes = if entries.len() == 1 { "change" } else { "changes" };
        lines.push(format!("  # {} {changes}, the last to {example} at {last:.0}.", entries.len()));
        lines.extend(notes.iter().map(|note| format!("  # {}", printable(note))));
        let subjects: Vec<_> = rule.subjects.iter().map(yaml::subject).collect();
        lines.push(format!("  - subjects: [{}]", subjects.join(", ")));
        let operations: Vec<_> = rule.operations.iter().map(ToString::to_string).collect();
        let lists = [("kinds", &rule.kinds), ("fields", &rule.fields), ("operations", &operations)];
        for (name, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            lines.push(format!("    {name}: {}", yaml::list(items)));
        }
    }
    lines.join("\n") + "\n"
}
