//! Helm under `run`. Its lock is a revision that is still `pending-…` or `uninstalling`.

use std::cell::OnceCell;

use tempfile::TempDir;

use super::command::Invocation;
use super::error::HelmError;
use super::revision::UNINSTALLING;
use super::secret::{RUN_LABEL, as_failed};
use super::state::history;
use crate::tools::driver::{
    Command, Driver, DriverError, Holder, Lock, ReleaseCommand, Shell, StateExport,
};
use crate::tools::releases::ReleaseHistory;
use crate::tools::state::{Recorded, Role};

pub fn driver(command: &Command) -> Result<Option<Box<dyn Driver>>, DriverError> {
    let Some(invocation) = Invocation::parse(command) else { return Ok(None) };
    let storage = std::env::var("HELM_DRIVER").unwrap_or_default();
    if !["", "secret", "secrets"].contains(&storage.as_str()) {
        return Err(HelmError::OtherStorage(storage).into());
    }
    Ok(Some(Box::new(HelmDriver { cli: invocation.resolved(), stand_ins: OnceCell::new() })))
}

struct HelmDriver {
    cli: Invocation,
    /// Holds what a wrapper finds first on its `PATH`.
    stand_ins: OnceCell<TempDir>,
}

impl Driver for HelmDriver {
    fn release_command(&self) -> Option<&dyn ReleaseCommand> {
        Some(&self.cli)
    }

    fn with_run_id(&self, command: Command, run: &str, is_wrapper: bool) -> Command {
        if !is_wrapper {
            return self.cli.labelled(&command, run);
        }
        let dir = TempDir::with_prefix("driftgate-").map(|it| self.stand_ins.get_or_init(|| it));
        dir.and_then(|dir| self.cli.wrapped(&command, run, dir.path())).unwrap_or(command)
    }

    fn has_run_id(&self, command: &Command) -> bool {
        command.args.iter().any(|word| word.to_string_lossy().contains(RUN_LABEL))
    }

    fn operation(&self, command: &Command) -> Option<String> {
        let seen =
            Invocation::parse(command).filter(|it| !it.is_dry_run && it.name == self.cli.name)?;
        let variable =
            command.variable("HELM_NAMESPACE").map(|it| it.to_string_lossy().into_owned());
        if seen.namespace.or(variable).is_some_and(|own| Some(own) != self.cli.namespace) {
            return None;
        }
        // An install or upgrade is known by its label. What it does after a failure is not.
        let verb = match seen.verb.as_str() {
            "install" if seen.is_atomic => "uninstall",
            "upgrade" if seen.is_atomic => "rollback",
            verb @ ("install" | "upgrade" | "rollback" | "uninstall") => verb,
            _ => return None,
        };
        Some(format!("helm {verb} {}", self.cli.address()?))
    }

    fn locks(&self, _: &dyn Shell, state: Option<&StateExport>) -> Result<Vec<Lock>, DriverError> {
        let resources = state.iter().flat_map(|export| &export.state.resources);
        let stuck = resources.filter(|resource| resource.role == Role::Stuck);
        Ok(stuck.filter(|it| self.cli.is_blocked_by(&history(it).status)).map(lock).collect())
    }

    /// Does what Helm does when it is interrupted. The record stays, so what it created is known.
    fn unlock(&self, shell: &dyn Shell, locks: &[Lock]) -> Result<(), DriverError> {
        let mut records = locks.iter().filter_map(|lock| lock.id.split_once('/'));
        records.try_for_each(|(namespace, name)| {
            shell.patch_secret(&super::secret(namespace, name), &as_failed)
        })
    }
}

fn lock(stuck: &Recorded) -> Lock {
    let ReleaseHistory { status, touched, run, .. } = history(stuck);
    let operation = |verb| Holder::Operation(format!("helm {verb} {}", stuck.address));
    let holder = match (status.as_str(), run) {
        (UNINSTALLING, _) => operation("uninstall"),
        (_, Some(run)) => Holder::Run(run),
        ("pending-rollback", None) => operation("rollback"),
        _ => Holder::Unnamed,
    };
    let id = format!("{}/{}", stuck.id.namespace.as_deref().unwrap_or_default(), stuck.id.name);
    Lock { id, host: None, taken: touched.unwrap_or_default(), holder }
}
