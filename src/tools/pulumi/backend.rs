//! What a backend knows beside the stack's state: its kind, the stack's history, the other stacks.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::command::Invocation;
use crate::tools::driver::{Command, DriverError, Shell};

/// One element of `pulumi stack history --json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub version: u64,
    /// Such as `update`, `refresh`, `import` or `destroy`.
    #[serde(default)]
    pub kind: String,
    pub start_time: Timestamp,
    pub end_time: Option<Timestamp>,
    #[serde(default)]
    pub result: String,
    pub environment: Option<HashMap<String, String>>,
}

/// One element of `pulumi stack ls --json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    pub last_update: Option<Timestamp>,
    #[serde(default)]
    pub update_in_progress: bool,
}

/// The export after the latest `up` that succeeded. A refresh or an import succeeds too, and keeps
/// what a failed `up` before it had done. Only Pulumi Cloud hands out old exports.
pub fn last_good_state(
    pulumi: &Invocation,
    shell: &dyn Shell,
) -> Result<Option<String>, DriverError> {
    if !is_cloud(pulumi, shell)? {
        return Ok(None);
    }
    let is_good = |update: &Update| update.kind == "update" && update.result == "succeeded";
    let Some(good) = history(pulumi, shell)?.into_iter().find(is_good) else { return Ok(None) };
    let version = format!("--version={}", good.version);
    let export = shell.read(&pulumi.on_stack(&["stack", "export", "--show-secrets", &version]))?;
    Ok(Some(String::from_utf8_lossy(&export).into_owned()))
}

fn url<'a>(pulumi: &'a Invocation, shell: &dyn Shell) -> Result<&'a str, DriverError> {
    #[derive(Deserialize)]
    struct Login {
        url: String,
    }
    if let Some(known) = pulumi.url.get() {
        return Ok(known);
    }
    let Login { url } = json(shell, &pulumi.plain(&["whoami", "--json"]))?;
    Ok(pulumi.url.get_or_init(|| url))
}

/// The `.pulumi` folder of a file backend.
pub fn folder(pulumi: &Invocation, shell: &dyn Shell) -> Result<Option<PathBuf>, DriverError> {
    let Some(url) = url(pulumi, shell)?.strip_prefix("file://") else { return Ok(None) };
    let path = url.split_once('?').map_or(url, |(path, _)| path);
    let root = match path.strip_prefix('~') {
        Some(rest) => std::env::home_dir().map(|home| home.join(rest.trim_start_matches('/'))),
        None => Some(pulumi.dir.join(path)),
    };
    Ok(root.map(|root| root.join(".pulumi")))
}

/// Whatever is not known to be a bucket or a database is never sent the probe.
pub fn is_cloud(pulumi: &Invocation, shell: &dyn Shell) -> Result<bool, DriverError> {
    let own = ["file", "s3", "gs", "azblob", "postgres"];
    Ok(!url(pulumi, shell)?.split_once("://").is_some_and(|(scheme, _)| own.contains(&scheme)))
}

/// The newest first.
pub fn history(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Update>, DriverError> {
    json(shell, &pulumi.on_stack(&["stack", "history", "--json", "--page-size=50"]))
}

/// Those of every project, this one among them.
pub fn stacks(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Listed>, DriverError> {
    json(shell, &pulumi.plain(&["stack", "ls", "--all", "--json"]))
}

fn json<T: DeserializeOwned>(shell: &dyn Shell, command: &Command) -> Result<T, DriverError> {
    serde_json::from_slice(&shell.read(command)?).map_err(|_| DriverError::Failed {
        command: command.to_string(),
        stderr: "it did not print the JSON that Pulumi does".to_owned(),
    })
}
