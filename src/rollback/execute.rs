//! Takes a plan's steps in turn, and tries again where that may help.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::report::{Done, Step};
use super::write::{MAX_WAIT, StepError, Task, Writer};
use super::{Action, Outcome, Plan, Reason, Skip, order};
use crate::k8s::{Api, ApiError, Discovery, back_off};
use crate::object::ObjectRef;

const MAX_RETRIES: u32 = 8;

impl Plan {
    /// Cancels `stop` once the Lease is `lost`, and so ends before another can be given the stack.
    pub async fn carry_out_while_held(
        &self,
        api: &Api,
        stop: &CancellationToken,
        lost: &CancellationToken,
    ) -> Outcome {
        let mut undoing = std::pin::pin!(self.carry_out(api, stop));
        if let Some(outcome) = lost.run_until_cancelled(&mut undoing).await {
            return outcome;
        }
        stop.cancel();
        undoing.await
    }

    /// Goes on past a step that fails, and returns once what it removed is gone.
    pub async fn carry_out(&self, api: &Api, stop: &CancellationToken) -> Outcome {
        let writer = Writer { api, discovery: Discovery::new(api.clone()) };
        let task = |step| Task { step, has_sent: false, written: None, result: None };
        let mut tasks: Vec<_> = self.steps.iter().map(task).collect();
        let interrupted = stop.run_until_cancelled(writer.take_all(&mut tasks)).await.is_none();

        let (stack, deploy, skipped) = (self.stack.clone(), self.deploy, self.skipped.clone());
        let mut outcome = Outcome { stack, deploy, done: Vec::new(), skipped, interrupted };
        for Task { step, result, .. } in tasks {
            let object = step.object.clone();
            match result {
                Some(Ok(())) => outcome.done.push(Done { object, action: step.action }),
                Some(Err((reason, message))) => {
                    outcome.skipped.push(Skip { object, reason, message });
                }
                None => {}
            }
        }
        outcome
    }
}

impl Writer<'_> {
    async fn take_all(&self, tasks: &mut [Task<'_>]) {
        // What the deploy created may be in a step's way: it may hold a port, or be a webhook. So
        // what the API server refused gets a second turn, after the removals.
        for _ in 0..2 {
            let mut leaving = Vec::new();
            for index in 0..tasks.len() {
                if matches!(tasks[index].result, Some(Ok(()) | Err((Reason::ChangedSince, _)))) {
                    continue;
                }
                if let Some(user) = user_of(tasks[index].step, tasks) {
                    let message = format!("{user} could not be rolled back, and needs it");
                    tasks[index].result = Some(Err((Reason::InUse, message)));
                    continue;
                }
                let task = &mut tasks[index];
                task.result = None;
                match self.retry_until(task, false, Instant::now() + MAX_WAIT).await {
                    Ok(()) if task.step.action == Action::Remove => leaving.push(index),
                    result => task.result = Some(result),
                }
            }
            let deadline = Instant::now() + MAX_WAIT;
            for index in leaving {
                let task = &mut tasks[index];
                task.result = Some(self.retry_until(task, true, deadline).await);
            }
            let made_room =
                |task: &Task<'_>| task.step.action == Action::Remove && task.result == Some(Ok(()));
            if !tasks.iter().any(made_room) {
                return;
            }
        }
    }

    /// With `wait`, a removal is done only once its object is gone.
    async fn retry_until(
        &self,
        task: &mut Task<'_>,
        wait: bool,
        deadline: Instant,
    ) -> Result<(), (Reason, String)> {
        let mut failures = 0;
        loop {
            match self.attempt(task).await {
                Ok(()) => return Ok(()),
                Err(StepError::Waiting(_)) if task.step.action == Action::Remove && !wait => {
                    return Ok(());
                }
                Err(StepError::Waiting(_)) if Instant::now() < deadline => {
                    sleep(Duration::from_millis(100)).await;
                }
                Err(StepError::Waiting(message)) => return Err((Reason::Failed, message)),
                Err(StepError::Moved) => {
                    let message = "it has changed since the plan was made".to_owned();
                    return Err((Reason::ChangedSince, message));
                }
                Err(StepError::Api(error)) if is_transient(&error) && failures < MAX_RETRIES => {
                    back_off(failures).await;
                    failures += 1;
                }
                Err(StepError::Api(error)) => return Err((Reason::Failed, without_values(&error))),
            }
        }
    }
}

/// The object of a step that could not be taken, if it needs what `step` would remove.
fn user_of<'a>(step: &Step, tasks: &[Task<'a>]) -> Option<&'a ObjectRef> {
    let needed = &step.found.as_ref().filter(|_| step.action == Action::Remove)?.object;
    let stuck = tasks.iter().filter(|task| matches!(task.result, Some(Err(_))));
    let mut users = stuck.filter_map(|task| Some(&task.step.found.as_ref()?.object));
    let user = users.find(|user| order::needs(&user.id, &user.content, needed))?;
    Some(&user.id)
}

fn is_transient(error: &ApiError) -> bool {
    matches!(
        error,
        ApiError::Unreachable { .. } | ApiError::Refused { code: 409 | 429 | 500.., .. }
    )
}

/// The API server quotes a value that it finds invalid, which may be a whole pod template with
/// its env values.
pub(super) fn without_values(error: &ApiError) -> String {
    let message = error.to_string();
    let line = message.lines().next().unwrap_or_default();
    let quotes = [": Invalid value: ", ": Unsupported value: ", ": Duplicate value: "];
    match quotes.iter().filter_map(|quote| line.find(quote)).min() {
        Some(end) if message.contains("immutable") => format!("{} is immutable", &line[..end]),
        Some(end) => format!("{} cannot take its earlier value", &line[..end]),
        None => line.to_owned(),
    }
}
