//! Counts the gate's answers, for the metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::registration::Phase;
use crate::server::stack_cache::StackCache;

pub type Counts = BTreeMap<(Phase, &'static str), u64>;

pub struct DecisionCounts {
    /// By stack, then by phase and decision.
    counts: Mutex<BTreeMap<String, Counts>>,
    pub durations: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Default for DecisionCounts {
    fn default() -> Self {
        let histogram = || Histogram::new(exponential_buckets(0.0005, 2.0, 15));
        Self { counts: Mutex::default(), durations: Family::new_with_constructor(histogram) }
    }
}

impl DecisionCounts {
    /// Only declared stacks are counted, so no caller can add a label.
    pub(super) fn count(
        &self,
        stack_cache: &StackCache,
        stack: &str,
        phase: Phase,
        decision: &'static str,
        took: Duration,
    ) {
        self.durations.get_or_create(&[("phase", phase.name())]).observe(took.as_secs_f64());
        let mut counts = self.counts.lock();
        if !counts.contains_key(stack) && stack_cache.has(stack) {
            counts.retain(|name, _| stack_cache.has(name));
            counts.insert(stack.to_owned(), Counts::new());
        }
        if let Some(counts) = counts.get_mut(stack) {
            *counts.entry((phase, decision)).or_default() += 1;
        }
    }

    pub fn of(&self, stack: &str) -> Counts {
        self.counts.lock().get(stack).cloned().unwrap_or_default()
    }
}
