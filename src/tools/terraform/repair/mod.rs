//! Taking the remedies for a state, with nobody watching.

use std::collections::BTreeSet;

use super::cli::Cli;
use super::document::{Document, StateVersion};
use super::error::TerraformError;
use super::errored;
use super::remedy::{Addresses, Remedy, in_order};
use crate::object::printable;
use crate::tools::driver::{DriverError, Repair};
use crate::tools::state::{Lag, LagKind, Recorded, Role};

pub fn carry_out(cli: &Cli<'_>, repair: &Repair<'_>) -> Result<Vec<String>, DriverError> {
    let mut document = Document::parse(repair.current.text.as_bytes())?;
    let earlier = repair.earlier.map(|earlier| Document::parse(earlier.text.as_bytes()));
    let earlier = earlier.transpose()?;
    let (reinstated, remedies) = choose(repair);
    let errored = errored::later(cli.invocation, &document.state_version)?;
    if remedies.is_empty() && errored.is_none() {
        return Ok(Vec::new());
    }
    check(cli, &document.state_version, earlier.as_ref().map(|earlier| &earlier.state_version))?;
    // What lags is worked out again from the state that is pushed.
    if let Some(text) = errored {
        let gone = Addresses::of(&repair.current.state, repair.lags).gone;
        return Ok(vec![printable(&errored::push(cli, text, &document, &gone)?).to_string()]);
    }
    let inputs = cli.inputs()?;

    let mut done = Vec::new();
    let [mut forgotten, mut targets] = [const { Vec::new() }; 2];
    let (mut imports, mut is_edited) = (Vec::new(), !reinstated.is_empty());
    for remedy in &remedies {
        done.push(match remedy {
            Remedy::Identify { address, .. } => {
                document.drop_blank_identity(address);
                is_edited = true;
                format!("dropped the blank identity of {address}")
            }
            Remedy::SetAside(address) => {
                document.depose(address)?;
                is_edited = true;
                format!("deposed the object that {address} replaces")
            }
            Remedy::Forget(address) => {
                forgotten.push(address.as_str());
                format!("removed {address} from the state")
            }
            Remedy::Import { address, id } => {
                imports.push((address, id));
                format!("imported {id} as {address}")
            }
            Remedy::Refresh(address) => {
                targets.push(address.as_str());
                let is_back = reinstated.contains(address.as_str());
                format!("{} {address}", if is_back { "reinstated" } else { "refreshed" })
            }
        });
    }

    let lags =
        repair.lags.iter().filter_map(|lag| Some((repair.current.state.resource_of(lag)?, lag)));
    let (orphans, lags): (Vec<_>, Vec<_>) = lags
        .filter(|(resource, lag)| resource.role != Role::Stuck && lag.kind != LagKind::Ghost)
        .filter(|(resource, _)| !reinstated.contains(resource.address.as_str()))
        .partition(|(_, lag)| lag.kind == LagKind::Orphan);
    is_edited |= amend(&mut document, &lags, &mut done)?;
    if is_edited {
        if let Some(earlier) = &earlier {
            for address in &reinstated {
                document.reinstate(address, earlier);
            }
        }
        cli.push(document.successor()?)?;
    }
    if !forgotten.is_empty() {
        cli.forget(&forgotten)?;
    }
    imports.iter().try_for_each(|(address, id)| cli.import(&inputs, address, id))?;
    if !(forgotten.is_empty() && imports.is_empty()) {
        document = Document::parse(&cli.pull()?)?;
    }
    // An imported release may match a program that sets no values, whatever its objects are.
    let releases: Vec<_> = orphans.into_iter().filter(|(it, _)| it.is_release()).collect();
    if amend(&mut document, &releases, &mut done)? {
        cli.push(document.successor()?)?;
    }
    if !targets.is_empty() {
        // `-target` also refreshes all that a target depends on, whichever provider that is of.
        cli.refresh(&inputs, &targets)?;
        let mut refreshed = Document::parse(&cli.pull()?)?;
        let others = refreshed.confine(&targets, &document);
        if !others.is_empty() {
            cli.push(refreshed.successor()?)?;
            done.push(format!("kept {} as the state had it", others.join(", ")));
        }
    }
    if let Some(plan) = &cli.invocation.saved_plan {
        done.push(format!(
            "made the saved plan {} stale, so {} will refuse it: plan again, and apply the new plan",
            plan.display(),
            cli.invocation.name,
        ));
    }
    Ok(done.iter().map(|line| printable(line).to_string()).collect())
}

/// Returns whether it edited the document.
fn amend(
    document: &mut Document,
    lags: &[(&Recorded, &Lag)],
    done: &mut Vec<String>,
) -> Result<bool, DriverError> {
    let mut is_edited = false;
    for (Recorded { address, .. }, lag) in lags {
        if document.amend(address, lag)? {
            is_edited = true;
            done.push(format!("marked {address} for the next apply to update"));
        }
    }
    Ok(is_edited)
}

/// The addresses that get their instances of the earlier state back, and all remedies.
///
/// After a rollback the program is still the one that failed. An import cannot name what that
/// program dropped, and a refresh leaves its arguments, such as a `manifest`, in the state.
fn choose<'a>(repair: &Repair<'a>) -> (BTreeSet<&'a str>, Vec<Remedy>) {
    let state = &repair.current.state;
    let addresses = Addresses::of(state, repair.lags);
    let earlier = repair.earlier.map(|earlier| Addresses::of(&earlier.state, &[]));
    let is_back = |resource: &Recorded| {
        let address = resource.address.as_str();
        let old = earlier.as_ref().and_then(|earlier| earlier.current.get(address));
        old.filter(|old| matches!(old.role, Role::Whole | Role::Patch)).is_some_and(|old| {
            let is_old = |other: &Recorded| other.id.key() == old.id.key();
            if addresses.gone.contains(address) {
                // What it replaced must be there to go back to, deposed or restored.
                let is_twin = |twin: &&Recorded| twin.address == address && is_old(twin);
                let mut twins = state.resources.iter().filter(is_twin);
                return twins.any(|twin| matches!(twin.role, Role::Leaving | Role::Creating));
            }
            is_old(resource) && addresses.current.get(address).is_none_or(|held| is_old(held))
        })
    };

    let (mut reinstated, mut remedies) = (BTreeSet::new(), Vec::new());
    for lag in repair.lags {
        let Some(resource) = state.resource_of(lag) else {
            continue;
        };
        if resource.role != Role::Stuck && is_back(resource) {
            reinstated.insert(resource.address.as_str());
            remedies.push(Remedy::Refresh(resource.address.clone()));
        } else {
            remedies.extend(addresses.remedies(lag, resource));
        }
    }
    (reinstated, in_order(remedies))
}

/// Refuses a state that is not the latest there is.
fn check(
    cli: &Cli<'_>,
    read: &StateVersion,
    earlier: Option<&StateVersion>,
) -> Result<(), DriverError> {
    if earlier.is_some_and(|old| !old.lineage.is_empty() && old.lineage != read.lineage) {
        return Err(TerraformError::OtherLineage.into());
    }
    let now = Document::parse(&cli.pull()?)?.state_version;
    if now != *read {
        return Err(TerraformError::StateMoved { from: read.serial, to: now.serial }.into());
    }
    Ok(())
}

#[cfg(test)]
mod tests;
