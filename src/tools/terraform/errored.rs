//! The file in which the tool leaves a state that its backend would not take.

use std::collections::HashSet;

use super::cli::Cli;
use super::document::{Document, StateVersion};
use super::error::TerraformError;
use super::invocation::Invocation;
use super::local;
use crate::tools::driver::DriverError;

const FILE: &str = "errored.tfstate";

/// The file's text, if it is a later version of the state than `current`.
pub fn later(
    invocation: &Invocation,
    current: &StateVersion,
) -> Result<Option<Vec<u8>>, DriverError> {
    let text = local::read(&invocation.root.join(FILE))?;
    let state_version = serde_json::from_slice::<StateVersion>(&text);
    let is_later = |it: StateVersion| it.lineage == current.lineage && it.serial > current.serial;
    Ok(state_version.is_ok_and(is_later).then_some(text))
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
        let push = cli.invocation.base.with(["state", "push", FILE]).to_string();
        let address = address.to_owned();
        return Err(TerraformError::ErroredStateDiverges { file: path, address, push }.into());
    }
    cli.push(text)?;
    Ok(format!("pushed {}, which the backend had failed to take", path.display()))
}
