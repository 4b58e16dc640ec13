//! Reading a collection, a page at a time.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api::JSON;
use super::{Api, ApiError, Collection, Metadata};

const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Deserialize)]
pub struct Page<T> {
    #[serde(default)]
    pub kind: String,
    pub metadata: Metadata,
    pub items: Option<Vec<T>>,
}

impl Api {
    /// Reads one object by listing its name, which needs no right to `get`.
    pub async fn find<T: DeserializeOwned>(
        &self,
        collection: Collection,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let page: Page<T> = self.page(&collection.named(name).query(&[])).await?;
        Ok(page.items.into_iter().flatten().next())
    }

    /// One page of a list, as `path` asks for it.
    pub async fn page<T: DeserializeOwned>(&self, path: &str) -> Result<Page<T>, ApiError> {
        self.get_as(path, JSON).await
    }

    /// Shows `visit` each object of a collection, until it returns false.
    pub async fn each<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        visit: impl FnMut(T) -> bool,
    ) -> Result<(), ApiError> {
        self.walk(collection, JSON, "100", visit).await
    }

    /// The same, asking for each object's metadata only.
    pub async fn each_metadata<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        visit: impl FnMut(T) -> bool,
    ) -> Result<(), ApiError> {
        self.walk(collection, METADATA_ONLY, "250", visit).await
    }

    async fn walk<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        accept: &str,
        limit: &str,
        mut visit: impl FnMut(T) -> bool,
    ) -> Result<(), ApiError> {
        let mut token = String::new();
        loop {
            let path = collection.query(&[("limit", limit), ("continue", &token)]);
            let page: Page<T> = self.get_as(&path, accept).await?;
            token = page.metadata.next_page;
            if !page.items.into_iter().flatten().all(&mut visit) || token.is_empty() {
                return Ok(());
            }
        }
    }
}
