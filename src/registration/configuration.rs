//! The two webhook configurations that the install creates, empty, for the server to fill.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::cel;
use super::rules::webhook_name;
use crate::k8s::{Api, ApiError, Collection, Event, Resource, follow};

const NAME: &str = "driftgate";
/// Holds `*`, or the names of the disabled stacks with commas between.
const DISABLED: &str = "driftgate.dev/disabled";
pub(super) const ALL_STACKS: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Mutate,
    Validate,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Phase {
    pub(super) const BOTH: [Self; 2] = [Self::Validate, Self::Mutate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    fn collection(self) -> Collection {
        match self {
            Self::Mutate => Resource::MUTATING_WEBHOOKS.within(None),
            Self::Validate => Resource::VALIDATING_WEBHOOKS.within(None),
        }
    }

    pub(super) fn describe(self) -> String {
        format!("{} {NAME}", self.collection().resource.kind)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Configuration {
    metadata: kube::api::ObjectMeta,
    #[serde(default)]
    pub webhooks: Vec<Value>,
}

impl Configuration {
    pub async fn read(api: &Api, phase: Phase) -> Result<Option<Self>, ApiError> {
        api.get(&phase.collection().path_of(NAME)).await
    }

    /// Replaces the version that was read. It never creates, so it cannot undo an uninstall.
    pub async fn write(&self, api: &Api, phase: Phase) -> Result<Self, ApiError> {
        api.replace(&phase.collection().path_of(NAME), self).await
    }

    /// The PEM of the authorities that its webhooks trust. Empty if it has none.
    fn bundle(&self) -> String {
        let encoded = self.webhooks.first().and_then(|it| it["clientConfig"]["caBundle"].as_str());
        let bytes = BASE64_STANDARD.decode(encoded.unwrap_or_default()).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    }

    pub fn webhook_of(&self, stack: &str) -> Option<&Value> {
        let name = webhook_name(stack);
        self.webhooks.iter().find(|webhook| webhook["name"] == *name)
    }

    fn names(&self, stack: &str, text: &str) -> bool {
        let webhook = self.webhook_of(stack);
        let condition = webhook.and_then(|it| it["matchConditions"][0]["expression"].as_str());
        condition.is_none_or(|condition| condition.contains(&cel::string(text)))
    }

    pub fn disabled(&self) -> BTreeSet<String> {
        let names =
            self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(DISABLED));
        let names = names.into_iter().flat_map(|names| names.split(',')).map(str::trim);
        names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    pub fn set_disabled(&mut self, stacks: &BTreeSet<String>) {
        let annotations = self.metadata.annotations.get_or_insert_default();
        annotations.remove(DISABLED);
        if !stacks.is_empty() {
            annotations
                .insert(DISABLED.to_owned(), stacks.iter().cloned().collect::<Vec<_>>().join(","));
        }
    }
}

/// The validating configuration as this replica last saw it. It changes when either does.
#[derive(Clone)]
pub struct Registered(pub(super) watch::Receiver<Arc<Configuration>>);

impl Registered {
    /// Also gives the future that keeps it current.
    pub async fn follow(api: &Api) -> (Self, impl Future<Output = ()> + use<>) {
        let first = Configuration::read(api, Phase::Validate).await.ok().flatten();
        let (published, registered) = watch::channel(Arc::new(first.unwrap_or_default()));
        let (events, mut inbox) = mpsc::channel(4);
        let [first, second] = Phase::BOTH.map(|phase| {
            follow(api.clone(), phase.collection().named(NAME), phase, events.clone())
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

    pub(super) fn bundle(&self) -> String {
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

/// The last step of the path that a webhook is called on.
pub(super) fn revision_in(webhook: &Value) -> &str {
    let client = &webhook["clientConfig"];
    let path = client["url"].as_str().or(client["service"]["path"].as_str()).unwrap_or_default();
    path.rsplit('/').next().unwrap_or_default()
}
