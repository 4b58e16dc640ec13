//! A replica's open ledgers, and the handle by which the rest of the server uses one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tracing::{Instrument as _, debug, info_span, warn};

use super::budget::Pressure;
use super::part::Part;
use super::retention::{compact, sweep};
use super::writer::{BATCH_WAIT, Command, Health, MAX_RECORDS, MAX_WAITING, Reply, Writer};
use super::{
    ConfigMaps, Edit, Fence, Intent, Keep, LedgerError, LedgerView, QuotaHeadroom, Record,
    RunState, Storage as _, Submission, WriteBudget,
};
use crate::k8s::{Api, Event, follow};

/// A larger group is split. Only settlements come in such numbers, after a busy object went
/// unwatched. They are small, and their order keeps the ledger consistent wherever the group is
/// split.
const MAX_GROUP: usize = 1000;
/// The timeout of each request to the API server. A webhook call has time for two requests.
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
/// Each request in flight takes a connection, which then stays in the pool with its buffers.
const REQUESTS_AT_ONCE: usize = 64;
/// A thousand reads at once would each take a connection, and miss their deadline.
const OPENED_AT_ONCE: usize = 16;
/// The pause between two ledgers that are told to read their heads again, for the same reason.
const REREAD_PAUSE: Duration = Duration::from_millis(2);

/// A handle on one open ledger.
#[derive(Clone)]
pub struct Ledger {
    storage: Arc<ConfigMaps>,
    budget: Arc<WriteBudget>,
    view: Arc<RwLock<LedgerView>>,
    commands: mpsc::Sender<Command>,
    /// The newest head that the watch has delivered. `None` makes the writer read the head itself.
    heads: watch::Sender<Option<Part>>,
    health: watch::Receiver<Health>,
}

impl Ledger {
    pub fn state(&self) -> RwLockReadGuard<'_, LedgerView> {
        // A caller may hold the views of several ledgers at once, so waiting behind a writer could
        // deadlock.
        self.view.read_recursive()
    }

    /// The receiver is notified whenever the view changes.
    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.clone()
    }

    /// Returns once the ledger has been read, or has failed to be.
    pub async fn opened(&self) {
        until_opened(self.health()).await;
    }

    /// Returns once the intent is stored. It fails as `Fenced` if `run` is out of date.
    pub async fn record_intent(&self, intent: Intent, run: RunState) -> Result<(), LedgerError> {
        let records = vec![Record::Intent(Box::new(intent))];
        let submission = Submission { records, assumes: Some(run), ..<_>::default() };
        self.submit(submission, Duration::ZERO).await.map(drop)
    }

    /// Appends records that any replica may write, since they decide nothing.
    pub async fn record_audit(&self, records: Vec<Record>) {
        if let Err(error) = self.submit(Submission { records, ..<_>::default() }, BATCH_WAIT).await
        {
            warn!(stack = self.storage.stack(), %error, "failed to write an audit record");
        }
    }

    /// Whether the write budget and the quota leave room for records that can wait.
    pub fn has_room_to_spare(&self) -> bool {
        self.health.borrow().room == QuotaHeadroom::Enough
            && self.budget.pressure(self.storage.stack(), std::time::Instant::now())
                == Pressure::None
    }

    /// Charges the write budget for bytes that this replica is about to store outside the ledger.
    pub fn spend(&self, bytes: u64) -> Result<(), LedgerError> {
        let (stack, now) = (self.storage.stack(), std::time::Instant::now());
        if self.budget.pressure(stack, now) == Pressure::Stop {
            return Err(LedgerError::OverBudget);
        }
        self.budget.charge(stack, bytes, now);
        Ok(())
    }

    /// Makes the caller the ledger's only watcher.
    pub async fn take_over(&self) -> Result<Fence, LedgerError> {
        self.submit(Submission { edit: Some(Edit::TakeOver), ..<_>::default() }, Duration::ZERO)
            .await
    }

    /// Appends a watcher's records. Each group is stored whole or not at all.
    pub async fn append(&self, fence: &Fence, groups: &[Vec<Record>]) -> Result<(), LedgerError> {
        let groups: Vec<_> = groups.iter().flat_map(|group| group.chunks(MAX_GROUP)).collect();
        let mut groups = groups.into_iter().peekable();
        while let Some(first) = groups.next() {
            let mut records = first.to_vec();
            while let Some(group) = groups.next_if(|g| records.len() + g.len() <= MAX_RECORDS) {
                records.extend_from_slice(group);
            }
            // A client waits for a run's record, and for an acknowledgement.
            let is_awaited =
                records.iter().any(|it| matches!(it, Record::Run(_) | Record::Acknowledged(_)));
            let wait =
                if groups.peek().is_none() && !is_awaited { BATCH_WAIT } else { Duration::ZERO };
            self.submit(
                Submission { records, fence: Some(fence.clone()), edit: None, assumes: None },
                wait,
            )
            .await?;
        }
        Ok(())
    }

    /// Catches up with all that any replica stored before this call.
    pub async fn sync(&self) -> Result<(), LedgerError> {
        self.ask(Command::Sync).await
    }

    /// Folds all that is not to be kept into a checkpoint, and deletes what that frees.
    pub async fn retain(&self, fence: &Fence, keep: Keep) -> Result<(), LedgerError> {
        let snapshot = self.ask(Command::Snapshot).await?;
        if let Some(edit) = compact(&*self.storage, snapshot, keep).await? {
            let submission =
                Submission { edit: Some(edit), fence: Some(fence.clone()), ..<_>::default() };
            self.submit(submission, BATCH_WAIT).await?;
            sweep(&*self.storage).await?;
        }
        Ok(())
    }

    async fn submit(&self, submission: Submission, wait: Duration) -> Result<Fence, LedgerError> {
        self.ask(|reply| Command::Append { submission: submission.into(), wait, reply }).await
    }

    async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, LedgerError> {
        let (reply, answer) = oneshot::channel();
        self.commands.send(command(reply)).await.map_err(|_| LedgerError::Absent)?;
        answer.await.map_err(|_| LedgerError::Absent)?
    }
}

async fn until_opened(mut health: watch::Receiver<Health>) {
    let _ = health.wait_for(|health| health.header.is_some() || health.error.is_some()).await;
}

/// All the ledgers that a replica has open, kept current by one watch on their heads.
pub struct Ledgers {
    api: Api,
    namespace: String,
    budget: Arc<WriteBudget>,
    open: Mutex<HashMap<String, Ledger>>,
    changes: watch::Sender<()>,
    opening: Arc<Semaphore>,
}

impl Ledgers {
    pub fn new(api: &Api, namespace: &str, budget: Arc<WriteBudget>) -> Self {
        let (api, namespace) = (api.limited_to(REQUESTS_AT_ONCE), namespace.to_owned());
        let (changes, opening) = (watch::Sender::new(()), Arc::new(Semaphore::new(OPENED_AT_ONCE)));
        Self { api, namespace, budget, open: Mutex::default(), changes, opening }
    }

    /// The receiver is notified whenever any ledger changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Opens the stack's ledger in the background, creating it if there is none.
    pub fn open(&self, stack: &str) -> Ledger {
        let start = || {
            let storage =
                ConfigMaps::new(self.api.within(REQUEST_DEADLINE), &self.namespace, stack);
            let view = Arc::<RwLock<LedgerView>>::default();
            let (commands, inbox) = mpsc::channel(MAX_WAITING);
            let (heads, seen) = watch::channel(None);
            let (report, health) = watch::channel(Health::default());
            let writer = Writer::new(
                storage.clone(),
                view.clone(),
                self.budget.clone(),
                report,
                self.changes.clone(),
            );
            let (turns, opening) = (self.opening.clone(), health.clone());
            let writing = Box::pin(writer.run(inbox, heads.clone(), seen));
            let run = async move {
                let turn = turns.acquire().await;
                tokio::join!(writing, async move {
                    until_opened(opening).await;
                    drop(turn);
                });
            };
            tokio::spawn(run.instrument(info_span!("ledger", stack)));
            Ledger {
                storage: storage.into(),
                budget: self.budget.clone(),
                view,
                commands,
                heads,
                health,
            }
        };
        self.open.lock().entry(stack.to_owned()).or_insert_with(start).clone()
    }

    pub fn close(&self, stack: &str) {
        self.open.lock().remove(stack);
    }

    /// Watches the heads, and passes each to its ledger. It never returns.
    pub async fn follow(&self) {
        let (events, mut inbox) = mpsc::channel(16);
        let feed = follow(self.api.clone(), ConfigMaps::heads(&self.namespace), (), events);
        let deliver = async {
            while let Some(((), event)) = inbox.recv().await {
                match event {
                    Event::Added(raw) | Event::Modified(raw) => self.deliver(raw.get(), true),
                    Event::Deleted(raw) => self.deliver(raw.get(), false),
                    Event::Listed(_) => {
                        let open: Vec<_> = self.open.lock().values().cloned().collect();
                        for ledger in open {
                            ledger.heads.send_replace(None);
                            tokio::time::sleep(REREAD_PAUSE).await;
                        }
                    }
                    Event::Failed(error) => debug!(%error, "failed to watch the ledgers' heads"),
                    Event::Listing | Event::Item(_) | Event::Resumed => {}
                }
            }
        };
        tokio::join!(feed, deliver);
    }

    fn deliver(&self, config_map: &str, exists: bool) {
        let Some((stack, head)) = ConfigMaps::parse(config_map) else { return };
        if let Some(ledger) = self.open.lock().get(&stack) {
            ledger.heads.send_replace(exists.then_some(head));
        }
    }
}
