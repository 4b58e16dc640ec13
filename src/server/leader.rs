//! What one replica at a time does: the registration, the watchers, the requests, rescues and
//! the status.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{info, warn};

use super::{
    Config,
    rescue::Rescuer,
    status::{Conditions, StatusWriter},
};
use crate::{
    admission::Gate,
    cluster::{Election, Term, WATCHER_LEASE},
    ledger::Ledgers,
    registration::{Credentials, Enforcement, Registered, Registrar, Registration, keep_probing},
    requests::{Desk, Mailboxes},
    watcher::{Report, Watcher, keep_retiring},
};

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
            roster: gate.roster.clone(),
            key: gate.key.clone(),
            losses: broadcast::Sender::new(1024),
            mailboxes: Mailboxes::default(),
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
        let roster = self.watcher.roster.borrow().clone();
        for guarded in roster.guarded.values() {
            let recorded = guarded.ledger.state().summary.seq;
            while guarded.ledger.state().settled_through() < recorded {
                sleep(Duration::from_millis(20)).await;
            }
        }
    }

    async fn lead(&self, term: Term) {
        let Watcher { api, discovery, roster, losses, .. } = &self.watcher;
        let (published, registrations) = watch::channel(Registration::default());
        let (enforced, enforcements) = watch::channel(Enforcement::default());
        let registrar = Registrar {
            api: api.clone(),
            endpoint: self.config.endpoint.clone(),
            system: self.config.system.clone(),
            credentials: self.credentials.clone(),
            roster: roster.clone(),
            ledger_changes: self.ledgers.changes(),
            registered: self.registered.clone(),
            published,
            losses: losses.clone(),
        };
        let namespace = &self.config.namespace;
        let desk = Desk {
            api: api.clone(),
            namespace: namespace.clone(),
            roster: roster.clone(),
            enforcement: enforcements.clone(),
            mailboxes: self.watcher.mailboxes.clone(),
        };
        let rescuer = Rescuer {
            api: api.clone(),
            roster: roster.clone(),
            mailboxes: self.watcher.mailboxes.clone(),
        };
        let status = StatusWriter::new(
            api.clone(),
            self.conditions.clone(),
            registrations.clone(),
            enforcements,
        );
        tokio::join!(
            registrar.run(),
            desk.run(),
            rescuer.run(),
            rescuer.keep_sweeping(namespace),
            keep_probing(api.clone(), namespace, registrations, enforced),
            keep_retiring(
                api,
                discovery,
                namespace,
                roster.clone(),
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
            let roster = self.watcher.roster.borrow().clone();
            watchers.retain(|(name, uid), (task, _)| {
                !task.is_finished()
                    && roster.guarded.get(name).is_some_and(|guarded| guarded.stack.uid == *uid)
            });
            for (name, guarded) in &roster.guarded {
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
            status.update_invalid(&roster).await;
            // A stack that is declared later was not being watched when the last leader left.
            term = None;
            sleep(STATUS_EVERY).await;
        }
    }
}
