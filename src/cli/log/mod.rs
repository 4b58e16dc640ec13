//! `driftgate log`

mod filter;
mod follow;
mod text;

use clap::Args;

use self::filter::Filter;
use super::output::{
    Format, {self},
};
use super::{Cluster, Error, values};
use crate::ledger::{Damage, History};

#[derive(Args)]
pub struct Options {
    /// The stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    #[command(flatten)]
    filter: Filter,
    /// Go on, and print each new entry once it is settled. JSON then has one entry to a line
    #[arg(long, short)]
    follow: bool,
    /// Show the fields of creates too
    #[arg(long, short)]
    verbose: bool,
    /// How to print it
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    let (api, stack) = (cluster.connect().await?, &options.stack);
    if options.follow {
        return follow::follow(cluster, &api, options).await;
    }
    let History { entries, damage, .. } = cluster.history(&api, stack).await?;
    let entries: Vec<_> = entries.values().filter(|entry| options.filter.admits(entry)).collect();
    match options.output {
        Format::Json => output::print_json(&entries)?,
        Format::Text if entries.is_empty() => output::note("No entries."),
        Format::Text => {
            let mut scribe = text::Scribe::new(options.verbose);
            output::print(&entries.iter().map(|entry| scribe.write(entry)).collect::<String>())?;
        }
    }
    if damage.is_empty() {
        return Ok(());
    }
    warn_of(&damage);
    Err(Error::Other(format!(
        "the log of stack {stack} is incomplete; run `driftgate verify --stack {stack}`"
    )))
}

fn warn_of(damage: &[Damage]) {
    for damage in damage {
        output::note(&format!("warning: {damage}"));
    }
}
