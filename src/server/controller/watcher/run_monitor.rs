//! Keeps the stack's Lease as the ledger says, and ends a run that stops renewing it.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::decision::access;
use super::ledger::FencedLedger;
use crate::api::Stack;
use crate::k8s::Api;
use crate::ledger::{LeaseStatus, LedgerError, Record, RunEvent, RunLease};

/// A runner cannot renew before it has its answer.
const LEEWAY: Duration = Duration::from_secs(5);

/// It polls the Lease: a watch could not tell a silent runner from a silent API server.
pub struct RunMonitor {
    lease: RunLease,
    last_read: Option<Reading>,
}

struct Reading {
    status: LeaseStatus,
    /// By this machine's clock, so that clocks need not agree.
    unchanged_since: Instant,
    time: Instant,
}

impl RunMonitor {
    pub fn new(api: &Api, stack: &Stack) -> Self {
        Self { lease: RunLease::new(api, &stack.ledger_namespace, &stack.name), last_read: None }
    }

    /// Stores records, with the Lease in step. It changes hands before a run is recorded as open,
    /// and so before the runner is answered.
    pub async fn append(
        &mut self,
        stack: &Stack,
        ledger: &FencedLedger,
        records: Vec<Record>,
    ) -> Result<(), LedgerError> {
        let latest = records.iter().rev().find_map(|record| match record {
            Record::Run(run) => Some(run.clone()),
            _ => None,
        });
        let Some(run) = latest else {
            return ledger.append_each(records).await;
        };
        let opens = matches!(run.event, RunEvent::Opened | RunEvent::RollingBack);
        // To assign it again would erase when its holder was last heard of.
        let holder = ledger.state().summary.run.as_ref().and_then(|it| it.runner.clone());
        let is_held_already =
            holder.zip(run.runner.as_ref()).is_some_and(|(holder, it)| holder.id == it.id);
        if opens && !is_held_already {
            self.lease.assign(stack, &run.user, run.runner.as_ref()).await?;
        }
        self.last_read = None;
        ledger.append(&[records]).await?;
        if !opens && let Err(error) = self.lease.vacate().await {
            debug!(stack = stack.name, %error, "failed to vacate the Lease");
        }
        Ok(())
    }

    pub async fn expire_if_silent(
        &mut self,
        stack: &Stack,
        ledger: &FencedLedger,
    ) -> Result<(), LedgerError> {
        let run = ledger.state().summary.run.clone();
        let Some((run, runner)) = run.as_ref().and_then(|run| Some((run, run.runner.as_ref()?)))
        else {
            return Ok(());
        };
        if self.last_read.as_ref().is_some_and(|last| last.time.elapsed() < runner.lease() / 15) {
            return Ok(());
        }
        // While the Lease cannot be read it may not be renewable either, so that time does not count.
        let (earlier, time) = (self.last_read.take(), Instant::now());
        let Ok(status) = self.lease.read().await else { return Ok(()) };
        let earlier = earlier.filter(|earlier| earlier.status == status);
        let unchanged_since = earlier.map_or_else(Instant::now, |earlier| earlier.unchanged_since);
        let leeway = status.renewed.map_or(LEEWAY, |_| Duration::ZERO);
        self.last_read = Some(Reading { status: status.clone(), unchanged_since, time });
        if time.saturating_duration_since(unchanged_since) < runner.lease() + leeway {
            return Ok(());
        }
        warn!(stack = stack.name, deploy = run.deploy.0, user = run.user, "a run has died");
        self.append(stack, ledger, access::expire(stack, run, status, Timestamp::now())).await
    }
}
