//! Opens and ends the caller's break-glass grant.

use std::time::Duration;

use super::RequestError;
use super::send::{send_break_glass, who_am_i};
use crate::api::{Answer, BreakGlassSpec};
use crate::k8s::Api;

pub async fn unlock(
    api: &Api,
    namespace: &str,
    stack: &str,
    duration: Duration,
    reason: &str,
) -> Result<Answer, RequestError> {
    let answer = request_grant(api, namespace, stack, duration, reason).await?;
    if answer.until.is_none() {
        return Err(RequestError::GrantExpired { stack: stack.to_owned() });
    }
    Ok(answer)
}

/// A new grant replaces the caller's earlier one, so a grant of zero seconds ends it.
pub async fn lock(api: &Api, namespace: &str, stack: &str) -> Result<Answer, RequestError> {
    request_grant(api, namespace, stack, Duration::ZERO, "locked").await
}

async fn request_grant(
    api: &Api,
    namespace: &str,
    stack: &str,
    duration: Duration,
    reason: &str,
) -> Result<Answer, RequestError> {
    let spec = BreakGlassSpec {
        stack: stack.to_owned(),
        requester: who_am_i(api).await?,
        duration: format!("{}s", duration.as_secs()),
        reason: reason.to_owned(),
    };
    send_break_glass(api, namespace, spec).await
}
