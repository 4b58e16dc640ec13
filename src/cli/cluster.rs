//! The global flags, which select the cluster and the ledgers' namespace.

use std::path::PathBuf;

use anyhow::{Error, Result, bail};
use clap::Args;

use super::values;
use crate::api::{DEFAULT_NAMESPACE, Stack};
use crate::client::requests::Requester;
use crate::client::{kinds, locate, queries};
use crate::k8s::{Api, ApiError};
use crate::ledger::LedgerError;
use crate::object::shell_word;
use crate::tools::state::ToolState;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// The kubeconfig file to use. By default, the one that kubectl uses
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use. By default, the current one
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace that holds the driftgate server and its ledgers
    #[arg(long, global = true, value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = values::namespace)]
    pub ledger_namespace: String,
}

impl Cluster {
    /// Builds a command line to suggest to the user, with the same global flags.
    pub fn command(&self, verb: &str, stack: &str) -> String {
        self.command_with(verb, stack, [])
    }

    /// Like [`Self::command`], with those of `flags` that have a value before the global ones.
    pub fn command_with(
        &self,
        verb: &str,
        stack: &str,
        flags: impl IntoIterator<Item = (&'static str, Option<String>)>,
    ) -> String {
        let namespace =
            Some(self.ledger_namespace.clone()).filter(|name| name != DEFAULT_NAMESPACE);
        let flags = flags.into_iter().chain([
            ("--kubeconfig", self.kubeconfig.as_ref().map(|path| path.display().to_string())),
            ("--context", self.context.clone()),
            ("--ledger-namespace", namespace),
        ]);
        let flags =
            flags.filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(&value?))));
        format!("driftgate {verb} --stack {stack}{}", flags.collect::<String>())
    }

    pub async fn connect(&self) -> Result<Api, ApiError> {
        Api::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// Connects, and reads the stack of this name.
    pub async fn open(&self, name: &str) -> Result<(Api, Stack)> {
        self.open_for(Some(name), None).await
    }

    /// Connects, and reads the stack of this name, or else the one that `state` belongs to.
    pub async fn open_for(
        &self,
        name: Option<&str>,
        state: Option<&ToolState>,
    ) -> Result<(Api, Stack)> {
        let api = self.connect().await?;
        self.find(&api, name, state).await.map(|stack| (api, stack))
    }

    pub async fn find(
        &self,
        api: &Api,
        name: Option<&str>,
        state: Option<&ToolState>,
    ) -> Result<Stack> {
        match (name, state) {
            (Some(name), _) => Ok(queries::stack(api, &self.ledger_namespace, name).await?),
            (None, Some(state)) => Ok(locate::for_state(api, &self.ledger_namespace, state).await?),
            (None, None) => bail!("name the stack with --stack"),
        }
    }

    /// Connects, and reads the stack of this name, or else the one that owns the first of `objects`.
    pub async fn open_owner(&self, name: Option<&str>, objects: &[String]) -> Result<(Api, Stack)> {
        let (None, Some(first)) = (name, objects.first()) else {
            return self.open_for(name, None).await;
        };
        let api = self.connect().await?;
        let object = kinds::object(&*api.catalog().await?, first)?;
        let stack = locate::for_object(&api, &self.ledger_namespace, &object).await?;
        Ok((api, stack))
    }

    pub async fn requester(&self, api: &Api, stack: &str) -> Result<Requester> {
        Ok(Requester::new(api, &self.ledger_namespace, stack).await?)
    }

    pub async fn explain(&self, api: &Api, stack: &str, error: LedgerError) -> Error {
        queries::LedgerReader::new(api, &self.ledger_namespace, stack).explain(error).await.into()
    }
}
