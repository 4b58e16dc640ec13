//! Taking the remedies for a state, with nobody watching.

use std::collections::BTreeSet;

use super::{
    cli::Cli,
    document::{Document, Edition},
    local,
    remedy::{Holdings, Remedy, in_order},
};
use crate::{
    object::printable,
    tools::{
        driver::{DriverError, Repair},
        state::{Recorded, Role},
    },
};

/// Where the tool leaves a state that its backend would not take.
const ERRORED: &str = "errored.tfstate";

pub fn carry_out(cli: &Cli<'_>, repair: &Repair<'_>) -> Result<Vec<String>, DriverError> {
    let mut document = Document::parse(repair.current.text.as_bytes())?;
    let earlier = repair.earlier.map(|earlier| Document::parse(earlier.text.as_bytes()));
    let earlier = earlier.transpose()?;
    let (reinstated, remedies) = choose(repair);
    if remedies.is_empty() {
        return Ok(Vec::new());
    }
    check(cli, &document.edition, earlier.as_ref().map(|earlier| &earlier.edition))?;
    let inputs = cli.inputs()?;

    let mut done = Vec::new();
    let [mut aside, mut forgotten, mut targets] = [const { Vec::new() }; 3];
    let mut imports = Vec::new();
    for remedy in &remedies {
        done.push(match remedy {
            Remedy::SetAside(address) => {
                aside.push(address.as_str());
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

    let mut is_edited = !aside.is_empty() || !reinstated.is_empty();
    for lag in repair.lags {
        if let Some(resource) =
            lag.resource.and_then(|index| repair.current.state.resources.get(index))
        {
            is_edited |= document.declare_additions(&resource.address, lag)?;
        }
    }
    if is_edited {
        aside.iter().try_for_each(|address| document.depose(address))?;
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
    if !targets.is_empty() {
        if !(aside.is_empty() && forgotten.is_empty() && imports.is_empty()) {
            document = Document::parse(&cli.pull()?)?;
        }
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

/// The addresses that get their instances of the earlier state back, and all remedies.
///
/// After a rollback the program is still the one that failed. An import cannot name what that
/// program dropped, and a refresh leaves its arguments, such as a `manifest`, in the state.
fn choose<'a>(repair: &Repair<'a>) -> (BTreeSet<&'a str>, Vec<Remedy>) {
    let state = &repair.current.state;
    let holdings = Holdings::of(state, repair.lags);
    let earlier = repair.earlier.map(|earlier| Holdings::of(&earlier.state, &[]));
    let is_back = |resource: &Recorded| {
        let address = resource.address.as_str();
        let old = earlier.as_ref().and_then(|earlier| earlier.current.get(address));
        old.filter(|old| matches!(old.role, Role::Whole | Role::Patch)).is_some_and(|old| {
            let is_old = |other: &Recorded| other.id.key() == old.id.key();
            if holdings.gone.contains(address) {
                // What it replaced must be there to go back to, deposed or restored.
                let is_twin = |twin: &&Recorded| twin.address == address && is_old(twin);
                let mut twins = state.resources.iter().filter(is_twin);
                return twins.any(|twin| matches!(twin.role, Role::Leaving | Role::Creating));
            }
            is_old(resource) && holdings.current.get(address).is_none_or(|held| is_old(held))
        })
    };

    let (mut reinstated, mut remedies) = (BTreeSet::new(), Vec::new());
    for lag in repair.lags {
        let Some(resource) = lag.resource.and_then(|index| state.resources.get(index)) else {
            continue;
        };
        if is_back(resource) {
            reinstated.insert(resource.address.as_str());
            remedies.push(Remedy::Refresh(resource.address.clone()));
        } else {
            remedies.extend(holdings.remedies(lag, resource));
        }
    }
    (reinstated, in_order(remedies))
}

/// Refuses a state that is not the latest there is.
fn check(cli: &Cli<'_>, read: &Edition, earlier: Option<&Edition>) -> Result<(), DriverError> {
    let refuse = |text| Err(DriverError::Unable(text));
    if earlier.is_some_and(|old| !old.lineage.is_empty() && old.lineage != read.lineage) {
        return refuse(
            "the earlier state is of another lineage, so nothing was repaired".to_owned(),
        );
    }
    let path = cli.invocation.root.join(ERRORED);
    let errored = serde_json::from_slice::<Edition>(&local::read(&path)?);
    if errored.is_ok_and(|errored| errored.lineage == read.lineage && errored.serial > read.serial)
    {
        return refuse(format!(
            "{} is a later state than the backend has, and a repair would lose what only it holds. \
            Run `{}`, or delete the file, and then run again",
            path.display(),
            cli.invocation.base.with(["state", "push", ERRORED]),
        ));
    }
    let now = Document::parse(&cli.pull()?)?.edition;
    if now != *read {
        return refuse(format!(
            "the state has moved since it was read, from serial {} to {}, so nothing was repaired. \
            Is something else using it? If not, run again",
            read.serial, now.serial,
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
