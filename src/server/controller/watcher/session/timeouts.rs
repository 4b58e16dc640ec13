//! Settles the intents whose writes never show up, by reading their objects.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::Session;
use crate::api::Seq;
use crate::k8s::Named;
use crate::ledger::{Intent, LedgerError, Record};
use crate::server::controller::watcher::draft::Draft;
use crate::server::controller::watcher::settle::{Live, Overdue, on_timeout};

const READS_PER_TICK: usize = 16;

impl Session<'_> {
    pub(super) async fn settle_overdue(&mut self) -> Result<(), LedgerError> {
        let mut draft = Draft::default();
        self.tracker.abort_late(&self.ledger.state(), &mut draft);
        self.append(draft.groups).await?;

        let wait = self.watcher.settle_after;
        let latest = self.ledger.state().summary.seq;
        if self.reached.back().is_none_or(|(_, seq)| *seq < latest) {
            self.reached.push_back((Instant::now(), latest));
        }
        while self.reached.get(1).is_some_and(|(time, _)| time.elapsed() > wait * 2) {
            self.reached.pop_front();
        }
        let (due, hopeless) = (self.reached_before(wait), self.reached_before(wait * 2));
        let intents: Vec<_> = {
            let state = self.ledger.state();
            state
                .pending()
                .take_while(|i| i.write.seq <= due)
                .take(READS_PER_TICK)
                .cloned()
                .collect()
        };
        let lives = join_all(intents.iter().map(|intent| self.read_live(intent))).await;

        // An event that is still queued may be the very successor that is being waited for.
        let is_caught_up = self.inbox.is_empty();
        let settlements = intents.iter().zip(lives).filter_map(|(intent, live)| {
            let overdue = Overdue {
                was_watched: is_caught_up
                    && self.feeds.has_watched(&intent.write.object, intent.write.seq),
                is_outside_gaps: intent.write.time > self.latest_gap,
                is_hopeless: intent.write.seq <= hopeless,
            };
            on_timeout(intent, live.as_ref().map(Option::as_ref), overdue)
        });
        let groups = settlements.map(|settlement| vec![Record::Settled(settlement)]).collect();
        self.append(groups).await
    }

    /// The latest seq that is at least `age` old.
    fn reached_before(&self, age: Duration) -> Seq {
        let old = self.reached.iter().take_while(|(time, _)| time.elapsed() >= age);
        old.last().map(|(_, seq)| *seq).unwrap_or_default()
    }

    async fn read_live(&self, intent: &Arc<Intent>) -> Option<Option<Live>> {
        let object = &intent.write.object;
        let catalog = self.watcher.discovery.catalog(Duration::from_mins(5)).await.ok()?;
        let collection =
            catalog.resources.get(&object.group_kind())?.within(object.namespace.as_deref());
        let live = self.watcher.api.find(collection, &object.name).await.ok()?;
        Some(live.map(|Named { metadata }| Live {
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp,
        }))
    }
}
