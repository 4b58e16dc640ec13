//! A runner's hold on a stack, from the request that opens it to the one that closes it.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{RequestError, exchange, who_am_i};
use crate::api::{Answer, Deploy, Runner, StackRequestSpec, Verb};
use crate::k8s::{Api, ApiError};
use crate::ledger::{RunLease, ToolProcess};

const LOOK_EVERY: Duration = Duration::from_millis(300);
/// The ledger decides, so it is asked now and then whatever the Lease shows.
const ASK_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Purpose {
    Deploy,
    Rollback(Deploy),
}

/// What to do if another holds the stack.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    None,
    /// Wait for a holder that is not renewing to expire, and for the server's rollback of it.
    ForTheDead,
    /// Wait for any holder: this long, or for ever.
    Until(Option<Duration>),
}

/// Dropping it stops the renewals, and the server then takes the run for dead.
pub struct RunLock {
    api: Api,
    namespace: String,
    /// What all its requests have in common.
    spec: StackRequestSpec,
    deploy: Deploy,
    lost: CancellationToken,
    runner: Runner,
    lease: RunLease,
    tools: watch::Sender<Vec<ToolProcess>>,
    _renewing: AbortOnDropHandle<()>,
    _noting_tools: AbortOnDropHandle<()>,
}

impl RunLock {
    /// `waiting` is told each time that there is something new to wait for.
    pub async fn open(
        api: &Api,
        namespace: &str,
        stack: &str,
        purpose: Purpose,
        runner: Runner,
        patience: Patience,
        mut waiting: impl FnMut(&str),
    ) -> Result<Self, RequestError> {
        let (action, deploy) = match purpose {
            Purpose::Deploy => (Verb::Run, None),
            Purpose::Rollback(deploy) => (Verb::Rollback, Some(deploy.0)),
        };
        let mut spec = StackRequestSpec::new(stack, who_am_i(api).await?, action);
        let (lease, began) = (RunLease::new(api, namespace, stack), Instant::now());
        let mut told = String::new();
        let (answer, runner) = loop {
            // A lock that was taken while this one waited is not its own.
            let runner = Runner { started: jiff::Timestamp::now(), ..runner.clone() };
            spec.runner = Some(runner.clone());
            match exchange(api, namespace, StackRequestSpec { deploy, ..spec.clone() }).await {
                Err(RequestError::Busy(holder)) if patience != Patience::None => {
                    if holder != told {
                        waiting(&holder);
                    }
                    if !outwait(&lease, patience, began).await? {
                        return Err(RequestError::Busy(holder));
                    }
                    told = holder;
                }
                answer => break (answer?, runner),
            }
        };
        let renewed = Instant::now();
        lease.renew(&runner).await.map_err(RequestError::Lease)?;
        let lost = CancellationToken::new();
        let renewing =
            tokio::spawn(keep_renewing(lease.clone(), runner.clone(), renewed, lost.clone()));
        let (tools, seen) = watch::channel(Vec::new());
        let noting_tools = tokio::spawn(keep_noting_tools(lease.clone(), runner.id.clone(), seen));
        Ok(Self {
            api: api.clone(),
            namespace: namespace.to_owned(),
            spec,
            deploy: Deploy(answer.deploy.unwrap_or_default()),
            lost,
            runner,
            lease,
            tools,
            _renewing: AbortOnDropHandle::new(renewing),
            _noting_tools: AbortOnDropHandle::new(noting_tools),
        })
    }

    pub fn deploy(&self) -> Deploy {
        self.deploy
    }

    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// The tool's processes. What is put here goes on the Lease, where it outlasts this process.
    pub fn tools(&self) -> &watch::Sender<Vec<ToolProcess>> {
        &self.tools
    }

    /// Leaves the run to expire, with all that it has seen on its Lease.
    pub async fn abandon(self) -> Result<(), RequestError> {
        let tools = self.tools.borrow().clone();
        if tools.is_empty() {
            return Ok(());
        }
        self.lease.note_tools(&self.runner.id, tools).await.map_err(RequestError::Lease)
    }

    /// Cancelled when the Lease is another's, or with a third of it left if it cannot be renewed.
    pub fn lost(&self) -> CancellationToken {
        self.lost.clone()
    }

    /// Gives the deploy its number: the next, if anything was changed during the check, as by a
    /// repair. `runner` is this one, with what it has learnt of its command.
    pub async fn begin(&mut self, runner: Runner) -> Result<(), RequestError> {
        self.runner = Runner { checking: false, ..runner };
        self.spec.runner = Some(self.runner.clone());
        // The check's commands have ended, and must not pass for the deploy's.
        self.tools.send_if_modified(|tools| !std::mem::take(tools).is_empty());
        let answer = self.ask(StackRequestSpec { action: Verb::Run, ..self.spec.clone() }).await?;
        self.deploy = answer.deploy.map_or(self.deploy, Deploy);
        Ok(())
    }

    /// Records the deploy as failed. From now on, deployers' changes count as its rollback.
    pub async fn roll_back(&mut self) -> Result<(), RequestError> {
        let (action, deploy) = (Verb::Rollback, Some(self.deploy.0));
        self.ask(StackRequestSpec { action, deploy, ..self.spec.clone() }).await.map(drop)
    }

    pub async fn close(self, succeeded: bool) -> Result<(), RequestError> {
        let (action, succeeded) = (Verb::Finish, Some(succeeded));
        self.ask(StackRequestSpec { action, succeeded, ..self.spec.clone() }).await.map(drop)
    }

    /// A run that has lost its Lease is left to expire, so that its lock and its rollback are seen to.
    async fn ask(&self, spec: StackRequestSpec) -> Result<Answer, RequestError> {
        if self.lost.is_cancelled() {
            return Err(RequestError::Lost);
        }
        exchange(&self.api, &self.namespace, spec).await
    }
}

/// Returns true when it is worth asking again, and false when patience has run out.
async fn outwait(
    lease: &RunLease,
    patience: Patience,
    began: Instant,
) -> Result<bool, RequestError> {
    let (asked, mut renewals) = (Instant::now(), 0);
    let mut seen = lease.read().await.map_err(RequestError::Lease)?;
    loop {
        // One renewal may have been on its way when its sender was killed.
        let is_over = match patience {
            Patience::Until(limit) => limit.is_some_and(|limit| began.elapsed() >= limit),
            _ => renewals > 1,
        };
        if is_over {
            return Ok(false);
        }
        sleep(LOOK_EVERY).await;
        let Ok(now) = lease.read().await else {
            if asked.elapsed() > ASK_EVERY {
                return Ok(true);
            }
            continue;
        };
        renewals += u32::from(now.renewed != seen.renewed);
        let may_be_alive = renewals > 0 && patience == Patience::ForTheDead;
        if now.holder.is_empty()
            || now.holder != seen.holder
            || (asked.elapsed() > ASK_EVERY && !may_be_alive)
        {
            return Ok(true);
        }
        seen = now;
    }
}

/// It is apart from the renewals, so that a run does not end for want of it.
async fn keep_noting_tools(
    lease: RunLease,
    run: String,
    mut seen: watch::Receiver<Vec<ToolProcess>>,
) {
    while seen.changed().await.is_ok() {
        let tools = seen.borrow_and_update().clone();
        if lease.note_tools(&run, tools).await.is_err() {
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
            // An API server that is restarting may answer anything, a 403 too.
            Ok(Err(_)) => {}
        }
    }
}
