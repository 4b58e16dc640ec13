//! `driftgate lock`

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::output::Format;
use super::{Cluster, values};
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

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let (api, namespace) = (cluster.connect().await?, &cluster.ledger_namespace);
    options.print(&requests::lock(&api, namespace, &options.stack).await?, "")
}

impl Options {
    pub fn print(&self, answer: &Answer, advice: &str) -> Result<()> {
        let Answer { until, message, .. } = answer;
        let json = json!({"stack": self.stack, "until": until, "message": message});
        self.output.print(&json, || format!("{}\n{advice}", printable(message)))
    }
}
