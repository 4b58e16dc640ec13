//! Pulumi's commands, as `run` needs them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;

use itertools::Itertools as _;
use serde_json::Value;

use super::advice::is_refreshable;
use super::command::Invocation;
use super::correct::correct_forward;
use super::document::{Document, Pending};
use super::error::PulumiError;
use super::{backend, forward, locks, neighbours, preview, release, secrets, sidecars};
use crate::object::printable;
use crate::tools::driver::{
    Command, Driver, DriverError, Killed, Lock, Repair, Shell, StateExport,
};
use crate::tools::json::metadata;
use crate::tools::state::{Lag, LagKind, Role, ToolState};

/// `None` if the command's program is not Pulumi.
pub fn driver(command: &Command) -> Option<Box<dyn Driver>> {
    let driver = |cli| {
        let (last_good, claimed, has_existed, prints_the_state) = Default::default();
        Box::new(PulumiDriver { cli, last_good, claimed, has_existed, prints_the_state }) as _
    };
    Invocation::parse(command).map(driver)
}

struct PulumiDriver {
    cli: Invocation,
    /// From the backend's history, once orphans have been named after it.
    last_good: OnceCell<String>,
    claimed: RefCell<Option<Claimed>>,
    /// Whether the stack has been seen. A mistyped name must not pass for one that was removed.
    has_existed: Cell<bool>,
    /// Whether the state comes from Pulumi's export, and not from `--state-command`.
    prints_the_state: Cell<bool>,
}

/// The text of the last state to which [`Driver::claim`] added creates.
struct Claimed {
    before: String,
    after: String,
}

impl PulumiDriver {
    fn export(&self, shell: &dyn Shell) -> Result<Vec<u8>, DriverError> {
        shell.read(&self.cli.on_stack(&["stack", "export", "--show-secrets"]))
    }

    /// `None` for what failed because the command has removed the stack.
    fn unless_removed<T>(&self, result: Result<T, DriverError>) -> Result<Option<T>, DriverError> {
        let is_missing =
            |text: &str| text.contains("no stack named") || text.contains("no stack selected");
        match result {
            Err(DriverError::Failed { stderr, .. })
                if is_missing(&stderr)
                    && self.has_existed.get()
                    && self.cli.removes_the_stack() =>
            {
                Ok(None)
            }
            result => result.inspect(|_| self.has_existed.set(true)).map(Some),
        }
    }

    /// The state's text as it was printed.
    fn as_read(&self, current: &StateExport) -> String {
        let claimed = self.claimed.borrow();
        let claimed = claimed.as_ref().filter(|own| own.after == current.text);
        claimed.map_or(&current.text, |own| &own.before).clone()
    }

    /// `--state-command` may have printed it with its secrets encrypted.
    fn has_moved(&self, shell: &dyn Shell, text: &str) -> Result<bool, DriverError> {
        let differs = |now: Vec<u8>| now.trim_ascii() != text.trim_ascii().as_bytes();
        let encrypted = self.cli.on_stack(&["stack", "export"]);
        Ok(differs(self.export(shell)?) && differs(shell.read(&encrypted)?))
    }

    /// It fails where a fixed name is taken, and has listed that step by then.
    fn preview(&self, shell: &dyn Shell) -> Result<Value, DriverError> {
        if self.cli.is_inline() {
            return Ok(Value::Null);
        }
        Ok(serde_json::from_slice(&shell.output(&self.cli.preview())?.stdout).unwrap_or_default())
    }

    /// `lags`, less the orphans that another stack holds. A pending create outlasts later runs, so
    /// its name may since have gone to a neighbour, unless Pulumi drew it at random.
    fn own_lags(&self, shell: &dyn Shell, lags: &[Lag]) -> Result<Vec<Lag>, DriverError> {
        let orphans = lags.iter().filter(|lag| lag.kind == LagKind::Orphan);
        let orphans: Vec<_> =
            orphans.flat_map(|lag| &lag.live).filter(|live| !preview::is_autonamed(live)).collect();
        let held = neighbours::held_uids(&self.cli, shell, &orphans)?;
        let is_own = |lag: &&Lag| !held.contains(lag.object.uid.as_str());
        Ok(lags.iter().filter(is_own).cloned().collect())
    }

    fn earlier<'a>(&'a self, given: Option<&'a StateExport>) -> Option<&'a str> {
        given.map(|own| &own.text).or(self.last_good.get()).map(String::as_str)
    }
}

impl Driver for PulumiDriver {
    fn state(&self, shell: &dyn Shell) -> Result<Option<Vec<u8>>, DriverError> {
        self.prints_the_state.set(true);
        let mut exported = self.export(shell);
        if exported.as_ref().is_err_and(sidecars::may_explain)
            && backend::folder(&self.cli, shell)?.is_some_and(|own| sidecars::delete_empty(&own))
        {
            exported = self.export(shell);
        }
        self.unless_removed(exported)
    }

    fn backup(&self, shell: &dyn Shell, current: &StateExport) -> Result<Vec<u8>, DriverError> {
        if self.prints_the_state.get() && !secrets::has_any(&current.text) {
            return Ok(self.as_read(current).into_bytes());
        }
        let command = self.cli.on_stack(&["stack", "export"]);
        let export = shell.read(&command)?;
        if secrets::are_shown(&String::from_utf8_lossy(&export)) {
            return Err(PulumiError::PlainSecrets { command: command.to_string() }.into());
        }
        Ok(export)
    }

    fn operation(&self, process: &Command) -> Option<String> {
        self.cli.operation(process)
    }

    fn locks(&self, shell: &dyn Shell, _: Option<&StateExport>) -> Result<Vec<Lock>, DriverError> {
        Ok(self.unless_removed(locks::list(&self.cli, shell))?.unwrap_or_default())
    }

    fn unlock(&self, shell: &dyn Shell, locks: &[Lock]) -> Result<(), DriverError> {
        locks::lift(&self.cli, shell, locks)
    }

    /// It takes all three: an `up` of this stack failed as the object was created, no other stack
    /// holds it, and the program would create it again just as it is.
    fn claim(
        &self,
        shell: &dyn Shell,
        state: &mut StateExport,
        unclaimed: &[Value],
        killed: &[Killed],
    ) -> Result<(), DriverError> {
        if state.text.is_empty() {
            return Ok(());
        }
        let mut unclaimed = neighbours::during_a_failure(&self.cli, shell, unclaimed, killed)?;
        let held = neighbours::held_uids(&self.cli, shell, &unclaimed)?;
        unclaimed.retain(|object| !held.contains(metadata(object, "uid")));
        if unclaimed.is_empty() {
            return Ok(());
        }
        let steps = self.preview(shell)?;
        unclaimed.retain(|object| preview::would_repeat(&steps, object));
        let (named, indices) = preview::name(state, &unclaimed, &steps)?;
        if indices.iter().any(Option::is_some) {
            let claimed = Claimed { before: self.as_read(state), after: named.text.clone() };
            self.claimed.replace(Some(claimed));
            *state = named;
        }
        Ok(())
    }

    fn name_orphans(
        &self,
        shell: &dyn Shell,
        state: &mut StateExport,
        earlier: Option<&StateExport>,
    ) -> Result<(), DriverError> {
        if self.earlier(earlier).is_none()
            && let Some(text) = backend::last_good_state(&self.cli, shell)?
        {
            self.last_good.get_or_init(|| text);
        }
        let earlier = self.earlier(earlier).map(Document::parse).transpose()?;
        let former = forward::earlier_objects(&Document::parse(&state.text)?, earlier.as_ref());
        state.state.add_lost(former.into_iter());
        Ok(())
    }

    /// A kill may leave only a pending operation, and a refused update only its inputs.
    fn needs_cleanup(&self, current: &StateExport, earlier: Option<&StateExport>) -> bool {
        Document::parse(&current.text).is_ok_and(|own| earlier.is_some() || !own.pending.is_empty())
    }

    fn repair(&self, shell: &dyn Shell, repair: &Repair<'_>) -> Result<Vec<String>, DriverError> {
        if repair.current.text.is_empty() {
            return Ok(Vec::new());
        }
        let lags = self.own_lags(shell, repair.lags)?;
        let is_nameless = lags.iter().any(|lag| lag.resource.is_none());
        let steps = is_nameless.then(|| self.preview(shell)).transpose()?;
        let named = steps.map(|steps| preview::name_orphans(repair.current, &lags, &steps));
        let named = named.transpose()?;
        let (current, lags) = named.as_ref().map_or((repair.current, &lags), |(a, b)| (a, b));

        let document = Document::parse(&current.text)?;
        let (result, mut lines) =
            correct_forward(&document, &current.state, lags, self.earlier(repair.earlier))?;
        let left = lags.iter().zip(&result.corrected).filter(|(_, is_corrected)| !**is_corrected);
        let mut targets: BTreeSet<_> =
            left.map(|(lag, _)| refreshable(current, lag)).try_collect()?;

        let unsettled = unsettled(&document, &current.state);
        let is_needed = !lines.is_empty() || !targets.is_empty();
        if is_needed && !unsettled.is_empty() {
            let operations = unsettled.into_iter().map(Pending::to_string).collect();
            return Err(PulumiError::WouldForget { operations }.into());
        }
        // What a kill left with no lag beside it is dropped only where that costs nothing.
        if !is_needed && (document.pending.is_empty() || !unsettled.is_empty()) {
            return Ok(lines);
        }
        // Neither an import nor a refresh asks what the stack was when it was read.
        let as_read = self.as_read(repair.current);
        if self.has_moved(shell, &as_read)? {
            return Err(PulumiError::StateMoved.into());
        }

        // Only Helm can say whether an uninstall reached its end, wherever it keeps its records.
        let remaining = Document::parse(&result.text)?;
        let uninstalls = remaining.pending.iter().filter(|own| own.action == "deleting");
        let uninstalls = uninstalls.map(|own| &own.resource.head);
        targets
            .extend(uninstalls.filter(|head| head.token == release::TOKEN).map(|head| &*head.urn));

        let stored = Document::parse(&as_read)?.pending;
        lines.extend(stored.iter().map(|own| format!("dropped the pending operation: {own}")));
        if !lines.is_empty() {
            let import = self.cli.on_stack(&["stack", "import"]);
            shell.read(&Command { input: result.text.clone().into_bytes(), ..import })?;
        }
        if !targets.is_empty() {
            shell.read(&self.cli.refresh(targets.iter().copied()))?;
            lines.extend(targets.iter().map(|urn| format!("refreshed {}", printable(urn))));
        }
        Ok(lines)
    }
}

/// The URN to refresh, for a lag that a corrected export cannot put right.
fn refreshable<'a>(current: &'a StateExport, lag: &Lag) -> Result<&'a str, DriverError> {
    let resource = current.state.resource_of(lag);
    let object = lag.object.clone();
    let why = match resource {
        Some(own) if is_refreshable(own) => return Ok(&own.address),
        Some(own) if own.is_release() && release::is_stuck(lag) => {
            PulumiError::StuckRelease(object)
        }
        Some(_) => PulumiError::EncryptedInputs(object),
        None => PulumiError::Unnamed(object),
    };
    Err(why.into())
}

/// The pending operations of which the cluster does not show the outcome, so that an import must
/// not erase them.
fn unsettled<'a>(document: &'a Document<'a>, state: &ToolState) -> Vec<&'a Pending<'a>> {
    let checked = state.resources.iter().filter(|own| own.is_checked);
    let shown: BTreeSet<_> =
        checked.map(|own| (&own.address, own.role == Role::Creating)).collect();
    let is_shown =
        |own: &Pending<'_>| shown.contains(&(&own.resource.head.urn, own.action == "creating"));
    document.pending.iter().filter(|own| !is_shown(own) && !own.is_repeatable()).collect()
}
