//! The flags that `status` and `repair` share, and the check that they ask for.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use tokio_util::task::AbortOnDropHandle;

use super::progress::Progress;
use super::{Cluster, values};
use crate::api::Stack;
use crate::drift::check::{Check, CheckError, CheckInput, StateChecker, settled_ledger};
use crate::drift::repair::advice::{self, CommandLines};
use crate::drift::state_file::{self, StateFile};
use crate::k8s::Api;
use crate::ledger::{ConfigMaps, SegmentCache};
use crate::tools::driver::StateExport;
use crate::tools::state::Advice;

#[derive(Args)]
pub struct Inputs {
    /// The stack. By default, the one that the state belongs to
    #[arg(long, value_name = "NAME", value_parser = values::stack, required_unless_present = "state")]
    pub stack: Option<String>,
    /// The tool's state, or - for standard input. A Helm stack's is read from the cluster
    #[arg(long, value_name = "FILE")]
    pub state: Option<PathBuf>,
    /// A Terraform plan, from `show -json`. It gives orphans their addresses
    #[arg(long, value_name = "FILE", requires = "state")]
    pub plan: Option<PathBuf>,
    /// A provider of the state that reaches this cluster, though none of its objects is left to show it
    #[arg(long, value_name = "NAME", requires = "state")]
    provider: Vec<String>,
    /// What the suggested commands call Terraform [default: tofu or terraform, whichever is on PATH]
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// No release is read in place of a state.
    LedgerOnly,
    Report,
    /// The state's text is kept, which is the larger part of it.
    Repair,
}

pub struct Checked {
    pub api: Api,
    pub stack: Stack,
    pub check: Check,
    pub advice: Advice,
}

impl Inputs {
    pub async fn check(&self, cluster: &Cluster, purpose: Purpose) -> Result<Checked> {
        let progress = Progress::on_a_terminal("Reading the state");
        // A credential plugin may read standard input, so that is used up before one can start.
        let (state, plan) =
            (StateFile::open(self.state.as_deref())?, StateFile::open(self.plan.as_deref())?);
        let (api, cache) = (cluster.connect().await, SegmentCache::default());
        // The ledger is read while the state is parsed, if it is known which one.
        let read_ledger = |api: &Api, stack: &str| {
            let storage = ConfigMaps::new(api.clone(), &cluster.ledger_namespace, stack);
            let storage = storage.through(Some(cache.clone()));
            AbortOnDropHandle::new(tokio::spawn(async move { settled_ledger(&storage).await }))
        };
        let ledger = api.as_ref().ok().zip(self.stack.as_ref());
        let ledger = ledger.map(|(api, stack)| read_ledger(api, stack));
        let mut state = state.map(|state| state.parse(plan)).transpose()?;
        if let Some(export) = state.as_mut().filter(|_| purpose != Purpose::Repair) {
            export.text = String::new();
        }
        let api = api?;
        let stack =
            cluster.find(&api, self.stack.as_deref(), state.as_ref().map(|it| &it.state)).await?;
        if let Some((StateExport { state, .. }, path)) = state.as_ref().zip(self.state.as_deref()) {
            state.check(&stack).map_err(state_file::about(path))?;
        }

        progress.show("Reading the ledger");
        let progress =
            &|done, all| progress.show(&format!("Reading the cluster: {done} of {all} objects"));
        let (cache, may_fetch_state) = (Some(&cache), purpose != Purpose::LedgerOnly);
        let checker = StateChecker { progress, cache, ..StateChecker::new(&api, &stack) };
        let ledger = ledger.unwrap_or_else(|| read_ledger(&api, &stack.name)).await?;
        let check = async {
            let input = CheckInput { ledger: ledger?, state };
            checker.check_supplied(input, &self.provider, may_fetch_state).await
        };
        let mut check = match check.await {
            Err(CheckError::Ledger(error)) => {
                return Err(cluster.explain(&api, &stack.name, error).await);
            }
            check => check?,
        };
        let lines = CommandLines {
            status: self.command(cluster, "status", &stack.name),
            repair: self.command(cluster, "repair", &stack.name),
            bare_repair: cluster.command("repair", &stack.name),
            program: self.program.as_deref(),
        };
        let advice = advice::advise(&stack, &mut check, &lines);
        Ok(Checked { api, stack, check, advice })
    }

    /// A driftgate command on the same cluster, stack and state as this one.
    fn command(&self, cluster: &Cluster, verb: &str, stack: &str) -> String {
        let file = |path: &Path| {
            if state_file::is_stdin(path) { "FILE".to_owned() } else { path.display().to_string() }
        };
        let flags = [
            ("--state", self.state.as_deref().map(file)),
            ("--plan", self.plan.as_deref().map(file)),
        ];
        let providers = self.provider.iter().map(|name| ("--provider", Some(name.clone())));
        cluster.command_with(verb, stack, flags.into_iter().chain(providers))
    }
}
