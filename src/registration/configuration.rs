//! The two webhook configurations that the install creates, empty, for the server to fill.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rules::webhook_name;
use super::{CONFIGURATION_NAME, Phase, cel};
use crate::k8s::{Api, ApiError};

/// Holds `*`, or the names of the disabled stacks with commas between.
const DISABLED: &str = "driftgate.dev/disabled";
pub const ALL_STACKS: &str = "*";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Configuration {
    metadata: kube::api::ObjectMeta,
    #[serde(default)]
    pub webhooks: Vec<Value>,
}

impl Configuration {
    pub async fn read(api: &Api, phase: Phase) -> Result<Option<Self>, ApiError> {
        api.get(&phase.collection().path_of(CONFIGURATION_NAME)).await
    }

    /// Replaces the version that was read. It never creates, so it cannot undo an uninstall.
    pub async fn write(&self, api: &Api, phase: Phase) -> Result<Self, ApiError> {
        api.replace(&phase.collection().path_of(CONFIGURATION_NAME), self).await
    }

    /// The PEM of the authorities that its webhooks trust. Empty if it has none.
    pub fn bundle(&self) -> String {
        let encoded = self.webhooks.first().and_then(|it| it["clientConfig"]["caBundle"].as_str());
        let bytes = BASE64_STANDARD.decode(encoded.unwrap_or_default()).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    }

    pub fn webhook_of(&self, stack: &str) -> Option<&Value> {
        let name = webhook_name(stack);
        self.webhooks.iter().find(|webhook| webhook["name"] == *name)
    }

    pub fn names(&self, stack: &str, text: &str) -> bool {
        let webhook = self.webhook_of(stack);
        let condition = webhook.and_then(|it| it["matchConditions"][0]["expression"].as_str());
        condition.is_none_or(|condition| condition.contains(&cel::string(text)))
    }

    pub fn disabled(&self) -> BTreeSet<String> {
        let names =
            self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(DISABLED));
        let names = names.into_iter().flat_map(|names| names.split(',')).map(str::trim);
        names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    pub fn set_disabled(&mut self, stacks: &BTreeSet<String>) {
        let annotations = self.metadata.annotations.get_or_insert_default();
        annotations.remove(DISABLED);
        if !stacks.is_empty() {
            annotations
                .insert(DISABLED.to_owned(), stacks.iter().cloned().collect::<Vec<_>>().join(","));
        }
    }
}

/// The last step of the path that a webhook is called on.
pub fn revision_in(webhook: &Value) -> &str {
    let client = &webhook["clientConfig"];
    let path = client["url"].as_str().or(client["service"]["path"].as_str()).unwrap_or_default();
    path.rsplit('/').next().unwrap_or_default()
}
