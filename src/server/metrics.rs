//! `/metrics`. A label is a declared stack's name or one of a few fixed words, never an object or a user.
//!
//! All but the counts of answers is read when it is asked for, so a deleted stack leaves no series.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::controller::Conditions;
use super::stack_cache::CachedStack;
use crate::ledger::LedgerView;
use crate::registration::ServerInfo;
use crate::server::webhook::Gate;

type Labels = Vec<(&'static str, String)>;
/// A name, its help, and how to read it from a stack's ledger.
type Reading = (&'static str, &'static str, fn(&LedgerView) -> u64);

const OF_EACH_STACK: [Reading; 5] = [
    ("stack_objects", "Objects that the stack owns", |state| state.owned_count() as u64),
    (
        "stack_unacknowledged_objects",
        "Objects with changes that its state may have missed",
        |state| state.lagging_count() as u64,
    ),
    ("stack_grants", "Break-glass grants that are open", |state| {
        state.summary.grants.iter().filter(|grant| grant.until > Timestamp::now()).count() as u64
    }),
    ("stack_running", "Whether a run or a rollback holds the stack", |state| {
        state.summary.run.is_some().into()
    }),
    ("ledger_seq", "The seq of the stack's latest entry", |state| state.summary.seq.0),
];

pub struct Metrics {
    pub gate: Arc<Gate>,
    pub conditions: Conditions,
}

impl Metrics {
    /// In the text format that Prometheus scrapes.
    pub fn render(&self) -> String {
        let mut registry = Registry::with_prefix("driftgate");
        self.add_replica(&mut registry);
        self.add_stacks(&mut registry);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }

    fn add_replica(&self, registry: &mut Registry) {
        let ServerInfo { version, certificate_expires, written, budget } = self.gate.server_info();
        let labels = vec![("version", version)];
        gauges(registry, "build_info", "The version of this replica", [(labels, 1)]);
        let ends = certificate_expires.as_second().unsigned_abs();
        let is_leader = self.conditions.lock().is_some();
        let mut gauge =
            |name, help, value| registry.register(name, help, ConstGauge::new(saturated(value)));
        gauge("leader", "Whether this replica is the one that watches", is_leader.into());
        gauge("certificate_expiry_timestamp_seconds", "When this replica's certificate ends", ends);
        gauge(
            "ledger_recent_write_bytes",
            "What all ledgers wrote to etcd in ten minutes",
            written,
        );
        gauge("ledger_write_budget_bytes", "What they may write in ten minutes", budget);
        let help = "How long this replica took to answer";
        registry.register("review_duration_seconds", help, self.gate.decisions.durations.clone());
    }

    fn add_stacks(&self, registry: &mut Registry) {
        let stack_cache = self.gate.stack_cache.borrow().clone();
        let labels = |stack: &String| vec![("stack", stack.clone())];
        for (name, help, read) in OF_EACH_STACK {
            let value = |(stack, it): (_, &CachedStack)| (labels(stack), read(&it.ledger.state()));
            gauges(registry, name, help, stack_cache.guarded.iter().map(value));
        }

        let conditions = self.conditions.lock().clone().unwrap_or_default();
        let conditions = conditions.iter().flat_map(|(stack, known)| {
            known.iter().map(|(name, holds)| {
                let condition = vec![("condition", (*name).to_owned())];
                ([labels(stack), condition].concat(), u64::from(*holds))
            })
        });
        let help = "Whether a condition is true. Only the leader says";
        gauges(registry, "stack_condition", help, conditions);

        let reviews = Family::<Labels, Counter>::default();
        for stack in stack_cache.guarded.keys() {
            for ((phase, decision), count) in self.gate.decisions.of(stack) {
                let more = vec![("phase", phase.to_string()), ("decision", decision.to_owned())];
                reviews.get_or_create(&[labels(stack), more].concat()).inc_by(count);
            }
        }
        registry.register("reviews", "Reviews that this replica answered", reviews);
    }
}

fn gauges(
    registry: &mut Registry,
    name: &str,
    help: &str,
    values: impl IntoIterator<Item = (Labels, u64)>,
) {
    let family = Family::<Labels, Gauge>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(saturated(value));
    }
    registry.register(name, help, family);
}

fn saturated(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
