//! The two writes that follow from an assessment. Both take a deployer.

use std::time::Duration;

use http::StatusCode;

use super::{Check, CheckError};
use crate::api::{Action, Stack};
use crate::client::requests;
use crate::drift::assessment::{Conflict, NoticeKind};
use crate::k8s::{Api, Discovery};
use crate::object::ObjectRef;

impl Check {
    /// An object of the state that is being deleted. No entry will follow when it goes, so its
    /// ghost would go unnoticed if the state were acknowledged now.
    pub fn terminating(&self) -> Option<&ObjectRef> {
        let mut notices = self.assessment.notices.iter();
        notices.find(|notice| notice.kind == NoticeKind::Terminating)?.object.as_ref()
    }

    /// Records that the state agrees, and leaves in `self` only what is still unacknowledged.
    pub async fn acknowledge(&mut self, api: &Api, stack: &Stack) -> Result<(), CheckError> {
        if let Some(object) = self.terminating() {
            return Err(CheckError::Terminating(object.clone().into()));
        }
        let Self { ledger, state, assessment, .. } = self;
        let submit = |action| requests::submit(api, &stack.ledger_namespace, &stack.name, action);
        if !assessment.claims.is_empty() {
            submit(Action::Adopt { objects: std::mem::take(&mut assessment.claims) }).await?;
        }
        let through = ledger.settled_through();
        submit(Action::Acknowledge { through }).await?;
        ledger.acknowledge(through);
        if state.is_none() {
            assessment
                .findings
                .retain(|finding| finding.entries.iter().any(|entry| entry.seq > through));
            assessment.is_in_doubt = ledger.pending().any(|intent| !intent.write.exempt);
            assessment
                .notices
                .retain(|notice| assessment.is_in_doubt || notice.kind != NoticeKind::Unchecked);
        }
        Ok(())
    }
}

/// Credits the fields that others took to the tool, and returns the objects that it did that for.
pub async fn release_fields<'a>(
    api: &Api,
    conflicts: &'a [Conflict],
) -> Result<Vec<&'a ObjectRef>, CheckError> {
    let catalog = Discovery::new(api.clone()).catalog(Duration::ZERO).await;
    let catalog = catalog.map_err(CheckError::discovery)?;
    let mut released = Vec::new();
    for Conflict { object, patch, .. } in conflicts {
        let Some(mut resource) = catalog.resources.get(&object.group_kind()).cloned() else {
            continue;
        };
        resource.api_version = object.api_version.clone().into();
        let path = resource.within(object.namespace.as_deref()).path_of(&object.name);
        api.patch(&path, patch).await.map_err(|source| {
            let object = object.to_string();
            if source.is(StatusCode::UNPROCESSABLE_ENTITY) {
                CheckError::Moved(object)
            } else {
                CheckError::Fields { object, source }
            }
        })?;
        released.push(object);
    }
    Ok(released)
}
