//! Reads a period of one ledger, or of all. A deleted stack's ledger is among them while it is kept.

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::read::QueryError;
use crate::api::Stack;
use crate::k8s::Api;
use crate::ledger::{
    self, ConfigMaps, Head, History, Journal, LedgerError, LedgerView, Report, Storage as _,
    Timeline, Window,
};

pub struct LedgerReader<'a> {
    api: &'a Api,
    namespace: &'a str,
    storage: ConfigMaps,
    /// The head, if a list has brought it along.
    listed: Option<Head>,
}

/// The ledger of `stack`, or else every ledger.
pub async fn ledgers<'a>(
    api: &'a Api,
    namespace: &'a str,
    stack: Option<&str>,
) -> Result<Vec<LedgerReader<'a>>, QueryError> {
    if let Some(stack) = stack {
        return Ok(vec![LedgerReader::new(api, namespace, stack)]);
    }
    let read = |config_map: Box<RawValue>| {
        let (stack, head) = ConfigMaps::parse(config_map.get())?;
        let listed = Head::open(&stack, head).ok();
        Some(LedgerReader { listed, ..LedgerReader::new(api, namespace, &stack) })
    };
    Ok(api.list(&ConfigMaps::heads(namespace), read).await?)
}

impl<'a> LedgerReader<'a> {
    pub fn new(api: &'a Api, namespace: &'a str, stack: &str) -> Self {
        Self {
            api,
            namespace,
            storage: ConfigMaps::new(api.clone(), namespace, stack),
            listed: None,
        }
    }

    pub fn of(api: &'a Api, stack: &'a Stack) -> Self {
        Self::new(api, &stack.ledger_namespace, &stack.name)
    }

    /// What the stack holds now. That is nothing if it has no ledger yet.
    pub async fn view(&self) -> Result<LedgerView, QueryError> {
        match Journal::read(self.storage.clone()).await {
            Ok(journal) => Ok(journal.into_view()),
            Err(LedgerError::Absent) => Ok(LedgerView::default()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Checks every part of the ledger.
    pub async fn verify(&self) -> Result<Report, QueryError> {
        match ledger::verify(&self.storage).await {
            Ok(report) => Ok(report),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Adds what the user needs to a failed read: which ledger it was and, if that ledger does not
    /// exist, which ones do.
    pub async fn explain(&self, error: LedgerError) -> QueryError {
        let (stack, namespace) = (self.stack().to_owned(), self.namespace.to_owned());
        match error.diagnose(&self.storage).await {
            LedgerError::Absent => {
                let others = ConfigMaps::stacks(self.api, &namespace).await.unwrap_or_default();
                QueryError::NoLedger { stack, namespace, others }
            }
            source => QueryError::Ledger { stack, source },
        }
    }

    pub fn stack(&self) -> &str {
        self.storage.stack()
    }

    /// Returns the events, and whether retention has removed any that were before them.
    pub async fn events(&self, since: Option<Timestamp>) -> Result<(Timeline, bool), QueryError> {
        let window = Window { since, segments: None };
        self.read(async |head| {
            Ok((Timeline::read(&self.storage, head, window).await?, head.header.oldest > 1))
        })
        .await
    }

    /// At least the entries since this time.
    pub async fn history(&self, since: Option<Timestamp>) -> Result<History, QueryError> {
        self.read(async |head| {
            let (mut history, window) =
                (History::new(self.stack()), Window { since, segments: None });
            window.read(&self.storage, head, &mut |_, item| history.add(item)).await?;
            Ok(history)
        })
        .await
    }

    async fn read<T>(
        &self,
        read: impl AsyncFn(&Head) -> Result<T, LedgerError>,
    ) -> Result<T, QueryError> {
        let mut listed = self.listed.as_ref();
        loop {
            let result = match listed.take() {
                Some(head) => read(head).await,
                None => async { read(&Head::read(&self.storage).await?).await }.await,
            };
            match result {
                Ok(it) => return Ok(it),
                Err(LedgerError::Moved) => {}
                Err(error) => return Err(self.explain(error).await),
            }
        }
    }
}
