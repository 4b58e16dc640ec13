//! `driftgate unlock`

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::values::{self, ValueError};
use super::{Cluster, lock};
use crate::client::requests;

// clap names a group after its struct, and the flattened struct has the same name.
#[derive(Args)]
#[group(id = "unlock")]
pub struct Options {
    #[command(flatten)]
    lock: lock::Options,
    /// How long the grant lasts, up to the stack's `breakGlass.maxDuration`
    #[arg(long = "for", value_name = "DURATION", default_value = "30m", value_parser = grant_duration)]
    duration: Duration,
    /// Why you need the grant. The reason is recorded with each change that you make
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let Options { lock, duration, reason } = options;
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    let answer = requests::unlock(&api, namespace, &lock.stack, *duration, reason).await?;
    let advice = format!(
        "Your changes are recorded as break-glass. Put them in the source too, or the next deploy \
         undoes them.\nWhen you are done: {}\n",
        cluster.command("lock", &lock.stack)
    );
    lock.print(&answer, &advice)
}

fn grant_duration(text: &str) -> Result<Duration, ValueError> {
    let is_possible = |duration: &Duration| *duration <= Duration::from_hours(366 * 24);
    Some(values::period(text)?).filter(is_possible).ok_or(ValueError::OutOfRange("at most a year"))
}

fn reason(text: &str) -> Result<String, ValueError> {
    let is_valid = (1..=256).contains(&text.trim().chars().count());
    is_valid.then(|| text.trim().to_owned()).ok_or(ValueError::Reason)
}
