//! Answers one review. An ordinary write costs one batched ledger write and no other API call.
//! With `rollback`, a deploy's first change to an object also stores its snapshot, and a GitOps
//! controller's change also reads its source.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::{info, warn};

use super::decisions::DecisionCounts;
use super::evaluation::{Evaluation, live_grant};
use super::matching::{self, Matching};
use super::review::{Answer, Review};
use super::snapshot::{self, Source};
use super::{hold, releases, scale, sources};
use crate::api::{Identity, Mode, Operation, Stack};
use crate::k8s::{Api, Discovery, Named, Resource};
use crate::ledger::{Grant, Intent, LedgerError, RefusedWrite, WriteBudget};
use crate::object::{Key, ObjectRef, Redactor, Uid, printable};
use crate::policy::ownership::needs_pin;
use crate::policy::{Attempt, Route, Verdict, Violation, as_warning, gitops};
use crate::registration::{Phase, ServerInfo};
use crate::server::certificate::Credentials;
use crate::server::grants::end_lapsed_grant;
use crate::server::provisioner::Provisioner;
use crate::server::refusals::{Refused, Tally};
use crate::server::registered::Registered;
use crate::server::stack_cache::{CachedStack, StackCache, StackUpdates};
use crate::tools;

/// The API server waits ten seconds. An answer that says what is wrong beats its own timeout.
const DEADLINE: Duration = Duration::from_secs(8);
/// In `warn` and `audit` mode a write goes on without the ledger, so it should not wait long.
const LENIENT_DEADLINE: Duration = Duration::from_secs(3);
/// The most bytes of a user's name, and of what they did, in the record of a refusal.
const MAX_REFUSAL_TEXT: usize = 400;

pub struct Gate {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub stack_cache: StackUpdates,
    pub provisioner: Arc<Provisioner>,
    pub key: watch::Receiver<Arc<Key>>,
    pub credentials: watch::Receiver<Arc<Credentials>>,
    pub registered: Registered,
    /// A deployer's change after this long with none starts a new deploy.
    pub quiet_spell: Duration,
    pub budget: Arc<WriteBudget>,
    pub decisions: DecisionCounts,
    /// A refusal that finds it full is only logged.
    pub refusals: mpsc::Sender<Refused>,
    pub tally: Arc<Mutex<Tally>>,
}

impl Gate {
    pub fn server_info(&self) -> ServerInfo {
        let (written, budget) = self.budget.spending(std::time::Instant::now());
        let (version, certificate_expires) =
            (env!("CARGO_PKG_VERSION").to_owned(), self.credentials.borrow().expires);
        ServerInfo { version, certificate_expires, written, budget }
    }

    /// `revision` is that of the stack's spec which the API server's rules were made from.
    pub(super) async fn answer(
        &self,
        phase: Phase,
        stack: &str,
        revision: i64,
        review: Review,
        body: Bytes,
    ) -> Answer {
        let object = review.attempt.stored.id.clone();
        let stack_cache = timeout(DEADLINE / 4, self.stack_cache_with(stack, revision)).await;
        let Ok(Ok(stack_cache)) = stack_cache else {
            let reason = format!("this replica has not read stack {stack} yet. Try again.");
            warn!(stack, %object, "failed to judge a write: {reason}");
            let is_enforced = self.registered.fails_closed(stack, revision);
            return if is_enforced { Answer::Unavailable(reason) } else { Answer::Abstain(reason) };
        };
        let Some(guarded) = stack_cache.guarded.get(stack) else { return Answer::PASS };

        let enforces = guarded.stack.spec.mode == Mode::Enforce;
        let deadline = if enforces { DEADLINE } else { LENIENT_DEADLINE };
        let judge = async {
            let mut review = review;
            loop {
                match self.judge(phase, &stack_cache, guarded, review, body.clone()).await {
                    // A run has begun or ended that this replica had not heard of. Now it has.
                    Err(LedgerError::Fenced) => {
                        review = Review::parse(&body).or(Err(LedgerError::Busy))?;
                    }
                    answer => return answer,
                }
            }
        };
        let answer = timeout(deadline, Box::pin(judge)).await;
        answer
            .unwrap_or(Err(LedgerError::Busy))
            .unwrap_or_else(|error| unrecorded(guarded, &object, &error))
    }

    /// The answer to a write whose objects cannot be read. A failure would let it pass under
    /// `failurePolicy: Ignore`, which would be a way round the gate.
    pub(super) fn answer_too_deep(&self, phase: Phase, stack: &str, writer: &Identity) -> Answer {
        let reason = format!(
            "stack {stack} cannot judge or record an object that is nested more than 128 levels deep"
        );
        warn!(user = writer.username, "{reason}");
        let stack_cache = self.stack_cache.borrow();
        let Some(CachedStack { stack, .. }) = stack_cache.guarded.get(stack) else {
            return Answer::Abstain(reason);
        };
        match stack.spec.mode {
            Mode::Enforce if stack.fails_closed() || !writer.is_among(&stack.deployers) => {
                Answer::Refuse(format!(
                    "{reason}. Flatten the object, or list only other kinds in spec.kinds of the stack."
                ))
            }
            Mode::Enforce | Mode::Warn if phase == Phase::Validate => {
                Answer::warn(as_warning(&reason))
            }
            _ => Answer::PASS,
        }
    }

    /// A stack cache that is no older than the API server's rules.
    async fn stack_cache_with(
        &self,
        stack: &str,
        revision: i64,
    ) -> Result<Arc<StackCache>, LedgerError> {
        let stack_cache = self.stack_cache.borrow().clone();
        if stack_cache.guarded.get(stack).is_some_and(|guarded| guarded.stack.revision >= revision)
        {
            return Ok(stack_cache);
        }
        let Some(Named { metadata }) =
            self.api.get(&Resource::STACK.within(None).path_of(stack)).await?
        else {
            return Ok(Arc::default());
        };
        let mut updates = self.stack_cache.clone();
        let current = updates.wait_for(|cache| cache.is_current(&metadata)).await;
        Ok(current.map_err(|_| LedgerError::Busy)?.clone())
    }

    async fn judge(
        &self,
        phase: Phase,
        stack_cache: &StackCache,
        guarded: &CachedStack,
        review: Review,
        body: Bytes,
    ) -> Result<Answer, LedgerError> {
        let CachedStack { stack, ledger } = guarded;
        let Review { mut attempt, resource, .. } = review;
        let is_dry_run = attempt.is_dry_run;
        if attempt.route == Route::Scale {
            match scale::on_parent(&self.api, &self.discovery, &resource, attempt).await? {
                Some(on_parent) => attempt = on_parent,
                None => return Ok(Answer::PASS),
            }
        }

        ledger.opened().await;
        attempt.source = sources::of(&self.api, stack, &attempt).await;
        self.add_context(guarded, &mut attempt).await?;
        let mut evaluation = self.evaluate(stack_cache, guarded, &attempt);
        // What another replica recorded a moment ago may not have reached this one.
        if attempt.takes_contents()
            || evaluation.depends_on_latest_records()
            || (!evaluation.is_owned() && looks_owned(stack, &attempt))
        {
            ledger.sync().await?;
            self.add_context(guarded, &mut attempt).await?;
            evaluation = self.evaluate(stack_cache, guarded, &attempt);
        }
        while let Some(grant) = evaluation.hold() {
            if !end_lapsed_grant(&self.api, guarded, &grant.user).await? {
                return Ok(self.hold(phase, stack, &attempt, grant, &body));
            }
            evaluation = self.evaluate(stack_cache, guarded, &attempt);
        }

        let key = self.key.borrow().clone();
        let redactor = Redactor { key: &key, paths: &stack.redact };
        let only_warns = gitops::only_warns(stack, &attempt);
        let mut warning = match &evaluation.verdict {
            Verdict::Tolerate(violation) if stack.spec.mode == Mode::Warn => {
                Some(evaluation.refusal(violation, &redactor).warning())
            }
            Verdict::Refuse(violation) if only_warns => {
                Some(evaluation.refusal(violation, &redactor).dry_run_warning())
            }
            _ => None,
        };
        if phase == Phase::Mutate && (only_warns || !evaluation.is_refused_for_good()) {
            // The next phase cannot warn of a stamp that has been put right.
            let patch = evaluation.patch();
            let warning = warning.filter(|_| !attempt.is_change() && !patch.is_empty());
            return Ok(Answer::Allow { patch, warning });
        }

        if let Verdict::Refuse(violation) = &evaluation.verdict
            && !only_warns
        {
            let refusal = evaluation.refusal(violation, &redactor);
            let (object, user) = (&attempt.stored.id, &attempt.identity.username);
            let action = refusal.action();
            info!(stack = stack.name, %object, user, action, is_dry_run, "refused a write");
            if !is_dry_run {
                let message = format!("{object}: refused {}, who was {action}.", printable(user));
                self.report(stack, None, message);
                self.count_refusal(stack, &attempt, &action);
            }
            // `helm uninstall` shows no error of the API server's, but does show its warnings.
            let is_hidden = matches!(violation, Violation::Release { .. })
                && attempt.operation == Operation::Update;
            let answer = if is_hidden { Answer::RefuseAloud } else { Answer::Refuse };
            return Ok(answer(refusal.message()));
        }
        if !is_dry_run && let Some(intent) = evaluation.intent(&key) {
            let is_scale = attempt.route == Route::Scale;
            let source = if is_scale { Source::Parent(resource) } else { Source::Review(body) };
            self.store_snapshot(guarded, &intent, source).await?;
            let needs = matching::Needs::of(&intent);
            ledger.record_intent(intent, evaluation.run).await?;
            match needs.until_met(&self.registered, stack_cache, guarded).await {
                Matching::Complete => {}
                Matching::Overdue(reason) => return Ok(Answer::Unavailable(reason)),
                Matching::Partial(_) if stack.spec.mode == Mode::Audit => {}
                Matching::Partial(reason) => warning = warning.or(Some(as_warning(&reason))),
            }
        }
        Ok(Answer::Allow { patch: Vec::new(), warning })
    }

    /// The answer to the tool's write to an object that `grant` holds. A tool that keeps a state must
    /// not be led to believe that it has written.
    fn hold(
        &self,
        phase: Phase,
        stack: &Stack,
        attempt: &Attempt,
        grant: &Grant,
        body: &[u8],
    ) -> Answer {
        let (object, message) =
            (&attempt.stored.id, gitops::explain_hold(stack, &attempt.stored.id, grant));
        info!(stack = stack.name, %object, holder = grant.user, "held a write");
        self.report(stack, attempt.source.as_ref().map(|it| it.id.clone()), message.clone());
        let can_undo = phase == Phase::Mutate && tools::of(stack).reconciles();
        match can_undo.then(|| hold::patch(body)).flatten() {
            Some(patch) => Answer::Allow { patch, warning: Some(as_warning(&message)) },
            None => Answer::Refuse(message),
        }
    }

    fn count_refusal(&self, stack: &Stack, attempt: &Attempt, action: &str) {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_REFUSAL_TEXT)].to_owned();
        let (user, action) = (cut(&attempt.identity.username), cut(action));
        let mut object = attempt.stored.id.clone();
        if attempt.operation == Operation::Create {
            // Each try has a uid of its own, and is a repeat all the same.
            object.uid = Uid::default();
        }
        let write = RefusedWrite { user, object, operation: attempt.operation, action };
        self.tally.lock().count(&stack.name, write, Timestamp::now(), std::time::Instant::now());
    }

    fn report(&self, stack: &Stack, held_for: Option<ObjectRef>, message: String) {
        let (stack, uid) = (stack.name.clone(), stack.uid.clone());
        drop(self.refusals.try_send(Refused { stack, uid, held_for, message }));
    }

    /// Adds to a write what its request does not show.
    async fn add_context(
        &self,
        guarded: &CachedStack,
        attempt: &mut Attempt,
    ) -> Result<(), LedgerError> {
        let (stack, identity) = (&guarded.stack, &attempt.identity);
        end_lapsed_grant(&self.api, guarded, &identity.username).await?;
        let (has_grant, rolls_back) = {
            let state = guarded.ledger.state();
            let run = state.summary.run.as_ref();
            (
                live_grant(stack, &state, identity, Timestamp::now()).is_some(),
                run.is_some_and(|run| run.rolling_back && run.user == identity.username),
            )
        };
        attempt.rolls_back = (has_grant && rolls_back).then(|| stack.name.clone());
        attempt.release_step = releases::step(&self.api, guarded, attempt, has_grant).await?;
        Ok(())
    }

    fn evaluate<'a>(
        &self,
        stack_cache: &StackCache,
        guarded: &'a CachedStack,
        attempt: &'a Attempt,
    ) -> Evaluation<'a> {
        stack_cache.with_rivals(&guarded.stack, &attempt.stored.id, |rivals| {
            let (state, now) = (guarded.ledger.state(), Timestamp::now());
            Evaluation::new(&guarded.stack, &state, rivals, attempt, now, self.quiet_spell)
        })
    }

    /// A write that is let through whatever happens is still to be recorded, snapshot or no snapshot.
    async fn store_snapshot(
        &self,
        guarded: &CachedStack,
        intent: &Intent,
        source: Source,
    ) -> Result<(), LedgerError> {
        let Some(deploy) = snapshot::due(guarded, intent) else { return Ok(()) };
        let storing = snapshot::keep(&self.api, guarded, intent, deploy, source);
        if guarded.stack.spec.mode == Mode::Enforce {
            return storing.await;
        }
        if let Err(error) =
            timeout(LENIENT_DEADLINE / 2, storing).await.unwrap_or(Err(LedgerError::Busy))
        {
            let (stack, object) = (&guarded.stack.name, &intent.write.object);
            warn!(stack, %object, %error, "failed to store a before-image");
        }
        Ok(())
    }
}

/// Whether the object has the stack's stamp, or can only have been sent for its pinned uid or its
/// release.
fn looks_owned(stack: &Stack, attempt: &Attempt) -> bool {
    let is_pinned = || {
        attempt.route != Route::Scale
            && !attempt.is_by_deployer(stack)
            && needs_pin(stack, &attempt.stored)
    };
    attempt.release_step.is_some()
        || (attempt.operation != Operation::Create
            && (attempt.stored.stamp.names(&stack.name) || is_pinned()))
}

/// The answer to a write that could not be recorded, or not even judged.
fn unrecorded(
    CachedStack { stack, .. }: &CachedStack,
    object: &ObjectRef,
    error: &LedgerError,
) -> Answer {
    warn!(stack = stack.name, %object, %error, "failed to record a write");
    let cause = format!(
        "failed to record the write to {object} in the ledger of stack {}: {error}",
        stack.name
    );
    let message = format!(
        "{cause}. Nothing was changed; try again. In an emergency: driftgate disable --stack {}",
        stack.name
    );
    match stack.spec.mode {
        Mode::Enforce if matches!(error, LedgerError::OverBudget) => Answer::OverBudget(message),
        Mode::Enforce => Answer::Unavailable(message),
        Mode::Warn => Answer::warn(format!("driftgate: {cause}")),
        Mode::Audit => Answer::PASS,
    }
}
