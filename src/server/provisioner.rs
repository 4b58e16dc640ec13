//! Makes and widens the stacks of sets. Every replica does, since a first write cannot wait for the
//! leader.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tracing::info;

use super::stack_cache::StackUpdates;
use crate::api::{GuardedStack, Stack, StackSet};
use crate::k8s::{Api, ApiError, Metadata, Named, Resource};
use crate::policy::sets::{Assignment, Obstacle, Unit, check_room};

/// Other replicas and the status writer may write the same stack.
const MAX_CONFLICTS: usize = 8;
const WATCH_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum ProvisionError {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("it took too long")]
    Overdue,
}

impl ProvisionError {
    pub fn describe(&self, (set, unit): &Assignment<'_>) -> String {
        format!("set {} failed to make the stack {}: {self}", set.name, unit.stack)
    }
}

pub struct Provisioner {
    api: Api,
    stack_cache: StackUpdates,
    /// Held until the cache has the new stack, so that the next one counts it against the limits.
    turn: Mutex<()>,
}

impl Provisioner {
    pub fn new(api: Api, stack_cache: StackUpdates) -> Self {
        Self { api, stack_cache, turn: Mutex::default() }
    }

    /// Returns the unit's stack, once this replica's cache has it with all of the unit's places.
    pub async fn provide(&self, assignment: &Assignment<'_>) -> Result<Arc<Stack>, ProvisionError> {
        let (set, unit) = assignment;
        let serving = || {
            let stack = self.stack_cache.borrow().guarded.get(&unit.stack)?.stack.clone();
            unit.is_served_by(set, &stack).then_some(stack)
        };
        for _ in 0..MAX_CONFLICTS {
            if let Some(stack) = serving() {
                return Ok(stack);
            }
            let _turn = self.turn.lock().await;
            if serving().is_none() {
                check_room(self.stack_cache.borrow().stacks(), assignment)?;
                self.write(assignment).await?;
            }
        }
        Err(ProvisionError::Overdue)
    }

    /// Makes the unit's stack match the template, and waits for the cache to show it. It does nothing
    /// if someone else writes the stack meanwhile.
    pub async fn write(&self, assignment: &Assignment<'_>) -> Result<(), ProvisionError> {
        let written = match self.store(assignment).await {
            Err(ProvisionError::Api(error)) if error.is_conflict() => return Ok(()),
            written => written?,
        };
        let mut stack_cache = self.stack_cache.clone();
        // The stack may be deleted again before the cache has shown it.
        let shown = stack_cache.wait_for(|cache| cache.is_current(&written));
        drop(timeout(WATCH_DELAY, shown).await);
        Ok(())
    }

    async fn store(&self, (set, unit): &Assignment<'_>) -> Result<Metadata, ProvisionError> {
        let all = Resource::STACK.within(None);
        let path = all.path_of(&unit.stack);
        let stored: Named = if let Some(mut resource) = self.api.get::<GuardedStack>(&path).await? {
            let stack = Stack::new(resource.clone(), &set.span.ledger_namespace).ok();
            let stack = stack.filter(|it| set.made(it)).ok_or(Obstacle::NameTaken)?;
            let known = Unit::of_stack(set, &stack).filter(|known| known.mark == unit.mark);
            let spec = known.map_or_else(|| unit.clone(), |it| it.and(unit.clone())).spec(set);
            if json!(spec) == json!(resource.spec) {
                return Ok(
                    serde_json::from_value(json!(resource.metadata)).map_err(ApiError::from)?
                );
            }
            resource.spec = spec;
            self.api.replace(&path, &resource).await?
        } else {
            let resource =
                GuardedStack { metadata: metadata(set, unit), spec: unit.spec(set), status: None };
            self.api.create(&all.path(), &resource).await?
        };
        info!(set = set.name, stack = unit.stack, "wrote a set's stack");
        Ok(stored.metadata)
    }
}

/// The owner reference has Kubernetes delete the stack with its set.
fn metadata(set: &StackSet, unit: &Unit) -> ObjectMeta {
    let owner = OwnerReference {
        api_version: Resource::STACK_SET.api_version.into(),
        kind: Resource::STACK_SET.kind.into(),
        name: set.name.clone(),
        uid: set.span.uid.as_str().to_owned(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    ObjectMeta {
        name: Some(unit.stack.clone()),
        labels: Some([(StackSet::LABEL.to_owned(), set.name.clone())].into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}
