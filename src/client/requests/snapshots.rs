//! How a deployer gets its stack's before-images, which only the server may read.
//!
//! Each request carries a new public key, and its answer one page of pieces, sealed to that key.
//! Other deployers can read requests, and see ciphertext.

use super::{RequestError, exchange, who_am_i};
use crate::api::{Deploy, ImagesWanted, StackRequestSpec, Verb};
use crate::k8s::Api;
use crate::snapshots::{Page, Pieces, Recipient};

pub async fn images(
    api: &Api,
    namespace: &str,
    stack: &str,
    deploy: Deploy,
) -> Result<Pieces, RequestError> {
    let failed = |error: &dyn std::error::Error| RequestError::NotDone(error.to_string());
    let spec = StackRequestSpec::new(stack, who_am_i(api).await?, Verb::Images);
    let mut pieces = Pieces::new();
    loop {
        let recipient = Recipient::new().map_err(|error| failed(&error))?;
        let after = pieces.keys().next_back().cloned().unwrap_or_default();
        let images = Some(ImagesWanted { deploy: deploy.0, key: recipient.key(), after });
        let answer = exchange(api, namespace, StackRequestSpec { images, ..spec.clone() }).await?;
        let opened = recipient.open(&answer.sealed.unwrap_or_default()).map_err(|e| failed(&e))?;
        let page: Page = serde_json::from_slice(&opened).map_err(|error| failed(&error))?;
        pieces.extend(page.pieces);
        if !page.more {
            return Ok(pieces);
        }
    }
}
