//! Fetches a deploy's before-images through the server, which alone may read their Secrets.
//!
//! Each request carries a new public key, and the answer holds one page of pieces encrypted to that
//! key. Other deployers can read the request, but they see only ciphertext.

use super::{RequestError, Requester};
use crate::api::{Deploy, SnapshotQuery, Stack, StackRequestSpec, Verb};
use crate::k8s::Api;
use crate::snapshots::{Page, Pieces, Recipient};

pub async fn snapshots(api: &Api, stack: &Stack, deploy: Deploy) -> Result<Pieces, RequestError> {
    let requester = Requester::new(api, &stack.ledger_namespace, &stack.name).await?;
    let mut pieces = Pieces::new();
    loop {
        let recipient = Recipient::new().map_err(page_error)?;
        let after = pieces.keys().next_back().cloned().unwrap_or_default();
        let images = Some(SnapshotQuery { deploy: deploy.0, key: recipient.key(), after });
        let spec = StackRequestSpec { images, ..requester.spec(Verb::Images) };
        let answer = requester.send(spec).await?;
        let opened = recipient.open(&answer.sealed.unwrap_or_default()).map_err(page_error)?;
        let page: Page = serde_json::from_slice(&opened).map_err(page_error)?;
        pieces.extend(page.pieces);
        if !page.more {
            return Ok(pieces);
        }
    }
}

fn page_error(error: impl std::error::Error + Send + Sync + 'static) -> RequestError {
    RequestError::SnapshotPage(error.into())
}
