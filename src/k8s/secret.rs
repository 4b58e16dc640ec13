//! Secrets that the server makes for itself and shares between replicas.
//!
//! The first replica to find one missing creates it, and all follow what is stored. One that is
//! deleted or corrupted while a replica runs is put back from that replica's memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::Method;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tracing::{info, warn};

use super::{Api, ApiError, Collection, Resource, Watch, back_off};

pub type SecretData = BTreeMap<String, ByteString>;

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("failed to get random bytes")]
    NoRandomness,
    #[error("its field {field} is not {expected}")]
    Malformed { field: &'static str, expected: &'static str },
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl SecretError {
    /// Whether the API server is down or overloaded, so that waiting may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Api(error) if !error.is_rejection())
    }
}

pub fn random_bytes<const N: usize>() -> Result<[u8; N], SecretError> {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(random.map_err(|_| SecretError::NoRandomness)?.expose())
}

pub trait SharedSecret: Send + Sync + 'static {
    type Value: Send + Sync + 'static;
    const NAME: &'static str;

    fn generate(&self) -> Result<SecretData, SecretError>;

    fn read(&self, data: &SecretData) -> Result<Self::Value, SecretError>;
}

/// Loads the Secret, making it if need be, and keeps the receiver current for as long as it lives.
pub async fn keep<S: SharedSecret>(
    api: &Api,
    namespace: &str,
    secret: S,
) -> Result<watch::Receiver<Arc<S::Value>>, SecretError> {
    let secrets = Resource::SECRET.within(Some(namespace));
    let fresh = secret.generate()?;
    let mut keeper = Keeper { api: api.clone(), secrets, secret, data: fresh };
    let (values, receiver) = watch::channel(Arc::new(keeper.load_or_store().await?));

    let mut events = Watch::new(api, keeper.secrets.clone().named(S::NAME));
    tokio::spawn(async move {
        while !values.is_closed() {
            if matches!(events.next().await, Event::Init | Event::InitApply(_)) {
                continue;
            }
            let before = keeper.data.clone();
            for failures in 0.. {
                match keeper.load_or_store().await {
                    Ok(_) if keeper.data == before => break,
                    Ok(value) => {
                        info!(secret = S::NAME, "the Secret has changed; using the new one");
                        values.send_replace(Arc::new(value));
                        break;
                    }
                    Err(error) => warn!(secret = S::NAME, %error, "failed to keep the Secret"),
                }
                back_off(failures).await;
            }
        }
    });
    Ok(receiver)
}

/// Replaces the stored data with what `edit` makes of its value, unless that has moved meanwhile.
pub async fn amend<S: SharedSecret>(
    api: &Api,
    namespace: &str,
    secret: &S,
    edit: impl FnOnce(S::Value) -> Option<SecretData>,
) -> Result<(), ApiError> {
    let path = Resource::SECRET.within(Some(namespace)).path_of(S::NAME);
    let Some(stored) = api.get::<Secret>(&path).await? else { return Ok(()) };
    let value = stored.data.as_ref().and_then(|data| secret.read(data).ok());
    let Some(data) = value.and_then(edit) else { return Ok(()) };
    match api.store(Method::PUT, &path, &Secret { data: Some(data), ..stored }).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}

struct Keeper<S> {
    api: Api,
    secrets: Collection,
    secret: S,
    /// What to store if nothing usable is.
    data: SecretData,
}

impl<S: SharedSecret> Keeper<S> {
    /// The stored value, after storing this replica's own if there was none.
    async fn load_or_store(&mut self) -> Result<S::Value, SecretError> {
        let path = self.secrets.path_of(S::NAME);
        loop {
            let data = Some(self.data.clone());
            let written = if let Some(stored) = self.api.get::<Secret>(&path).await? {
                let stored_data = stored.data.unwrap_or_default();
                match self.secret.read(&stored_data) {
                    Ok(value) => {
                        self.data = stored_data;
                        return Ok(value);
                    }
                    Err(cause) => warn!(secret = S::NAME, %cause, "replacing an unusable Secret"),
                }
                self.secret.read(&self.data)?;
                self.api.store(Method::PUT, &path, &Secret { data, ..stored }).await
            } else {
                let metadata =
                    ObjectMeta { name: Some(S::NAME.to_owned()), ..ObjectMeta::default() };
                let secret = Secret { metadata, data, ..Secret::default() };
                self.api.store(Method::POST, &self.secrets.path(), &secret).await
            };
            if let Some(error) = written.err().filter(|error| !error.is_conflict()) {
                return Err(error.into());
            }
        }
    }
}
