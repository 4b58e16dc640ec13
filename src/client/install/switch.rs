//! The emergency switch. It edits the webhook configurations directly, so it needs no replica.

use crate::k8s::{Api, Named, Resource};
pub use crate::registration::enable;
use crate::registration::{self, SwitchError};

#[derive(Debug, thiserror::Error)]
pub enum DisableError {
    #[error(
        "there is no stack {stack}, so nothing was changed. To turn the gate off for all: \
         driftgate disable"
    )]
    NoStack { stack: String },
    #[error(transparent)]
    Switch(#[from] SwitchError),
}

/// Turns the gate off for one stack, or for all.
pub async fn disable(api: &Api, stack: Option<&str>) -> Result<(), DisableError> {
    // A mistyped name must not look like success in an emergency. If the lookup itself fails,
    // that is no reason to leave the gate on.
    if let Some(stack) = stack
        && let Ok(None) = api.get::<Named>(&Resource::STACK.within(None).path_of(stack)).await
    {
        return Err(DisableError::NoStack { stack: stack.to_owned() });
    }
    Ok(registration::disable(api, stack).await?)
}
