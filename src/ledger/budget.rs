//! The budget on bytes written, which keeps a runaway writer from filling etcd.
//!
//! etcd holds every revision whole until it is compacted, so what counts is bytes written, not
//! bytes stored. Each head counts its own, so every replica sees the total with no coordination.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_mins(10);
const BUCKET: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// The budget is exceeded. Writes are batched for longer, so that the head is rewritten less
    /// often.
    Slow,
    /// The budget is exceeded by more than a quarter. New intents are refused.
    Stop,
}

pub struct WriteBudget {
    bytes: u64,
    spent: Mutex<HashMap<String, VecDeque<(Instant, u64)>>>,
}

impl WriteBudget {
    /// Allows all ledgers together to write `bytes` in any ten minutes.
    pub fn new(bytes: u64) -> Self {
        Self { bytes, spent: Mutex::default() }
    }

    /// Returns the bytes written within the window, and the limit.
    pub fn spending(&self, now: Instant) -> (u64, u64) {
        let spent = self.spent.lock();
        let recent =
            spent.values().flatten().filter(|(opened, _)| now.duration_since(*opened) < WINDOW);
        (recent.fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes)), self.bytes)
    }

    pub(super) fn charge(&self, stack: &str, bytes: u64, now: Instant) {
        let mut spent = self.spent.lock();
        let buckets = spent.entry(stack.to_owned()).or_default();
        match buckets.back_mut().filter(|(opened, _)| now.duration_since(*opened) < BUCKET) {
            Some((_, total)) => *total = total.saturating_add(bytes),
            None => buckets.push_back((now, bytes)),
        }
    }

    /// Only stacks that use at least their equal share are throttled, so a quiet stack is
    /// unaffected.
    pub(super) fn pressure(&self, stack: &str, now: Instant) -> Pressure {
        let mut spent = self.spent.lock();
        spent.retain(|_, buckets| {
            buckets.retain(|(opened, _)| now.duration_since(*opened) < WINDOW);
            !buckets.is_empty()
        });
        let sum =
            |buckets: &VecDeque<(Instant, u64)>| buckets.iter().map(|b| u128::from(b.1)).sum();
        let total: u128 = spent.values().map(sum).sum();
        let own = spent.get(stack).map_or(0, sum);
        let budget = u128::from(self.bytes);
        if total <= budget || own * (spent.len() as u128) < budget {
            Pressure::None
        } else if total <= budget + budget / 4 {
            Pressure::Slow
        } else {
            Pressure::Stop
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runaway_stack_is_slowed_then_stopped_and_recovers_while_a_quiet_one_goes_on() {
        let (budget, start) = (WriteBudget::new(1000), Instant::now());
        budget.charge("quiet", 10, start);
        budget.charge("loud", 990, start);
        assert_eq!(budget.pressure("loud", start), Pressure::None);
        budget.charge("loud", 100, start);
        assert_eq!(budget.pressure("loud", start), Pressure::Slow);
        budget.charge("loud", 200, start + BUCKET);
        assert_eq!(budget.pressure("loud", start + BUCKET), Pressure::Stop);
        assert_eq!(budget.pressure("quiet", start + BUCKET), Pressure::None);
        assert_eq!(budget.pressure("loud", start + WINDOW), Pressure::None);
    }
}
