//! The declared stacks, each with its open ledger, and the sets and policies beside them, kept current from the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt as _;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::api::{AllowPolicy, AllowPolicySpec, OWN_LABEL, OWN_NAME, Policy, Stack, StackSet};
use crate::k8s::{Api, Metadata, Resource, Unparsed, Watch};
use crate::ledger::{Ledger, Ledgers};
use crate::object::{ObjectRef, Uid};
use crate::policy::ownership::Candidate;
use crate::policy::sets;
use crate::registration::{Covered, MatchScope};

/// All stacks' pins share one webhook configuration, which etcd limits to about 1.5 MiB.
const MAX_PINS_IN_ALL: usize = 12_000;

#[derive(Clone)]
pub struct CachedStack {
    pub stack: Arc<Stack>,
    pub ledger: Ledger,
}

/// A stack or set that the schema let in, and that has no spec that can be used.
#[derive(Clone)]
pub struct Invalid {
    pub uid: Uid,
    pub revision: i64,
    pub cause: String,
}

pub struct CachedPolicy {
    pub uid: Uid,
    pub revision: i64,
    pub spec: AllowPolicySpec,
    pub policy: Arc<Policy>,
    /// Whether the server made it, as one of the ready ones.
    pub is_ready_made: bool,
}

#[derive(Clone, Default)]
pub struct StackCache {
    /// Whether everything has been listed. Until then, a missing stack may well exist.
    pub is_complete: bool,
    pub sets: BTreeMap<String, Result<Arc<StackSet>, Invalid>>,
    pub policies: BTreeMap<String, Arc<CachedPolicy>>,
    pub guarded: BTreeMap<String, CachedStack>,
    pub invalid: BTreeMap<String, Invalid>,
}

pub type StackUpdates = watch::Receiver<Arc<StackCache>>;

impl StackCache {
    pub fn has(&self, name: &str) -> bool {
        self.guarded.contains_key(name) || self.invalid.contains_key(name)
    }

    pub fn stacks(&self) -> impl Iterator<Item = &Stack> {
        self.guarded.values().map(|guarded| &*guarded.stack)
    }

    pub fn valid_sets(&self) -> impl Iterator<Item = &StackSet> {
        self.sets.values().flatten().map(Arc::as_ref)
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

    /// The same for each set, which its span stands for.
    pub fn set_scopes(&self) -> impl Iterator<Item = (Arc<Stack>, MatchScope)> {
        self.valid_sets().map(|set| {
            let covered = Some(Covered::of(set, self.stacks()));
            (set.span.clone(), MatchScope { covered, ..MatchScope::default() })
        })
    }

    /// Returns whether anything changed, which it does not when only a status was written.
    fn replace_sets(&mut self, resources: &BTreeMap<String, Unparsed>, namespace: &str) -> bool {
        let known = self.sets.values().map(|set| match set {
            Ok(set) => (&set.span.uid, set.span.revision),
            Err(invalid) => (&invalid.uid, invalid.revision),
        });
        if known.eq(resources.values().map(version)) {
            return false;
        }
        let compile = |resource: &Unparsed| {
            let set = resource.parse().map_err(|error| error.to_string());
            let set = set.and_then(|set| sets::compile(set, namespace).map_err(|e| e.to_string()));
            let (uid, revision) = version(resource);
            set.map(Arc::new).map_err(|cause| Invalid { uid: uid.clone(), revision, cause })
        };
        self.sets = resources.iter().map(|(name, it)| (name.clone(), compile(it))).collect();
        true
    }

    /// Returns whether anything changed.
    fn replace_policies(&mut self, resources: &BTreeMap<String, Unparsed>) -> bool {
        if self
            .policies
            .values()
            .map(|it| (&it.uid, it.revision))
            .eq(resources.values().map(version))
        {
            return false;
        }
        let compile = |(name, unparsed): (&String, &Unparsed)| {
            let resource = unparsed.parse::<AllowPolicy>();
            let resource = resource
                .inspect_err(|error| warn!(name, %error, "failed to read an AllowPolicy"))
                .ok()?;
            let (uid, revision) = version(unparsed);
            let policy = CachedPolicy {
                uid: uid.clone(),
                revision,
                is_ready_made: resource.labels().get(OWN_LABEL).is_some_and(|it| it == OWN_NAME),
                policy: Arc::new(Policy::new(&resource.spec)),
                spec: resource.spec,
            };
            Some((name.clone(), Arc::new(policy)))
        };
        self.policies = resources.iter().filter_map(compile).collect();
        for CachedStack { stack, .. } in self.guarded.values_mut() {
            *stack =
                Arc::new(Stack::clone(stack).under(self.policies.values().map(|it| &it.policy)));
        }
        true
    }

    /// Each stack is read on its own, so that a bad one harms no other. Returns whether it changed.
    fn declare(&mut self, resource: &Unparsed, ledgers: &Ledgers, namespace: &str) -> bool {
        let metadata = resource.metadata.clone();
        // An owner reference comes and goes with no new revision.
        let set = metadata.owner_references.iter().find(|it| it.kind == Resource::STACK_SET.kind);
        let has_that_set = |it: &CachedStack| it.stack.set.as_ref() == set.map(|set| &set.uid);
        if self.is_current(&metadata) && self.guarded.get(&metadata.name).is_none_or(has_that_set) {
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
            let mut kept = Stack::clone(&earlier.stack);
            (kept.revision, kept.invalid) = (revision, Some(cause.clone()));
            stack = Ok(kept);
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
                let stack = stack.under(self.policies.values().map(|it| &it.policy));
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

fn version(resource: &Unparsed) -> (&Uid, i64) {
    (&resource.metadata.uid, resource.metadata.generation)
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
    // The cache, and the kinds that it has yet to list.
    let kinds = [Resource::STACK, Resource::STACK_SET, Resource::ALLOW_POLICY];
    let working = Mutex::new((StackCache::default(), BTreeSet::from(kinds)));
    let update = |kind: Resource, change: &mut dyn FnMut(&mut StackCache) -> bool| {
        let (cache, unlisted) = &mut *working.lock();
        let is_news = change(cache) | unlisted.remove(&kind);
        cache.is_complete = unlisted.is_empty();
        if cache.is_complete && is_news {
            published.send_replace(Arc::new(cache.clone()));
        }
    };
    let sets = mirror(api, Resource::STACK_SET, |sets| {
        update(Resource::STACK_SET, &mut |cache| cache.replace_sets(sets, namespace));
    });
    let policies = mirror(api, Resource::ALLOW_POLICY, |policies| {
        update(Resource::ALLOW_POLICY, &mut |cache| cache.replace_policies(policies));
    });
    let stacks = async {
        let (mut events, mut listed) =
            (Watch::new(api, Resource::STACK.within(None)), BTreeSet::new());
        loop {
            match events.next().await {
                Event::Init => listed.clear(),
                Event::InitApply(stack) => {
                    listed.insert(stack.metadata.name.clone());
                    working.lock().0.declare(&stack, ledgers, namespace);
                }
                Event::InitDone => update(Resource::STACK, &mut |cache| {
                    let names = cache.guarded.keys().chain(cache.invalid.keys());
                    let gone: Vec<_> =
                        names.filter(|name| !listed.contains(*name)).cloned().collect();
                    for name in gone {
                        cache.forget(&name, ledgers);
                    }
                    true
                }),
                Event::Apply(stack) => {
                    update(Resource::STACK, &mut |cache| cache.declare(&stack, ledgers, namespace));
                }
                Event::Delete(stack) => update(Resource::STACK, &mut |cache| {
                    cache.forget(&stack.metadata.name, ledgers);
                    true
                }),
            }
        }
    };
    tokio::join!(stacks, sets, policies);
}

/// After an upgrade that changed only the image, the kind has no CRD yet, and so no objects.
async fn mirror(api: &Api, resource: Resource, on_change: impl Fn(&BTreeMap<String, Unparsed>)) {
    let all = resource.within(None);
    if matches!(api.get::<IgnoredAny>(&all.query(&[("limit", "1")])).await, Ok(None)) {
        on_change(&BTreeMap::new());
    }
    Watch::new(api, all).mirror(on_change).await;
}
