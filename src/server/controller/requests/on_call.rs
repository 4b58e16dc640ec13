//! Rollbacks by people who are on call, and are no deployers.
//!
//! They need a live grant, which records why. Before-images are not redacted, so they get a
//! deploy's images only if Kubernetes lets them read each of those objects.

use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::ResourceAttributes;

use super::request::Request;
use super::snapshots::hand_over;
use super::{RequestBody, RunStep};
use crate::api::{Answer, Deploy, Identity, SnapshotQuery, Stack};
use crate::k8s::{Api, ApiError, Catalog};
use crate::object::{ObjectRef, printable};
use crate::server::stack_cache::CachedStack;
use crate::snapshots::{Store, objects_in};

/// Authorizes any request. Returns the answer too, if it is on-call's request for images.
pub(super) async fn authorize(
    api: &Api,
    CachedStack { stack, ledger }: &CachedStack,
    request: &Request,
) -> Result<Option<Answer>, Answer> {
    let Request { requester, body, .. } = request;
    let is_on_call =
        requester.is_among(&stack.break_glass) && !requester.is_among(&stack.deployers);
    match body {
        // It ends only the requester's own rollback, which may outlast the grant.
        RequestBody::Run(_, RunStep::Finish { .. }) if is_on_call => return Ok(None),
        RequestBody::Run(_, RunStep::RollBack(_)) | RequestBody::Snapshots(_) if is_on_call => {}
        _ => return request.authorize(stack).map(|()| None).map_err(Answer::refused),
    }
    ledger.opened().await;
    if ledger.state().summary.grant(&requester.username, Timestamp::now()).is_none() {
        let (user, name) = (printable(&requester.username), &stack.name);
        return Err(Answer::refused(format!(
            "{user} is not a deployer of stack {name}, and needs a grant to roll it back: \
             driftgate unlock --stack {name} --for 30m --reason 'WHY'"
        )));
    }
    let RequestBody::Snapshots(wanted) = body else { return Ok(None) };
    hand_over_readable(api, stack, wanted, requester).await.map(Some)
}

async fn hand_over_readable(
    api: &Api,
    Stack { name: stack, ledger_namespace: namespace, .. }: &Stack,
    wanted: &SnapshotQuery,
    requester: &Identity,
) -> Result<Answer, Answer> {
    let failed = |error: ApiError| {
        Answer::failed(format!("failed to check who may see the before-images: {error}"))
    };
    let (store, deploy) = (Store::new(api, namespace), Deploy(wanted.deploy));
    let pieces = store.all(stack, deploy).await.map_err(failed)?;
    let objects = objects_in(&pieces).ok_or_else(|| {
        Answer::refused(format!(
            "a before-image of deploy {deploy} is incomplete, so only a deployer may roll it back"
        ))
    })?;
    let catalog = api.catalog().await.map_err(failed)?;
    for object in &objects {
        if !may_read(api, &catalog, requester, object).await.map_err(failed)? {
            return Err(Answer::refused(format!(
                "{} may not read {object}, and a rollback of deploy {deploy} would show its \
                 earlier values. Ask someone on call who may, or a deployer",
                printable(&requester.username)
            )));
        }
    }

    let answer = hand_over(&store, stack, wanted).await?;
    // The page must hold no image that was stored after the check.
    if !store.all(stack, deploy).await.map_err(failed)?.keys().eq(pieces.keys()) {
        return Err(Answer::failed(format!(
            "deploy {deploy} is still changing objects. Try again once it has ended"
        )));
    }
    Ok(answer)
}

/// For a kind that is no longer served, it takes the right to read all of its group.
async fn may_read(
    api: &Api,
    catalog: &Catalog,
    requester: &Identity,
    object: &ObjectRef,
) -> Result<bool, ApiError> {
    let resource = catalog.resources.get(&object.group_kind()).map_or("*", |own| &own.plural);
    let attributes = ResourceAttributes {
        verb: Some("get".to_owned()),
        group: Some(object.group().to_owned()),
        resource: Some(resource.to_owned()),
        namespace: object.namespace.clone(),
        name: Some(object.name.clone()),
        ..ResourceAttributes::default()
    };
    api.may(requester.clone(), attributes).await
}
