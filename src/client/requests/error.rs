//! Why a request to the server failed.

use std::time::Duration;

use http::StatusCode;

use crate::k8s::{ApiError, RequestKind};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("failed to find out who you are: {0}")]
    Identity(ApiError),
    #[error("failed to create a {kind} in namespace {namespace}: {source}{}", hint(*kind, source))]
    Create { kind: RequestKind, namespace: String, source: ApiError },
    #[error("failed to read the answer to the request: {0}")]
    Read(ApiError),
    #[error("failed to get an answer: the request was deleted")]
    Deleted,
    #[error(
        "failed to get an answer from the driftgate server in {} s. Is it running? See: \
         kubectl get pods --namespace {namespace}",
        waited.as_secs()
    )]
    Unanswered { namespace: String, waited: Duration },
    /// The server answered that another run holds the stack. Its message says which.
    #[error("{message}")]
    Busy { message: String },
    /// The server answered that it refused the request, or failed to carry it out.
    #[error("{message}")]
    NotDone { message: String },
    #[error("{summary} The first: {first}")]
    SkippedObjects { summary: String, first: String },
    #[error(
        "stack {stack} is locked: the grant ran out before the server answered. Ask again, for \
         longer"
    )]
    GrantExpired { stack: String },
    #[error("failed to read or renew the run's Lease: {0}{hint}", hint = hint(RequestKind::StackRequest, .0))]
    Lease(ApiError),
    #[error("the run has lost its Lease")]
    Lost,
    /// A page of before-images could not be decrypted or parsed.
    #[error(transparent)]
    SnapshotPage(Box<dyn std::error::Error + Send + Sync>),
}

fn hint(kind: RequestKind, error: &ApiError) -> &'static str {
    if error.is(StatusCode::FORBIDDEN) && kind == RequestKind::BreakGlass {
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
