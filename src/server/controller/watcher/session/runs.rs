//! Keeps the stack's Lease as the ledger says, and ends a run that stops renewing it.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::Session;
use crate::ledger::{LeaseStatus, LedgerError, Record, RunEvent, RunLease};
use crate::server::controller::watcher::access;

/// A runner cannot renew before it has its answer.
const LEEWAY: Duration = Duration::from_secs(5);

/// The Lease as it was last read.
pub(super) struct Silence {
    holding: LeaseStatus,
    /// Since when it has been so, by this machine's clock, so that clocks need not agree.
    since: Instant,
    read: Instant,
}

impl Session<'_> {
    /// Stores records, with the Lease in step. It changes hands before a run is recorded as open,
    /// and so before the runner is answered.
    pub(super) async fn append_with_lease(
        &mut self,
        records: Vec<Record>,
    ) -> Result<(), LedgerError> {
        let latest = records.iter().rev().find_map(|record| match record {
            Record::Run(run) => Some(run.clone()),
            _ => None,
        });
        let Some(run) = latest else {
            return self.append(records.into_iter().map(|record| vec![record]).collect()).await;
        };
        let opens = matches!(run.event, RunEvent::Opened | RunEvent::RollingBack);
        // To assign it again would erase when its holder was last heard of.
        let holder = self.ledger.state().summary.run.as_ref().and_then(|it| it.runner.clone());
        let is_its = holder.zip(run.runner.as_ref()).is_some_and(|(holder, it)| holder.id == it.id);
        if opens && !is_its {
            self.lease().assign(&self.stack, &run.user, run.runner.as_ref()).await?;
        }
        self.silence = None;
        self.append(vec![records]).await?;
        if !opens && let Err(error) = self.lease().vacate().await {
            debug!(stack = self.stack.name, %error, "failed to vacate the Lease");
        }
        Ok(())
    }

    pub(super) async fn expire_silent_run(&mut self) -> Result<(), LedgerError> {
        let run = self.ledger.state().summary.run.clone();
        let Some((run, runner)) = run.as_ref().and_then(|run| Some((run, run.runner.as_ref()?)))
        else {
            return Ok(());
        };
        if self.silence.as_ref().is_some_and(|silence| silence.read.elapsed() < runner.lease() / 15)
        {
            return Ok(());
        }
        // While the Lease cannot be read it may not be renewable either, so that time does not count.
        let (earlier, read) = (self.silence.take(), Instant::now());
        let Ok(holding) = self.lease().read().await else { return Ok(()) };
        let earlier = earlier.filter(|earlier| earlier.holding == holding);
        let since = earlier.map_or_else(Instant::now, |earlier| earlier.since);
        let leeway = holding.renewed.map_or(LEEWAY, |_| Duration::ZERO);
        self.silence = Some(Silence { holding: holding.clone(), since, read });
        if read.saturating_duration_since(since) < runner.lease() + leeway {
            return Ok(());
        }
        warn!(stack = self.stack.name, deploy = run.deploy.0, user = run.user, "a run has died");
        self.append_with_lease(access::expire(&self.stack, run, holding, Timestamp::now())).await
    }

    fn lease(&self) -> RunLease {
        RunLease::new(&self.watcher.api, &self.stack.ledger_namespace, &self.stack.name)
    }
}
