//! Whether a stack is enforced, watched, recorded and acknowledged, and if not, why.

use crate::ledger::{LedgerError, Room};
use crate::object::first_few;
use crate::registration::MatchScope;
use crate::server::controller::registration::{Enforcement, Registration};
use crate::server::controller::watcher::Report;
use crate::server::stack_cache::CachedStack;

pub const STATE_CURRENT: &str = "StateCurrent";
const MAX_NAMED: usize = 10;

/// One condition, as it stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Good(&'static str, String),
    Bad(&'static str, String),
    /// Not known yet. What an earlier leader found for the same spec still stands.
    Open,
}

/// Each of a stack's conditions, by name.
pub fn of(
    guarded: &CachedStack,
    report: &Report,
    registration: &Registration,
    enforcement: &Enforcement,
) -> Vec<(&'static str, Finding)> {
    vec![
        ("Ready", ready(guarded, report, registration, enforcement)),
        ("Watching", watching(report)),
        ("LedgerIntact", intact(guarded)),
        (STATE_CURRENT, current(guarded)),
    ]
}

fn ready(
    CachedStack { stack, ledger }: &CachedStack,
    report: &Report,
    registration: &Registration,
    enforcement: &Enforcement,
) -> Finding {
    if registration.is_disabled(&stack.name) {
        return Finding::Bad(
            "Disabled",
            "The gate is off for this stack. Run `driftgate enable`.".to_owned(),
        );
    }
    if let Some(cause) = &stack.invalid {
        let message =
            format!("The last valid spec stays in force, since this one is invalid: {cause}");
        return Finding::Bad("InvalidSpec", message);
    }
    if let Some(error) = &registration.error {
        return Finding::Bad("NotRegistered", error.clone());
    }
    if let Some(error) = &enforcement.error {
        return Finding::Bad(
            "CanaryFailed",
            format!("The API server is not enforcing this stack: {error}"),
        );
    }
    if let Some(error @ LedgerError::Damaged(_)) = &ledger.health().borrow().error {
        return Finding::Bad("LedgerUnavailable", format!("Changes cannot be recorded: {error}"));
    }
    let room = ledger.health().borrow().room;
    if room == Room::None {
        let message = format!("Changes cannot be recorded: {}.", LedgerError::Full);
        return Finding::Bad("LedgerFull", message);
    }

    let met = enforcement.met.stacks.get(&stack.name);
    let Some((_, _, reach)) =
        met.filter(|(uid, revision, _)| *uid == stack.uid && *revision == stack.revision)
    else {
        return Finding::Open;
    };
    let state = ledger.state();
    if report.compared != Some(stack.scope_id()) || !reach.takes_in(&MatchScope::of(&state, 0)) {
        return Finding::Open;
    }

    let message = "The API server sends this stack's writes to the gate.";
    let shortfall = reach.shortfall(&state).map(|text| format!(" {text}")).unwrap_or_default();
    let warning = match room {
        Room::InTheHead => format!(" Only a few more can be recorded: {}.", LedgerError::Full),
        Room::Enough | Room::None => String::new(),
    };
    Finding::Good("Enforced", format!("{message}{warning}{shortfall}"))
}

fn watching(report: &Report) -> Finding {
    if let Some(error) = &report.error {
        return Finding::Bad("Stopped", format!("The watcher is starting afresh: {error}"));
    }
    if !report.unreadable.is_empty() {
        let kinds = first_few(
            report.unreadable.iter().map(|(kind, cause)| format!("{kind}: {cause}")),
            MAX_NAMED,
            "; ",
        );
        return Finding::Bad(
            "KindsUnreadable",
            format!("Changes that bypass the gate go unseen for {kinds}"),
        );
    }
    report.compared.as_ref().map_or(Finding::Open, |_| {
        Finding::Good("AllKinds", "Every kind that holds owned objects is watched.".to_owned())
    })
}

fn intact(CachedStack { stack, ledger }: &CachedStack) -> Finding {
    let health = ledger.health().borrow().clone();
    let mut damage = health.damage;
    if let Some(LedgerError::Damaged(head)) = health.error {
        damage.push(head);
    }
    if !damage.is_empty() {
        let parts = first_few(damage, MAX_NAMED, "; ");
        return Finding::Bad(
            "Damaged",
            format!("{parts}. Run `driftgate verify --stack {}`.", stack.name),
        );
    }
    health.header.map_or(Finding::Open, |_| {
        Finding::Good("Read", "Every part that the server read is whole.".to_owned())
    })
}

/// The messages hold no count, which would have the status written on every change.
fn current(CachedStack { stack, ledger }: &CachedStack) -> Finding {
    if ledger.health().borrow().header.is_none() {
        return Finding::Open;
    }
    let state = ledger.state();
    let (reason, problem) =
        if state.lagging_count() > 0 || state.pending().any(|intent| !intent.write.exempt) {
            ("Unacknowledged", "The tool's state may have missed changes")
        } else if state.is_in_doubt() {
            ("InDoubt", "The ledger cannot account for all that happened")
        } else {
            return Finding::Good("Acknowledged", "No change awaits acknowledgement.".to_owned());
        };
    let (since, name) = (state.summary.acknowledged, &stack.name);
    let advice = format!("Run `driftgate status --stack {name}`.");
    Finding::Bad(reason, format!("{problem} after seq {since}. {advice}"))
}
