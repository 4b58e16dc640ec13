//! Records what no webhook can see: uses of the emergency switch, edits of a stack while the gate was
//! down, and how a release's deploy ended outside `driftgate run`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools as _;
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::registration::Registration;
use crate::api::{Operation, Ownership};
use crate::k8s::{Api, ApiError, Event, Resource, few_at_a_time, follow};
use crate::ledger::{LedgerError, Record, ReleaseEnd, SpecEdit};
use crate::object::{Object, Uid};
use crate::registration::{ALL_STACKS, Configuration, Phase, parse_switch};
use crate::server::stack_cache::{CachedStack, StackCache, StackUpdates};
use crate::tools::{self, release_store, release_tool};

/// The replica that saw an edit has this long to record it with its user.
const EDIT_GRACE: Duration = Duration::from_secs(12);

/// Moves each line that the switch has left into the ledgers, for ever.
pub async fn record_switches(
    api: &Api,
    stacks: &StackUpdates,
    mut registration: watch::Receiver<Registration>,
) {
    let mut recorded = HashSet::new();
    loop {
        let lines = registration.borrow_and_update().switches.clone();
        recorded.retain(|line| lines.contains(line));
        let cache = stacks.borrow().clone();
        for line in lines.iter().filter(|line| recorded.insert((*line).clone())).collect_vec() {
            let Some((name, switch)) = parse_switch(line) else { continue };
            let affected =
                cache.guarded.values().filter(|it| [&it.stack.name, ALL_STACKS].contains(&name));
            let record = || vec![Record::Switch(switch.clone())];
            few_at_a_time(affected.map(|it| it.ledger.record_audit(record()))).await;
        }
        if !lines.is_empty()
            && let Err(error) = remove_switches(api, &lines).await
        {
            debug!(%error, "failed to clear the recorded uses of the switch");
            sleep(Duration::from_millis(200)).await;
        } else if registration.changed().await.is_err() {
            return;
        }
    }
}

async fn remove_switches(api: &Api, lines: &[String]) -> Result<(), ApiError> {
    for phase in Phase::BOTH {
        let Some(mut configuration) = Configuration::read(api, phase).await? else { continue };
        let (done, left): (Vec<_>, Vec<_>) =
            configuration.switches().into_iter().partition(|it| lines.contains(it));
        if !done.is_empty() {
            configuration.set_switches(&left);
            configuration.write(api, phase).await?;
        }
    }
    Ok(())
}

/// Records each revision of a spec that no replica has, for ever.
pub async fn record_unseen_edits(stacks: &StackUpdates) {
    let mut noticed = HashMap::<(Uid, i64), Instant>::new();
    loop {
        sleep(Duration::from_secs(1)).await;
        let (cache, earlier) = (stacks.borrow().clone(), std::mem::take(&mut noticed));
        for CachedStack { stack, ledger } in cache.guarded.values() {
            let has_record =
                |(uid, revision): &(Uid, i64)| *uid == stack.uid && *revision >= stack.revision;
            if ledger.state().summary.spec.as_ref().is_some_and(has_record) {
                continue;
            }
            let key = (stack.uid.clone(), stack.revision);
            let since = earlier.get(&key).copied().unwrap_or_else(Instant::now);
            if since.elapsed() < EDIT_GRACE {
                noticed.insert(key, since);
                continue;
            }
            let edit = SpecEdit {
                time: Timestamp::now(),
                operation: if stack.revision > 1 { Operation::Update } else { Operation::Create },
                user: None,
                uid: stack.uid.clone(),
                revision: stack.revision,
                mode: stack.spec.mode,
                changes: Vec::new(),
                truncated: false,
                unconfirmed: false,
            };
            ledger.record_audit(vec![Record::Spec(edit.into())]).await;
        }
    }
}

/// Watches the labels of the releases' records, from when a stack first deploys releases.
pub async fn record_release_ends(api: &Api, mut stacks: StackUpdates) {
    let deploys_releases =
        |cache: &Arc<StackCache>| cache.stacks().any(|it| tools::of(it).state_is_releases);
    if stacks.wait_for(deploys_releases).await.is_err() {
        return;
    }
    let (events, mut inbox) = mpsc::channel(64);
    let read = async {
        while let Some(((), event)) = inbox.recv().await {
            // A record comes into this selection when its operation ends.
            let Event::Added(raw) = event else { continue };
            let value = serde_json::from_str(raw.get()).unwrap_or_default();
            let Ok(revision) = Resource::SECRET.parse(value) else { continue };
            let cache = stacks.borrow().clone();
            for guarded in
                cache.guarded.values().filter(|it| tools::of(&it.stack).state_is_releases)
            {
                if guarded.stack.covers_place(revision.id.place())
                    && let Ok(Some(end)) = release_end(guarded, &revision).await
                {
                    guarded.ledger.record_audit(vec![Record::Ended(end)]).await;
                }
            }
        }
    };
    tokio::join!(follow(api.clone(), release_store::ended_records(), (), events), read);
}

/// `None` unless the stack's open deploy has changed the release since this revision began.
async fn release_end(
    CachedStack { stack, ledger }: &CachedStack,
    revision: &Object,
) -> Result<Option<ReleaseEnd>, LedgerError> {
    let ending = release_tool::ending(revision).filter(|(release, _)| !stack.excludes(release));
    let Some((release, succeeded)) = ending else { return Ok(None) };
    ledger.sync().await?;
    let state = ledger.state();
    let summary = &state.summary;
    let is_its =
        |it: Option<&Ownership>| it.is_some_and(|it| it.release.as_ref() == Some(&release));
    let has_written =
        state.objects().any(|it| it.deploy == summary.deploy && is_its(it.record.ownership()))
            || state.pending().filter(|it| it.deploy == Some(summary.deploy)).any(|it| {
                let known = state.known(&it.write.object.uid).and_then(|it| it.record.ownership());
                is_its(it.ownership.as_ref().or(known))
            });
    let is_open = summary.run.is_none()
        && summary.deploying.is_some_and(|last| Some(last) >= revision.created);
    let (time, deploy) = (Timestamp::now(), summary.deploy);
    Ok((is_open && has_written).then_some(ReleaseEnd { time, deploy, release, succeeded }))
}
