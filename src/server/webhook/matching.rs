//! A write may leave an object that the API server's rules do not match yet. It waits until they do,
//! so that the very next write cannot slip past the gate.

use std::time::Duration;

use tracing::warn;

use crate::api::Operation;
use crate::ledger::Intent;
use crate::object::ObjectRef;
use crate::registration::MatchScope;
use crate::server::registered::Registered;
use crate::server::stack_cache::{CachedStack, StackCache, match_scope_of};
use crate::tools;

/// For a write that goes on whatever comes of the wait.
const SHORT_WAIT: Duration = Duration::from_secs(2);
/// For one that would have to be sent again. It leaves time to answer within the gate's deadline.
const LONG_WAIT: Duration = Duration::from_secs(6);

pub enum Matching {
    Complete,
    /// The write may go on, but for this reason a later one may pass unjudged.
    Partial(String),
    /// The write must be sent again, for this reason.
    Overdue(String),
}

/// What the stack's conditions must name once an intent has landed.
pub struct Needs {
    object: ObjectRef,
    pin: bool,
    kind: Option<String>,
    release: Option<String>,
}

impl Needs {
    pub fn of(intent: &Intent) -> Self {
        let object = intent.write.object.clone();
        let stays = intent.write.operation != Operation::Delete;
        let news = intent.ownership.as_ref().filter(|_| stays);
        Self {
            pin: stays && intent.pinned,
            kind: news.filter(|_| object.may_be_custom()).map(|_| object.group_kind().to_string()),
            release: news.and_then(|ownership| ownership.release.clone()),
            object,
        }
    }

    /// The intent must be in the ledger, which is where the leader learns of these from.
    pub async fn until_met(
        self,
        registered: &Registered,
        stack_cache: &StackCache,
        guarded: &CachedStack,
    ) -> Matching {
        let mut matching = self.until_pinned(registered, stack_cache, guarded).await;
        if matches!(matching, Matching::Complete) {
            matching = self.until_listed(registered, guarded).await;
        }
        if let Matching::Partial(reason) | Matching::Overdue(reason) = &matching {
            let (stack, object) = (&guarded.stack.name, &self.object);
            warn!(stack, %object, reason, "the webhook's rules do not take in an owned object");
        }
        matching
    }

    async fn until_pinned(
        &self,
        registered: &Registered,
        stack_cache: &StackCache,
        CachedStack { stack, ledger }: &CachedStack,
    ) -> Matching {
        let (object, uid, name) = (&self.object, self.object.uid.as_str(), &stack.name);
        if !self.pin || registered.names(name, uid) {
            return Matching::Complete;
        }
        let scope = match_scope_of(stack_cache, name);
        let wait = if stack.fails_closed() { LONG_WAIT } else { SHORT_WAIT };
        if scope.pins.contains(uid) && !registered.until_it_names(name, uid, wait).await {
            let cause = format!("the webhook rules of stack {name} do not name {object} yet");
            return if stack.fails_closed() {
                Matching::Overdue(format!(
                    "{cause}, so it would be unguarded. Nothing was changed; try again. If it \
                     lasts, run: driftgate doctor. In an emergency: driftgate disable --stack {name}"
                ))
            } else {
                Matching::Partial(format!("{cause}, so edits of it are only observed"))
            };
        }
        let shortfall = scope.shortfall(&ledger.state());
        shortfall.map_or(Matching::Complete, |shortfall| {
            Matching::Partial(format!("stack {name} has no room to guard all it owns. {shortfall}"))
        })
    }

    /// The object itself is guarded without these, so no write is held back for them.
    async fn until_listed(&self, registered: &Registered, guarded: &CachedStack) -> Matching {
        let name = &guarded.stack.name;
        let is_awaited = |release: &&String| {
            !registered.names(name, release) && {
                let scope = MatchScope::of(&guarded.ledger.state(), 0);
                scope.lists_releases() && scope.releases.contains(*release)
            }
        };
        let operation = format!("a {} operation on it", tools::release_tool::TITLE);
        let kind = self.kind.iter().map(|kind| (kind, "deleting its CRD"));
        let release = self.release.iter().filter(is_awaited);
        let awaited: Vec<_> = kind.chain(release.map(|it| (it, operation.as_str()))).collect();
        for (text, exposed) in awaited {
            if !registered.until_it_names(name, text, SHORT_WAIT).await {
                return Matching::Partial(format!(
                    "the webhook rules of stack {name} do not name {text} yet, so {exposed} is not judged"
                ));
            }
        }
        Matching::Complete
    }
}
