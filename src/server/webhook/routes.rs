//! The webhooks' HTTP interface.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse as _, Response};
use axum::routing::post;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};
use tracing::{debug, warn};

use super::Gate;
use super::review::{Answer, Review, ReviewError};
use crate::object::{ObjectRef, sha256};
use crate::registration::{Phase, canary_reply};

/// An update's review holds two objects of up to 3 MiB each.
const MAX_BODY: usize = 8 << 20;
/// The bodies being worked on at once. Parsed, they take several times as much memory.
const BYTES_IN_FLIGHT: usize = 16 << 20;
/// What a body is charged at least, or if it does not say how long it is.
const SMALLEST_CHARGE: usize = 16 << 10;
const READ_DEADLINE: Duration = Duration::from_secs(10);

type Rejection = (StatusCode, String);

struct Shared {
    gate: Arc<Gate>,
    in_flight: Semaphore,
}

pub fn routes(gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/{token}/{phase}/stacks/{stack}/{revision}", post(stack))
        .route("/{token}/{phase}/canary/{revision}", post(canary))
        .with_state(Arc::new(Shared { gate, in_flight: Semaphore::new(BYTES_IN_FLIGHT) }))
}

async fn stack(
    State(shared): State<Arc<Shared>>,
    Path((token, phase, stack, revision)): Path<(String, Phase, String, i64)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let (body, _permit) = shared.receive(&token, &headers, body).await?;
    let review = match Review::parse(&body) {
        Ok(review) => review,
        Err(ReviewError::TooDeep(header)) => {
            let answer = shared.gate.answer_too_deep(phase, &stack, &header.user_info);
            return respond(answer, &header.uid, header.dry_run);
        }
        Err(error) => return Err(reject(StatusCode::BAD_REQUEST, error.to_string())),
    };
    let (uid, is_dry_run) = (review.uid.clone(), review.attempt.is_dry_run);
    let ObjectRef { kind, namespace, name, .. } = review.attempt.stored.id.clone();
    let user = review.attempt.identity.username.clone();
    let (gate, started) = (&shared.gate, Instant::now());
    let answer = gate.answer(phase, &stack, revision, review, body).await;
    let decision = answer.decision();
    gate.decisions.count(&gate.stack_cache.borrow(), &stack, phase, decision, started.elapsed());
    debug!(%phase, stack, kind, namespace, name, user, decision, "review");
    respond(answer, &uid, is_dry_run)
}

async fn canary(
    State(shared): State<Arc<Shared>>,
    Path((token, phase, revision)): Path<(String, Phase, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let (body, _permit) = shared.receive(&token, &headers, body).await?;
    let review =
        Review::parse(&body).map_err(|error| reject(StatusCode::BAD_REQUEST, error.to_string()))?;
    let answer = Answer::warn(canary_reply(phase, &revision, &shared.gate.server_info()));
    respond(answer, &review.uid, review.attempt.is_dry_run)
}

fn respond(answer: Answer, uid: &str, is_dry_run: bool) -> Result<Response, Rejection> {
    if let Answer::Abstain(reason) = answer {
        return Err((StatusCode::SERVICE_UNAVAILABLE, reason));
    }
    let review = answer.to_review(uid, is_dry_run).to_string();
    Ok(([(header::CONTENT_TYPE, "application/json")], review).into_response())
}

fn reject(status: StatusCode, reason: String) -> Rejection {
    warn!(reason, "rejected a request");
    (status, reason + "\n")
}

impl Shared {
    /// Checks the token before it reads anything.
    async fn receive(
        &self,
        token: &str,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Rejection> {
        // Comparing hashes takes a time that says nothing of the token.
        if sha256(&[token]) != sha256(&[&self.gate.credentials.borrow().token]) {
            return Err((StatusCode::NOT_FOUND, String::new()));
        }
        let length =
            headers.get(header::CONTENT_LENGTH).and_then(|text| text.to_str().ok()?.parse().ok());
        let charge = length.unwrap_or(0).clamp(SMALLEST_CHARGE, MAX_BODY);
        let permit =
            self.in_flight.acquire_many(u32::try_from(charge).unwrap_or(u32::MAX)).await.ok();

        let body = match timeout(READ_DEADLINE, to_bytes(body, MAX_BODY)).await {
            Ok(Ok(body)) => body,
            Ok(Err(_)) => {
                let reason = format!(
                    "failed to read the review: it is cut short, or larger than {} MiB",
                    MAX_BODY >> 20
                );
                return Err(reject(StatusCode::PAYLOAD_TOO_LARGE, reason));
            }
            Err(_) => {
                return Err(reject(
                    StatusCode::REQUEST_TIMEOUT,
                    "failed to read the review in time".to_owned(),
                ));
            }
        };
        Ok((body, permit))
    }
}
