//! Follows one ledger, or all, as they grow, and returns each entry once, when it is settled.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use http::StatusCode;
use itertools::Itertools as _;
use tokio::time::sleep;

use super::ledgers::LedgerReader;
use super::read::QueryError;
use crate::api::Seq;
use crate::k8s::{Api, ApiError};
use crate::ledger::{
    ConfigMaps, Cursor, Damage, Entry, Head, History, Item, LedgerError, Outcome, Storage as _,
};
use crate::object::ResourceVersion;

/// A poll of an idle ledger reads only its head, which is a few KiB.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A poll of all ledgers lists the versions of their heads.
const LIST_INTERVAL: Duration = Duration::from_secs(2);

/// A problem that does not stop the follower.
#[derive(Debug, thiserror::Error)]
pub enum Warning {
    #[error("{0}")]
    Damage(Damage),
    #[error("{0}; trying again")]
    Retrying(ApiError),
    #[error("retention removed entries before they could be read")]
    MissedEntries,
    #[error(transparent)]
    Unreadable(QueryError),
}

pub struct Follower {
    api: Api,
    namespace: String,
    warn: fn(Warning),
    /// If all ledgers are followed: the versions of their heads when they were last read.
    versions: Option<BTreeMap<String, ResourceVersion>>,
    ledgers: BTreeMap<String, LedgerFollower>,
}

impl Follower {
    /// Reads the ledger of `stack`, or else every ledger, from its oldest entry to its current end.
    pub async fn start(
        api: &Api,
        namespace: &str,
        stack: Option<&str>,
        warn: fn(Warning),
    ) -> Result<Self, QueryError> {
        let (versions, ledgers) = (stack.is_none().then(BTreeMap::new), BTreeMap::new());
        let mut this =
            Self { api: api.clone(), namespace: namespace.to_owned(), warn, versions, ledgers };
        let Some(stack) = stack else { return Ok(this.read_changed().await.map(|()| this)?) };
        let mut ledger = LedgerFollower::new(api, namespace, stack, warn);
        if let Err(error) = ledger.catch_up().await {
            return Err(LedgerReader::new(api, namespace, stack).explain(error).await);
        }
        this.ledgers.insert(stack.to_owned(), ledger);
        Ok(this)
    }

    /// Returns the entries that were settled since the last call.
    pub fn take_settled(&mut self) -> impl Iterator<Item = Entry> {
        self.ledgers
            .values_mut()
            .map(LedgerFollower::take_settled)
            .kmerge_by(|a, b| a.time < b.time)
    }

    /// Waits a moment, then reads what was appended. An outage of the API server is only a warning.
    pub async fn poll(&mut self) -> Result<(), QueryError> {
        if self.versions.is_none() {
            sleep(POLL_INTERVAL).await;
            return try_join_all(self.ledgers.values_mut().map(LedgerFollower::poll))
                .await
                .map(drop);
        }
        sleep(LIST_INTERVAL).await;
        match self.read_changed().await {
            Err(error) if !error.is(StatusCode::UNAUTHORIZED) => {
                (self.warn)(Warning::Retrying(error));
            }
            read => read?,
        }
        Ok(())
    }

    /// One ledger that cannot be read does not stop the others.
    async fn read_changed(&mut self) -> Result<(), ApiError> {
        let Self { api, namespace, warn, versions, ledgers } = self;
        let (heads, versions) =
            (ConfigMaps::versions(api, namespace).await?, versions.get_or_insert_default());
        for (stack, version) in heads {
            if versions.get(&stack) != Some(&version) {
                let new = || LedgerFollower::new(api, namespace, &stack, *warn);
                let ledger = ledgers.entry(stack.clone()).or_insert_with(new);
                ledger.poll().await.unwrap_or_else(|error| warn(Warning::Unreadable(error)));
                versions.extend((!ledger.is_failing).then_some((stack, version)));
            }
        }
        Ok(())
    }
}

struct LedgerFollower {
    storage: ConfigMaps,
    warn: fn(Warning),
    /// The id of the head that is being read, and how far it has been read.
    position: Option<(String, Cursor)>,
    /// The entries that have been read and not yet returned.
    history: History,
    /// Every entry up to this seq has either been returned or is still pending in `history`.
    seen_through: Seq,
    is_failing: bool,
}

impl LedgerFollower {
    fn new(api: &Api, namespace: &str, stack: &str, warn: fn(Warning)) -> Self {
        Self {
            storage: ConfigMaps::new(api.clone(), namespace, stack),
            warn,
            position: None,
            history: History::new(stack),
            seen_through: Seq::default(),
            is_failing: false,
        }
    }

    fn take_settled(&mut self) -> impl Iterator<Item = Entry> {
        self.history.damage.drain(..).map(Warning::Damage).for_each(self.warn);
        self.history.forget_earlier_runs();
        let entries = &mut self.history.entries;
        let newest = entries.keys().next_back().copied().unwrap_or_default();
        self.seen_through = self.seen_through.max(newest);
        entries.extract_if(.., |_, entry| entry.outcome != Outcome::Pending).map(|(_, entry)| entry)
    }

    async fn poll(&mut self) -> Result<(), QueryError> {
        match self.catch_up().await {
            Ok(()) => self.is_failing = false,
            // An API server that is restarting may answer with any status, even a 403.
            Err(LedgerError::Api(error))
                if !matches!(error, ApiError::Refused { code: 401, .. }) =>
            {
                if !std::mem::replace(&mut self.is_failing, true) {
                    (self.warn)(Warning::Retrying(error));
                }
            }
            Err(error) => {
                let source = error.diagnose(&self.storage).await;
                return Err(QueryError::Ledger { stack: self.storage.stack().to_owned(), source });
            }
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<(), LedgerError> {
        loop {
            let head = Head::read(&self.storage).await?;
            self.position.take_if(|(id, _)| *id != head.header.id);
            let (_, cursor) = self
                .position
                .get_or_insert_with(|| (head.header.id.clone(), Cursor::at_oldest(&head)));
            let (history, seen_through) = (&mut self.history, self.seen_through);
            let mut add = |item| {
                let is_seen = matches!(&item, Item::Record(record)
                    if record.seq().is_some_and(|seq| seq <= seen_through));
                if !is_seen {
                    history.add(item);
                }
            };
            match cursor.advance(&self.storage, &head, &mut add).await {
                Err(LedgerError::Moved) => self.position = None,
                read => return read,
            }
            if seen_through > Seq::default() {
                (self.warn)(Warning::MissedEntries);
            } else {
                self.history = History::new(self.storage.stack());
            }
        }
    }
}
