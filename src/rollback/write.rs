//! One attempt at one step. It looks at the live object first, and writes only on what it saw.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::Value;

use super::gather::holder;
use super::raw::Raw;
use super::report::Step;
use super::undo::{Undo, only_others_moved};
use super::{Action, Reason, recreate};
use crate::k8s::{Api, ApiError, Collection, Discovery, Resource};
use crate::object::{ObjectRef, Uid};

/// For an object to go, or for a kind to be served. A Pod has 30 s to stop, as a rule.
pub const MAX_WAIT: Duration = Duration::from_secs(90);
const VOLUME: Resource = Resource::cluster_scoped::<PersistentVolume>();

#[derive(derive_more::From)]
pub enum StepError {
    /// The object is no longer as the plan found it.
    Moved,
    /// It will pass by itself.
    Waiting(String),
    #[from]
    Api(ApiError),
}

pub struct Task<'a> {
    pub step: &'a Step,
    /// Whether it has sent an update, which may have landed though its answer was lost.
    pub has_sent: bool,
    /// The object whose content it has written.
    pub written: Option<Uid>,
    pub result: Option<Result<(), (Reason, String)>>,
}

pub struct Writer<'a> {
    pub api: &'a Api,
    pub discovery: Discovery,
}

impl Writer<'_> {
    pub async fn attempt(&self, task: &mut Task<'_>) -> Result<(), StepError> {
        let step = task.step;
        let id = step.undo.as_ref().map_or(&step.object, |undo| &undo.snapshot.object.id);
        let mut catalog = self.discovery.catalog(MAX_WAIT).await?;
        if catalog.collection_of(id).is_none() {
            catalog = self.discovery.catalog(Duration::from_millis(250)).await?;
        }
        let live = holder(self.api, &catalog, id).await?;
        if live.is_none() && step.undo.is_none() {
            return Ok(());
        }
        let Some(collection) = catalog.collection_of(id) else {
            return Err(StepError::Waiting("the cluster does not serve its kind".to_owned()));
        };

        let live = match (live, &step.undo) {
            (Some(live), _) if task.written.as_ref() == Some(&live.object.id.uid) => live,
            (Some(live), Some(undo)) if step.action == Action::Revert => {
                self.revert(task, undo, &collection, live).await?
            }
            (Some(live), _) => return Err(self.delete(step, &collection, &live).await?),
            (None, Some(undo)) if step.action != Action::Revert => {
                self.create(undo, &collection).await?
            }
            (None, _) => return Err(StepError::Moved),
        };
        task.written = Some(live.object.id.uid.clone());
        if let Some(undo) = &step.undo
            && let Some(managers) = undo.managers(&live)
        {
            let path = as_tool(undo, &collection.path_of(&id.name));
            self.api.replace::<Value>(&path, &live.with_managers(managers)).await?;
        }
        Ok(())
    }

    async fn revert(
        &self,
        task: &mut Task<'_>,
        undo: &Undo,
        collection: &Collection,
        live: Raw,
    ) -> Result<Raw, StepError> {
        let content = undo.content(&live.object);
        let is_done = content == live.object.content;
        let may_be_own = task.has_sent && is_done && live.object.id.uid == task.step.object.uid;
        if live.object.deleting || !(may_be_own || is_as_found(task.step, &live)) {
            return Err(StepError::Moved);
        }
        if is_done {
            return Ok(live);
        }
        task.has_sent = true;
        let mut body = live.updated(content);
        self.find_owners(&mut body, Some(&live), &live.object.id).await?;
        let path = as_tool(undo, &collection.path_of(&live.object.id.name));
        let mut written = self.api.replace(&path, &body).await;
        if is_invalid(&written) && recreate::drop_allocations(undo, &mut body) {
            written = self.api.replace(&path, &body).await;
        }
        Ok(Raw::parse(written?)?)
    }

    async fn create(&self, undo: &Undo, collection: &Collection) -> Result<Raw, StepError> {
        let snapshot = &undo.snapshot;
        let mut body = snapshot.created(recreate::content(undo));
        self.find_owners(&mut body, None, &snapshot.object.id).await?;
        if let Some(volume) = recreate::volume(&snapshot.object)
            && self.is_retained(volume).await?
        {
            body["spec"]["volumeName"] = volume.into();
        }
        let path = as_tool(undo, &collection.path());
        let mut written = self.api.create(&path, &body).await;
        if is_invalid(&written) && recreate::drop_allocations(undo, &mut body) {
            written = self.api.create(&path, &body).await;
        }
        Ok(Raw::parse(written?)?)
    }

    /// Returns what there is to wait for.
    async fn delete(
        &self,
        step: &Step,
        collection: &Collection,
        live: &Raw,
    ) -> Result<StepError, StepError> {
        let object = &live.object;
        let is_same = step.found.as_ref().is_some_and(|found| found.object.id.uid == object.id.uid);
        if !is_same || !(object.deleting || is_as_found(step, live)) {
            return Err(StepError::Moved);
        }
        if !object.deleting {
            let uid = Some(object.id.uid.as_str().to_owned());
            let resource_version = Some(object.version.into());
            let options = DeleteOptions {
                preconditions: Some(Preconditions { uid, resource_version }),
                // A Job's Pods would be left behind otherwise.
                propagation_policy: Some("Background".to_owned()),
                ..DeleteOptions::default()
            };
            self.api.delete_with(&collection.path_of(&object.id.name), &options).await?;
        }
        let finalizers = &object.content["metadata"]["finalizers"];
        let holds =
            if finalizers.is_null() { String::new() } else { format!(", held by {finalizers}") };
        Ok(StepError::Waiting(format!("it is still being deleted{holds}")))
    }

    /// Points each owner reference that `live` lacks at the present holder of the owner's name, or
    /// drops it. The garbage collector deletes an object whose owners are all gone.
    async fn find_owners(
        &self,
        body: &mut Value,
        live: Option<&Raw>,
        id: &ObjectRef,
    ) -> Result<(), ApiError> {
        let Some(Value::Array(owners)) = body.pointer_mut("/metadata/ownerReferences") else {
            return Ok(());
        };
        let present = live.and_then(|l| l.object.content["metadata"]["ownerReferences"].as_array());
        let catalog = self.discovery.catalog(Duration::from_secs(1)).await?;
        for mut owner in std::mem::take(owners) {
            if !present.is_some_and(|present| present.contains(&owner)) {
                let text = |field: &str| owner[field].as_str().unwrap_or_default().to_owned();
                let (api_version, kind, name) = (text("apiVersion"), text("kind"), text("name"));
                let wanted = ObjectRef { api_version, kind, name, ..id.clone() };
                let found = holder(self.api, &catalog, &wanted).await?;
                let Some(found) = found.filter(|found| !found.object.deleting) else { continue };
                owner["uid"] = found.object.id.uid.as_str().into();
            }
            owners.push(owner);
        }
        Ok(())
    }

    /// Whether a volume outlives its claim. In doubt it does: a claim that waits for its volume
    /// does less harm than an empty one in its place.
    async fn is_retained(&self, volume: &str) -> Result<bool, ApiError> {
        match self.api.get::<Value>(&VOLUME.within(None).path_of(volume)).await {
            Ok(volume) => {
                Ok(volume.is_some_and(|v| v["spec"]["persistentVolumeReclaimPolicy"] == "Retain"))
            }
            Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(true),
            Err(error) => Err(error),
        }
    }
}

fn is_as_found(step: &Step, live: &Raw) -> bool {
    let is_tool = |name: &str| step.tool.iter().any(|tool| tool.matches(name));
    step.found.as_ref().is_some_and(|it| only_others_moved(&it.object, &live.object, is_tool))
}

fn as_tool(undo: &Undo, path: &str) -> String {
    let manager: String = form_urlencoded::byte_serialize(undo.manager().as_bytes()).collect();
    format!("{path}?fieldManager={manager}")
}

fn is_invalid(written: &Result<Value, ApiError>) -> bool {
    written.as_ref().is_err_and(|error| error.is(StatusCode::UNPROCESSABLE_ENTITY))
}
