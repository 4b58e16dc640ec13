//! What a driver may do, under the same supervision as the tool.

use std::io;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use super::Supervisor;
use crate::k8s::{Api, Resource};
use crate::object::ObjectRef;
use crate::tools::driver::{Command, Driver, DriverError, Output, Shell};

pub(super) struct Supervised<'a> {
    pub supervisor: &'a Supervisor,
    pub api: &'a Api,
    pub driver: Option<&'a dyn Driver>,
}

impl Supervised<'_> {
    /// Drivers are plain code. The Lease is renewed on other threads meanwhile.
    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, DriverError> {
        self.ensure_uninterrupted()?;
        let result = block_in_place(|| Handle::current().block_on(work));
        self.ensure_uninterrupted().map(|()| result)
    }
}

impl Shell for Supervised<'_> {
    fn ensure_uninterrupted(&self) -> Result<(), DriverError> {
        let Supervisor { interrupts, lost, .. } = self.supervisor;
        let is_over = interrupts.first().is_some() || lost.is_cancelled();
        if is_over { Err(DriverError::Interrupted) } else { Ok(()) }
    }

    fn output(&self, command: &Command) -> Result<Output, DriverError> {
        self.wait(self.supervisor.capture(command, self.driver))?.map_err(not_started(command))
    }

    fn patch_secret(
        &self,
        secret: &ObjectRef,
        patch: &dyn Fn(&Value) -> Option<Value>,
    ) -> Result<(), DriverError> {
        let path = Resource::SECRET.within(secret.namespace.as_deref()).path_of(&secret.name);
        let failed = |error| DriverError::Unable(format!("failed to update {secret}: {error}"));
        let stored = self.wait(self.api.get(&path))?.map_err(failed)?;
        let Some(patch) = stored.as_ref().and_then(patch) else { return Ok(()) };
        self.wait(self.api.merge(&path, &patch))?.map(drop).map_err(failed)
    }
}

pub(super) fn not_started(command: &Command) -> impl FnOnce(io::Error) -> DriverError {
    let program = command.program.display().to_string();
    |source| match source.kind() {
        io::ErrorKind::Interrupted => DriverError::Interrupted,
        _ => DriverError::Start { program, source },
    }
}
