//! `driftgate log --follow`

use std::time::Duration;

use tokio::time::sleep;

use super::{Options, text, warn_of};
use crate::api::Seq;
use crate::cli::output::{
    Format, {self},
};
use crate::cli::{Cluster, Error};
use crate::k8s::{Api, ApiError};
use crate::ledger::{
    ConfigMaps, Cursor, Entry, Head, History, Item, LedgerError, Outcome, Storage as _,
};

const FOLLOW_EVERY: Duration = Duration::from_millis(500);

pub async fn follow(cluster: &Cluster, api: &Api, options: &Options) -> Result<(), Error> {
    let storage = ConfigMaps::new(api.clone(), &cluster.ledger_namespace, &options.stack);
    let history = History::new(&options.stack);
    let mut reader = Reader { storage, place: None, history, passed: Seq::default() };
    if let Err(error) = reader.catch_up().await {
        return Err(cluster.explain(api, &options.stack, error).await);
    }
    let (mut scribe, mut is_failing) = (text::Scribe::new(options.verbose), false);
    loop {
        warn_of(&std::mem::take(&mut reader.history.damage));
        for entry in reader.take_settled().filter(|entry| options.filter.admits(entry)) {
            match options.output {
                Format::Text => output::print(&scribe.write(&entry))?,
                Format::Json => output::print_json_line(&entry)?,
            }
        }
        if output::is_closed() {
            return Ok(());
        }
        sleep(FOLLOW_EVERY).await;
        match reader.catch_up().await {
            Ok(()) => is_failing = false,
            // An API server that is restarting may answer anything, a 403 too.
            Err(LedgerError::Api(error))
                if !matches!(error, ApiError::Refused { code: 401, .. }) =>
            {
                if !std::mem::replace(&mut is_failing, true) {
                    output::note(&format!("warning: {error}; trying again"));
                }
            }
            Err(error) => {
                let source = error.diagnose(&reader.storage).await;
                return Err(Error::Ledger { stack: options.stack.clone(), source });
            }
        }
    }
}

struct Reader {
    storage: ConfigMaps,
    /// The id of the head that is being read, and how far.
    place: Option<(String, Cursor)>,
    history: History,
    /// Every entry up to here that is no longer in the history has been printed.
    passed: Seq,
}

impl Reader {
    async fn catch_up(&mut self) -> Result<(), LedgerError> {
        loop {
            let head = Head::read(&self.storage).await?;
            self.place.take_if(|(id, _)| *id != head.header.id);
            let (_, cursor) = self
                .place
                .get_or_insert_with(|| (head.header.id.clone(), Cursor::at_oldest(&head)));
            let (history, passed) = (&mut self.history, self.passed);
            let mut add = |item| {
                let is_printed = matches!(&item, Item::Record(record)
                    if record.seq().is_some_and(|seq| seq <= passed));
                if !is_printed {
                    history.add(item);
                }
            };
            match cursor.advance(&self.storage, &head, &mut add).await {
                Err(LedgerError::Moved) => self.place = None,
                read => return read,
            }
            if passed > Seq::default() {
                output::note("warning: retention removed entries before they could be read");
            } else {
                self.history = History::new(self.storage.stack());
            }
        }
    }

    fn take_settled(&mut self) -> impl Iterator<Item = Entry> {
        let entries = &mut self.history.entries;
        self.passed = self.passed.max(entries.keys().next_back().copied().unwrap_or_default());
        entries.extract_if(.., |_, entry| entry.outcome != Outcome::Pending).map(|(_, entry)| entry)
    }
}
