//! Keeps the webhook configurations as the stacks call for. The leader runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio::time::sleep;
use tracing::{info, warn};

use super::injected::split_injected;
use super::namespaces::Namespaces;
use crate::api::{Stack, Subject};
use crate::k8s::{Api, ApiError};
use crate::object::{Uid, sha256};
use crate::registration::{
    ALL_STACKS, Configuration, Endpoint, MatchScope, Phase, Rules, webhook_name,
};
use crate::server::certificate::Credentials;
use crate::server::registered::Registered;
use crate::server::stack_cache::StackCache;

/// What the configurations hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registration {
    /// What the canary must meet. Empty while there is no webhook.
    pub revision: String,
    /// The uid and revision of each registered stack, and what its conditions name.
    pub stacks: BTreeMap<String, (Uid, i64, MatchScope)>,
    pub disabled: BTreeSet<String>,
    /// Why the configurations could not be written.
    pub error: Option<String>,
}

impl Registration {
    pub fn is_disabled(&self, stack: &str) -> bool {
        self.disabled.contains(ALL_STACKS) || self.disabled.contains(stack)
    }
}

/// A spell in which a stack's writes did not all reach the gate has begun or ended.
#[derive(Clone, Debug)]
pub struct EnforcementGap {
    pub stack: String,
    pub reason: &'static str,
}

pub struct WebhookReconciler {
    pub api: Api,
    pub endpoint: Endpoint,
    pub system: Vec<Subject>,
    pub credentials: watch::Receiver<Arc<Credentials>>,
    pub stack_cache: watch::Receiver<Arc<StackCache>>,
    pub ledger_changes: watch::Receiver<()>,
    pub registered: Registered,
    pub published: watch::Sender<Registration>,
    pub losses: broadcast::Sender<EnforcementGap>,
}

/// What was last asked of one configuration, and what the API server made of it.
#[derive(Default)]
struct Written {
    asked: Vec<Value>,
    stored: Vec<Value>,
}

type Stacks = Vec<(Arc<Stack>, MatchScope)>;

impl WebhookReconciler {
    pub async fn run(mut self) {
        let (mut written, mut interrupted) = <([Written; 2], BTreeSet<String>)>::default();
        let mut namespaces = Namespaces::default();
        loop {
            self.registered.0.mark_unchanged();
            let stacks = self.stacks().await;
            let with_patterns = stacks.iter().filter(|(stack, _)| stack.has_patterns());
            namespaces.refresh(&self.api, with_patterns.count()).await;
            match self.register(&stacks, &namespaces, &mut written, &mut interrupted).await {
                Ok(registration) => {
                    self.published
                        .send_if_modified(|old| std::mem::replace(old, registration) != *old);
                }
                Err(error) if error.is_conflict() => continue,
                Err(error) => {
                    let error = format!("failed to register the webhooks: {error}");
                    if self.published.borrow().error.as_ref() != Some(&error) {
                        warn!("{error}");
                        self.published.send_modify(|registration| registration.error = Some(error));
                    }
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            }
            self.until_outdated(&stacks).await;
        }
    }

    async fn stacks(&mut self) -> Stacks {
        let stack_cache = self.stack_cache.borrow_and_update().clone();
        for guarded in stack_cache.guarded.values() {
            // An unread ledger would look like one with no pins.
            guarded.ledger.opened().await;
        }
        stack_cache.match_scopes()
    }

    async fn until_outdated(&mut self, stacks: &Stacks) {
        loop {
            tokio::select! {
                Ok(()) = self.stack_cache.changed() => return,
                Ok(()) = self.credentials.changed() => return,
                Ok(()) = self.registered.0.changed() => return,
                () = sleep(Duration::from_mins(1)) => return,
                Ok(()) = self.ledger_changes.changed() => {}
            }
            let now = self.stack_cache.borrow().match_scopes();
            if !now.iter().map(|(_, reach)| reach).eq(stacks.iter().map(|(_, reach)| reach)) {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// `interrupted` holds the stacks whose webhooks are known to be gone.
    async fn register(
        &self,
        stacks: &Stacks,
        namespaces: &Namespaces,
        written: &mut [Written; 2],
        interrupted: &mut BTreeSet<String>,
    ) -> Result<Registration, ApiError> {
        let mut configurations = Vec::new();
        let mut registration = Registration::default();
        for phase in Phase::BOTH {
            let Some(configuration) = Configuration::read(&self.api, phase).await? else {
                for (stack, _) in
                    stacks.iter().filter(|(stack, _)| interrupted.insert(stack.name.clone()))
                {
                    self.report(stack, "the webhook configuration was deleted");
                }
                let message =
                    format!("{} is missing; apply `driftgate manifests`", phase.describe());
                return Err(ApiError::Refused { code: 404, message });
            };
            registration.disabled.extend(configuration.disabled());
            configurations.push(configuration);
        }
        let (disabled, enabled): (Vec<_>, Vec<_>) =
            stacks.iter().partition(|(stack, _)| registration.is_disabled(&stack.name));
        for (stack, _) in
            disabled.iter().filter(|(stack, _)| interrupted.insert(stack.name.clone()))
        {
            self.report(stack, "the gate was disabled");
        }

        let credentials = self.credentials.borrow().clone();
        let rules = Rules {
            endpoint: &self.endpoint,
            token: &credentials.token,
            ca_bundle: &credentials.ca_bundle,
            system: &self.system,
            namespaces: namespaces.names(),
        };
        let mut asked = Phase::BOTH.map(|phase| {
            let webhooks =
                enabled.iter().filter_map(|(stack, reach)| rules.for_stack(phase, stack, reach));
            webhooks.collect::<Vec<_>>()
        });
        if !registration.is_disabled(ALL_STACKS) {
            let hash = sha256(&[&serde_json::to_string(&asked)?, &credentials.ca_bundle]);
            registration.revision = hash.chars().take(16).collect();
            for (phase, webhooks) in Phase::BOTH.into_iter().zip(&mut asked) {
                webhooks.push(rules.for_canary(phase, &registration.revision));
            }
        }

        let mut tampered = BTreeSet::new();
        let phases = Phase::BOTH.into_iter().zip(configurations).zip(asked).zip(written);
        for (((phase, configuration), asked), written) in phases {
            let altered = self.reconcile(phase, configuration, asked, written, stacks).await;
            tampered.extend(altered?);
        }
        for (stack, reach) in enabled {
            if interrupted.remove(&stack.name) {
                self.report(stack, "the gate was off until now");
            } else if tampered.contains(&webhook_name(&stack.name)) {
                self.report(stack, "the webhook configuration was changed, and has been restored");
            }
            registration
                .stacks
                .insert(stack.name.clone(), (stack.uid.clone(), stack.revision, reach.clone()));
        }
        Ok(registration)
    }

    /// Writes one configuration if need be. Returns the webhooks that someone else had altered.
    async fn reconcile(
        &self,
        phase: Phase,
        mut configuration: Configuration,
        asked: Vec<Value>,
        written: &mut Written,
        stacks: &Stacks,
    ) -> Result<Vec<String>, ApiError> {
        let (stored, injected) = split_injected(&configuration.webhooks, stacks);
        if stored == asked || (stored == written.stored && asked == written.asked) {
            *written = Written { asked, stored };
            return Ok(Vec::new());
        }
        let altered = written.stored.iter().filter(|webhook| !stored.contains(webhook));
        let altered: Vec<_> =
            altered.filter_map(|webhook| Some(webhook["name"].as_str()?.to_owned())).collect();

        configuration.webhooks.clone_from(&asked);
        for webhook in &mut configuration.webhooks {
            if let Some(extra) = webhook["name"].as_str().and_then(|name| injected.get(name)) {
                let own = webhook["namespaceSelector"]["matchExpressions"]
                    .as_array()
                    .into_iter()
                    .flatten();
                webhook["namespaceSelector"]["matchExpressions"] =
                    own.chain(extra).cloned().collect();
            }
        }
        let answer = configuration.write(&self.api, phase).await?;
        info!(%phase, webhooks = asked.len(), restored = altered.len(), "registered the webhooks");
        *written = Written { asked, stored: split_injected(&answer.webhooks, stacks).0 };
        if !altered.is_empty() {
            // Something may be reverting each write, and a tight loop would only load etcd.
            sleep(Duration::from_millis(250)).await;
        }
        Ok(altered)
    }

    fn report(&self, stack: &Stack, reason: &'static str) {
        warn!(stack = stack.name, "{reason}");
        let _ = self.losses.send(EnforcementGap { stack: stack.name.clone(), reason });
    }
}
