//! Terraform and OpenTofu under `run`.

use super::cli::Cli;
use super::error::TerraformError;
use super::invocation::Invocation;
use super::local::{Local, TruncatedState};
use super::plan::add_plan;
use super::{errored, repair};
use crate::tools::driver::{
    Command, Driver, DriverError, Killed, Lock, Repair, Shell, StateExport,
};
use crate::tools::state::Role;

/// `None` if the command's program is neither `terraform` nor `tofu`.
pub fn driver(command: &Command) -> Result<Option<Box<dyn Driver>>, DriverError> {
    let invocation = Invocation::parse(command, |name| {
        command.variable(name).or_else(|| std::env::var_os(name))
    })?;
    Ok(invocation.map(|invocation| Box::new(TerraformDriver { invocation }) as _))
}

struct TerraformDriver {
    invocation: Invocation,
}

fn truncated(cli: &Cli<'_>) -> Result<Option<TruncatedState>, DriverError> {
    cli.local.as_ref().map_or(Ok(None), Local::truncated)
}

/// A truncated state counts as locked by the tool that was writing it, and unlocking restores it. It
/// is restored only for a run that is known to be dead, and no tool starts on it meanwhile.
impl Driver for TerraformDriver {
    fn state(&self, shell: &dyn Shell) -> Result<Option<Vec<u8>>, DriverError> {
        let cli = Cli::new(shell, &self.invocation);
        truncated(&cli)?.map_or_else(|| cli.pull(), |truncated| Ok(truncated.backup)).map(Some)
    }

    fn operation(&self, command: &Command) -> Option<String> {
        let process = Invocation::parse(command, |name| command.variable(name)).ok()??;
        process.operation().filter(|_| self.invocation.shares_state_with(process))
    }

    fn locks(&self, shell: &dyn Shell, _: Option<&StateExport>) -> Result<Vec<Lock>, DriverError> {
        let cli = Cli::new(shell, &self.invocation);
        if let Some(truncated) = truncated(&cli)? {
            return Ok(vec![truncated.lock]);
        }
        let is_free = !self.invocation.is_locking()
            || cli.local.as_ref().is_some_and(|local| !local.lock_file().exists());
        Ok(if is_free { Vec::new() } else { cli.holder()?.into_iter().collect() })
    }

    fn unlock(&self, shell: &dyn Shell, locks: &[Lock]) -> Result<(), DriverError> {
        let cli = Cli::new(shell, &self.invocation);
        let Some(local) = &cli.local else {
            return locks.iter().try_for_each(|lock| cli.force_unlock(lock));
        };
        if let Some(truncated) = local.truncated()?.filter(|it| locks.contains(&it.lock)) {
            local.restore_backup(&truncated)?;
        }
        if cli.holder()?.is_some() {
            let (state, program) = (local.state.clone(), self.invocation.name);
            return Err(TerraformError::LockedByLiveProcess { state, program }.into());
        }
        Ok(())
    }

    fn name_orphans(
        &self,
        shell: &dyn Shell,
        export: &mut StateExport,
        earlier: Option<&StateExport>,
    ) -> Result<(), DriverError> {
        let state = &mut export.state;
        state.resources.retain(|named| named.role != Role::Creating);
        if let Some(earlier) = earlier {
            state.add_lost(earlier.state.resources.iter().cloned());
        }
        let cli = Cli::new(shell, &self.invocation);
        match cli.inputs().and_then(|inputs| cli.plan(&inputs)) {
            Ok(plan) => Ok(add_plan(state, &String::from_utf8_lossy(&plan))?),
            // The program that was rolled back need not plan, for what it deleted has its name.
            Err(DriverError::Failed { .. }) if earlier.is_some() => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn claim(
        &self,
        shell: &dyn Shell,
        export: &mut StateExport,
        _: &[serde_json::Value],
        _: &[Killed],
    ) -> Result<(), DriverError> {
        self.name_orphans(shell, export, None)
    }

    fn needs_cleanup(&self, current: &StateExport, _: Option<&StateExport>) -> bool {
        // The repair says why a file cannot be read.
        serde_json::from_str(&current.text).is_ok_and(|state_version| {
            !matches!(errored::later(&self.invocation, &state_version), Ok(None))
        })
    }

    fn repair(&self, shell: &dyn Shell, repair: &Repair<'_>) -> Result<Vec<String>, DriverError> {
        repair::carry_out(&Cli::new(shell, &self.invocation), repair)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_process_counts_only_if_it_locks_the_same_state() {
        let top = tempfile::tempdir().unwrap();
        for module in ["shop", "billing"] {
            fs::create_dir(top.path().join(module)).unwrap();
        }
        let command = |dir: &str, line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            let (env, words) = words.split_at(usize::from(words[0].contains('=')));
            let env = env.iter().filter_map(|word| word.split_once('='));
            let env = env.map(|(name, value)| (name.into(), value.into())).collect();
            let dir = Some(top.path().join(dir));
            Command { program: words[0].into(), dir, env, ..Command::default() }.with(&words[1..])
        };
        let driver = driver(&command("", "tofu -chdir=shop apply")).unwrap().unwrap();
        let apply = Some("OperationTypeApply");
        for (dir, line, expected) in [
            ("shop", "/bin/tofu destroy -var key=1", apply),
            ("", "tofu -chdir=shop apply", apply),
            ("shop", "tofu -chdir=shop apply", apply),
            ("shop", "TF_WORKSPACE=default tofu apply -lock=false -lock", apply),
            ("shop", "tofu plan", Some("OperationTypePlan")),
            ("shop", "tofu state rm a.b", Some("state-rm")),
            ("shop", "tofu state pull", None),
            ("shop", "tofu apply -lock=F", None),
            ("shop", "TF_CLI_ARGS_apply=-lock=false tofu apply", None),
            ("shop", "TF_WORKSPACE=prod tofu apply", None),
            ("shop", "TF_DATA_DIR=.other tofu apply", None),
            ("shop", "tofu apply -state=other", None),
            ("shop", "tofu -chdir=/ apply", None),
            ("billing", "tofu apply", None),
            ("shop", "make apply", None),
        ] {
            assert_eq!(driver.operation(&command(dir, line)).as_deref(), expected, "{dir}: {line}");
        }
    }
}
