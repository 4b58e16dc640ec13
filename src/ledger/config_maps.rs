//! Stores each part of a ledger in a ConfigMap.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt as _, stream};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::Deserialize;

use super::part::Part;
use super::reader::READ_AHEAD;
use super::{Head, PartName, SegmentCache, Storage};
use crate::api::Stack;
use crate::k8s::{Api, ApiError, Collection, Metadata, Named, Resource};
use crate::object::ResourceVersion;

/// Its value is the name of the stack.
const LEDGER_LABEL: &str = "driftgate.dev/ledger";
/// Its value is `head`, `segment` or `checkpoint`.
const PART_LABEL: &str = "driftgate.dev/part";

#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
    #[serde(default)]
    data: Part,
}

impl From<Stored> for Part {
    fn from(stored: Stored) -> Self {
        Self { version: stored.metadata.resource_version, ..stored.data }
    }
}

#[derive(Clone)]
pub struct ConfigMaps {
    api: Api,
    collection: Arc<Collection>,
    stack: Arc<str>,
    cache: Option<SegmentCache>,
}

impl ConfigMaps {
    pub fn new(api: Api, namespace: &str, stack: &str) -> Self {
        let collection = Arc::new(Resource::CONFIG_MAP.within(Some(namespace)));
        Self { api, collection, stack: stack.into(), cache: None }
    }

    /// The same ledger, of which only the head is ever read twice.
    pub fn through(self, cache: Option<SegmentCache>) -> Self {
        Self { cache, ..self }
    }

    /// Fills the cache with the segments, for a reader that has other work to do first.
    pub async fn read_ahead(self) {
        let Ok(head) = Head::read(&self).await else { return };
        let fetch = |index| self.get(PartName::Segment(index));
        stream::iter(head.segments(head.header.oldest))
            .map(fetch)
            .buffered(READ_AHEAD)
            .count()
            .await;
    }

    pub fn of(api: &Api, stack: &Stack) -> Self {
        Self::new(api.clone(), &stack.ledger_namespace, &stack.name)
    }

    /// The heads of all ledgers.
    pub fn heads(namespace: &str) -> Collection {
        Resource::CONFIG_MAP.within(Some(namespace)).labelled(format!("{PART_LABEL}=head"))
    }

    /// The stacks that have a ledger.
    pub async fn stacks(api: &Api, namespace: &str) -> Result<Vec<String>, ApiError> {
        Ok(Self::versions(api, namespace).await?.into_iter().map(|(stack, _)| stack).collect())
    }

    /// The same, each with the version of its head.
    pub async fn versions(
        api: &Api,
        namespace: &str,
    ) -> Result<Vec<(String, ResourceVersion)>, ApiError> {
        let stack = |Named { metadata }| {
            Some((PartName::parse(&metadata.name)?.0.to_owned(), metadata.resource_version))
        };
        api.list(&Self::heads(namespace).metadata(), stack).await
    }

    /// The stack and the part that a ConfigMap holds, if it is a ledger's.
    pub fn parse(config_map: &str) -> Option<(String, Part)> {
        let stored: Stored = serde_json::from_str(config_map).ok()?;
        let (stack, _) = PartName::parse(&stored.metadata.name)?;
        Some((stack.to_owned(), stored.into()))
    }

    fn path(&self, name: PartName) -> String {
        self.collection.path_of(&name.of(&self.stack))
    }

    fn config_map(&self, name: PartName, part: &Part) -> ConfigMap {
        let labels = [(LEDGER_LABEL, &*self.stack), (PART_LABEL, name.role())];
        let data = [("header", &part.header), ("records", &part.records), ("sha256", &part.sha256)];
        let version = Some(part.version).filter(|it| *it != ResourceVersion::default());
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.of(&self.stack)),
                labels: Some(labels.map(|(key, text)| (key.to_owned(), text.to_owned())).into()),
                resource_version: version.map(String::from),
                ..ObjectMeta::default()
            },
            immutable: Some(name != PartName::Head),
            data: Some(data.map(|(key, text)| (key.to_owned(), text.clone())).into()),
            binary_data: None,
        }
    }
}

/// A conflict means that another replica wrote first. That is an expected result, not an error.
fn unless_conflict(written: Result<Named, ApiError>) -> Result<Option<ResourceVersion>, ApiError> {
    match written {
        Ok(Named { metadata }) => Ok(Some(metadata.resource_version)),
        Err(error) if error.is_conflict() => Ok(None),
        Err(error) => Err(error),
    }
}

impl Storage for ConfigMaps {
    fn stack(&self) -> &str {
        &self.stack
    }

    async fn get(&self, name: PartName) -> Result<Option<Part>, ApiError> {
        let (path, cache) =
            (self.path(name), self.cache.as_ref().filter(|_| name != PartName::Head));
        if let Some(part) = cache.and_then(|cache| cache.get(&path)) {
            return Ok(Some(part));
        }
        let part = self.api.get::<Stored>(&path).await?.map(Part::from);
        if let Some((cache, part)) = cache.zip(part.as_ref()) {
            cache.insert(path, part.clone());
        }
        Ok(part)
    }

    async fn names(&self) -> Result<Vec<PartName>, ApiError> {
        let name = |Named { metadata }| {
            let part = PartName::parse(&metadata.name).filter(|(stack, _)| **stack == *self.stack);
            part.map(|(_, name)| name)
        };
        let parts = (*self.collection).clone().labelled(format!("{LEDGER_LABEL}={}", self.stack));
        let mut names = self.api.list(&parts.metadata(), name).await?;
        names.sort();
        Ok(names)
    }

    async fn create(
        &self,
        name: PartName,
        part: &Part,
    ) -> Result<Option<ResourceVersion>, ApiError> {
        let config_map = self.config_map(name, part);
        unless_conflict(self.api.store(Method::POST, &self.collection.path(), &config_map).await)
    }

    async fn replace_head(&self, part: &Part) -> Result<Option<ResourceVersion>, ApiError> {
        let head = self.config_map(PartName::Head, part);
        match self.api.store(Method::PUT, &self.path(PartName::Head), &head).await {
            Err(error) if error.is_not_found() => Ok(None),
            written => unless_conflict(written),
        }
    }

    async fn delete(&self, name: PartName) -> Result<(), ApiError> {
        self.api.delete(&self.path(name)).await
    }

    async fn pause(&self, tries: u32) {
        let longest = 1 << tries.min(6);
        tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=longest))).await;
    }

    fn fresh_id(&self) -> String {
        format!("{:016x}", fastrand::u64(..))
    }

    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::now()
    }
}
