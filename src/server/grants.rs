//! A grant lasts only while the stack that gave it and the `BreakGlass` that asked for it exist.
//!
//! Either may be deleted while no server runs, so no event is relied on.

use jiff::Timestamp;
use tracing::info;

use crate::api::{BreakGlass, Stack};
use crate::k8s::{Api, RequestKind};
use crate::ledger::{Grant, LedgerError, Record};
use crate::server::stack_cache::CachedStack;

/// Ends the user's grant if it has lost its stack or its `BreakGlass`, and returns whether it did.
/// It calls the API server only if the user holds a grant.
pub async fn end_lapsed_grant(
    api: &Api,
    CachedStack { stack, ledger }: &CachedStack,
    user: &str,
) -> Result<bool, LedgerError> {
    let held = || ledger.state().summary.grant(user, Timestamp::now()).cloned();
    let Some(grant) = held() else { return Ok(false) };
    let reason = if grant.stack.as_ref().is_some_and(|uid| *uid != stack.uid) {
        "its stack was deleted"
    } else if is_asked_for(api, stack, &grant).await? {
        return Ok(false);
    } else {
        "its BreakGlass was deleted"
    };
    // The user may have been given another meanwhile.
    ledger.sync().await?;
    if held().as_ref() == Some(&grant) {
        info!(stack = stack.name, user, reason, "revoking a grant");
        let header = ledger.health().borrow().header.clone().ok_or(LedgerError::Absent)?;
        let now = Timestamp::now();
        let end = Grant { time: now, until: now, reason: reason.to_owned(), ..grant };
        ledger.append(&header.fence(), &[vec![Record::Grant(end)]]).await?;
    }
    Ok(true)
}

/// A grant is recorded before its `BreakGlass` is answered, so one without an answer counts.
async fn is_asked_for(api: &Api, stack: &Stack, grant: &Grant) -> Result<bool, LedgerError> {
    let asks = |BreakGlass { metadata, spec, status }| {
        (spec.stack == stack.name && spec.requester.username == grant.user)
            && metadata.deletion_timestamp.is_none()
            && status.is_none_or(|answer| answer.until == Some(grant.until))
    };
    Ok(api.any(&RequestKind::BreakGlass.within(&stack.ledger_namespace), asks).await?)
}
