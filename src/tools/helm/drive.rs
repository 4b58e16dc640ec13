//! Helm under `run`. Its lock is a revision that is still `pending-…` or `uninstalling`.

use super::command::Invocation;
use super::history::History;
use super::revision::UNINSTALLING;
use super::secret::as_failed;
use crate::object::printable;
use crate::tools::driver::{
    Command, Driver, DriverError, Holder, Lock, Repair, Shell, StateExport,
};
use crate::tools::state::{Recorded, Role};

pub fn driver(command: &Command) -> Result<Option<Box<dyn Driver>>, DriverError> {
    let Some(invocation) = Invocation::parse(command) else { return Ok(None) };
    match std::env::var("HELM_DRIVER").unwrap_or_default().as_str() {
        "" | "secret" | "secrets" => Ok(Some(Box::new(invocation.resolved()))),
        other => Err(DriverError::Unable(format!(
            "HELM_DRIVER is {}, and a run can check and repair only releases that are kept in Secrets",
            printable(other)
        ))),
    }
}

impl Invocation {
    /// Whether a stuck release is in its way. An uninstall takes up where another left off.
    pub fn heeds(&self, status: &str) -> bool {
        self.verb != "uninstall" || status != UNINSTALLING
    }
}

impl Driver for Invocation {
    fn state(&self, _: &dyn Shell) -> Result<Option<Vec<u8>>, DriverError> {
        Ok(None)
    }

    fn release(&self) -> Option<String> {
        self.address()
    }

    fn operation(&self, command: &Command) -> Option<String> {
        let seen = Self::parse(command).filter(|it| !it.is_dry_run && it.name == self.name)?;
        let variable = command.env.iter().rfind(|(name, _)| name == "HELM_NAMESPACE");
        let variable = variable.map(|(_, value)| value.to_string_lossy().into_owned());
        if seen.namespace.or(variable).is_some_and(|own| Some(own) != self.namespace) {
            return None;
        }
        // An install or upgrade is known by its label. What it does after a failure is not.
        let verb = match seen.verb.as_str() {
            "install" if seen.is_atomic => "uninstall",
            "upgrade" if seen.is_atomic => "rollback",
            verb @ ("install" | "upgrade" | "rollback" | "uninstall") => verb,
            _ => return None,
        };
        Some(format!("helm {verb} {}", self.address()?))
    }

    fn locks(&self, _: &dyn Shell, state: Option<&StateExport>) -> Result<Vec<Lock>, DriverError> {
        let resources = state.iter().flat_map(|snapshot| &snapshot.state.resources);
        let stuck = resources.filter(|resource| resource.role == Role::Stuck);
        Ok(stuck.filter(|it| self.heeds(&History::of(it).status)).map(lock).collect())
    }

    /// Does what Helm does when it is interrupted. The record stays, so what it created is known.
    fn unlock(&self, shell: &dyn Shell, locks: &[Lock]) -> Result<(), DriverError> {
        let mut records = locks.iter().filter_map(|lock| lock.id.split_once('/'));
        records.try_for_each(|(namespace, name)| {
            shell.patch_secret(&super::secret(namespace, name.to_owned()), &as_failed)
        })
    }

    /// Helm has no command that corrects a release's record. `check::record` writes that, for a
    /// release inside another tool too.
    fn repair(&self, _: &dyn Shell, _: &Repair<'_>) -> Result<Vec<String>, DriverError> {
        Ok(Vec::new())
    }
}

fn lock(stuck: &Recorded) -> Lock {
    let History { status, touched, run, .. } = History::of(stuck);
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
