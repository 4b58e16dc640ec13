//! The flags that every command has, and the cluster that they lead to.

use std::path::PathBuf;

use clap::Args;

use super::{Error, values};
use crate::api::{Stack, USUAL_NAMESPACE};
use crate::k8s::{Api, ApiError, Connection, Resource};
use crate::ledger::{ConfigMaps, History, LedgerError};
use crate::object::shell_word;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// The kubeconfig file. By default, the one that kubectl uses
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context. By default, the current one
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of the server and the ledgers
    #[arg(long, global = true, value_name = "NAME", default_value = USUAL_NAMESPACE, value_parser = values::namespace)]
    pub ledger_namespace: String,
}

impl Cluster {
    /// The flags that were given, for a suggested command to repeat.
    pub fn flags(&self) -> [(&'static str, Option<String>); 3] {
        [
            ("--kubeconfig", self.kubeconfig.as_ref().map(|path| path.display().to_string())),
            ("--context", self.context.clone()),
            (
                "--ledger-namespace",
                Some(self.ledger_namespace.clone()).filter(|name| name != USUAL_NAMESPACE),
            ),
        ]
    }

    /// A driftgate command for a stack of this cluster.
    pub fn command(&self, verb: &str, stack: &str) -> String {
        let flags = self.flags().into_iter();
        let flags =
            flags.filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(&value?))));
        format!("driftgate {verb} --stack {stack}{}", flags.collect::<String>())
    }

    pub async fn connect(&self) -> Result<Api, ApiError> {
        Api::connect(&Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        })
        .await
    }

    pub async fn stack(&self, api: &Api, name: &str) -> Result<Stack, Error> {
        let Some(resource) = api.get(&Resource::STACK.within(None).path_of(name)).await? else {
            return Err(Error::Other(format!(
                "there is no stack {name}; `kubectl get guardedstacks` lists them"
            )));
        };
        Stack::new(resource, &self.ledger_namespace)
            .map_err(|error| Error::Other(format!("stack {name} is invalid: {error}")))
    }

    pub async fn history(&self, api: &Api, stack: &str) -> Result<History, Error> {
        match History::read(&ConfigMaps::new(api.clone(), &self.ledger_namespace, stack)).await {
            Ok(history) => Ok(history),
            Err(error) => Err(self.explain(api, stack, error).await),
        }
    }

    /// Says which ledger could not be read, and if there is none, which ones there are.
    pub async fn explain(&self, api: &Api, stack: &str, error: LedgerError) -> Error {
        let namespace = &self.ledger_namespace;
        let error = error.diagnose(&ConfigMaps::new(api.clone(), namespace, stack)).await;
        let LedgerError::Absent = error else {
            return Error::Ledger { stack: stack.to_owned(), source: error };
        };
        let stacks = ConfigMaps::stacks(api, namespace).await.unwrap_or_default();
        let hint = if stacks.is_empty() {
            "It holds no ledger at all: is the server running, and is --ledger-namespace right?"
                .to_owned()
        } else {
            format!("These stacks have one: {}", stacks.join(", "))
        };
        Error::Other(format!("stack {stack} has no ledger in namespace {namespace}. {hint}"))
    }
}
