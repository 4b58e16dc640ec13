//! Creates one request object and waits for the server's answer.

use std::time::Duration;

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::RequestError;
use crate::api::{
    Answer, BreakGlass, BreakGlassSpec, Identity, RequestResult, StackRequest, StackRequestSpec,
};
use crate::k8s::{Api, ApiError, Named, RequestKind};

/// Long enough for another replica to become the leader and then do the work.
const ANSWER_TIMEOUT: Duration = Duration::from_mins(1);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The caller's identity, as the API server authenticated it.
pub async fn who_am_i(api: &Api) -> Result<Identity, RequestError> {
    api.who_am_i().await.map_err(RequestError::Identity)
}

pub async fn send_stack_request(
    api: &Api,
    namespace: &str,
    spec: StackRequestSpec,
) -> Result<Answer, RequestError> {
    let request = StackRequest { metadata: metadata(&spec.stack), spec, status: None };
    send(api, namespace, RequestKind::StackRequest, &request).await
}

pub async fn send_break_glass(
    api: &Api,
    namespace: &str,
    spec: BreakGlassSpec,
) -> Result<Answer, RequestError> {
    let request = BreakGlass { metadata: metadata(&spec.stack), spec, status: None };
    send(api, namespace, RequestKind::BreakGlass, &request).await
}

fn metadata(stack: &str) -> ObjectMeta {
    ObjectMeta { generate_name: Some(format!("{stack}-")), ..ObjectMeta::default() }
}

async fn send(
    api: &Api,
    namespace: &str,
    kind: RequestKind,
    request: &impl Serialize,
) -> Result<Answer, RequestError> {
    let requests = kind.within(namespace);
    let failed = |source| RequestError::Create { kind, namespace: namespace.to_owned(), source };
    let Named { metadata } = api.create(&requests.path(), request).await.map_err(failed)?;
    let path = requests.path_of(&metadata.name);
    let Some(answer) = wait_for_answer(api, &path).await? else {
        // Withdraw the request, so that a server that comes back does not carry out what the user
        // was told had failed.
        drop(api.delete(&path).await);
        let namespace = namespace.to_owned();
        return Err(RequestError::Unanswered { namespace, waited: ANSWER_TIMEOUT });
    };
    if answer.sealed.is_some() {
        // Before-images are large and nobody else can read them, so free the space now.
        drop(api.delete(&path).await);
    }
    match answer.result {
        RequestResult::Done => Ok(answer),
        RequestResult::Busy => Err(RequestError::Busy { message: answer.message }),
        RequestResult::Refused | RequestResult::Failed => {
            Err(RequestError::NotDone { message: answer.message })
        }
    }
}

/// Returns `None` if no answer comes in time. This polls instead of watching, because the Role
/// `driftgate-on-call` may get a `StackRequest` but not watch one.
async fn wait_for_answer(api: &Api, path: &str) -> Result<Option<Answer>, RequestError> {
    #[derive(Deserialize)]
    struct Request {
        status: Option<Answer>,
    }
    let started = Instant::now();
    while started.elapsed() < ANSWER_TIMEOUT {
        sleep((started.elapsed() / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        match api.get(path).await {
            Ok(Some(Request { status: Some(answer) })) => return Ok(Some(answer)),
            Ok(None) => return Err(RequestError::Deleted),
            Ok(Some(Request { status: None }))
            | Err(ApiError::Unreachable { .. } | ApiError::Refused { code: 429.., .. }) => {}
            Err(error) => return Err(RequestError::Read(error)),
        }
    }
    Ok(None)
}
