//! Settles the intents whose writes never show up, by reading their objects.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::context::WatcherContext;
use super::decision::{LiveObject, Overdue, StagedRecords, on_timeout};
use super::observer::Observer;
use super::watches::Watches;
use crate::api::Seq;
use crate::k8s::Named;
use crate::ledger::{LedgerError, Record};
use crate::object::ObjectRef;

const READS_PER_TICK: usize = 16;

#[derive(Default)]
pub struct Timeouts {
    /// When the ledger was first seen to have reached each seq. Intents are timed by this clock,
    /// not by that of the replica that wrote them.
    reached: VecDeque<(Instant, Seq)>,
}

impl Timeouts {
    pub async fn settle_overdue(
        &mut self,
        Observer { context, ledger, tracker, latest_gap, .. }: &Observer,
        watches: &Watches,
    ) -> Result<(), LedgerError> {
        let mut staged = StagedRecords::default();
        tracker.abort_late(&ledger.state(), &mut staged);
        ledger.append(&staged.groups).await?;

        let (wait, latest) = (context.settle_after, ledger.state().summary.seq);
        if self.reached.back().is_none_or(|(_, seq)| *seq < latest) {
            self.reached.push_back((Instant::now(), latest));
        }
        while self.reached.get(1).is_some_and(|(time, _)| time.elapsed() > wait * 2) {
            self.reached.pop_front();
        }
        let (due, past_deadline) = (self.reached_before(wait), self.reached_before(wait * 2));
        let intents: Vec<_> = {
            let state = ledger.state();
            let due = state.pending().take_while(|intent| intent.write.seq <= due);
            due.take(READS_PER_TICK).cloned().collect()
        };
        let objects = join_all(intents.iter().map(|it| read_live(context, &it.write.object))).await;

        // An event that is still queued may be the very successor that is being waited for.
        let is_caught_up = !watches.has_queued_events();
        let settlements = intents.iter().zip(objects).filter_map(|(intent, live)| {
            let write = &intent.write;
            let overdue = Overdue {
                was_watched: is_caught_up && watches.has_watched(&write.object, write.seq),
                is_outside_gaps: write.time > *latest_gap,
                is_past_deadline: write.seq <= past_deadline,
            };
            on_timeout(intent, live.as_ref().map(Option::as_ref), overdue)
        });
        let records = settlements.map(Record::Settled).collect();
        ledger.append_each(records).await
    }

    /// The latest seq that is at least `age` old.
    fn reached_before(&self, age: Duration) -> Seq {
        let old = self.reached.iter().take_while(|(time, _)| time.elapsed() >= age);
        old.last().map(|(_, seq)| *seq).unwrap_or_default()
    }
}

/// What holds the object's name now, if anything. `None` if that could not be read.
async fn read_live(context: &WatcherContext, object: &ObjectRef) -> Option<Option<LiveObject>> {
    let catalog = context.discovery.catalog(Duration::from_mins(5)).await.ok()?;
    let collection =
        catalog.resources.get(&object.group_kind())?.within(object.namespace.as_deref());
    let live = context.api.find(collection, &object.name).await.ok()?;
    Some(live.map(|Named { metadata }| LiveObject {
        uid: metadata.uid,
        version: metadata.resource_version,
        created: metadata.creation_timestamp,
    }))
}
