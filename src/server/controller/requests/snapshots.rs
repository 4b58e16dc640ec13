//! Hands a stack's before-images to one of its deployers, sealed to the key in the request.

use crate::api::{Answer, Deploy, SnapshotQuery};
use crate::snapshots::{Store, seal};

/// The caller has checked that the requester may see them.
pub(super) async fn hand_over(
    store: &Store,
    stack: &str,
    SnapshotQuery { deploy, key, after }: &SnapshotQuery,
) -> Result<Answer, Answer> {
    let failed = |error: &dyn std::error::Error| {
        Answer::failed(format!("failed to hand the before-images over: {error}"))
    };
    let page = store.page(stack, Deploy(*deploy), after).await.map_err(|e| failed(&e))?;
    let message =
        format!("Handed over {} pieces of before-images of deploy {deploy}.", page.pieces.len());
    let page = serde_json::to_vec(&page).map_err(|error| failed(&error))?;
    let sealed = Some(seal(key, page).map_err(|error| failed(&error))?);
    Ok(Answer { sealed, ..Answer::done(message) })
}
