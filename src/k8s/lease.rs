//! Leader election on a Lease.
//!
//! A Lease only keeps replicas from duplicating work. A paused leader can outlive its term, so what
//! must never happen twice is fenced in the ledger instead.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{Api, ApiError, Collection, Resource};

/// Its holder is the leader.
pub const WATCHER_LEASE: &str = "driftgate-watcher";

/// A spell as leader.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// When the leader before was last heard of.
    pub vacant_since: Option<Timestamp>,
}

pub struct Election {
    api: Api,
    leases: Collection,
    name: String,
    identity: String,
    duration: Duration,
    /// The Lease as last read, and since when it has been so by this machine's clock.
    seen: Option<(Value, Instant)>,
}

impl Election {
    pub fn new(
        api: &Api,
        namespace: &str,
        name: &str,
        identity: String,
        duration: Duration,
    ) -> Self {
        Self {
            api: api.within(duration / 3),
            leases: Resource::LEASE.within(Some(namespace)),
            name: name.to_owned(),
            identity,
            duration,
            seen: None,
        }
    }

    /// Returns once this replica holds the Lease.
    pub async fn win(&mut self) -> Term {
        loop {
            match self.claim().await {
                Ok(Some(term)) => return term,
                Ok(None) => {}
                Err(error) => warn!(%error, "failed to read or take the Lease"),
            }
            sleep(self.duration / 10).await;
        }
    }

    /// Renews the Lease, and returns once it may have been lost.
    pub async fn hold(&mut self) {
        let mut renewed = Instant::now();
        while renewed.elapsed() < self.duration {
            sleep(self.duration / 5).await;
            let started = Instant::now();
            match self.claim().await {
                Ok(Some(_)) => renewed = started,
                Ok(None) => return,
                Err(error) => debug!(%error, "failed to renew the Lease"),
            }
        }
    }

    /// Gives the Lease up, if it is held, so that another replica need not wait it out.
    pub async fn resign(&mut self) -> Result<(), ApiError> {
        let path = self.leases.path_of(&self.name);
        let lease: Option<Value> = self.api.get(&path).await?;
        if let Some(mut lease) = lease.filter(|l| l["spec"]["holderIdentity"] == *self.identity) {
            lease["spec"] = self.spec("");
            self.api.replace::<Value>(&path, &lease).await?;
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<Option<Term>, ApiError> {
        let path = self.leases.path_of(&self.name);
        let stored: Option<Value> = self.api.get(&path).await?;
        let vacant_since =
            stored.as_ref().and_then(|l| l["spec"]["renewTime"].as_str()?.parse().ok());
        let written: Result<Value, _> = match stored {
            None => {
                let lease =
                    json!({"metadata": {"name": self.name}, "spec": self.spec(&self.identity)});
                self.api.create(&self.leases.path(), &lease).await
            }
            Some(lease) if self.is_anothers(&lease) => return Ok(None),
            Some(mut lease) => {
                lease["spec"] = self.spec(&self.identity);
                self.api.replace(&path, &lease).await
            }
        };
        written.map(|_| Some(Term { vacant_since })).or_else(|error| {
            // Whoever won is found out by the next read.
            if error.is_conflict() { Ok(None) } else { Err(error) }
        })
    }

    /// Expiry is judged by how long the Lease has been seen unchanged, so clocks need not agree.
    fn is_anothers(&mut self, lease: &Value) -> bool {
        let spec = &lease["spec"];
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let since = match &self.seen {
            Some((seen, since)) if seen == spec => *since,
            _ => self.seen.insert((spec.clone(), Instant::now())).1,
        };
        let duration =
            spec["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        !holder.is_empty() && holder != self.identity && since.elapsed() < duration
    }

    fn spec(&self, holder: &str) -> Value {
        json!({
            "holderIdentity": holder,
            "leaseDurationSeconds": self.duration.as_secs().max(1),
            "renewTime": format!("{:.6}", Timestamp::now()),
        })
    }
}
