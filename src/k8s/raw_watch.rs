//! Lists and then watches a collection, for the ledger and the objects that it tracks.
//!
//! The ledger's guarantees need what kube's watcher does not give: the version at which a list was
//! read, whether an event added or modified its object, and whether a watch resumed where it had
//! broken off. Objects also stay text until their turn, which keeps a large list small in memory.

use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt as _;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::{Api, ApiError, Collection, Named, back_off};
use crate::object::ResourceVersion;

/// The API server ends each watch after this long, so a silent one is known to be dead.
const WATCH_SECONDS: u64 = 240;
/// It sends a bookmark about once a minute.
const MAX_SILENCE: Duration = Duration::from_secs(90);

/// Between one `Listed` and the next `Listing`, no version of any object is left out.
#[derive(Debug)]
pub enum Event {
    /// A list begins. Whatever happened since the last event is unknown.
    Listing,
    Item(Box<RawValue>),
    /// The list is complete, as of this version.
    Listed(ResourceVersion),
    Added(Box<RawValue>),
    Modified(Box<RawValue>),
    Deleted(Box<RawValue>),
    /// A request failed, and is being tried again.
    Failed(ApiError),
    /// The watch is back after a failure, from where it left off.
    Resumed,
}

/// Sends the collection's events, each with `tag`, until nobody receives them.
pub async fn follow<T: Clone>(
    api: Api,
    collection: Collection,
    tag: T,
    events: mpsc::Sender<(T, Event)>,
) {
    let mut watch = RawWatch { api, collection, tag, events, version: None, failures: 0 };
    while !watch.events.is_closed() {
        let outcome = match watch.version {
            None => watch.list().await,
            Some(version) => watch.watch(version).await,
        };
        if let Err(error) = outcome {
            // A version can be too old for the API server or, after a restore, too new.
            let is_too_new = matches!(&error, ApiError::Refused { message, .. }
                if message.contains("Too large resource version"));
            if error.is(StatusCode::GONE) || is_too_new {
                watch.version = None;
            } else {
                if error.is_not_found() || matches!(error, ApiError::Garbled(_)) {
                    watch.version = None;
                }
                watch.emit(Event::Failed(error)).await;
            }
            back_off(watch.failures).await;
            watch.failures = watch.failures.saturating_add(1);
        }
    }
}

struct RawWatch<T> {
    api: Api,
    collection: Collection,
    tag: T,
    events: mpsc::Sender<(T, Event)>,
    /// Where to watch from. `None` calls for a list.
    version: Option<ResourceVersion>,
    failures: u32,
}

impl<T: Clone> RawWatch<T> {
    async fn emit(&mut self, event: Event) {
        let _ = self.events.send((self.tag.clone(), event)).await;
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let mut token = String::new();
        loop {
            let path = self.collection.query(&[("limit", "100"), ("continue", &token)]);
            let page = self.api.page(&path).await?;
            if token.is_empty() {
                self.emit(Event::Listing).await;
            }
            for item in page.items.into_iter().flatten() {
                self.emit(Event::Item(item)).await;
            }
            token = page.metadata.next_page;
            if token.is_empty() {
                self.version = Some(page.metadata.resource_version);
                self.emit(Event::Listed(page.metadata.resource_version)).await;
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, from: ResourceVersion) -> Result<(), ApiError> {
        let path = self.collection.query(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &String::from(from)),
            ("timeoutSeconds", &WATCH_SECONDS.to_string()),
        ]);
        let opened = tokio::time::Instant::now();
        let mut body = self.api.stream(&path).await?;
        if self.failures > 0 {
            self.emit(Event::Resumed).await;
        }
        let mut line = Vec::new();
        while let Ok(Some(frame)) = tokio::time::timeout(MAX_SILENCE, body.frame()).await {
            let frame = frame.map_err(|error| self.api.unreachable(&error))?;
            let Some(bytes) = frame.data_ref() else { continue };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if line.ends_with(b"\n") {
                    self.deliver(&std::mem::take(&mut line)).await?;
                    self.failures = 0;
                }
            }
        }
        if opened.elapsed() < Duration::from_secs(1) {
            // An API server that is shutting down ends each watch at once.
            back_off(1).await;
        }
        Ok(())
    }

    async fn deliver(&mut self, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Line {
            #[serde(rename = "type")]
            kind: String,
            object: Box<RawValue>,
        }
        #[derive(Deserialize)]
        struct Status {
            code: u16,
        }

        let Line { kind, object } = serde_json::from_slice(line)?;
        if kind == "ERROR" {
            let Status { code } = serde_json::from_str(object.get())?;
            return Err(ApiError::from_status(code, object.get().as_bytes()));
        }
        let Named { metadata } = serde_json::from_str(object.get())?;
        self.version = Some(metadata.resource_version);
        match kind.as_str() {
            "ADDED" => self.emit(Event::Added(object)).await,
            "MODIFIED" => self.emit(Event::Modified(object)).await,
            "DELETED" => self.emit(Event::Deleted(object)).await,
            _ => {}
        }
        Ok(())
    }
}
