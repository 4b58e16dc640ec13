//! Stores an object as it is, before a deploy's first change to it is recorded and allowed.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::{Deploy, Operation, Via};
use crate::k8s::{Api, ApiError, Resource};
use crate::ledger::{Intent, LedgerError};
use crate::object::{ObjectRef, ResourceVersion};
use crate::server::stack_cache::CachedStack;
use crate::snapshots::{SnapshotId, Store};

/// Where the stored object is to be had whole. A parsed one has lost its bookkeeping.
pub enum Source {
    /// The body of the review, which is parsed again only if a snapshot is due.
    Review(Bytes),
    /// A review of `/scale` holds only the Scale.
    Parent(Resource),
}

/// The deploy that needs a snapshot before `intent`, if one does. Until a change is seen to have
/// landed, the next may be the first that does, and so gets a snapshot too.
pub fn due(CachedStack { stack, ledger }: &CachedStack, intent: &Intent) -> Option<Deploy> {
    stack.spec.rollback.as_ref()?;
    let is_due = |deploy: &Deploy| {
        intent.via == Via::Deploy
            && intent.write.operation != Operation::Create
            && ledger.state().known(&intent.write.object.uid).is_none_or(|k| k.deploy != *deploy)
    };
    intent.deploy.filter(is_due)
}

pub async fn keep(
    api: &Api,
    CachedStack { stack, ledger }: &CachedStack,
    intent: &Intent,
    deploy: Deploy,
    source: Source,
) -> Result<(), LedgerError> {
    let (object, base) = (&intent.write.object, intent.evidence.base);
    let json = match source {
        Source::Review(body) => old_object(&body).map_err(ApiError::from)?,
        Source::Parent(parents) => match parent(api, &parents, object, base).await? {
            Some(json) => json,
            // It has moved on, so this write cannot land.
            None => return Ok(()),
        },
    };
    let id = SnapshotId { stack: &stack.name, deploy, uid: &object.uid, base };
    let pieces = id.pack(&json).map_err(|error| ApiError::Garbled(error.to_string()))?;
    ledger.spend(pieces.values().map(|piece| piece.0.len() as u64).sum())?;
    Ok(Store::new(api, &stack.ledger_namespace).keep(id, &pieces).await?)
}

fn old_object(body: &Bytes) -> serde_json::Result<Bytes> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow)]
        request: Request<'a>,
    }
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow, rename = "oldObject")]
        old_object: &'a RawValue,
    }
    let Envelope { request } = serde_json::from_slice(body)?;
    Ok(body.slice_ref(request.old_object.get().as_bytes()))
}

async fn parent(
    api: &Api,
    parents: &Resource,
    id: &ObjectRef,
    base: ResourceVersion,
) -> Result<Option<Bytes>, ApiError> {
    let found: Option<Value> = api.find(parents.within(id.namespace.as_deref()), &id.name).await?;
    let found = found.filter(|json| json["metadata"]["resourceVersion"] == String::from(base));
    Ok(found.map(|mut json| {
        // The items of a list do not name their type.
        json["apiVersion"] = id.api_version.as_str().into();
        json["kind"] = id.kind.as_str().into();
        json.to_string().into()
    }))
}
