//! The declared stacks, each with its open ledger, kept current from the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::api::Stack;
use crate::k8s::{Api, Metadata, Resource, Unparsed, Watch};
use crate::ledger::{Ledger, Ledgers};
use crate::object::{ObjectRef, Uid};
use crate::policy::ownership::Candidate;
use crate::registration::MatchScope;

/// All stacks' pins share one webhook configuration, which etcd limits to about 1.5 MiB.
const MAX_PINS_IN_ALL: usize = 12_000;

#[derive(Clone)]
pub struct CachedStack {
    pub stack: Arc<Stack>,
    pub ledger: Ledger,
}

/// A stack that the schema let in, and that has never had a spec that can be used.
#[derive(Clone)]
pub struct Invalid {
    pub uid: Uid,
    pub revision: i64,
    pub cause: String,
}

#[derive(Clone, Default)]
pub struct StackCache {
    /// Whether the stacks have been listed. Until then, a missing one may well exist.
    pub is_complete: bool,
    pub guarded: BTreeMap<String, CachedStack>,
    pub invalid: BTreeMap<String, Invalid>,
}

impl StackCache {
    pub fn has(&self, name: &str) -> bool {
        self.guarded.contains_key(name) || self.invalid.contains_key(name)
    }

    /// Whether it has this very version of a stack, or a later one.
    pub fn is_current(&self, Metadata { name, uid, generation, .. }: &Metadata) -> bool {
        let guarded =
            self.guarded.get(name).map(|CachedStack { stack, .. }| (&stack.uid, stack.revision));
        let known =
            guarded.or_else(|| self.invalid.get(name).map(|stack| (&stack.uid, stack.revision)));
        known.is_some_and(|(known, revision)| known == uid && revision >= *generation)
    }

    /// The other stacks of the same tool that cover `object`.
    pub fn rivals(&self, own: &Stack, object: &ObjectRef) -> impl Iterator<Item = &CachedStack> {
        self.guarded.values().filter(|CachedStack { stack, .. }| {
            stack.spec.tool == own.spec.tool && stack.name != own.name && stack.covers(object)
        })
    }

    /// Calls `decide` with the rivals' ledgers held still.
    pub fn with_rivals<T>(
        &self,
        own: &Stack,
        object: &ObjectRef,
        decide: impl FnOnce(&[Candidate<'_>]) -> T,
    ) -> T {
        let held: Vec<_> =
            self.rivals(own, object).map(|rival| (&rival.stack, rival.ledger.state())).collect();
        decide(&held.iter().map(|(stack, state)| Candidate::new(stack, state)).collect::<Vec<_>>())
    }

    /// What each stack's match conditions must name, given the room that those before it leave.
    pub fn match_scopes(&self) -> Vec<(Arc<Stack>, MatchScope)> {
        let mut room = MAX_PINS_IN_ALL;
        let scope = |guarded: &CachedStack| {
            let scope = MatchScope::of(&guarded.ledger.state(), room);
            room -= scope.pins.len();
            (guarded.stack.clone(), scope)
        };
        self.guarded.values().map(scope).collect()
    }

    /// Each stack is read on its own, so that a bad one harms no other. Returns whether it changed.
    fn declare(&mut self, resource: Unparsed, ledgers: &Ledgers, namespace: &str) -> bool {
        let metadata = resource.metadata.clone();
        if self.is_current(&metadata) {
            return false;
        }
        let Metadata { name, uid, generation: revision, .. } = metadata;
        let resource = resource.parse().map_err(|error| error.to_string());
        let mut stack = resource
            .and_then(|resource| Stack::new(resource, namespace).map_err(|e| e.to_string()));
        // What this replica enforces may be newer than the last valid spec in the status.
        let cause = stack.as_ref().map_or_else(Some, |stack| stack.invalid.as_ref());
        let earlier = self.guarded.get(&name).filter(|earlier| earlier.stack.uid == uid);
        if let Some((cause, earlier)) = cause.zip(earlier) {
            stack = Ok(Stack {
                revision,
                invalid: Some(cause.clone()),
                ..Stack::clone(&earlier.stack)
            });
        }
        match stack {
            Ok(stack) => {
                if let Some(cause) = &stack.invalid {
                    warn!(
                        stack = name,
                        cause, "the spec is invalid; the last valid one stays in force"
                    );
                } else {
                    info!(stack = name, revision, "guarding the stack");
                }
                self.invalid.remove(&name);
                self.guarded.insert(
                    name.clone(),
                    CachedStack { stack: Arc::new(stack), ledger: ledgers.open(&name) },
                );
            }
            Err(cause) => {
                warn!(stack = name, cause, "the stack is invalid, and is not guarded");
                self.forget(&name, ledgers);
                self.invalid.insert(name, Invalid { uid, revision, cause });
            }
        }
        true
    }

    fn forget(&mut self, name: &str, ledgers: &Ledgers) {
        self.guarded.remove(name);
        self.invalid.remove(name);
        ledgers.close(name);
    }
}

/// One stack's entry in [`StackCache::match_scopes`].
pub fn match_scope_of(stack_cache: &StackCache, stack: &str) -> MatchScope {
    let own = stack_cache.match_scopes().into_iter().find(|(other, _)| other.name == stack);
    own.map(|(_, scope)| scope).unwrap_or_default()
}

/// Publishes the stack cache, for ever. A reflector would not do: it keeps a stack's latest version,
/// where this keeps its latest valid one.
pub async fn watch_stacks(
    api: &Api,
    ledgers: &Ledgers,
    namespace: &str,
    published: watch::Sender<Arc<StackCache>>,
) {
    let mut events = Watch::new(api, Resource::STACK.within(None));
    let (mut stack_cache, mut listed) = (StackCache::default(), BTreeSet::new());
    loop {
        match events.next().await {
            Event::Init => {
                listed.clear();
                continue;
            }
            Event::InitApply(stack) => {
                listed.insert(stack.metadata.name.clone());
                stack_cache.declare(stack, ledgers, namespace);
                continue;
            }
            Event::InitDone => {
                let names = stack_cache.guarded.keys().chain(stack_cache.invalid.keys());
                let gone: Vec<_> = names.filter(|name| !listed.contains(*name)).cloned().collect();
                for name in gone {
                    stack_cache.forget(&name, ledgers);
                }
                stack_cache.is_complete = true;
            }
            Event::Apply(stack) => {
                if !stack_cache.declare(stack, ledgers, namespace) {
                    continue;
                }
            }
            Event::Delete(stack) => stack_cache.forget(&stack.metadata.name, ledgers),
        }
        published.send_replace(Arc::new(stack_cache.clone()));
    }
}
