//! Helm under `run`. Its lock is a revision that is still `pending-…`.

use super::{
    command::Invocation,
    history::History,
    release::{Revision, marked_as_failed},
    remedy::{Remedy, address, remedies},
};
use crate::{
    object::printable,
    tools::{
        driver::{Command, Driver, DriverError, Holder, Lock, Repair, Shell, Snapshot},
        state::Role,
    },
};

pub fn driver(command: &Command) -> Result<Option<Box<dyn Driver>>, DriverError> {
    let Some(invocation) = Invocation::parse(command) else { return Ok(None) };
    match std::env::var("HELM_DRIVER").unwrap_or_default().as_str() {
        "" | "secret" | "secrets" => Ok(Some(Box::new(invocation))),
        other => Err(DriverError::Unable(format!(
            "HELM_DRIVER is {}, and a run can check and repair only releases that are kept in Secrets",
            printable(other)
        ))),
    }
}

impl Driver for Invocation {
    fn state(&self, _: &dyn Shell) -> Result<Option<Vec<u8>>, DriverError> {
        Ok(None)
    }

    fn release(&self) -> Option<String> {
        self.release.clone()
    }

    fn locks(&self, _: &dyn Shell, state: Option<&Snapshot>) -> Result<Vec<Lock>, DriverError> {
        let resources = state.iter().flat_map(|snapshot| &snapshot.state.resources);
        let locks = resources.filter(|resource| resource.role == Role::Stuck).map(|stuck| Lock {
            id: format!("{}/{}", stuck.id.namespace.as_deref().unwrap_or_default(), stuck.id.name),
            host: None,
            taken: History::of(stuck).began.unwrap_or_default(),
            holder: Holder::Unnamed,
        });
        Ok(locks.collect())
    }

    /// Does what Helm does when it is interrupted. The record stays, so what it created is known.
    fn unlock(&self, shell: &dyn Shell, locks: &[Lock]) -> Result<(), DriverError> {
        let mut records = locks.iter().filter_map(|lock| lock.id.split_once('/'));
        records.try_for_each(|(namespace, name)| {
            shell.patch_secret(&super::secret(namespace, name.to_owned()), &marked_as_failed)
        })
    }

    fn repair(&self, shell: &dyn Shell, repair: &Repair<'_>) -> Result<Vec<String>, DriverError> {
        let (state, mut done) = (&repair.current.state, Vec::new());
        for (release, remedy) in remedies(state, repair.lags) {
            let unable = |why: &str| DriverError::Unable(format!("{} {why}", printable(release)));
            if let Some(spared) =
                repair.spared.iter().find(|lag| address(state, lag) == Some(release))
            {
                let object = &spared.object;
                return Err(unable(&format!(
                    "can only be rolled back whole, which would undo the fix to {object}."
                )));
            }
            let remedy =
                remedy.ok_or_else(|| unable("has no record of a revision to go back to."))?;
            if !self.sees(shell, &remedy)? {
                return Err(unable(
                    "has moved since it was read, or Helm is aimed at another cluster.",
                ));
            }
            for record in remedy.records() {
                shell.delete_secret(&record)?;
                done.push(format!("deleted {record}"));
            }
            if let Some(words) = remedy.rollback() {
                // A hook may migrate a database, which is not for a repair to do.
                let rollback = self.helm.with(words).with(["--no-hooks"]);
                shell.read(&rollback)?;
                done.push(rollback.to_string());
            }
        }
        Ok(done)
    }
}

impl Invocation {
    /// Whether Helm's latest revision of the release is the very one that was read.
    fn sees(&self, shell: &dyn Shell, remedy: &Remedy<'_>) -> Result<bool, DriverError> {
        let words = ["status", remedy.release, "--namespace", remedy.namespace, "--output", "json"];
        let latest = serde_json::from_slice::<Revision>(&shell.read(&self.helm.with(words))?);
        let History { began, .. } = remedy.history;
        Ok(latest.is_ok_and(|it| it.version == remedy.history.latest() && it.began() == began))
    }
}
