//! Keeps the webhook configurations as the stacks call for. The leader runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::sleep;
use tracing::{info, warn};

use super::injected::split_injected;
use super::namespaces::Namespaces;
use crate::api::Stack;
use crate::k8s::{Api, ApiError};
use crate::object::{Uid, sha256};
use crate::registration::{ALL_STACKS, Configuration, MatchScope, Phase, Webhook, webhook_name};
use crate::server::Config;
use crate::server::certificate::Credentials;
use crate::server::controller::changes::Changes;
use crate::server::registered::Registered;
use crate::server::rules::Rules;

/// What the configurations hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registration {
    /// What the canary must meet. Empty while there is no webhook.
    pub revision: String,
    pub stacks: BTreeMap<String, RegisteredStack>,
    pub disabled: BTreeSet<String>,
    /// Why the configurations could not be written.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegisteredStack {
    pub uid: Uid,
    pub revision: i64,
    /// What its match conditions name.
    pub scope: MatchScope,
}

impl Registration {
    pub fn is_disabled(&self, stack: &str) -> bool {
        self.disabled.contains(ALL_STACKS) || self.disabled.contains(stack)
    }
}

/// A period in which a stack's writes did not all reach the gate has begun or ended.
#[derive(Clone, Debug)]
pub struct EnforcementGap {
    pub stack: String,
    pub reason: &'static str,
}

/// It is no kube `Controller`, which reconciles one object at a time: all stacks share the two
/// configurations, and their ledgers feed into them too.
pub struct WebhookReconciler<'a> {
    pub api: &'a Api,
    pub config: &'a Config,
    pub changes: Changes,
    pub credentials: watch::Receiver<Arc<Credentials>>,
    pub registered: Registered,
    pub published: watch::Sender<Registration>,
    pub enforcement_gaps: &'a broadcast::Sender<EnforcementGap>,
}

/// What was last written to one configuration, and what the API server made of it.
#[derive(Default)]
struct Written {
    desired: Vec<Webhook>,
    stored: Vec<Webhook>,
}

type Stacks = Vec<(Arc<Stack>, MatchScope)>;

impl WebhookReconciler<'_> {
    pub async fn run(mut self) {
        let (mut written, mut interrupted) = <([Written; 2], BTreeSet<String>)>::default();
        let mut namespaces = Namespaces::default();
        loop {
            self.registered.0.mark_unchanged();
            let stacks = self.stacks().await;
            let with_patterns = stacks.iter().filter(|(stack, _)| stack.has_patterns());
            namespaces.refresh(self.api, with_patterns.count()).await;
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
        let stack_cache = self.changes.current();
        for guarded in stack_cache.guarded.values() {
            // An unread ledger would look like one with no pins.
            guarded.ledger.opened().await;
        }
        stack_cache.match_scopes()
    }

    async fn until_outdated(&mut self, stacks: &Stacks) {
        loop {
            tokio::select! {
                Ok(()) = self.changes.stacks.changed() => return,
                Ok(()) = self.credentials.changed() => return,
                Ok(()) = self.registered.0.changed() => return,
                () = sleep(Duration::from_mins(1)) => return,
                Ok(()) = self.changes.ledgers.changed() => {}
            }
            let now = self.changes.stacks.borrow().match_scopes();
            if !now.iter().map(|(_, scope)| scope).eq(stacks.iter().map(|(_, scope)| scope)) {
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
            let Some(configuration) = Configuration::read(self.api, phase).await? else {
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
            endpoint: &self.config.endpoint,
            token: &credentials.token,
            ca_bundle: &credentials.ca_bundle,
            system: &self.config.system,
            namespaces: namespaces.names(),
        };
        let mut desired = Phase::BOTH.map(|phase| {
            let webhooks =
                enabled.iter().filter_map(|(stack, scope)| rules.for_stack(phase, stack, scope));
            webhooks.collect::<Vec<_>>()
        });
        if !registration.is_disabled(ALL_STACKS) {
            let hash = sha256(&[&serde_json::to_string(&desired)?, &credentials.ca_bundle]);
            registration.revision = hash.chars().take(16).collect();
            for (phase, webhooks) in Phase::BOTH.into_iter().zip(&mut desired) {
                webhooks.push(rules.for_canary(phase, &registration.revision));
            }
        }

        let mut tampered = BTreeSet::new();
        let phases = Phase::BOTH.into_iter().zip(configurations).zip(desired).zip(written);
        for (((phase, configuration), desired), written) in phases {
            let altered = self.reconcile(phase, configuration, desired, written, stacks).await;
            tampered.extend(altered?);
        }
        for (stack, scope) in enabled {
            if interrupted.remove(&stack.name) {
                self.report(stack, "the gate was off until now");
            } else if tampered.contains(&webhook_name(&stack.name)) {
                self.report(stack, "the webhook configuration was changed, and has been restored");
            }
            let (uid, revision, scope) = (stack.uid.clone(), stack.revision, scope.clone());
            registration
                .stacks
                .insert(stack.name.clone(), RegisteredStack { uid, revision, scope });
        }
        Ok(registration)
    }

    /// Writes one configuration if need be. Returns the webhooks that someone else had altered.
    async fn reconcile(
        &self,
        phase: Phase,
        mut configuration: Configuration,
        desired: Vec<Webhook>,
        written: &mut Written,
        stacks: &Stacks,
    ) -> Result<Vec<String>, ApiError> {
        let (stored, injected) = split_injected(&configuration.webhooks, stacks);
        if stored == desired || (stored == written.stored && desired == written.desired) {
            *written = Written { desired, stored };
            return Ok(Vec::new());
        }
        let altered = written.stored.iter().filter(|webhook| !stored.contains(webhook));
        let altered: Vec<_> = altered.map(|webhook| webhook.name.clone()).collect();

        configuration.webhooks.clone_from(&desired);
        for webhook in &mut configuration.webhooks {
            if let Some(extra) = injected.get(&webhook.name) {
                let selector = webhook.namespace_selector.get_or_insert_default();
                selector.match_expressions.get_or_insert_default().extend_from_slice(extra);
            }
        }
        let answer = configuration.write(self.api, phase).await?;
        info!(%phase, webhooks = desired.len(), restored = altered.len(), "registered the webhooks");
        *written = Written { desired, stored: split_injected(&answer.webhooks, stacks).0 };
        if !altered.is_empty() {
            // Something may be reverting each write, and a tight loop would only load etcd.
            sleep(Duration::from_millis(250)).await;
        }
        Ok(altered)
    }

    fn report(&self, stack: &Stack, reason: &'static str) {
        warn!(stack = stack.name, "{reason}");
        let _ = self.enforcement_gaps.send(EnforcementGap { stack: stack.name.clone(), reason });
    }
}
