//! The webhooks' HTTP interface.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse as _, Response};
use axum::routing::post;
use futures::FutureExt as _;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};
use tracing::{debug, warn};

use super::concerns::{concerns, is_placed};
use super::review::{Answer, Review, ReviewError};
use super::{Gate, audit, first_write};
use crate::k8s::few_at_a_time;
use crate::object::{ObjectRef, sha256};
use crate::registration::{Member, Phase, canary_reply};

/// An update's review holds two objects of up to 3 MiB each.
const MAX_BODY: usize = 8 << 20;
/// The bodies being worked on at once. Parsed, they take several times as much memory.
const BYTES_IN_FLIGHT: usize = 16 << 20;
/// What a body is charged at least, or if it does not say how long it is.
const SMALLEST_CHARGE: usize = 16 << 10;
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// With the gate's own deadline, this stays within the API server's.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(1);

type Rejection = (StatusCode, String);

struct Shared {
    gate: Arc<Gate>,
    in_flight: Semaphore,
    /// The bodies that have been answered, and still await their audit record.
    audited: Arc<Semaphore>,
}

pub fn routes(gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/{token}/{phase}/groups/{name}/{version}", post(group))
        .route("/{token}/{phase}/stacks/{stack}/{revision}", post(stack))
        .route("/{token}/{phase}/canary/{revision}", post(canary))
        .route("/{token}/{phase}/audit", post(audit))
        .with_state(Arc::new(Shared {
            gate,
            in_flight: Semaphore::new(BYTES_IN_FLIGHT),
            audited: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)),
        }))
}

async fn group(
    State(shared): State<Arc<Shared>>,
    Path((token, phase, name, version)): Path<(String, Phase, String, i64)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let (body, _permit) = shared.receive(&token, &headers, body).await?;
    let gate = &*shared.gate;
    let members =
        gate.registered.members(&gate.api.within(LOOKUP_DEADLINE), phase, (name, version)).await;
    let mut members = members.map_err(|error| {
        let reason = format!("failed to read which stacks the webhook stands for: {error}");
        reject(StatusCode::SERVICE_UNAVAILABLE, reason)
    })?;
    // Each member has its own failure policy applied, so that the others' answers still count.
    let settle = |member: &Member, answer| match answer {
        Answer::Abstain(reason) if member.fails_closed => Answer::Unavailable(reason),
        Answer::Abstain(_) => Answer::PASS,
        answer => answer,
    };

    let cache = gate.stack_cache.borrow().clone();
    let review = match Review::parse(&body) {
        Ok(review) => review,
        Err(ReviewError::TooDeep(header)) => {
            members.retain(|it| !it.is_set() && is_placed(&cache, it, header.namespace.as_deref()));
            let answers = members
                .iter()
                .map(|it| settle(it, gate.answer_too_deep(phase, &it.stack, &header.user_info)));
            return respond(answers.fold(Answer::PASS, Answer::and), &header.uid, header.dry_run);
        }
        Err(error) => return Err(malformed(&error)),
    };
    let newcomer = first_write::stack_for(gate, &cache, &members, &review.attempt).await;
    members.retain(|member| !member.is_set() && concerns(&cache, member, phase, &review.attempt));
    let for_set = newcomer.map_or_else(identity, |newcomer| {
        members.retain(|member| newcomer.as_ref().is_none_or(|new| new.stack != member.stack));
        members.extend(newcomer);
        Answer::PASS
    });
    let (uid, is_dry_run) = (review.uid.clone(), review.attempt.is_dry_run);

    // Judging changes a review, so any further member reads its own from the body.
    let (mut first, mut answers) = (Some(review), Vec::new());
    for member in members {
        let (review, body) = (first.take(), body.clone());
        answers.push(async move {
            let answer = match review.map_or_else(|| Review::parse(&body), Ok) {
                Ok(review) => {
                    judge(gate, phase, &member.stack, member.revision, review, body).await
                }
                Err(error) => Answer::Abstain(error.to_string()),
            };
            settle(&member, answer)
        });
    }
    let answers = few_at_a_time(answers).await;
    respond(answers.into_iter().fold(for_set, Answer::and), &uid, is_dry_run)
}

/// A webhook of one stack, as a leader of release 0.1 registers it during an upgrade.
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
        Err(error) => return Err(malformed(&error)),
    };
    let (uid, is_dry_run) = (review.uid.clone(), review.attempt.is_dry_run);
    respond(judge(&shared.gate, phase, &stack, revision, review, body).await, &uid, is_dry_run)
}

/// One stack's answer, counted and logged.
async fn judge(
    gate: &Gate,
    phase: Phase,
    stack: &str,
    revision: i64,
    review: Review,
    body: Bytes,
) -> Answer {
    let ObjectRef { kind, namespace, name, .. } = review.attempt.stored.id.clone();
    let (user, started) = (review.attempt.identity.username.clone(), Instant::now());
    let answer = gate.answer(phase, stack, revision, review, body).await;
    let decision = answer.decision();
    gate.decisions.count(&gate.stack_cache.borrow(), stack, phase, decision, started.elapsed());
    debug!(%phase, stack, kind, namespace, name, user, decision, "review");
    answer
}

async fn canary(
    State(shared): State<Arc<Shared>>,
    Path((token, phase, revision)): Path<(String, Phase, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let (body, _permit) = shared.receive(&token, &headers, body).await?;
    let review = Review::parse(&body).map_err(|error| malformed(&error))?;
    let answer = Answer::warn(canary_reply(phase, &revision, &shared.gate.server_info()));
    respond(answer, &review.uid, review.attempt.is_dry_run)
}

async fn audit(
    State(shared): State<Arc<Shared>>,
    Path((token, _)): Path<(String, Phase)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let (body, _permit) = shared.receive(&token, &headers, body).await?;
    let review = Review::parse(&body).map_err(|error| malformed(&error))?;
    let answer = respond(Answer::PASS, &review.uid, review.attempt.is_dry_run);
    let charge = u32::try_from(body.len()).unwrap_or(u32::MAX);
    match shared.audited.clone().try_acquire_many_owned(charge) {
        _ if review.attempt.is_dry_run => {}
        Ok(permit) => {
            let recording = audit::prepare(shared.gate.clone(), review);
            tokio::spawn(recording.map(move |()| drop(permit)));
        }
        Err(_) => {
            warn!(object = %review.attempt.stored.id, "too many writes await an audit record");
        }
    }
    answer
}

fn respond(answer: Answer, uid: &str, is_dry_run: bool) -> Result<Response, Rejection> {
    if let Answer::Abstain(reason) = answer {
        return Err((StatusCode::SERVICE_UNAVAILABLE, reason));
    }
    let review = answer.to_review(uid, is_dry_run).to_string();
    Ok(([(header::CONTENT_TYPE, "application/json")], review).into_response())
}

fn malformed(error: &ReviewError) -> Rejection {
    reject(StatusCode::BAD_REQUEST, error.to_string())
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
