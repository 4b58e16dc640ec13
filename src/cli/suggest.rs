//! `driftgate suggest`

use anyhow::Result;
use clap::Args;
use itertools::Itertools as _;
use jiff::Timestamp;
use serde_json::json;

use super::output::{self, Format};
use super::{Cluster, values, yaml};
use crate::api::AllowRule;
use crate::client::queries::{self, ReadySuggestion, Suggestion};
use crate::object::{dns_label, first_few, printable, sha256};

#[derive(Args)]
pub struct Options {
    /// The name of the stack. Without it, all stacks are read, and policies are suggested
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
    /// Consider only entries from this time on: a time, a date in UTC, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = values::start_time)]
    since: Option<Timestamp>,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, stack) = (cluster.connect().await?, options.stack.as_deref());
    let found = queries::suggestions(&api, &cluster.ledger_namespace, stack, options.since).await?;
    found.warnings.iter().for_each(output::warn);
    print(options, &found.ready, &found.rules)?;
    found.error.map_or(Ok(()), |error| Err(error.into()))
}

fn print(options: &Options, ready: &[ReadySuggestion], suggestions: &[Suggestion]) -> Result<()> {
    match (options.output, &options.stack) {
        (Format::Json, stack) => {
            let allow: Vec<_> = suggestions.iter().map(|suggestion| &suggestion.rule).collect();
            output::print_json(
                &json!({"stack": stack, "ready": ready, "allow": allow, "suggestions": suggestions}),
            )
        }
        (Format::Text, stack) if suggestions.is_empty() && ready.is_empty() => {
            let holds = if stack.is_some() { "The ledger holds" } else { "The ledgers hold" };
            output::note(&format!("{holds} no change that enforce mode would refuse."));
            Ok(())
        }
        (Format::Text, Some(stack)) => output::print(&for_one_stack(stack, ready, suggestions)),
        (Format::Text, None) => output::print(&as_policies(ready, suggestions)),
    }
}

fn for_one_stack(stack: &str, ready: &[ReadySuggestion], suggestions: &[Suggestion]) -> String {
    let (ready, rules) = (ready.iter().map(about_ready).join(""), rules(suggestions.iter(), "  "));
    format!(
        "{ready}\
# These rules would have allowed what enforce mode refuses in stack {stack}.
# Add to spec.allow only those that you mean: each is for every object of its kind.
allow:
{rules}"
    )
}

fn about_ready(ReadySuggestion { policy, changes, stacks }: &ReadySuggestion) -> String {
    format!(
        "# The ready policy {} would have allowed {} in {}.\n# {}\n\
         # To turn it on, add {} to the chart's allowPolicies.\n",
        policy.name,
        count(*changes),
        first_few(stacks, 3, ", "),
        policy.about,
        printable(&policy.to_string()),
    )
}

/// The ready policies come first, and then one policy for each writer.
fn as_policies(ready: &[ReadySuggestion], suggestions: &[Suggestion]) -> String {
    let mut text = "# These policies would have allowed what enforce mode refuses.\n\
                    # Apply only those that you mean: each rule is for every object of its kind.\n"
        .to_owned();
    for suggestion @ ReadySuggestion { policy, .. } in ready {
        let rules = policy.spec().allow.iter().map(|it| rule(it, "    ")).join("");
        let about = about_ready(suggestion) + "# Or apply this copy of it.\n";
        text += &document(&about, policy.name, &format!("  allow:\n{rules}"));
    }
    for (subjects, own) in &suggestions.iter().chunk_by(|it| &it.rule.subjects) {
        let own = own.collect_vec();
        let stacks = yaml::list(own.iter().flat_map(|it| &it.stacks).sorted().dedup());
        let spec = format!("  stacks: {stacks}\n  allow:\n{}", rules(own.into_iter(), "    "));
        text += &document("", &subjects.iter().map(|it| &it.name).join("-"), &spec);
    }
    text
}

/// The name ends in a hash, so that applying it never replaces the rules of an earlier suggestion.
fn document(comment: &str, name: &str, spec: &str) -> String {
    let name = dns_label(&format!("{}-{:.6}", dns_label(name, 56), sha256(&[spec])), 63);
    let name = yaml::scalar(&name);
    format!(
        "---\n{comment}apiVersion: driftgate.dev/v1alpha1\nkind: AllowPolicy\nmetadata: {{name: {name}}}\nspec:\n{spec}"
    )
}

fn rules<'a>(suggestions: impl Iterator<Item = &'a Suggestion>, indent: &str) -> String {
    let explained = |Suggestion { rule: own, entries, last, example, notes, .. }: &Suggestion| {
        let about = format!("{}, the last to {example} at {last:.0}.", count(entries.len()));
        let comments = [about.as_str()].into_iter().chain(notes.iter().copied());
        comments.map(|it| format!("{indent}# {}\n", printable(it))).join("") + &rule(own, indent)
    };
    suggestions.map(explained).collect()
}

fn rule(rule: &AllowRule, indent: &str) -> String {
    let subjects = rule.subjects.iter().map(yaml::subject).join(", ");
    let operations = rule.operations.iter().map(ToString::to_string).collect_vec();
    let lists = [("kinds", &rule.kinds), ("fields", &rule.fields), ("operations", &operations)];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    let lists =
        lists.map(|(name, items)| format!("{indent}  {name}: {}\n", yaml::list(items))).join("");
    format!("{indent}- subjects: [{subjects}]\n{lists}")
}

fn count(changes: usize) -> String {
    format!("{changes} {}", if changes == 1 { "change" } else { "changes" })
}
