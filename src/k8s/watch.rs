//! Kube's watcher, for the server's own objects, of which only the latest version matters.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt as _};
use kube::runtime::watcher::{Config, Error, Event, watcher};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::{back_off, explain};

/// The watcher takes a connection for dead if it is silent for a little longer than this.
const WATCH_SECONDS: u32 = 85;
/// For each page of a list. The watcher itself would wait for ever.
const LIST_DEADLINE: Duration = Duration::from_secs(30);

/// Starts a new watcher after any error. Left alone, kube's lists again only after a 410, and so
/// would go on asking for a version that a cluster restored from a backup does not have.
pub struct Watch<K> {
    api: kube::Api<K>,
    config: Config,
    events: BoxStream<'static, Result<Event<K>, Error>>,
    started: Instant,
    failures: u32,
    is_listing: bool,
}

impl<K: kube::Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watch<K> {
    /// The events of all of `api`'s objects. The stream never ends.
    pub fn all(api: kube::Api<K>) -> BoxStream<'static, Event<K>> {
        Self::start(api, Config::default())
    }

    /// The same, for one object.
    pub fn one(api: kube::Api<K>, name: &str) -> BoxStream<'static, Event<K>> {
        Self::start(api, Config::default().fields(&format!("metadata.name={name}")))
    }

    fn start(api: kube::Api<K>, config: Config) -> BoxStream<'static, Event<K>> {
        let config = config.timeout(WATCH_SECONDS).page_size(100);
        let events = watcher(api.clone(), config.clone()).boxed();
        let watch =
            Self { api, config, events, started: Instant::now(), failures: 0, is_listing: false };
        stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) }).boxed()
    }

    async fn next(&mut self) -> Event<K> {
        loop {
            let deadline = if self.is_listing { LIST_DEADLINE } else { Duration::MAX };
            let error = match timeout(deadline, self.events.next()).await {
                Ok(Some(Ok(event))) => {
                    self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
                    if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                        self.failures = 0;
                    }
                    return event;
                }
                Ok(Some(Err(error))) => explain(&error),
                Ok(None) | Err(_) => "the API server gave no answer".to_owned(),
            };
            warn!(path = self.api.resource_url(), error, "failed to watch");
            // A list that works proves little, since the watch after it may be what fails.
            let failures = if self.started.elapsed() > LIST_DEADLINE { 0 } else { self.failures };
            back_off(failures).await;
            self.events = watcher(self.api.clone(), self.config.clone()).boxed();
            (self.started, self.failures) = (Instant::now(), failures.saturating_add(1));
        }
    }
}
