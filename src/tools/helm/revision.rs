//! One revision of a release, as Helm stores and prints it.

use std::io::Read as _;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::HelmError;
use super::manifest::{self, Manifest};
use crate::object::ObjectRef;
use crate::tools::json::metadata;
use crate::tools::state::{Hooks, StateError, max_size};

#[derive(Debug, Deserialize)]
pub struct Revision {
    pub name: String,
    pub namespace: String,
    pub version: u64,
    pub info: Info,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Hook>>,
    /// `ssa` or `csa`. Helm 3 has neither.
    #[serde(default)]
    apply_method: String,
}

#[derive(Debug, Deserialize)]
pub struct Info {
    pub status: String,
    last_deployed: Option<String>,
    deleted: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Hook {
    manifest: String,
    last_run: Option<HookRun>,
}

#[derive(Debug, Deserialize)]
struct HookRun {
    started_at: Option<String>,
    completed_at: Option<String>,
}

impl Revision {
    /// `record` is a release Secret, or a ConfigMap of the driver of that name.
    pub fn unpack(record: &Value) -> Result<Self, StateError> {
        unpack(record)
    }

    pub fn address(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn is_deployed(&self) -> bool {
        self.info.status == "deployed"
    }

    /// By the clock of the machine that ran Helm.
    pub fn began(&self) -> Option<Timestamp> {
        time(self.info.last_deployed.as_deref())
    }

    /// When the operation began that gave it its status.
    pub fn touched(&self) -> Option<Timestamp> {
        let deleted = self.info.deleted.as_deref().filter(|_| self.info.status == UNINSTALLING);
        time(deleted).or_else(|| self.began())
    }

    pub fn is_server_side(&self) -> bool {
        self.apply_method == "ssa"
    }

    pub fn manifest_size(&self) -> u64 {
        self.manifest.len() as u64
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::parse(&self.manifest, &self.namespace)
    }

    /// Adds those of its hooks that run a Pod.
    pub fn add_hooks(&self, hooks: &mut Hooks) {
        for hook in self.hooks.iter().flatten() {
            for object in manifest::objects(&hook.manifest).unwrap_or_default() {
                let pod = match object["kind"].as_str() {
                    Some("Pod") => &object["spec"],
                    Some("Job") => &object["spec"]["template"]["spec"],
                    _ => continue,
                };
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
                let account = pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str());
                let account = account.unwrap_or("default");
                hooks.users.push(format!("system:serviceaccount:{namespace}:{account}"));
                let times = hook.last_run.as_ref().and_then(|run| {
                    time(run.started_at.as_deref()).zip(time(run.completed_at.as_deref()))
                });
                hooks.runs.extend(times);
            }
        }
    }
}

fn time(text: Option<&str>) -> Option<Timestamp> {
    text?.parse().ok()
}

pub fn unpack<T: DeserializeOwned>(record: &Value) -> Result<T, StateError> {
    let decode = || {
        let mut bytes = BASE64_STANDARD.decode(record["data"]["release"].as_str()?).ok()?;
        // Helm encodes it, and a Secret does again.
        if let Ok(inner) = BASE64_STANDARD.decode(&bytes) {
            bytes = inner;
        }
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let mut plain = Vec::new();
            GzDecoder::new(bytes.as_slice()).take(max_size()).read_to_end(&mut plain).ok()?;
            bytes = plain;
        }
        serde_json::from_slice(&bytes).ok()
    };
    decode().ok_or_else(|| {
        let secret = metadata(record, "name").to_owned();
        HelmError::Damaged { secret }.into()
    })
}

pub const UNINSTALLING: &str = "uninstalling";

/// Whether Helm is still at work on a release whose latest revision has this status, or was when
/// it died. Either way, the next upgrade is refused.
pub fn is_stuck(status: &str) -> bool {
    status.starts_with("pending-") || [UNINSTALLING, "unknown"].contains(&status)
}

/// Whether the revision in a release's `record` has a hook of this kind and name.
pub fn has_hook(record: &Value, id: &ObjectRef) -> bool {
    #[derive(Deserialize)]
    struct Stored {
        hooks: Option<Vec<Hook>>,
    }
    #[derive(Deserialize)]
    struct Hook {
        kind: String,
        name: String,
    }
    let Ok(Stored { hooks: Some(hooks) }) = unpack(record) else { return false };
    hooks.iter().any(|hook| hook.kind == id.kind && hook.name == id.name)
}
