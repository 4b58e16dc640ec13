//! This replica's view of the webhook configurations.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use crate::k8s::{Api, Event, follow};
use crate::registration::{CONFIGURATION_NAME, Configuration, Phase, revision_in};

/// The validating configuration as this replica last saw it. It changes when either does.
#[derive(Clone)]
pub struct Registered(pub watch::Receiver<Arc<Configuration>>);

impl Registered {
    /// Also gives the future that keeps it current.
    pub async fn follow(api: &Api) -> (Self, impl Future<Output = ()> + use<>) {
        let first = Configuration::read(api, Phase::Validate).await.ok().flatten();
        let (published, registered) = watch::channel(Arc::new(first.unwrap_or_default()));
        let (events, mut inbox) = mpsc::channel(4);
        let [first, second] = Phase::BOTH.map(|phase| {
            follow(api.clone(), phase.collection().named(CONFIGURATION_NAME), phase, events.clone())
        });
        let keep = async move {
            while let Some(event) = inbox.recv().await {
                match event {
                    (
                        Phase::Validate,
                        Event::Item(raw) | Event::Added(raw) | Event::Modified(raw),
                    ) => {
                        published.send_replace(Arc::new(
                            serde_json::from_str(raw.get()).unwrap_or_default(),
                        ));
                    }
                    (_, Event::Failed(_) | Event::Listing) => {}
                    _ => published.send_modify(|_| {}),
                }
            }
        };
        (Self(registered), async {
            tokio::join!(first, second, keep);
        })
    }

    pub fn bundle(&self) -> String {
        self.0.borrow().bundle()
    }

    /// Waits a short while for the webhooks, if there are any, to trust an authority.
    pub async fn until_it_trusts(&self, authority: &str) {
        let trusts_it =
            |it: &Arc<Configuration>| it.webhooks.is_empty() || it.bundle().contains(authority);
        self.until(trusts_it, Duration::from_secs(15), Duration::from_secs(1)).await;
    }

    /// Whether the stack's conditions name a uid, a custom kind or a release. A stack that has no
    /// webhook lacks nothing.
    pub fn names(&self, stack: &str, text: &str) -> bool {
        self.0.borrow().names(stack, text)
    }

    /// Waits until they do, and returns whether they came to.
    pub async fn until_it_names(&self, stack: &str, text: &str, patience: Duration) -> bool {
        self.until(|it| it.names(stack, text), patience, Duration::from_millis(25)).await
    }

    /// Whether this revision of the stack is known to make writes wait when the gate gives no answer.
    pub fn fails_closed(&self, stack: &str, revision: i64) -> bool {
        self.0.borrow().webhook_of(stack).is_some_and(|webhook| {
            webhook["failurePolicy"] == "Fail" && revision_in(webhook) == revision.to_string()
        })
    }

    /// The API server learns of a change from a watch, just as this replica does, so it gets `grace`.
    async fn until(
        &self,
        holds: impl Fn(&Arc<Configuration>) -> bool,
        patience: Duration,
        grace: Duration,
    ) -> bool {
        let mut registered = self.0.clone();
        if holds(&registered.borrow()) {
            return true;
        }
        let came = tokio::time::timeout(patience, registered.wait_for(holds))
            .await
            .is_ok_and(|it| it.is_ok());
        tokio::time::sleep(grace).await;
        came
    }
}
