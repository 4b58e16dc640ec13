//! Keeps a watch on each kind that holds owned objects, as kinds come, go and fail.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::Session;
use super::events::Batch;
use crate::k8s::ApiError;
use crate::ledger::{Gap, GapCause, LedgerError};
use crate::object::{GroupKind, ResourceVersion};
use crate::registration::bypasses_webhooks;
use crate::server::controller::watcher::scan::{Scan, scan};
use crate::server::controller::watcher::tracker::vanished;

/// How often to look for the tool's objects among the kinds that have no watch.
const SCAN_EVERY: Duration = Duration::from_mins(5);
/// How soon to look again at what could not be read.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A watch that has failed for less than this is not worth reporting.
const BLIP: Duration = Duration::from_secs(2);

impl Session<'_> {
    pub(super) async fn watch_kinds(&mut self) -> Result<(), LedgerError> {
        // A 404 means that the kind has gone, or is now served in another version.
        let is_lost = |feed: &&crate::server::controller::watcher::feeds::Feed| {
            feed.failure.as_ref().is_some_and(|(e, _)| e.is_not_found())
        };
        let lost: Vec<_> =
            self.feeds.iter().filter(is_lost).map(|f| f.collection.resource.group_kind()).collect();
        self.feeds.stop(|kind| lost.contains(kind));

        let mut wanted = self.ledger.state().kinds();
        for kind in lost.iter().filter(|kind| wanted.contains(kind)) {
            let reason = format!("{kind} was no longer served as it had been");
            self.append(vec![vec![Gap::record(Timestamp::now(), None, GapCause::Relist, reason)]])
                .await?;
            self.unserved.0.insert(kind.clone());
        }
        wanted.extend(self.scanned.iter_mut().flat_map(|scan| std::mem::take(&mut scan.found)));
        let watched = self.feeds.kinds();
        wanted.retain(|kind| !watched.contains(kind));

        let (unserved, retry_at) = &mut self.unserved;
        unserved.retain(|kind| wanted.contains(kind));
        if *retry_at > Instant::now() {
            wanted.retain(|kind| !unserved.contains(kind));
        }
        for kind in wanted {
            self.watch_kind(kind).await?;
        }
        Ok(())
    }

    async fn watch_kind(&mut self, kind: GroupKind) -> Result<(), LedgerError> {
        let discovery = self.watcher.discovery.clone();
        let was_unserved = self.unserved.0.remove(&kind);
        let mut catalog =
            discovery.catalog(if was_unserved { Duration::ZERO } else { SCAN_EVERY }).await?;
        if !catalog.resources.contains_key(&kind) {
            catalog = discovery.catalog(Duration::ZERO).await?;
        }
        if let Some(resource) = catalog.resources.get(&kind) {
            self.feeds.start(&self.stack, resource);
            self.unserved.1 = Instant::now() + BLIP / 4;
            return Ok(());
        }

        // A kind that cannot be listed says nothing of its objects, unless its definition is gone.
        let lacking = vanished(&self.ledger.state(), ResourceVersion(u64::MAX), |o| {
            o.is(&kind.group, &kind.kind)
        });
        if !lacking.is_empty() && discovery.has_vanished(&catalog, &kind).await.unwrap_or(false) {
            let mut batch = Batch::default();
            self.sync(&mut batch).await?;
            for uid in lacking {
                self.decide(&mut batch, None, |tracker, scene, draft| {
                    let last_seen = scene.state.known(&uid).map(|known| known.tracking.version);
                    tracker.miss(scene, draft, &uid, last_seen.unwrap_or_default(), false);
                });
            }
            self.append(batch.draft.groups).await?;
        }
        // Discovery lags a moment behind a new CRD, so the first retry comes soon.
        self.unserved.1 = Instant::now() + if was_unserved { BLIP } else { BLIP / 8 };
        self.unserved.0.insert(kind);
        Ok(())
    }

    pub(super) fn start_scan(&mut self) {
        if self.scanning.is_empty() && self.next_scan <= Instant::now() {
            self.next_scan = Instant::now() + SCAN_EVERY;
            if self.scanned.is_some() {
                let wanted = self.ledger.state().kinds();
                self.feeds.stop(|kind| !wanted.contains(kind) && !bypasses_webhooks(kind));
            }
            let (api, discovery) = (self.watcher.api.clone(), self.watcher.discovery.clone());
            self.scanning.spawn(scan(api, discovery, self.stack.clone(), self.feeds.kinds()));
        }
    }

    pub(super) fn scanned(&mut self, scan: Result<Scan, ApiError>) {
        let again = match scan {
            Ok(scan) if scan.unreadable.is_empty() => return self.scanned = Some(scan),
            // A whole scan is some fifty lists, and a broken API group can stay so for weeks.
            Ok(scan) => {
                self.scanned = Some(scan);
                RETRY_AFTER * 6
            }
            Err(error) => {
                warn!(stack = self.stack.name, %error, "failed to find out which kinds are served");
                RETRY_AFTER
            }
        };
        self.next_scan = self.next_scan.min(Instant::now() + again);
    }

    pub(super) fn unreadable(&self) -> BTreeMap<String, String> {
        let mut unreadable =
            self.scanned.as_ref().map(|scan| scan.unreadable.clone()).unwrap_or_default();
        for feed in self.feeds.iter() {
            let kind = feed.collection.resource.group_kind().to_string();
            match &feed.failure {
                Some((error, since))
                    if feed.listed_at.is_none() || *since + BLIP < Timestamp::now() =>
                {
                    unreadable.insert(kind, error.to_string());
                }
                _ => drop(unreadable.remove(&kind)),
            }
        }
        let unserved = self.unserved.0.iter();
        unreadable.extend(
            unserved.map(|kind| (kind.to_string(), "the cluster does not serve it".to_owned())),
        );
        unreadable
    }
}
