//! The file in which the tool leaves a state that its backend would not take.

use std::collections::HashSet;

use super::cli::Cli;
use super::document::{Document, Edition};
use super::invocation::Invocation;
use super::local;
use crate::tools::driver::DriverError;

const FILE: &str = "errored.tfstate";

/// The file's text, if it is a later edition of the state than `current`.
pub fn later(invocation: &Invocation, current: &Edition) -> Result<Option<Vec<u8>>, DriverError> {
    let text = local::read(&invocation.root.join(FILE))?;
    let edition = serde_json::from_slice::<Edition>(&text);
    let is_later = |it: Edition| it.lineage == current.lineage && it.serial > current.serial;
    Ok(edition.is_ok_and(is_later).then_some(text))
}

/// Pushes `text` over `current`, of which the objects at the addresses `gone` are known to be gone.
///
/// Each failed write raises the serial, so a later one does not show that nobody has written since.
pub fn push(
    cli: &Cli<'_>,
    text: Vec<u8>,
    current: &Document,
    gone: &HashSet<&str>,
) -> Result<String, DriverError> {
    let path = cli.invocation.root.join(FILE);
    let errored = Document::parse(&text)?;
    if let Some(address) = current.lacking_in(&errored).find(|address| !gone.contains(address)) {
        return Err(DriverError::Unable(format!(
            "{} is a later state than the backend has, but it lacks the backend's {}. If the failed \
            apply destroyed that, run `{}`. If someone has applied since, import what only the file \
            holds and delete the file. Then run again",
            path.display(),
            crate::object::printable(address),
            cli.invocation.base.with(["state", "push", FILE]),
        )));
    }
    cli.push(text)?;
    Ok(format!("pushed {}, which the backend had failed to take", path.display()))
}
