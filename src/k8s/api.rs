//! JSON requests to the API server, each with a deadline.
//!
//! `kube` supplies the kubeconfig, the credentials and the transport. Bodies are decoded here,
//! because most callers need only a few fields of an object, or its raw text. `kube::Api` has no
//! deadline either, and a webhook must answer before the API server gives up on it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt as _, stream};
use http::request::Builder;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt as _, LengthLimitError, Limited};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::client::Body;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{ApiError, back_off, explain};
use crate::api::Identity;
use crate::object::{ResourceVersion, Uid};

pub(super) const JSON: &str = "application/json";
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: Uid,
    pub resource_version: ResourceVersion,
    pub creation_timestamp: Option<jiff::Timestamp>,
    pub generation: i64,
    pub owner_references: Vec<Owner>,
    #[serde(rename = "continue")]
    pub next_page: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub uid: Uid,
}

/// Any object, of which only the metadata is read.
#[derive(Clone, Debug, Deserialize)]
pub struct Named {
    pub metadata: Metadata,
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    server: String,
    deadline: Duration,
    /// The user that it impersonates.
    acts_as: Option<String>,
    /// Bounds the requests that it and its clones have in flight.
    turns: Option<Arc<Semaphore>>,
}

impl Api {
    /// With neither argument, the cluster is found as kubectl finds it.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ApiError> {
        let load = async || -> Result<Self, Box<dyn std::error::Error>> {
            let options =
                KubeConfigOptions { context: context.map(str::to_owned), ..<_>::default() };
            let mut config = match kubeconfig {
                Some(path) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
                }
                None if context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            };
            // Only a caller knows whether a request is safe to send twice.
            config.default_retry = false;
            // The API server takes the field manager from here.
            let agent = concat!("driftgate/", env!("CARGO_PKG_VERSION"));
            config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
            let (server, deadline) = (config.cluster_url.to_string(), Duration::from_secs(30));
            Ok(Self { client: config.try_into()?, server, deadline, acts_as: None, turns: None })
        };
        load().await.map_err(|error| ApiError::Config(explain(&*error)))
    }

    /// A client for one of kube's watchers. It has no deadline, and impersonates nobody.
    ///
    /// An API server that is shutting down ends each watch at once, and the watcher would reconnect
    /// in a tight loop. So a watch that follows hard on the last one waits a moment.
    pub(super) fn watch_client(&self) -> kube::Client {
        let (client, mut last_watch) = (self.client.clone(), None::<Instant>);
        let send = move |request: Request<Body>| {
            let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            let previous = is_watch.then(|| last_watch.replace(Instant::now())).flatten();
            let client = client.clone();
            async move {
                if previous.is_some_and(|opened| opened.elapsed() < Duration::from_secs(1)) {
                    back_off(1).await;
                }
                client.send(request).await
            }
        };
        kube::Client::new(tower::service_fn(send), self.client.default_namespace())
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// The same client, giving up on each request after `deadline`.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// The same client, with at most this many requests at a time, not counting watches. The wait
    /// for a turn is no part of a request's deadline.
    pub fn limited_to(&self, requests: usize) -> Self {
        Self { turns: Some(Arc::new(Semaphore::new(requests))), ..self.clone() }
    }

    /// The same client, impersonating `user`.
    pub fn acting_as(&self, user: String) -> Self {
        Self { acts_as: Some(user), ..self.clone() }
    }

    /// The caller, as the API server knows it.
    pub async fn who_am_i(&self) -> Result<Identity, ApiError> {
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let review: SelfSubjectReview = self.create(path, &SelfSubjectReview::default()).await?;
        let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
        Ok(Identity {
            username: user.username.unwrap_or_default(),
            groups: user.groups.unwrap_or_default(),
        })
    }

    /// Whether RBAC lets `who` do this.
    pub async fn may(&self, who: Identity, right: ResourceAttributes) -> Result<bool, ApiError> {
        let (user, groups) = (Some(who.username), Some(who.groups));
        let spec = SubjectAccessReviewSpec {
            user,
            groups,
            resource_attributes: Some(right),
            ..<_>::default()
        };
        let review = SubjectAccessReview { spec, ..<_>::default() };
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let review: SubjectAccessReview = self.create(path, &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.get_as(path, JSON).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    pub(super) async fn get_as<T: DeserializeOwned>(
        &self,
        path: &str,
        accept: &str,
    ) -> Result<T, ApiError> {
        self.call(reading(path, accept), Vec::new()).await
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.write(writing(Method::POST, path, JSON), body).await
    }

    pub async fn replace<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.write(writing(Method::PUT, path, JSON), body).await
    }

    /// Writes an object, and spares the API server sending it back.
    pub async fn store(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Named, ApiError> {
        self.write(writing(method, path, JSON).header(header::ACCEPT, METADATA), body).await
    }

    /// Creates an object, and returns the `Warning` headers of the answer. Quotas are checked after
    /// the last webhook has answered, so a full one still leaves every warning there.
    pub async fn warnings_on_create(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Vec<String>, ApiError> {
        let request = self.send(writing(Method::POST, path, JSON), serde_json::to_vec(body)?);
        let response = self.in_time(request).await?;
        let warnings = response.headers().get_all(header::WARNING).iter();
        let warnings = warnings.filter_map(|text| text.to_str().ok().map(str::to_owned)).collect();
        // Only a connection that was read to the end is used again.
        match self.in_time(self.body_of(response)).await {
            Err(error) if !error.is_over_quota() => Err(error),
            _ => Ok(warnings),
        }
    }

    pub async fn merge(&self, path: &str, patch: &impl Serialize) -> Result<Named, ApiError> {
        self.write(writing(Method::PATCH, path, "application/merge-patch+json"), patch).await
    }

    pub async fn patch(&self, path: &str, operations: &impl Serialize) -> Result<Named, ApiError> {
        self.write(writing(Method::PATCH, path, "application/json-patch+json"), operations).await
    }

    /// Succeeds too if the object is not there.
    pub async fn delete(&self, path: &str) -> Result<(), ApiError> {
        self.delete_with(path, &serde_json::Map::new()).await
    }

    /// The same, with `DeleteOptions`.
    pub async fn delete_with(&self, path: &str, options: &impl Serialize) -> Result<(), ApiError> {
        match self.write(writing(Method::DELETE, path, JSON), options).await {
            Err(error) if !error.is_not_found() => Err(error),
            Ok(serde::de::IgnoredAny) | Err(_) => Ok(()),
        }
    }

    /// The body of a response, or `None` as soon as it turns out to be longer than `max_bytes`.
    pub(super) async fn get_bounded(
        &self,
        path: &str,
        accept: &str,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, ApiError> {
        let _turn = self.turn().await;
        self.in_time(async {
            match Limited::new(self.open(path, accept).await?, max_bytes).collect().await {
                Ok(body) => Ok(Some(body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => Ok(None),
                Err(error) => Err(self.unreachable(&*error)),
            }
        })
        .await
    }

    /// The body of a response that goes on and on.
    pub(super) async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        self.in_time(self.open(path, accept)).await
    }

    async fn open(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        let response = self.send(reading(path, accept), Vec::new()).await?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        self.body_of(response).await.map(Body::from)
    }

    async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.as_ref()?.acquire().await.ok()
    }

    async fn write<T: DeserializeOwned>(
        &self,
        request: Builder,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.call(request, serde_json::to_vec(body)?).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        request: Builder,
        body: Vec<u8>,
    ) -> Result<T, ApiError> {
        let _turn = self.turn().await;
        let answer = async { self.body_of(self.send(request, body).await?).await };
        Ok(serde_json::from_slice(&self.in_time(answer).await?)?)
    }

    /// The response, whatever its status.
    async fn send(&self, mut request: Builder, body: Vec<u8>) -> Result<Response<Body>, ApiError> {
        if let Some(user) = &self.acts_as {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(body.into()).map_err(|error| self.unreachable(&error))?;
        self.client.send(request).await.map_err(|error| self.unreachable(&error))
    }

    /// Reads a response to its end. Any status but a success is an error.
    async fn body_of(&self, response: Response<Body>) -> Result<Bytes, ApiError> {
        let status = response.status();
        let body =
            response.into_body().collect_bytes().await.map_err(|it| self.unreachable(&it))?;
        if status.is_success() {
            Ok(body)
        } else {
            Err(ApiError::from_status(status.as_u16(), &body))
        }
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let outcome = tokio::time::timeout(self.deadline, work).await;
        outcome.unwrap_or_else(|_| {
            let cause = format!("no answer in {} s", self.deadline.as_secs());
            Err(ApiError::Unreachable { server: self.server.clone(), cause })
        })
    }

    pub(super) fn unreachable(&self, error: &dyn std::error::Error) -> ApiError {
        ApiError::Unreachable { server: self.server.clone(), cause: explain(error) }
    }
}

/// The results of many requests, in their order. Only a few are in flight at once.
pub fn few_at_a_time<F: Future, I: IntoIterator<Item = F>>(
    requests: I,
) -> impl Future<Output = Vec<F::Output>> + use<F, I> {
    stream::iter(Vec::from_iter(requests)).buffered(8).collect()
}

fn reading(path: &str, accept: &str) -> Builder {
    Request::get(path).header(header::ACCEPT, accept)
}

fn writing(method: Method, path: &str, content_type: &str) -> Builder {
    Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type)
}
