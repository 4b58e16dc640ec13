//! The canary, as `doctor` sends it: against the configurations as they are stored.

use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, sleep};

use super::{
    Phase,
    canary::{self, Silence, Vitals},
    configuration::{ALL_STACKS, Configuration, revision_in},
    rules::CANARY,
};
use crate::cluster::{Api, ApiError};

/// A new revision takes a moment to be written twice, and loaded.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Disproof {
    #[error("failed to read the webhook configurations: {0}")]
    Unreadable(ApiError),
    #[error("{} is missing", .0.describe())]
    Missing(Phase),
    #[error("the gate is disabled for all stacks")]
    Disabled,
    #[error("no server has filled the webhook configurations")]
    Empty,
    #[error("you may not send the canary: {0}")]
    Forbidden(ApiError),
    #[error(transparent)]
    Silent(Silence),
}

/// The API server has called both phases with the stored rules.
pub struct Proof {
    /// What the replica that answered says of itself.
    pub vitals: Option<Vitals>,
    configuration: Configuration,
}

impl Proof {
    pub fn is_disabled(&self, stack: &str) -> bool {
        self.configuration.disabled().contains(stack)
    }

    pub fn covers(&self, stack: &str) -> bool {
        self.configuration.webhook_of(stack).is_some()
    }
}

pub async fn prove(api: &Api, namespace: &str) -> Result<Proof, Disproof> {
    let started = Instant::now();
    loop {
        match attempt(api, namespace).await {
            Err(Disproof::Empty | Disproof::Silent(_)) if started.elapsed() < PATIENCE => {
                sleep(PATIENCE / 10).await;
            }
            outcome => return outcome,
        }
    }
}

async fn attempt(api: &Api, namespace: &str) -> Result<Proof, Disproof> {
    let read = async |phase| {
        let stored = Configuration::read(api, phase).await.map_err(Disproof::Unreadable)?;
        stored.ok_or(Disproof::Missing(phase))
    };
    let (configuration, _) = (read(Phase::Validate).await?, read(Phase::Mutate).await?);
    if configuration.disabled().contains(ALL_STACKS) {
        return Err(Disproof::Disabled);
    }
    let webhook = configuration.webhooks.iter().find(|webhook| webhook["name"] == CANARY);
    match canary::probe(api, namespace, revision_in(webhook.ok_or(Disproof::Empty)?)).await {
        Ok(vitals) => Ok(Proof { vitals, configuration }),
        Err(Silence::Failed(error)) if error.is(StatusCode::FORBIDDEN) => {
            Err(Disproof::Forbidden(error))
        }
        Err(silence) => Err(Disproof::Silent(silence)),
    }
}
