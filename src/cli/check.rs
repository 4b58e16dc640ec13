//! What `status` and `repair` share: their flags, the check that those ask for, and the advice.

use std::io::{IsTerminal as _, Write as _, stderr};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Cluster, Error, state_file, values};
use crate::api::Stack;
use crate::drift::assessment::{Assessment, NoticeKind, Trust};
use crate::drift::check::{self, Check, CheckError, StateChecker};
use crate::k8s::Api;
use crate::ledger::ConfigMaps;
use crate::object::shell_word;
use crate::tools;
use crate::tools::driver::StateExport;
use crate::tools::state::{Advice, LagKind, ToolState};

/// What the suggested commands call a corrected state.
pub const REPAIRED: &str = "repaired.json";

#[derive(Args)]
pub struct Inputs {
    /// The stack
    #[arg(long, value_name = "NAME", value_parser = values::stack)]
    pub stack: String,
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

pub struct Checked {
    pub api: Api,
    pub stack: Stack,
    pub check: Check,
    pub advice: Advice,
}

impl Inputs {
    pub async fn check(&self, cluster: &Cluster, may_fetch_state: bool) -> Result<Checked, Error> {
        let progress = Progress(stderr().is_terminal());
        progress.show("Reading the state");
        let mut state = self.read_state()?;
        let api = cluster.connect().await?;
        let stack = cluster.stack(&api, &self.stack).await?;
        if let Some((StateExport { state, .. }, path)) = state.as_ref().zip(self.state.as_deref()) {
            state.check(&stack).map_err(state_file::about(path))?;
        }

        progress.show("Reading the ledger");
        let storage = ConfigMaps::new(api.clone(), &cluster.ledger_namespace, &stack.name);
        let assessed = async {
            let ledger = check::settled_ledger(&storage).await?;
            let mut trust = Trust::Named(&self.provider);
            if state.is_none() && may_fetch_state && tools::of(&stack).state_is_releases() {
                (state, trust) =
                    (check::state_of_releases(&api, &stack, &ledger).await?, Trust::All);
            }
            let progress = &|done, all| {
                progress.show(&format!("Reading the cluster: {done} of {all} objects"));
            };
            let (api, storage, stack) = (&api, &storage, &stack);
            let checker =
                StateChecker { api, storage, stack, ledger: &ledger, progress, release: None };
            let assessment = checker.assess(state.as_mut().map(|it| &mut it.state), trust).await?;
            Ok((ledger, assessment))
        };
        let (ledger, mut assessment) = match assessed.await {
            Ok(assessed) => assessed,
            Err(CheckError::Ledger(error)) => {
                return Err(cluster.explain(&api, &self.stack, error).await);
            }
            Err(error) => return Err(error.into()),
        };

        let held = state.as_ref().map(|it| &it.state);
        let advise = |state: &ToolState| {
            let own = state.tool().advise(state, &assessment.lags, self.program.as_deref());
            let repair = cluster.command("repair", &stack.name);
            tools::release_tool().add_advice(state, &assessment.lags, own, &|it| {
                format!("{repair} --record {}", shell_word(&it.to_string()))
            })
        };
        let advice = held.map(advise).unwrap_or_default();
        self.add_fixes(cluster, &stack, held, &advice, &mut assessment);
        Ok(Checked { api, stack, check: Check { ledger, state, assessment }, advice })
    }

    fn read_state(&self) -> Result<Option<StateExport>, Error> {
        let Some(path) = &self.state else { return Ok(None) };
        let (mut state, text) = state_file::read(path)?;
        if let Some(plan) = &self.plan {
            let Some(reader) = state.tool().plan_reader() else {
                return Err(Error::Other("--plan goes with a Terraform state only".to_owned()));
            };
            reader
                .add_plan(&mut state, &state_file::text(plan)?)
                .map_err(state_file::about(plan))?;
        }
        Ok(Some(StateExport { text, state }))
    }

    /// A driftgate command on the same cluster, stack and state as this one.
    fn command(&self, cluster: &Cluster, verb: &str) -> String {
        let file = |path: &Path| {
            if state_file::is_stdin(path) { "FILE".to_owned() } else { path.display().to_string() }
        };
        let flags = [
            ("--state", self.state.as_deref().map(file)),
            ("--plan", self.plan.as_deref().map(file)),
        ];
        let flags = flags
            .into_iter()
            .chain(self.provider.iter().map(|name| ("--provider", Some(name.clone()))));
        let flags = flags
            .chain(cluster.flags())
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(&value?))));
        format!("driftgate {verb} --stack {}{}", self.stack, flags.collect::<String>())
    }

    fn add_fixes(
        &self,
        cluster: &Cluster,
        stack: &Stack,
        state: Option<&ToolState>,
        advice: &Advice,
        assessment: &mut Assessment,
    ) {
        let Some(state) = state else {
            let command = tools::of(stack).state_command();
            let state = command.map(|command| (format!("{command} | "), " --state -"));
            let (from, flag) = state.unwrap_or_default();
            let fix = format!("{from}{}{flag} --ack", self.command(cluster, "status"));
            return assessment
                .findings
                .iter_mut()
                .for_each(|finding| finding.fix = Some(fix.clone()));
        };
        let import = state.tool().state_import();
        let repair = self.command(cluster, "repair")
            + &import.map(|_| format!(" --out {REPAIRED}")).unwrap_or_default();
        let then = import.map(|it| format!(" && {}", it.command(REPAIRED))).unwrap_or_default();
        let release = format!("{repair} --release-fields");
        for notice in
            assessment.notices.iter_mut().filter(|notice| notice.kind == NoticeKind::Conflict)
        {
            notice.fix = Some(release.clone());
        }

        let conflicted: std::collections::HashSet<_> =
            assessment.conflicts.iter().map(|conflict| &conflict.object.uid).collect();
        let fixes = advice.fixes.iter().cloned().chain(std::iter::repeat(None));
        for ((finding, lag), fix) in assessment.findings.iter_mut().zip(&assessment.lags).zip(fixes)
        {
            // Recording a release hands its fields back too.
            let has_conflict = conflicted.contains(&finding.object.uid) && !state.is_releases();
            finding.fix = Some(match fix {
                Some(fix)
                    if import.is_some()
                        && tools::release_tool().lagging_release(state, lag).is_some() =>
                {
                    format!("{fix} && {repair}{then}")
                }
                Some(fix) if has_conflict => format!("{release} && {fix}"),
                Some(fix) => fix,
                None if lag.kind == LagKind::Orphan && lag.resource.is_none() => repair.clone(),
                None => format!("{}{then}", if has_conflict { &release } else { &repair }),
            });
        }
    }
}

/// One line on a terminal that is overwritten, and cleared at the end.
struct Progress(bool);

impl Progress {
    fn show(&self, text: &str) {
        if self.0 {
            drop(write!(stderr(), "\r\x1b[2K{text}"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.show("");
    }
}
