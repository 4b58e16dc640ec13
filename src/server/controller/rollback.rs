//! The leader's part in rollback: it undoes the deploy of a run that has died, and sweeps away the
//! before-images that are no longer kept.
//!
//! The watcher opens such a rollback in the ledger. A new leader finds it open, and plans it again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info, warn};

use crate::api::{Deploy, Stack};
use crate::k8s::{Api, ApiError, back_off};
use crate::ledger::OpenRun;
use crate::rollback::{
    Outcome, RollbackError, {self},
};
use crate::server::controller::requests::RequestQueues;
use crate::server::event;
use crate::server::stack_cache::StackCache;
use crate::snapshots::Store;

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// For the other replicas to learn that the account's writes are a rollback's.
const GRACE: Duration = Duration::from_millis(500);
/// With the pauses between them, about half a minute.
const MAX_ATTEMPTS: u32 = 14;
const SWEEP_WHILE_BUSY: Duration = Duration::from_secs(2);
const SWEEP_WHILE_IDLE: Duration = Duration::from_mins(10);
/// What an Event has no room for is in the log.
const MAX_NAMED: usize = 3;

#[derive(Clone)]
pub struct Rescuer {
    pub api: Api,
    pub stack_cache: watch::Receiver<Arc<StackCache>>,
    pub queues: RequestQueues,
}

impl Rescuer {
    /// Keeps one task running for each rollback that is open in the server's name, for ever.
    pub async fn run(&self) {
        let mut rescues = HashMap::new();
        loop {
            let stack_cache = self.stack_cache.borrow().clone();
            let open = stack_cache.guarded.values().filter_map(|guarded| {
                let run = guarded.ledger.state().summary.run.clone();
                let deploy = run.filter(OpenRun::is_the_servers)?.deploy;
                Some(((guarded.stack.uid.clone(), deploy), &guarded.stack))
            });
            let open: HashMap<_, _> = open.collect();
            rescues.retain(|key, task: &mut AbortOnDropHandle<()>| {
                open.contains_key(key) && !task.is_finished()
            });
            for (key @ (_, deploy), stack) in open {
                rescues.entry(key).or_insert_with(|| {
                    let rescue = self.clone().rescue(Stack::clone(stack), deploy);
                    AbortOnDropHandle::new(tokio::spawn(rescue))
                });
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn rescue(self, stack: Stack, deploy: Deploy) {
        sleep(GRACE).await;
        let name = &stack.name;
        let (succeeded, what) = match self.roll_back(&stack, deploy).await {
            Ok(outcome) => (outcome.is_complete(), describe(&outcome)),
            Err(cause) => (
                false,
                format!(
                    "Failed to roll it back: {cause}. To do it yourself: driftgate rollback \
                     --stack {name} --deploy {deploy}"
                ),
            ),
        };
        let message = format!("The run of deploy {deploy} has died. {what}");
        if succeeded {
            info!(stack = name, deploy = deploy.0, outcome = what, "rolled back a dead run");
        } else {
            warn!(
                stack = name,
                deploy = deploy.0,
                outcome = what,
                "failed to roll back a dead run"
            );
        }
        let reason = if succeeded { "RolledBack" } else { "RollbackIncomplete" };
        event::tell(&self.api, name, &stack.uid, succeeded, reason, &message).await;
        while !self.queues.finish(name, succeeded).await {
            sleep(LOOK_EVERY).await;
        }
    }

    async fn roll_back(&self, stack: &Stack, deploy: Deploy) -> Result<Outcome, String> {
        let policy = stack.spec.rollback.as_ref().and_then(|it| it.service_account.as_ref());
        let (named, user) = policy
            .zip(stack.rollback_user())
            .ok_or("the stack no longer has a spec.rollback.serviceAccount")?;
        let account = self.api.acting_as(user);
        if let Err(error) = account.who_am_i().await
            && error.is(StatusCode::FORBIDDEN)
        {
            let named = format!("{}/{}", named.namespace, named.name);
            return Err(format!(
                "the server may not impersonate {named}. Allow it by applying `driftgate \
                 manifests --rollback-service-account {named}`"
            ));
        }
        let mut failures = 0;
        loop {
            match rollback::plan_as(&self.api, &account, stack, deploy).await {
                Ok(plan) => return Ok(plan.carry_out(&account, &CancellationToken::new()).await),
                Err(error) if may_pass(&error) && failures < MAX_ATTEMPTS => {
                    debug!(stack = stack.name, %error, "failed to plan a rollback; trying again");
                    back_off(failures).await;
                    failures += 1;
                }
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    /// Sweeps after any stack with images has been written, declared or deleted, for ever.
    pub async fn keep_sweeping(&self, namespace: &str) {
        let store = Store::new(&self.api, namespace);
        let mut swept = None;
        loop {
            let stack_cache = self.stack_cache.borrow().clone();
            let backend =
                stack_cache.guarded.values().filter(|it| it.stack.spec.rollback.is_some());
            let now: Vec<_> =
                backend.map(|it| (it.stack.uid.clone(), it.ledger.state().summary.seq)).collect();
            let is_due = swept.as_ref().is_none_or(|(then, at): &(_, Instant)| {
                *then != now || at.elapsed() > SWEEP_WHILE_IDLE
            });
            // Asked after the list, so that a stack declared meanwhile keeps its first images. One
            // that is invalid for now keeps them too.
            let is_wanted = |name: &str| {
                let stack_cache = self.stack_cache.borrow();
                let guarded = stack_cache.guarded.get(name);
                guarded.map_or_else(|| stack_cache.has(name), |it| it.stack.spec.rollback.is_some())
            };
            if is_due {
                match store.sweep(is_wanted).await {
                    Ok(()) => swept = Some((now, Instant::now())),
                    Err(error) => warn!(%error, "failed to delete old before-images"),
                }
            }
            sleep(SWEEP_WHILE_BUSY).await;
        }
    }
}

fn may_pass(error: &RollbackError) -> bool {
    match error {
        RollbackError::Cluster { source, .. } => {
            !matches!(source, ApiError::Refused { code: ..429, .. })
        }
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
