//! Rolls back the deploy of a run that has died.
//!
//! The watcher opens such a rollback in the ledger. A new leader finds it open, and plans it again.

use std::collections::HashMap;
use std::time::Duration;

use backon::Retryable as _;
use http::StatusCode;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info, warn};

use super::changes::Changes;
use super::requests::RequestQueues;
use crate::api::{Deploy, Stack};
use crate::k8s::{Api, retry_policy};
use crate::ledger::OpenRun;
use crate::rollback::{self, Outcome, RollbackError};
use crate::server::events;

/// Busy ledgers change far more often than is worth looking.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_secs(10);
/// For the other replicas to learn that the account's writes are a rollback's.
const GRACE: Duration = Duration::from_millis(500);
/// With the pauses between them, about half a minute.
const MAX_RETRIES: usize = 14;
/// What an Event has no room for is in the log.
const MAX_NAMED: usize = 3;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the stack no longer has a spec.rollback.serviceAccount")]
    NoServiceAccount,
    #[error(
        "the server may not impersonate {0}. Allow it by applying `driftgate manifests \
         --rollback-service-account {0}`"
    )]
    MayNotImpersonate(String),
    #[error(transparent)]
    Rollback(#[from] RollbackError),
}

#[derive(Clone)]
pub struct RollbackController {
    pub api: Api,
    pub queues: RequestQueues,
}

impl RollbackController {
    /// Keeps one task running for each rollback that is open in the server's name, for ever.
    pub async fn run(self, mut changes: Changes) {
        let mut tasks = HashMap::new();
        loop {
            let stack_cache = changes.current();
            let open = stack_cache.guarded.values().filter_map(|guarded| {
                let run = guarded.ledger.state().summary.run.clone();
                let deploy = run.filter(OpenRun::is_server_rollback)?.deploy;
                Some(((guarded.stack.uid.clone(), deploy), &guarded.stack))
            });
            let open: HashMap<_, _> = open.collect();
            tasks.retain(|key, task: &mut AbortOnDropHandle<()>| {
                open.contains_key(key) && !task.is_finished()
            });
            for (key @ (_, deploy), stack) in open {
                tasks.entry(key).or_insert_with(|| {
                    let task = self.clone().reconcile(Stack::clone(stack), deploy);
                    AbortOnDropHandle::new(tokio::spawn(task))
                });
            }
            sleep(MIN_INTERVAL).await;
            changes.wait(MAX_INTERVAL).await;
        }
    }

    async fn reconcile(self, stack: Stack, deploy: Deploy) {
        sleep(GRACE).await;
        let name = &stack.name;
        let (succeeded, outcome) = match self.roll_back(&stack, deploy).await {
            Ok(outcome) => (outcome.is_complete(), describe(&outcome)),
            Err(cause) => (
                false,
                format!(
                    "Failed to roll it back: {cause}. To do it yourself: driftgate rollback \
                     --stack {name} --deploy {deploy}"
                ),
            ),
        };
        let message = format!("The run of deploy {deploy} has died. {outcome}");
        if succeeded {
            info!(stack = name, deploy = deploy.0, outcome, "rolled back a dead run");
        } else {
            warn!(stack = name, deploy = deploy.0, outcome, "failed to roll back a dead run");
        }
        let reason = if succeeded { "RolledBack" } else { "RollbackIncomplete" };
        events::publish(&self.api, name, &stack.uid, succeeded, reason, &message).await;
        while !self.queues.finish_rollback(name, succeeded).await {
            sleep(MIN_INTERVAL).await;
        }
    }

    async fn roll_back(&self, stack: &Stack, deploy: Deploy) -> Result<Outcome, Error> {
        let policy = stack.spec.rollback.as_ref().and_then(|it| it.service_account.as_ref());
        let (named, user) = policy.zip(stack.rollback_user()).ok_or(Error::NoServiceAccount)?;
        let account = self.api.acting_as(user);
        if let Err(error) = account.who_am_i().await
            && error.is(StatusCode::FORBIDDEN)
        {
            return Err(Error::MayNotImpersonate(format!("{}/{}", named.namespace, named.name)));
        }
        let plan = (|| rollback::plan_as(&self.api, &account, stack, deploy))
            .retry(retry_policy().with_max_times(MAX_RETRIES))
            .when(is_transient)
            .notify(|error, _| {
                debug!(stack = stack.name, %error, "failed to plan a rollback; trying again");
            });
        Ok(plan.await?.carry_out(&account, &CancellationToken::new()).await)
    }
}

fn is_transient(error: &RollbackError) -> bool {
    match error {
        RollbackError::Cluster { source, .. } => !source.is_rejection(),
        other => matches!(other, RollbackError::Ledger(_)),
    }
}

fn describe(outcome: &Outcome) -> String {
    let mut sentences = vec![outcome.headline()];
    for (index, skip) in outcome.skipped.iter().enumerate() {
        let (object, cause) = (&skip.object, &skip.message);
        info!(stack = outcome.stack, %object, cause, "a rollback left an object as it is");
        sentences.extend((index < MAX_NAMED).then(|| format!("Left {object}: {cause}.")));
    }
    sentences
        .push(format!("`driftgate run --repair` corrects the tool's state. {}", Outcome::WARNING));
    sentences.join(" ")
}
