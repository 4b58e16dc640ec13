//! This replica's view of the webhook configurations.

use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Event;
use tokio::sync::watch;

use super::rules::conditions_name;
use crate::k8s::{Api, Watch};
use crate::registration::{CONFIGURATION_NAME, Configuration, Phase, revision_in};

/// The validating configuration as this replica last saw it. It changes when either does.
#[derive(Clone)]
pub struct Registered(pub watch::Receiver<Arc<Configuration>>);

impl Registered {
    /// Also gives the future that keeps it current.
    pub async fn follow(api: &Api) -> (Self, impl Future<Output = ()> + use<>) {
        let first = Configuration::read(api, Phase::Validate).await.ok().flatten();
        let (published, registered) = watch::channel(Arc::new(first.unwrap_or_default()));
        let [validating, mutating] = Phase::BOTH.map(|phase| {
            let mut stored = Watch::new(api, phase.collection().named(CONFIGURATION_NAME));
            let published = published.clone();
            async move {
                loop {
                    match stored.next().await {
                        Event::InitApply(it) | Event::Apply(it) if phase == Phase::Validate => {
                            published.send_replace(Arc::new(it.parse().unwrap_or_default()));
                        }
                        Event::Init => {}
                        _ => published.send_modify(|_| {}),
                    }
                }
            }
        });
        (Self(registered), async {
            tokio::join!(validating, mutating);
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
        conditions_name(&self.0.borrow(), stack, text)
    }

    /// Waits until they do, and returns whether they came to.
    pub async fn until_it_names(&self, stack: &str, text: &str, deadline: Duration) -> bool {
        self.until(|it| conditions_name(it, stack, text), deadline, Duration::from_millis(25)).await
    }

    /// Whether this revision of the stack is known to make writes wait when the gate gives no answer.
    pub fn fails_closed(&self, stack: &str, revision: i64) -> bool {
        self.0.borrow().webhook_of(stack).is_some_and(|webhook| {
            webhook.failure_policy.as_deref() == Some("Fail")
                && revision_in(webhook) == revision.to_string()
        })
    }

    /// The API server learns of a change from a watch, just as this replica does, so it gets `grace`.
    async fn until(
        &self,
        holds: impl Fn(&Arc<Configuration>) -> bool,
        deadline: Duration,
        grace: Duration,
    ) -> bool {
        let mut registered = self.0.clone();
        if holds(&registered.borrow()) {
            return true;
        }
        let came = tokio::time::timeout(deadline, registered.wait_for(holds))
            .await
            .is_ok_and(|it| it.is_ok());
        tokio::time::sleep(grace).await;
        came
    }
}
