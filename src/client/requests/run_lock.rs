//! A run's lock on a stack, from the request that opens the run to the one that closes it.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{RequestError, Requester};
use crate::api::{Answer, Deploy, Runner, Stack, StackRequestSpec, Verb};
use crate::k8s::{Api, ApiError};
use crate::ledger::{RunLease, ToolProcess};

const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// The ledger decides who holds the stack, so the request is repeated this often even if the Lease
/// still looks held.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// What to do if another run holds the stack.
#[derive(Clone, Copy, PartialEq)]
pub enum WaitPolicy {
    None,
    /// Wait only if the holder has stopped renewing its Lease: until the Lease expires and the
    /// server has rolled that run back.
    ForDeadHolder,
    /// Wait for any holder, for at most this long. `None` sets no limit.
    Until(Option<Duration>),
}

/// Dropping the lock stops the renewals, and the server then treats the run as dead.
pub struct RunLock {
    requester: Requester,
    deploy: Deploy,
    lost: CancellationToken,
    runner: Runner,
    lease: RunLease,
    tools: watch::Sender<Vec<ToolProcess>>,
    /// They renew the Lease, and publish the tool's processes on it.
    _tasks: JoinSet<()>,
}

impl RunLock {
    /// Opens the next deploy, or the rollback that `undoes` one. `on_wait` is called with the server's
    /// message each time that the holder changes.
    pub async fn open(
        api: &Api,
        Stack { name: stack, ledger_namespace: namespace, .. }: &Stack,
        undoes: Option<Deploy>,
        runner: Runner,
        wait: WaitPolicy,
        mut on_wait: impl FnMut(&str),
    ) -> Result<Self, RequestError> {
        let (action, deploy) = undoes.map_or((Verb::Run, None), |it| (Verb::Rollback, Some(it.0)));
        let requester = Requester::new(api, namespace, stack).await?;
        let (lease, began) = (RunLease::new(api, namespace, stack), Instant::now());
        let mut last_holder = String::new();
        let (answer, runner) = loop {
            // The start time is reset on each try, so that a state lock which a tool took during
            // the wait is not attributed to this run.
            let runner = Runner { started: jiff::Timestamp::now(), ..runner.clone() };
            let spec = StackRequestSpec { runner: Some(runner.clone()), ..requester.spec(action) };
            match requester.send(StackRequestSpec { deploy, ..spec }).await {
                Err(RequestError::Busy { message: holder }) if wait != WaitPolicy::None => {
                    if holder != last_holder {
                        on_wait(&holder);
                    }
                    if !wait_for_release(&lease, wait, began).await? {
                        return Err(RequestError::Busy { message: holder });
                    }
                    last_holder = holder;
                }
                answer => break (answer?, runner),
            }
        };
        let renewed = Instant::now();
        lease.renew(&runner).await.map_err(RequestError::Lease)?;
        let (lost, mut tasks) = (CancellationToken::new(), JoinSet::new());
        tasks.spawn(keep_renewing(lease.clone(), runner.clone(), renewed, lost.clone()));
        let (tools, seen) = watch::channel(Vec::new());
        tasks.spawn(keep_publishing_tools(lease.clone(), runner.id.clone(), seen));
        let deploy = Deploy(answer.deploy.unwrap_or_default());
        Ok(Self { requester, deploy, lost, runner, lease, tools, _tasks: tasks })
    }

    pub fn deploy(&self) -> Deploy {
        self.deploy
    }

    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// The tool's processes. They are copied to the Lease, so that they outlast this process.
    pub fn tools(&self) -> &watch::Sender<Vec<ToolProcess>> {
        &self.tools
    }

    /// Leaves the run to expire, after copying the latest tool processes to its Lease.
    pub async fn abandon(self) -> Result<(), RequestError> {
        let tools = self.tools.borrow().clone();
        if tools.is_empty() {
            return Ok(());
        }
        self.lease.publish_tools(&self.runner.id, tools).await.map_err(RequestError::Lease)
    }

    /// Cancelled when another run holds the Lease, or when renewals have failed for two thirds of
    /// the Lease's duration.
    pub fn lost(&self) -> CancellationToken {
        self.lost.clone()
    }

    /// Starts the deploy and fixes its number. If anything was changed during the check, as by a
    /// repair, the deploy gets the next number. `runner` is this run's, with what is now known
    /// about its command.
    pub async fn begin(&mut self, runner: Runner) -> Result<(), RequestError> {
        self.runner = Runner { checking: false, ..runner };
        // The check's processes have ended, and must not be mistaken for the deploy's.
        self.tools.send_if_modified(|tools| !std::mem::take(tools).is_empty());
        let answer = self.send(self.requester.spec(Verb::Run)).await?;
        self.deploy = answer.deploy.map_or(self.deploy, Deploy);
        Ok(())
    }

    /// Records the deploy as failed. From now on, deployers' changes count as its rollback.
    pub async fn roll_back(&mut self) -> Result<(), RequestError> {
        let spec = self.requester.spec(Verb::Rollback);
        self.send(StackRequestSpec { deploy: Some(self.deploy.0), ..spec }).await.map(drop)
    }

    pub async fn close(self, succeeded: bool) -> Result<(), RequestError> {
        let spec = self.requester.spec(Verb::Finish);
        self.send(StackRequestSpec { succeeded: Some(succeeded), ..spec }).await.map(drop)
    }

    /// A run that has lost its Lease sends nothing more. It is left to expire, so that its state
    /// lock is cleared and its changes are rolled back.
    async fn send(&self, spec: StackRequestSpec) -> Result<Answer, RequestError> {
        if self.lost.is_cancelled() {
            return Err(RequestError::Lost);
        }
        self.requester.send(StackRequestSpec { runner: Some(self.runner.clone()), ..spec }).await
    }
}

/// Returns true when the request is worth repeating, and false when the time to wait is over. This
/// polls, because deployers and on-call may get the Lease but not watch it.
async fn wait_for_release(
    lease: &RunLease,
    wait: WaitPolicy,
    began: Instant,
) -> Result<bool, RequestError> {
    let (asked, mut renewals) = (Instant::now(), 0);
    let mut seen = lease.read().await.map_err(RequestError::Lease)?;
    loop {
        // One renewal may have been in flight when the holder was killed, so only a second one
        // proves that it is alive.
        let is_over = match wait {
            WaitPolicy::Until(limit) => limit.is_some_and(|limit| began.elapsed() >= limit),
            _ => renewals > 1,
        };
        if is_over {
            return Ok(false);
        }
        sleep(POLL_INTERVAL).await;
        let Ok(now) = lease.read().await else {
            if asked.elapsed() > RETRY_INTERVAL {
                return Ok(true);
            }
            continue;
        };
        renewals += u32::from(now.renewed != seen.renewed);
        let may_be_alive = renewals > 0 && wait == WaitPolicy::ForDeadHolder;
        if now.holder.is_empty()
            || now.holder != seen.holder
            || (asked.elapsed() > RETRY_INTERVAL && !may_be_alive)
        {
            return Ok(true);
        }
        seen = now;
    }
}

/// This runs apart from the renewals, so that a failure here cannot end the run.
async fn keep_publishing_tools(
    lease: RunLease,
    run: String,
    mut seen: watch::Receiver<Vec<ToolProcess>>,
) {
    while seen.changed().await.is_ok() {
        let tools = seen.borrow_and_update().clone();
        if lease.publish_tools(&run, tools).await.is_err() {
            seen.mark_changed();
            sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn keep_renewing(
    lease: RunLease,
    runner: Runner,
    mut renewed: Instant,
    lost: CancellationToken,
) {
    loop {
        let renewal = async {
            sleep(runner.lease() / 10).await;
            let sent = Instant::now();
            lease.renew(&runner).await.map(|()| sent)
        };
        match timeout_at(renewed + runner.lease() * 2 / 3, renewal).await {
            Ok(Ok(sent)) => renewed = sent,
            Ok(Err(ApiError::Refused { code: 404 | 422, .. })) | Err(_) => return lost.cancel(),
            // An API server that is restarting may answer with any status, even a 403.
            Ok(Err(_)) => {}
        }
    }
}
