//! The edits to an instance that make the next apply act, where a refresh would not.

use serde_json::Value;

use super::error::TerraformError;
use super::{additions, kubectl, resource};
use crate::tools::driver::DriverError;
use crate::tools::fields::Fields;
use crate::tools::json::metadata;
use crate::tools::state::Lag;

/// A document of Helm values that sets nothing.
const UPGRADE: &str = "# driftgate: the release is not what the other values say\n";

const WRITE_ONLY: &str = "set_wo_revision";

/// `attributes` are those of the resource that `lag` is of. Returns whether they were edited.
pub fn amend(type_name: &str, attributes: &mut Fields, lag: &Lag) -> Result<bool, DriverError> {
    match (type_name, &lag.live) {
        (resource::MANIFEST, _) => {
            let mut manifest = attributes.get("manifest").unwrap_or_default();
            if !additions::declare(&mut manifest, lag) {
                return Ok(false);
            }
            attributes.set("manifest", &manifest)?;
        }
        (kubectl::TYPE, Some(live)) => {
            let version = metadata(live, "resourceVersion");
            attributes.set(kubectl::APPLIED, &format!("{}{version}", kubectl::STALE_SINCE))?;
        }
        (resource::RELEASE, _) => return require_upgrade(attributes, lag),
        _ => return Ok(false),
    }
    Ok(true)
}

/// The provider upgrades a release only when an argument differs from the state's, and never reads
/// one back. So a source that is as the state remembers it would leave the cluster as it is.
fn require_upgrade(attributes: &mut Fields, lag: &Lag) -> Result<bool, DriverError> {
    let mut values: Vec<Value> = attributes.get("values").unwrap_or_default();
    if values.iter().any(|document| document == UPGRADE) {
        return Ok(false);
    }
    // An upgrade leaves the write-only values out unless their revision has risen. At 0, a refresh
    // would copy them into the state.
    match attributes.get::<u64>(WRITE_ONLY).unwrap_or(0) {
        0 => {}
        1 => return Err(TerraformError::WriteOnlyValues(lag.object.clone()).into()),
        revision => attributes.set(WRITE_ONLY, &(revision - 1))?,
    }
    values.push(UPGRADE.into());
    attributes.set("values", &values)?;
    Ok(true)
}
