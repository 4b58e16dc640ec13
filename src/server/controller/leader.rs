//! What one replica at a time does: the registration, the watchers, the requests, rescues and
//! the status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::registration::{Enforcement, Registration, WebhookReconciler, keep_probing};
use super::requests::{RequestController, RequestQueues};
use super::retire::keep_retiring;
use super::rollback::Rescuer;
use super::status::{Conditions, StatusWriter};
use super::watcher::{Report, Watcher};
use crate::k8s::{Election, Term, WATCHER_LEASE};
use crate::ledger::Ledgers;
use crate::server::Config;
use crate::server::certificate::Credentials;
use crate::server::registered::Registered;
use crate::server::webhook::Gate;

const STATUS_EVERY: Duration = Duration::from_millis(100);

pub struct Leader {
    config: Config,
    watcher: Watcher,
    ledgers: Arc<Ledgers>,
    credentials: watch::Receiver<Arc<Credentials>>,
    registered: Registered,
    conditions: Conditions,
}

impl Leader {
    pub fn new(gate: &Gate, ledgers: Arc<Ledgers>, conditions: Conditions, config: Config) -> Self {
        let watcher = Watcher {
            api: gate.api.clone(),
            discovery: gate.discovery.clone(),
            stack_cache: gate.stack_cache.clone(),
            key: gate.key.clone(),
            losses: broadcast::Sender::new(1024),
            queues: RequestQueues::default(),
            settle_after: config.settle_after,
        };
        Self {
            config,
            watcher,
            ledgers,
            credentials: gate.credentials.clone(),
            registered: gate.registered.clone(),
            conditions,
        }
    }

    /// Leads whenever it holds the Lease, until `resigning`.
    pub async fn run(self, resigning: CancellationToken) {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "driftgate".to_owned());
        let identity = format!("{host}_{:08x}", fastrand::u32(..));
        let Config { namespace, lease_duration, .. } = &self.config;
        let mut election = Election::new(
            &self.watcher.api,
            namespace,
            WATCHER_LEASE,
            identity.clone(),
            *lease_duration,
        );
        while let Some(term) = resigning.run_until_cancelled(election.win()).await {
            info!(identity, "leading");
            let leave = async {
                resigning.cancelled().await;
                drop(timeout(Duration::from_secs(2), self.until_settled()).await);
            };
            tokio::select! {
                () = election.hold() => warn!(identity, "lost the Lease"),
                () = self.lead(term) => {}
                () = leave => break,
            }
        }
        if let Err(error) = election.resign().await {
            warn!(%error, "failed to give up the Lease; another replica will wait it out");
        }
    }

    /// An unbroken watch settles an intent more surely than the next leader's list can.
    async fn until_settled(&self) {
        let stack_cache = self.watcher.stack_cache.borrow().clone();
        for guarded in stack_cache.guarded.values() {
            let recorded = guarded.ledger.state().summary.seq;
            while guarded.ledger.state().settled_through() < recorded {
                sleep(Duration::from_millis(20)).await;
            }
        }
    }

    async fn lead(&self, term: Term) {
        let Watcher { api, discovery, stack_cache, losses, .. } = &self.watcher;
        let (published, registrations) = watch::channel(Registration::default());
        let (enforced, enforcements) = watch::channel(Enforcement::default());
        let reconciler = WebhookReconciler {
            api: api.clone(),
            endpoint: self.config.endpoint.clone(),
            system: self.config.system.clone(),
            credentials: self.credentials.clone(),
            stack_cache: stack_cache.clone(),
            ledger_changes: self.ledgers.changes(),
            registered: self.registered.clone(),
            published,
            losses: losses.clone(),
        };
        let namespace = &self.config.namespace;
        let controller = RequestController {
            api: api.clone(),
            namespace: namespace.clone(),
            stack_cache: stack_cache.clone(),
            enforcement: enforcements.clone(),
            queues: self.watcher.queues.clone(),
        };
        let rescuer = Rescuer {
            api: api.clone(),
            stack_cache: stack_cache.clone(),
            queues: self.watcher.queues.clone(),
        };
        let status = StatusWriter::new(
            api.clone(),
            self.conditions.clone(),
            registrations.clone(),
            enforcements,
        );
        tokio::join!(
            reconciler.run(),
            controller.run(),
            rescuer.run(),
            rescuer.keep_sweeping(namespace),
            keep_probing(api.clone(), namespace, registrations, enforced),
            keep_retiring(
                api,
                discovery,
                namespace,
                stack_cache.clone(),
                self.config.keep_deleted_ledgers
            ),
            self.oversee(term, status),
        );
    }

    /// Keeps one watcher running for each stack, and each stack's status current.
    async fn oversee(&self, term: Term, mut status: StatusWriter) {
        let mut watchers = BTreeMap::<_, (AbortOnDropHandle<()>, watch::Receiver<Report>)>::new();
        let mut term = Some(term);
        loop {
            let stack_cache = self.watcher.stack_cache.borrow().clone();
            watchers.retain(|(name, uid), (task, _)| {
                !task.is_finished()
                    && stack_cache
                        .guarded
                        .get(name)
                        .is_some_and(|guarded| guarded.stack.uid == *uid)
            });
            for (name, guarded) in &stack_cache.guarded {
                let (_, report) = watchers
                    .entry((name.clone(), guarded.stack.uid.clone()))
                    .or_insert_with(|| {
                        let (reporter, report) = watch::channel(Report::default());
                        let task =
                            tokio::spawn(self.watcher.clone().run(name.clone(), term, reporter));
                        (AbortOnDropHandle::new(task), report)
                    });
                let report = report.borrow().clone();
                status.update(guarded, &report).await;
            }
            status.update_invalid(&stack_cache).await;
            // A stack that is declared later was not being watched when the last leader left.
            term = None;
            sleep(STATUS_EVERY).await;
        }
    }
}
