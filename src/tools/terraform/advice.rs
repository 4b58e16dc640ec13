//! The remedies for a state, as commands for a person to run.

use super::remedy::{Holdings, Remedy, in_order, type_of};
use crate::{
    object::shell_word,
    tools::{
        helm::distinct,
        state::{Advice, Lag, ToolState},
    },
};

/// `program` is `terraform` or `tofu`.
pub fn advise(state: &ToolState, lags: &[Lag], program: &str) -> Advice {
    let program = shell_word(program);
    let holdings = Holdings::of(state, lags);
    let (mut notes, mut fixes, mut all) = (Vec::new(), Vec::new(), Vec::new());
    for lag in lags {
        let Some(resource) = lag.resource.and_then(|index| state.resources.get(index)) else {
            notes.push(format!(
                "Only a plan can give an orphan its address. Run `{program} plan -out=plan.bin` and \
                `{program} show -json plan.bin > plan.json`, and pass --plan plan.json. If the program \
                no longer has the object, delete it as a deployer."
            ));
            fixes.push(None);
            continue;
        };
        let remedies = holdings.remedies(lag, resource);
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
    Advice { fixes, commands: commands(&program, &all), notes: distinct(notes) }
}

fn commands(program: &str, remedies: &[Remedy]) -> Vec<String> {
    let [mut first, mut forgotten, mut imports, mut targets] = [const { Vec::new() }; 4];
    for remedy in in_order(remedies.to_vec()) {
        match remedy {
            // No command deposes an object, but an apply deletes one that the program lacks.
            Remedy::SetAside(address) => {
                let name = address.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let aside = shell_word(&format!("{}.replaced_{name}", type_of(&address)));
                first.push(format!("{program} state mv {} {aside}", shell_word(&address)));
            }
            Remedy::Forget(address) => forgotten.push(shell_word(&address)),
            Remedy::Import { address, id } => {
                imports.push(format!(
                    "{program} import {} {}",
                    shell_word(&address),
                    shell_word(&id)
                ));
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
