//! Checks that the API server has the current rules and can reach the gate.
//!
//! The canary is a dry-run create of a labelled ConfigMap. Each phase's canary webhook answers it
//! with a warning that names the revision of the configuration through which it was called.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;

use super::Phase;
use crate::k8s::{Api, ApiError, Resource};

pub const CANARY_WEBHOOK: &str = "canary.driftgate.dev";
pub const CANARY_LABEL: &str = "driftgate.dev/canary";

/// What a replica says of itself in its answer, since `doctor` has no other way to ask.
pub struct ServerInfo {
    pub version: String,
    pub certificate_expires: Timestamp,
    /// The bytes that the ledgers have written lately, and may.
    pub written: u64,
    pub budget: u64,
}

impl ServerInfo {
    fn parse(warning: &str) -> Option<Self> {
        let words = || warning.split([' ', '"']).filter_map(|word| word.split_once('='));
        let field = |name| words().find(|(own, _)| *own == name).map(|(_, value)| value);
        Some(Self {
            version: field("version")?.to_owned(),
            certificate_expires: field("certificate")?.parse().ok()?,
            written: field("written")?.parse().ok()?,
            budget: field("budget")?.parse().ok()?,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CanaryError {
    #[error("{}", without_token(&.0.to_string()))]
    Failed(ApiError),
    #[error("the API server is not calling the current {}", .0.describe())]
    NotCalled(Phase),
}

/// The API server quotes the URL that it failed to call, and this goes into a stack's status.
fn without_token(message: &str) -> String {
    let mut steps: Vec<_> = message.split('/').collect();
    let phase = steps.iter().position(|step| Phase::BOTH.iter().any(|phase| phase.name() == *step));
    if let Some(token) = phase.and_then(|at| steps.get_mut(at.checked_sub(1)?)) {
        *token = "TOKEN";
    }
    steps.join("/")
}

pub fn canary_reply(phase: Phase, revision: &str, server_info: &ServerInfo) -> String {
    let ServerInfo { version, certificate_expires, written, budget } = server_info;
    format!(
        "{}version={version} certificate={certificate_expires:.0} written={written} budget={budget}",
        reply_prefix(phase, revision)
    )
}

fn reply_prefix(phase: Phase, revision: &str) -> String {
    format!("driftgate canary: {phase} {revision} ")
}

pub async fn send_canary(
    api: &Api,
    namespace: &str,
    revision: &str,
) -> Result<Option<ServerInfo>, CanaryError> {
    if revision.is_empty() {
        return Ok(None);
    }
    let metadata = ObjectMeta {
        name: Some("driftgate-canary".to_owned()),
        labels: Some([(CANARY_LABEL.to_owned(), "true".to_owned())].into()),
        ..ObjectMeta::default()
    };
    let canary = ConfigMap { metadata, ..ConfigMap::default() };
    let path = Resource::CONFIG_MAP.within(Some(namespace)).query(&[("dryRun", "All")]);
    let warnings = api.warnings_on_create(&path, &canary).await.map_err(CanaryError::Failed)?;
    let is_silent =
        |phase: &Phase| !warnings.iter().any(|text| text.contains(&reply_prefix(*phase, revision)));
    match Phase::BOTH.into_iter().find(is_silent) {
        Some(phase) => Err(CanaryError::NotCalled(phase)),
        None => Ok(warnings.iter().find_map(|text| ServerInfo::parse(text))),
    }
}
