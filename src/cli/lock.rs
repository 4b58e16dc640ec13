//! `driftgate lock`

use clap::Args;

use super::output::{self, Format};
use super::{Cluster, Error, values};
use crate::api::Answer;
use crate::client::requests;
use crate::object::printable;

#[derive(Args)]
pub struct Options {
    /// The name of the stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    pub stack: String,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<(), Error> {
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    options.print(&requests::lock(&api, namespace, &options.stack).await?, "")
}

impl Options {
    pub fn print(&self, answer: &Answer, advice: &str) -> Result<(), Error> {
        Ok(match self.output {
            Format::Text => output::print(&format!("{}\n{advice}", printable(&answer.message))),
            Format::Json => output::print_json(&serde_json::json!({
                "stack": self.stack, "until": answer.until, "message": answer.message,
            })),
        }?)
    }
}
