//! Runs a repair's commands and requests under the same supervision as the tool.

use std::cell::{Cell, OnceCell};
use std::io;

use futures::future::LocalBoxFuture;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use super::process::{self, Supervisor};
use super::state_options::StateOptions;
use crate::api::{Action, Stack};
use crate::client::requests;
use crate::drift::check::StateChecker;
use crate::drift::repair::{Host, Reporter, StateRepairer, SubmitError};
use crate::k8s::{Api, ApiError, Resource};
use crate::ledger::SegmentCache;
use crate::object::ObjectRef;
use crate::tools::ToolCommand;
use crate::tools::driver::{Command, DriverError, Output, Shell};

#[derive(Debug, thiserror::Error)]
#[error("failed to update {secret}: {source}")]
struct PatchError {
    secret: ObjectRef,
    source: ApiError,
}

pub struct RunHost<'a> {
    pub api: &'a Api,
    pub stack: &'a Stack,
    pub tool: &'a ToolCommand,
    pub supervisor: Supervisor,
    pub cache: SegmentCache,
}

impl RunHost<'_> {
    pub fn repairer<'a>(
        &'a self,
        options: &'a StateOptions,
        reporter: &'a dyn Reporter,
    ) -> StateRepairer<'a> {
        StateRepairer {
            checker: StateChecker {
                cache: Some(&self.cache),
                ..StateChecker::new(self.api, self.stack)
            },
            tool: self.tool,
            providers: &options.provider,
            backups: options.backups(self.stack),
            host: self,
            reporter,
            has_unlocked: Cell::default(),
            failed_run: OnceCell::new(),
        }
    }

    /// Drivers are synchronous, so this blocks. Other threads go on renewing the Lease.
    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, DriverError> {
        self.ensure_uninterrupted()?;
        let result = block_in_place(|| Handle::current().block_on(work));
        self.ensure_uninterrupted().map(|()| result)
    }
}

impl Host for RunHost<'_> {
    fn process_doing(&self, operation: &str) -> Option<i32> {
        Some(process::doing(self.tool.driver.as_deref()?, operation)?.as_raw())
    }

    fn submit(&self, action: Action) -> LocalBoxFuture<'_, Result<(), SubmitError>> {
        Box::pin(async { Ok(requests::submit(self.api, self.stack, action).await?) })
    }
}

impl Shell for RunHost<'_> {
    fn ensure_uninterrupted(&self) -> Result<(), DriverError> {
        if self.supervisor.must_stop() { Err(DriverError::Interrupted) } else { Ok(()) }
    }

    fn output(&self, command: &Command) -> Result<Output, DriverError> {
        self.wait(self.supervisor.capture(command, self.tool.driver.as_deref()))?
            .map_err(not_started(command))
    }

    fn patch_secret(
        &self,
        secret: &ObjectRef,
        patch: &dyn Fn(&Value) -> Option<Value>,
    ) -> Result<(), DriverError> {
        let path = Resource::SECRET.within(secret.namespace.as_deref()).path_of(&secret.name);
        let failed =
            |source| DriverError::Blocked(PatchError { secret: secret.clone(), source }.into());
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
