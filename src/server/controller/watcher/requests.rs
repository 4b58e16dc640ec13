//! Carries out requests, between two batches of watch events.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::timeout;

use super::decision::access::{self, Caller};
use super::decision::requests::{self, Decision};
use super::observer::Observer;
use super::run_monitor::RunMonitor;
use super::watches::Watches;
use crate::api::{Action, Answer, Extent};
use crate::k8s::{Api, ApiError, Resource, few_at_a_time};
use crate::ledger::{Acknowledgement, Grant, LedgerError, ObjectRecord};
use crate::object::{Object, ObjectError, ObjectRef};
use crate::policy::ownership::Candidate;
use crate::server::controller::requests::{QueuedRequest, RequestBody, Task};

/// How often an object is read again while its watch has yet to deliver the version that was read.
const MAX_ROUNDS: usize = 10;
const ROUND: Duration = Duration::from_millis(100);

/// Why an object that is to be adopted could not be read.
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("it is outside the stack's namespaces, kinds or clusterScoped")]
    OutOfScope,
    #[error("the cluster does not serve its kind")]
    KindNotServed,
    #[error("its kind needs a namespace")]
    NamespaceMissing,
    #[error("its kind takes no namespace")]
    NamespaceUnexpected,
    #[error("it does not exist")]
    NotFound,
    #[error("another object has taken its name: the uids differ")]
    Replaced,
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Malformed(#[from] ObjectError),
}

pub async fn carry_out(
    QueuedRequest { task, reply }: QueuedRequest,
    observer: &mut Observer,
    watches: &mut Watches,
    runs: &mut RunMonitor,
) -> Result<(), LedgerError> {
    if reply.is_closed() {
        return Ok(());
    }
    // A run trusts the ledger to hold every change that came before it.
    if matches!(*task, Task::Request { body: RequestBody::Run(..), .. })
        && watches.has_queued_events()
    {
        let mut events = Vec::new();
        watches.receive(&mut events).await;
        observer.process(watches, &mut events).await?;
    }
    let (stack, ledger) = (observer.stack.clone(), observer.ledger.clone());
    ledger.sync().await?;
    let now = Timestamp::now();
    let (answer, records) = match *task {
        Task::YieldToRivals => yield_to_rivals(observer),
        Task::HandOver { to, objects } => hand_over(observer, &to, &objects),
        Task::FinishRollback { succeeded } => {
            let state = ledger.state();
            let run = state.summary.run.as_ref().filter(|run| run.is_server_rollback());
            access::close(run, succeeded, now)
        }
        Task::Request { user, body: RequestBody::Record(action) } => match action {
            Action::Acknowledge { through, proof } => requests::acknowledge(
                &ledger.state(),
                Acknowledgement { through, time: now, user, proof },
            ),
            Action::Adopt { objects, from } => {
                (adopt(observer, watches, objects, from.as_deref()).await?, Vec::new())
            }
            Action::Release { objects } => requests::release(&ledger.state(), &objects),
            Action::ReleaseAll => requests::release_all(&ledger.state()),
        },
        Task::Request { user, body: RequestBody::Run(runner, step) } => {
            let state = ledger.state();
            Caller { stack: &stack, summary: &state.summary, user, runner, now }.decide(step)
        }
        Task::Request { body: RequestBody::Declare(_), .. } => {
            (Answer::done(format!("Stack {} is declared.", stack.name)), Vec::new())
        }
        // The request controller answers these by itself.
        Task::Request { body: RequestBody::Snapshots(_), .. } => return Ok(()),
        Task::Request { user, body: RequestBody::Grant { from, lasting, reason } } => {
            // The API server's clock may be ahead, and an end must never come later for that.
            let until = from.min(now).checked_add(lasting).unwrap_or(now);
            let grant = Grant { user, time: now, until, reason, stack: Some(stack.uid.clone()) };
            access::grant(&stack.name, &ledger.state().summary, grant)
        }
    };
    runs.append(&stack, &ledger, records).await?;
    drop(reply.send(answer));
    Ok(())
}

fn yield_to_rivals(Observer { context, stack, ledger, .. }: &Observer) -> Decision {
    let (stack_cache, state) = (context.stack_cache.borrow().clone(), ledger.state());
    let record = |record: &ObjectRecord| {
        stack_cache
            .with_rivals(stack, &record.object, |it| requests::yield_to_rivals(stack, record, it))
    };
    (Answer::default(), state.objects().filter_map(|known| record(&known.record)).collect())
}

fn hand_over(
    Observer { context, stack, ledger, .. }: &Observer,
    to: &str,
    objects: &[ObjectRef],
) -> Decision {
    let taker = context.stack_cache.borrow().guarded.get(to).cloned();
    let records = taker.map(|taker| {
        let (own, other) = (ledger.state(), taker.ledger.state());
        requests::hand_over(
            Candidate::new(stack, &own),
            Candidate::new(&taker.stack, &other),
            objects,
        )
    });
    (Answer::default(), records.unwrap_or_default())
}

/// Reading an object is an observation out of turn. Where the watch is behind, it is given time to
/// catch up, since the versions in between would settle intents more surely.
async fn adopt(
    observer: &mut Observer,
    watches: &mut Watches,
    mut wanted: Vec<(ObjectRef, Extent)>,
    from: Option<&str>,
) -> Result<Answer, LedgerError> {
    let mut answer = Answer::default();
    for round in 1..=MAX_ROUNDS {
        let objects = read_all(observer, watches, &wanted).await?;
        let mut batch = observer.batch();
        observer.sync(&mut batch).await?;
        for ((id, extent), object) in std::mem::take(&mut wanted).into_iter().zip(objects) {
            let object = match object {
                Ok(object) => object,
                Err(cause) => {
                    answer.skipped.push(format!("{id}: {cause}"));
                    continue;
                }
            };
            if round < MAX_ROUNDS && observer.tracker.is_behind(&observer.ledger.state(), &object) {
                wanted.push((id, extent));
                continue;
            }
            observer.sync_rivals(&mut batch, &object).await;
            let adopted =
                observer.decide(&mut batch, Some(&object.id), |tracker, inputs, staged| {
                    tracker.adopt(inputs, staged, &object, extent, from)
                });
            match adopted {
                Ok(true) => answer.changed += 1,
                Ok(false) => answer.unchanged += 1,
                Err(cause) => answer.skipped.push(format!("{id}: {cause}")),
            }
        }
        observer.ledger.append(&batch.staged.groups).await?;
        if wanted.is_empty() {
            break;
        }
        let mut events = Vec::new();
        if timeout(ROUND, watches.receive(&mut events)).await.is_ok() {
            observer.process(watches, &mut events).await?;
        }
    }
    Ok(answer)
}

async fn read_all(
    Observer { context, stack, .. }: &Observer,
    watches: &Watches,
    wanted: &[(ObjectRef, Extent)],
) -> Result<Vec<Result<Object, ReadError>>, LedgerError> {
    let mut catalog = context.discovery.catalog(Duration::from_mins(5)).await?;
    if wanted.iter().any(|(id, _)| !catalog.resources.contains_key(&id.group_kind())) {
        catalog = context.discovery.catalog(Duration::ZERO).await?;
    }
    let reads = wanted.iter().map(|(id, _)| {
        // Digests compare only within one API version, so it is read as it is watched.
        let watch = watches.iter().find(|watch| watch.covers(id));
        let resource = watch.map(|watch| &watch.collection.resource);
        let resource = resource.or_else(|| catalog.resources.get(&id.group_kind()));
        read(context.api.clone(), resource.cloned(), id.clone(), stack.covers(id))
    });
    Ok(few_at_a_time(reads).await)
}

async fn read(
    api: Api,
    resource: Option<Resource>,
    id: ObjectRef,
    is_in_scope: bool,
) -> Result<Object, ReadError> {
    // The server can read everything, and must not tell a deployer what exists elsewhere.
    if !is_in_scope {
        return Err(ReadError::OutOfScope);
    }
    let resource = resource.ok_or(ReadError::KindNotServed)?;
    match (resource.namespaced, &id.namespace) {
        (true, None) => return Err(ReadError::NamespaceMissing),
        (false, Some(_)) => return Err(ReadError::NamespaceUnexpected),
        _ => {}
    }
    let value = api.find::<Value>(resource.within(id.namespace.as_deref()), &id.name).await?;
    let value = value.ok_or(ReadError::NotFound)?;
    let object = resource.parse(value)?;
    if !id.uid.as_str().is_empty() && id.uid != object.id.uid {
        return Err(ReadError::Replaced);
    }
    Ok(object)
}
