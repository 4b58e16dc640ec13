//! Helm. It writes under the name of its binary, and annotates each object with its release. It
//! also runs inside Pulumi and Terraform.

mod advice;
mod amend;
mod command;
mod driver;
mod error;
mod label;
mod manifest;
mod release;
mod revision;
pub mod secret;
mod state;
pub mod store;
mod undo;

use super::driver::{Command, Driver, DriverError};
use super::json::id_by_name;
use super::releases::{
    ReleaseHistory, ReleaseLayout, ReleaseOperation, ReleaseRevision, ReleaseTool,
};
use super::state::{Advice, Lag, Recorded, ToolState};
use super::tool::{Signature, StateFormat, Tool};
use crate::api::{Operation, ToolName};
use crate::object::{Object, ObjectRef, shell_word};

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const RELEASE_PREFIX: &str = "sh.helm.release.v1.";

static LAYOUT: ReleaseLayout = ReleaseLayout {
    record_kinds: &["Secret", "ConfigMap"],
    record_secret_type: "helm.sh/release.v1",
    record_prefix: RELEASE_PREFIX,
    mark_annotations: [RELEASE_NAMESPACE, RELEASE_NAME],
    hook_annotation: "helm.sh/hook",
    pre_delete_event: "pre-delete",
    hook_release_label: "app.kubernetes.io/instance",
};

static FORMAT: StateFormat = StateFormat {
    name: "Helm",
    command: "helm status -o json",
    signatures: &[Signature::State { key: "manifest" }, Signature::State { key: "kind" }],
    read: state::read,
};

pub struct Helm;

impl Tool for Helm {
    fn name(&self) -> ToolName {
        ToolName::Helm
    }

    fn title(&self) -> &'static str {
        "Helm"
    }

    fn field_managers(&self) -> &'static [&'static str] {
        &["helm", "helm.exe", "helm3", "helm4"]
    }

    fn mark(&self, object: &Object) -> Option<String> {
        mark(object)
    }

    fn hook_annotation(&self) -> Option<&'static str> {
        Some(LAYOUT.hook_annotation)
    }

    fn deploy_command(&self, mark: Option<&str>) -> Option<String> {
        let (namespace, release) = mark?.split_once('/')?;
        Some(format!(
            "helm upgrade {} CHART --namespace {}",
            shell_word(release),
            shell_word(namespace)
        ))
    }

    fn state_is_releases(&self) -> bool {
        true
    }

    fn state_format(&self) -> Option<&'static StateFormat> {
        Some(&FORMAT)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["helm"]
    }

    fn driver(&self, command: &Command) -> Result<Option<Box<dyn Driver>>, DriverError> {
        driver::driver(command)
    }

    fn works_without_plugins(&self) -> bool {
        true
    }
}

impl ReleaseTool for Helm {
    fn layout(&self) -> &'static ReleaseLayout {
        &LAYOUT
    }

    fn release_in_record(&self, id: &ObjectRef) -> Option<String> {
        let (name, _revision) = id.name.strip_prefix(RELEASE_PREFIX)?.rsplit_once(".v")?;
        let is_record = LAYOUT.record_kinds.iter().any(|kind| id.is("", kind));
        Some(format!("{}/{name}", id.namespace.as_ref().filter(|_| is_record)?))
    }

    fn release_of_hook(&self, object: &Object) -> Option<String> {
        let name = object.label(LAYOUT.hook_release_label).or_else(|| object.label("release"));
        Some(format!(
            "{}/{}",
            object.id.namespace.as_ref()?,
            name.filter(|_| self.is_hook(object))?
        ))
    }

    fn is_test(&self, object: &Object) -> bool {
        runs_on(object, "test") || runs_on(object, "test-success")
    }

    fn is_pre_delete_hook(&self, object: &Object) -> bool {
        runs_on(object, LAYOUT.pre_delete_event)
    }

    fn is_embedded_manager(&self, manager: &str) -> bool {
        ["terraform-provider-helm", "pulumi-resource-kubernetes"]
            .iter()
            .any(|prefix| manager.starts_with(prefix))
    }

    fn wrote(&self, object: &Object, manager: &str) -> bool {
        // Before version 4, Pulumi wrote its own resources under its plugin's name too, with this label.
        let is_pulumis = object.label("app.kubernetes.io/managed-by") == Some("pulumi");
        self.field_managers().contains(&manager)
            || (self.is_embedded_manager(manager) && !is_pulumis)
    }

    fn operation_begun(&self, write: Operation, record: &Object) -> Option<ReleaseOperation> {
        match (write, record.label("status")?) {
            (Operation::Update, revision::UNINSTALLING) => Some(ReleaseOperation::Uninstall),
            (Operation::Create, "pending-install") => Some(ReleaseOperation::Install),
            (Operation::Create, "pending-upgrade") => Some(ReleaseOperation::Upgrade),
            (Operation::Create, "pending-rollback") => Some(ReleaseOperation::Rollback),
            _ => None,
        }
    }

    fn is_stuck(&self, status: &str) -> bool {
        revision::is_stuck(status)
    }

    fn is_held(&self, lag: &Lag) -> bool {
        advice::is_held(lag)
    }

    fn lagging_release(&self, state: &ToolState, lag: &Lag) -> Option<ReleaseRevision> {
        advice::lagging_release(state, lag)
    }

    fn history(&self, resource: &Recorded) -> ReleaseHistory {
        state::history(resource)
    }

    fn add_advice(
        &self,
        state: &ToolState,
        lags: &[Lag],
        advice: Advice,
        command: &dyn Fn(&ReleaseRevision) -> String,
    ) -> Advice {
        advice::advise(state, lags, advice, command)
    }
}

fn runs_on(object: &Object, event: &str) -> bool {
    let events = object.annotation(LAYOUT.hook_annotation);
    events.is_some_and(|events| events.split(',').any(|own| own.trim() == event))
}

fn mark(object: &Object) -> Option<String> {
    let namespace = object.annotation(RELEASE_NAMESPACE)?;
    Some(format!("{namespace}/{}", object.annotation(RELEASE_NAME)?))
}

fn record_name(release: &str, revision: u64) -> String {
    format!("{RELEASE_PREFIX}{release}.v{revision}")
}

fn secret(namespace: &str, name: &str) -> ObjectRef {
    id_by_name("v1", "Secret", Some(namespace), name)
}

#[cfg(test)]
mod tests;
