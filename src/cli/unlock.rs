//! `driftgate unlock` and `driftgate lock`

use std::time::Duration;

use clap::Args;

use super::output::{self, Format};
use super::{Cluster, Error, values};
use crate::api::Answer;
use crate::client::requests;
use crate::object::printable;

#[derive(Args)]
pub struct Unlock {
    #[command(flatten)]
    lock: Lock,
    /// How long the grant lasts, up to the stack's `breakGlass.maxDuration`
    #[arg(long = "for", value_name = "DURATION", default_value = "30m", value_parser = grant_duration)]
    duration: Duration,
    /// Why you need the grant. The reason is recorded with each change that you make
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
}

#[derive(Args)]
pub struct Lock {
    /// The name of the stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    stack: String,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn unlock(cluster: &Cluster, options: &Unlock) -> Result<(), Error> {
    let Unlock { lock, duration, reason } = options;
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    let answer = requests::unlock(&api, namespace, &lock.stack, *duration, reason).await?;
    let advice = format!(
        "Your changes are recorded as break-glass. Put them in the source too, or the next deploy \
         undoes them.\nWhen you are done: {}\n",
        cluster.command("lock", &lock.stack)
    );
    lock.print(&answer, &advice)
}

pub async fn lock(cluster: &Cluster, options: &Lock) -> Result<(), Error> {
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    options.print(&requests::lock(&api, namespace, &options.stack).await?, "")
}

impl Lock {
    fn print(&self, answer: &Answer, advice: &str) -> Result<(), Error> {
        Ok(match self.output {
            Format::Text => output::print(&format!("{}\n{advice}", printable(&answer.message))),
            Format::Json => output::print_json(&serde_json::json!({
                "stack": self.stack, "until": answer.until, "message": answer.message,
            })),
        }?)
    }
}

fn grant_duration(text: &str) -> Result<Duration, &'static str> {
    let is_possible = |lasting: &Duration| *lasting <= Duration::from_hours(366 * 24);
    Some(values::period(text)?).filter(is_possible).ok_or("expected at most a year")
}

fn reason(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=256).contains(&text.trim().chars().count());
    is_valid.then(|| text.trim().to_owned()).ok_or("a reason has 1 to 256 characters")
}
