//! Tells of refusals, off the request path: as Events, and in the ledger.

mod events;
mod tally;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

pub use self::events::{Refused, publish_events};
pub use self::tally::Tally;
use crate::ledger::Record;
use crate::server::stack_cache::StackUpdates;

/// A replica writes one ledger in this time, however many stacks refuse.
const WRITE_INTERVAL: Duration = Duration::from_millis(500);
/// See `Summary::refusals_ahead`. Past this, a stack's refusals are only counted.
const MAX_AHEAD: u64 = 2000;

/// Writes what `tally` has counted to the ledgers, for ever.
pub async fn record_refusals(tally: Arc<Mutex<Tally>>, stack_cache: StackUpdates) {
    loop {
        sleep(WRITE_INTERVAL).await;
        let Some(name) = tally.lock().next_due(Instant::now()) else { continue };
        let Some(ledger) = stack_cache.borrow().guarded.get(&name).map(|it| it.ledger.clone())
        else {
            tally.lock().forget(&name);
            continue;
        };
        if !ledger.has_room_to_spare() {
            continue;
        }
        let is_ahead = ledger.state().summary.refusals_ahead >= MAX_AHEAD;
        let due = tally.lock().take_due(&name, is_ahead, Instant::now());
        let records: Vec<_> = due.into_iter().map(|it| Record::Refused(it.into())).collect();
        if !records.is_empty() {
            ledger.record_audit(records).await;
        }
    }
}
