//! Asks the server for something: creates a `StackRequest` or a `BreakGlass`, and waits for its answer.

mod run_lock;
mod snapshots;

use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

pub use self::run_lock::{Patience, Purpose, RunLock};
pub use self::snapshots::images;
use crate::api::{
    Action, Answer, BreakGlassSpec, Extent, Identity, MAX_TARGETS, Resolution, StackRequestSpec,
    Target, Verb, tally,
};
use crate::k8s::{Api, ApiError, Named, RequestKind};

/// Time enough for another replica to take the lead, and then to do the work.
const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("failed to find out who you are: {0}")]
    Identity(ApiError),
    #[error("failed to create a {form} in namespace {namespace}: {source}{}", hint(*form, source))]
    Create { form: RequestKind, namespace: String, source: ApiError },
    #[error("failed to read the answer to the request: {0}")]
    Read(ApiError),
    #[error("failed to get an answer: the request was deleted")]
    Deleted,
    #[error("failed to read or renew the run's Lease: {0}{hint}", hint = hint(RequestKind::StackRequest, .0))]
    Lease(ApiError),
    #[error("the run has lost its Lease")]
    Lost,
    /// Says who holds the stack.
    #[error("{0}")]
    Busy(String),
    #[error(
        "failed to get an answer from the driftgate server in {} s. Is it running? See: \
         kubectl get pods --namespace {namespace}",
        PATIENCE.as_secs()
    )]
    Unanswered { namespace: String },
    #[error("{0}")]
    NotDone(String),
}

fn hint(form: RequestKind, error: &ApiError) -> &'static str {
    if error.is(StatusCode::FORBIDDEN) && form == RequestKind::BreakGlass {
        ". Whoever is on call needs a binding to the Role driftgate-on-call there"
    } else if error.is(StatusCode::FORBIDDEN) {
        ". A deployer needs a binding to the Role driftgate-deployer there, and someone on call \
         one to driftgate-on-call"
    } else if error.is_not_found() {
        ". Has this version's `driftgate manifests` been applied?"
    } else {
        ""
    }
}

/// The caller, as the API server knows it.
pub async fn who_am_i(api: &Api) -> Result<Identity, RequestError> {
    #[derive(Deserialize)]
    struct Review {
        status: Status,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        user_info: Identity,
    }
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let review = api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await;
    review.map(|Review { status }| status.user_info).map_err(RequestError::Identity)
}

/// Returns the server's answer, once it is in effect. A skipped object is an error.
pub async fn submit(
    api: &Api,
    namespace: &str,
    stack: &str,
    action: Action,
) -> Result<String, RequestError> {
    let Answer { message, skipped, .. } = ask(api, namespace, stack, action, |_| ()).await?;
    match skipped.first() {
        None => Ok(message),
        Some(first) => Err(RequestError::NotDone(format!("{message} The first: {first}"))),
    }
}

/// Makes as many requests as the action needs, one after another, and adds up their answers.
/// `progress` is told how many objects have been dealt with.
pub async fn ask(
    api: &Api,
    namespace: &str,
    stack: &str,
    action: Action,
    mut progress: impl FnMut(usize),
) -> Result<Answer, RequestError> {
    let (verb, through, targets): (_, _, Vec<_>) = match action {
        Action::Acknowledge { through } => (Verb::Acknowledge, Some(through.0), Vec::new()),
        Action::ReleaseAll => (Verb::ReleaseAll, None, Vec::new()),
        Action::Adopt { objects } => {
            let targets = objects.into_iter().map(|(id, extent)| Target::new(id, extent));
            (Verb::Adopt, None, targets.collect())
        }
        Action::Release { objects } => {
            let targets = objects.into_iter().map(|id| Target::new(id, Extent::Whole));
            (Verb::Release, None, targets.collect())
        }
    };
    let spec =
        StackRequestSpec { through, ..StackRequestSpec::new(stack, who_am_i(api).await?, verb) };
    if matches!(verb, Verb::Acknowledge | Verb::ReleaseAll) {
        return exchange(api, namespace, spec).await;
    }

    let (mut sum, mut count) = (Answer::default(), 0);
    for chunk in targets.chunks(MAX_TARGETS) {
        let spec = StackRequestSpec { objects: chunk.to_vec(), ..spec.clone() };
        let answer = exchange(api, namespace, spec).await?;
        sum.changed += answer.changed;
        sum.unchanged += answer.unchanged;
        sum.skipped.extend(answer.skipped);
        sum.warning = answer.warning.or(sum.warning);
        count += chunk.len();
        progress(count);
    }
    Ok(Answer { message: tally(verb == Verb::Adopt, stack, &sum), ..sum })
}

/// Asks for a grant for the caller. One that lasts no time ends the caller's grant.
pub async fn break_glass(
    api: &Api,
    namespace: &str,
    stack: &str,
    lasting: Duration,
    reason: &str,
) -> Result<Answer, RequestError> {
    let (duration, reason) = (format!("{}s", lasting.as_secs()), reason.to_owned());
    let spec = BreakGlassSpec {
        stack: stack.to_owned(),
        requester: who_am_i(api).await?,
        duration,
        reason,
    };
    file(api, namespace, RequestKind::BreakGlass, stack, &spec).await
}

async fn exchange(
    api: &Api,
    namespace: &str,
    spec: StackRequestSpec,
) -> Result<Answer, RequestError> {
    file(api, namespace, RequestKind::StackRequest, &spec.stack, &spec).await
}

async fn file(
    api: &Api,
    namespace: &str,
    form: RequestKind,
    stack: &str,
    spec: &impl Serialize,
) -> Result<Answer, RequestError> {
    #[derive(Deserialize)]
    struct Filed {
        status: Option<Answer>,
    }
    let filed = form.within(namespace);
    let request = json!({
        "apiVersion": filed.resource.api_version,
        "kind": filed.resource.kind,
        "metadata": {"generateName": format!("{stack}-")},
        "spec": spec,
    });
    let failed = |source| RequestError::Create { form, namespace: namespace.to_owned(), source };
    let Named { metadata } = api.create(&filed.path(), &request).await.map_err(failed)?;
    let (path, started) = (filed.path_of(&metadata.name), Instant::now());
    while started.elapsed() < PATIENCE {
        sleep((started.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1)))
            .await;
        match api.get::<Filed>(&path).await.map(|found| found.map(|found| found.status)) {
            Ok(Some(Some(answer))) => {
                if answer.sealed.is_some() {
                    // It is large, and of no use to anyone else. The server would remove it later.
                    drop(api.delete(&path).await);
                }
                return match answer.result {
                    Resolution::Done => Ok(answer),
                    Resolution::Busy => Err(RequestError::Busy(answer.message)),
                    Resolution::Refused | Resolution::Failed => {
                        Err(RequestError::NotDone(answer.message))
                    }
                };
            }
            Ok(None) => return Err(RequestError::Deleted),
            Ok(Some(None))
            | Err(ApiError::Unreachable { .. } | ApiError::Refused { code: 429.., .. }) => {}
            Err(error) => return Err(RequestError::Read(error)),
        }
    }
    // Withdrawn, so that a server that comes back does not act on what was reported as failed.
    drop(api.delete(&path).await);
    Err(RequestError::Unanswered { namespace: namespace.to_owned() })
}
