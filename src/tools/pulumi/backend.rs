//! Who holds a stack, and what it was before: the questions that each backend answers its own way.

use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

use super::command::Invocation;
use crate::tools::driver::{Command, DriverError, Holder, Lock, Shell};

/// One element of `pulumi stack history --json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Update {
    version: u64,
    start_time: Timestamp,
    #[serde(default)]
    result: String,
}

pub fn locks(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Lock>, DriverError> {
    if !is_cloud(pulumi, shell)? {
        return lock_files(pulumi, shell);
    }
    let running = history(pulumi, shell)?.into_iter().take(1);
    let running = running.filter(|update| update.result == "in-progress");
    let lock = |update: Update| Lock {
        id: format!("update {}", update.version),
        host: None,
        taken: update.start_time,
        holder: Holder::Unnamed,
    };
    Ok(running.map(lock).collect())
}

/// The export after the latest update that succeeded. Only Pulumi Cloud hands out old ones.
pub fn last_good_state(
    pulumi: &Invocation,
    shell: &dyn Shell,
) -> Result<Option<String>, DriverError> {
    if !is_cloud(pulumi, shell)? {
        return Ok(None);
    }
    let good = history(pulumi, shell)?.into_iter().find(|update| update.result == "succeeded");
    let Some(good) = good else { return Ok(None) };
    let version = format!("--version={}", good.version);
    let export = shell.read(&pulumi.on_stack(&["stack", "export", "--show-secrets", &version]))?;
    Ok(Some(String::from_utf8_lossy(&export).into_owned()))
}

pub fn url<'a>(pulumi: &'a Invocation, shell: &dyn Shell) -> Result<&'a str, DriverError> {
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

/// Whatever is not known to be a bucket or a database is never sent the probe.
fn is_cloud(pulumi: &Invocation, shell: &dyn Shell) -> Result<bool, DriverError> {
    let own = ["file", "s3", "gs", "azblob", "postgres"];
    Ok(!url(pulumi, shell)?.split_once("://").is_some_and(|(scheme, _)| own.contains(&scheme)))
}

/// The newest first.
fn history(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Update>, DriverError> {
    json(shell, &pulumi.on_stack(&["stack", "history", "--json", "--page-size=20"]))
}

fn json<T: DeserializeOwned>(shell: &dyn Shell, command: &Command) -> Result<T, DriverError> {
    serde_json::from_slice(&shell.read(command)?).map_err(|_| DriverError::Failed {
        command: command.to_string(),
        stderr: "it did not print the JSON that Pulumi does".to_owned(),
    })
}

/// No command lists a DIY backend's locks, but each that would take one names them. Renaming a stack
/// to the name that it has gets that far, and is then refused before it reads or writes the state.
fn lock_files(pulumi: &Invocation, shell: &dyn Shell) -> Result<Vec<Lock>, DriverError> {
    let name = if let Some(name) = &pulumi.stack {
        name.clone()
    } else {
        let shown = shell.read(&pulumi.plain(&["stack", "--show-name"]))?;
        String::from_utf8_lossy(&shown).trim().to_owned()
    };
    let probe = pulumi.plain(&["stack", "rename", &format!("--stack={name}"), &name]);
    let stderr = shell.output(&probe)?.stderr;
    parse_refusal(&stderr).ok_or_else(|| DriverError::Failed {
        command: probe.to_string(),
        stderr: stderr.trim().to_owned(),
    })
}

/// `None` unless it is one of the two refusals, with every lock accounted for.
fn parse_refusal(stderr: &str) -> Option<Vec<Lock>> {
    let Some((_, rest)) = stderr.split_once("the stack is currently locked by ") else {
        return stderr.contains("already exists").then(Vec::new);
    };
    let count: usize = rest.split_once(' ')?.0.parse().ok()?;
    let locks: Vec<_> = rest.lines().filter_map(parse_lock).collect();
    (locks.len() == count).then_some(locks)
}

/// `URL: created by USER@HOST (pid N) at TIME`. The URL is left out, since it may hold a token.
fn parse_lock(line: &str) -> Option<Lock> {
    let (holder, time) = line.rsplit_once(": created by ")?.1.rsplit_once(" at ")?;
    let (_, host) = holder.rsplit_once(" (pid ")?.0.rsplit_once('@')?;
    Some(Lock {
        id: holder.to_owned(),
        host: Some(host.to_owned()),
        taken: time.trim().parse().ok()?,
        holder: Holder::Unnamed,
    })
}
