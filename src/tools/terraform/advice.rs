//! The remedies for a state, as commands for a person to run.

use itertools::Itertools as _;

use super::remedy::{Addresses, Remedy, in_order, type_of};
use crate::object::{printable, shell_word};
use crate::tools::state::{Advice, Lag, Recorded, Role, ToolState};

/// `program` is `terraform` or `tofu`.
pub fn advise(state: &ToolState, lags: &[Lag], program: &str) -> Advice {
    let program = shell_word(program);
    let addresses = Addresses::of(state, lags);
    let (mut notes, mut fixes, mut all) = (Vec::new(), Vec::new(), Vec::new());
    for lag in lags {
        let Some(resource) = state.resource_of(lag) else {
            notes.push(format!(
                "Only a plan can give an orphan its address. Run `{program} plan -out=plan.bin` and \
                `{program} show -json plan.bin > plan.json`, and pass --plan plan.json. An object \
                that the plan does not name is left alone, since it may be another root module's. If it \
                is, let it go with `driftgate release` and give that module a stack. If it is this \
                module's, put it back in the program until it is imported."
            ));
            fixes.push(None);
            continue;
        };
        let remedies = addresses.remedies(lag, resource);
        if resource.role == Role::Stuck && addresses.deposed.contains(resource.address.as_str()) {
            notes.push(format!(
                "No command corrects the identity of {} and keeps its deposed object. `driftgate run \
                --repair` does.",
                printable(&resource.address)
            ));
            fixes.push(None);
            continue;
        }
        notes.extend(caveat(resource, &remedies));
        fixes.push(Some(commands(&program, &remedies).join(" && ")));
        all.extend(remedies);
    }
    if !all.is_empty() {
        notes.push(format!(
            "Run the commands in the root module, with its workspace and variables. If a killed run still \
            holds the lock, `{program} force-unlock` frees it."
        ));
    }
    if all.iter().any(|remedy| matches!(remedy, Remedy::Refresh(_))) {
        notes.push(format!(
            "A refresh changes only the state. The next `{program} apply` then sets the cluster to what the program says."
        ));
    }
    Advice {
        fixes,
        commands: commands(&program, &all),
        notes: notes.into_iter().unique().collect(),
    }
}

/// Where the commands do less than `run --repair`, which edits the state.
fn caveat(resource: &Recorded, remedies: &[Remedy]) -> Option<String> {
    let address = printable(&resource.address);
    match remedies {
        [Remedy::Identify { .. }] => Some(format!(
            "{address} is removed from the state and imported again, so the program must still have it."
        )),
        [Remedy::Refresh(_)] if resource.is_release() => Some(format!(
            "The provider upgrades {address} only if its last revision failed or an argument differs \
            from the state's. If the next plan leaves it out, add a comment to its values. If it has \
            write-only values, raise its set_wo_revision."
        )),
        _ => None,
    }
}

fn commands(program: &str, remedies: &[Remedy]) -> Vec<String> {
    let [mut first, mut forgotten, mut imports, mut targets] = [const { Vec::new() }; 4];
    for remedy in in_order(remedies.to_vec()) {
        match remedy {
            Remedy::Identify { address, id, is_tainted } => {
                let address = shell_word(&address);
                imports.push(format!("{program} import {address} {}", shell_word(&id)));
                imports.extend(is_tainted.then(|| format!("{program} taint {address}")));
                forgotten.push(address);
            }
            // No command deposes an object, but an apply deletes one that the program lacks.
            Remedy::SetAside(address) => {
                let name = address.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let aside = shell_word(&format!("{}.replaced_{name}", type_of(&address)));
                first.push(format!("{program} state mv {} {aside}", shell_word(&address)));
            }
            Remedy::Forget(address) => forgotten.push(shell_word(&address)),
            Remedy::Import { address, id } => {
                let (address, id) = (shell_word(&address), shell_word(&id));
                imports.push(format!("{program} import {address} {id}"));
            }
            Remedy::Refresh(address) => targets.push(format!("-target={}", shell_word(&address))),
        }
    }
    let once = |verb: &str, words: Vec<String>| {
        (!words.is_empty()).then(|| format!("{program} {verb} {}", words.join(" ")))
    };
    let (forget, refresh) =
        (once("state rm", forgotten), once("apply -refresh-only -auto-approve", targets));
    first.into_iter().chain(forget).chain(imports).chain(refresh).collect()
}
