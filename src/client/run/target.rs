//! Finds out which release or state a command deploys, so that a rollback undoes nothing else.

use crate::api::Deploy;
use crate::drift::check::{CheckError, CheckInput};
use crate::drift::repair::StateRepairer;
use crate::rollback::{Scope, StateObjects};
use crate::tools::driver::StateExport;

/// What the command of `deploy` addresses, if that is known. `earlier` is the state from before it.
pub fn find(
    repairer: &StateRepairer<'_>,
    CheckInput { ledger, state }: CheckInput,
    deploy: Deploy,
    earlier: Option<&StateExport>,
) -> Option<Scope> {
    let Some(mut current) = state.filter(|it| !it.state.is_releases()) else {
        return repairer.tool.release().map(Scope::Release);
    };
    let mut names = StateObjects::default();
    for export in earlier.into_iter().chain([&current]) {
        names.add(&export.state);
    }
    names.has_earlier = earlier.is_some();
    names.has_creates = !names.lack_any_of(&ledger, Some(deploy));
    // A program that failed may not plan either. What it created then stays unnamed.
    if let Some(driver) = repairer.tool.driver.as_ref().filter(|_| !names.has_creates) {
        names.has_creates = driver.name_orphans(repairer.host, &mut current, None).is_ok();
        names.add(&current.state);
    }
    Some(Scope::State(names))
}

/// Whether the stack owns objects that `current` lacks, which another state may then hold.
pub async fn has_siblings(
    repairer: &StateRepairer<'_>,
    current: &StateExport,
) -> Result<bool, CheckError> {
    if current.state.is_releases() {
        return Ok(false);
    }
    let mut names = StateObjects::default();
    names.add(&current.state);
    Ok(names.lack_any_of(&repairer.checker.ledger().await?, None))
}
