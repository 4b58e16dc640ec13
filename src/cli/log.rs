//! `driftgate log`

use anyhow::{Result, bail, ensure};
use clap::Args;
use indexmap::IndexMap;
use itertools::Itertools as _;
use serde::Serialize;

use super::log_filter::EntryFilter;
use super::log_text::renderer;
use super::output::{self, Format};
use super::progress::during;
use super::{Cluster, render, values};
use crate::api::{Deploy, short_username};
use crate::client::queries::{self, Follower, LedgerReader};
use crate::k8s::{Api, few_at_a_time};
use crate::ledger::{Entry, Fact, Refusals};

#[derive(Args)]
pub struct Options {
    /// The name of the stack. By default, all stacks
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: Option<String>,
    #[command(flatten)]
    filter: EntryFilter,
    /// Print the writes that were refused, with how often each was tried
    #[arg(long, conflicts_with_all = ["follow", "deploy", "all"])]
    refusals: bool,
    /// Keep running, and print each new entry once its outcome is known. JSON output then has one
    /// entry per line
    #[arg(long, short)]
    follow: bool,
    /// Also show the fields of objects that were created, and kubectl's copy of each object
    #[arg(long, short)]
    verbose: bool,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    if options.follow {
        return follow(&api, namespace, options).await;
    }
    let ledgers = queries::ledgers(&api, namespace, options.stack.as_deref()).await?;
    if options.refusals {
        refusals(&ledgers, options).await
    } else {
        entries(&ledgers, options).await
    }
}

/// What `read` makes of each ledger that can be read, and the stacks of those that cannot.
pub async fn read_each<T>(
    ledgers: &[LedgerReader<'_>],
    read: impl AsyncFn(&LedgerReader<'_>) -> Result<T>,
) -> Result<(Vec<T>, Vec<String>)> {
    let reads = ledgers.iter().map(async |ledger| (ledger.stack(), read(ledger).await));
    let (mut results, mut failed) = (Vec::new(), Vec::new());
    for (stack, result) in few_at_a_time(reads).await {
        match result {
            Ok(result) => results.push(result),
            Err(error) if ledgers.len() == 1 => return Err(error),
            Err(error) => {
                output::warn(error);
                failed.push(stack.to_owned());
            }
        }
    }
    Ok((results, failed))
}

pub fn ensure_whole(incomplete: &[String]) -> Result<()> {
    match incomplete.first() {
        Some(stack) => {
            bail!("the log of stack {stack} is incomplete; run `driftgate verify --stack {stack}`")
        }
        None => Ok(()),
    }
}

async fn entries(ledgers: &[LedgerReader<'_>], options: &Options) -> Result<()> {
    let (filter, is_of_all) = (&options.filter, options.stack.is_none());
    let reading = read_each(ledgers, async |ledger| {
        let history = ledger.history(filter.since.filter(|_| is_of_all)).await?;
        history.damage.iter().for_each(output::warn);
        let damaged = (!history.damage.is_empty()).then(|| ledger.stack().to_owned());
        Ok((history.entries.into_values().filter(|it| filter.matches(it)).collect_vec(), damaged))
    });
    let (read, mut incomplete) = during("Reading the ledgers", reading).await?;
    let (entries, damaged): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    incomplete.extend(damaged.into_iter().flatten());
    let entries =
        entries.into_iter().kmerge_by(|a: &Entry, b: &Entry| a.time < b.time).collect_vec();

    if let (true, [ledger], Some(deploy)) =
        (entries.is_empty() && !is_of_all, ledgers, filter.deploy)
    {
        let (stack, latest) = (ledger.stack(), ledger.view().await?.summary.deploy);
        let missing = format!("stack {stack} has no deploy {deploy}; its latest is {latest}");
        // Programs that read the JSON expect an empty list.
        if !(Deploy(1)..=latest).contains(&Deploy(deploy)) {
            ensure!(options.output == Format::Json, missing);
            output::warn(missing);
        }
    }
    match options.output {
        Format::Json => output::print_json(&entries)?,
        Format::Text if entries.is_empty() => output::note("No entries."),
        Format::Text => {
            output::print(&entries.iter().map(renderer(options.verbose, is_of_all)).join(""))?;
        }
    }
    ensure_whole(&incomplete)
}

#[derive(Serialize)]
struct Refused {
    stack: String,
    #[serde(flatten)]
    refusals: Refusals,
}

async fn refusals(ledgers: &[LedgerReader<'_>], options: &Options) -> Result<()> {
    let reading = read_each(ledgers, async |it| Ok(it.events(options.filter.since).await?.0));
    let (timelines, mut incomplete) = during("Reading the ledgers", reading).await?;
    let mut merged = IndexMap::<_, Refused>::new();
    for event in timelines.into_iter().flat_map(|it| it.events) {
        let is_wanted = options.filter.matches_event(&event);
        match event.fact {
            Fact::Refusals(refusals) if is_wanted => {
                let key = serde_json::json!([event.stack, refusals.write]).to_string();
                let earlier = merged.shift_remove(&key).map(|it| it.refusals);
                let refusals = earlier.iter().fold(*refusals, Refusals::and);
                merged.insert(key, Refused { stack: event.stack, refusals });
            }
            Fact::Loss { .. } => incomplete.push(event.stack),
            _ => {}
        }
    }
    let refused = merged.into_values().sorted_by_key(|it| it.refusals.last).collect_vec();
    let row = |Refused { stack, refusals }: &Refused| {
        let [user, object, action] = match &refusals.write {
            Some(it) => [short_username(&it.user), it.object.to_string(), it.action.clone()],
            None => ["-", "-", "other refusals, which were only counted"].map(str::to_owned),
        };
        [
            render::time(refusals.last),
            refusals.count.to_string(),
            stack.clone(),
            user,
            object,
            action,
        ]
    };
    let heading = ["LAST", "TIMES", "STACK", "USER", "OBJECT", "REFUSED"];
    options
        .output
        .print(&refused, || render::table(heading, refused.iter().map(row), "No refusals."))?;
    ensure_whole(&incomplete)
}

async fn follow(api: &Api, namespace: &str, options: &Options) -> Result<()> {
    let mut follower =
        Follower::start(api, namespace, options.stack.as_deref(), output::warn).await?;
    let mut render = renderer(options.verbose, options.stack.is_none());
    loop {
        for entry in follower.take_settled().filter(|entry| options.filter.matches(entry)) {
            match options.output {
                Format::Text => output::print(&render(&entry))?,
                Format::Json => output::print_json_line(&entry)?,
            }
        }
        if output::is_closed() {
            return Ok(());
        }
        follower.poll().await?;
    }
}
