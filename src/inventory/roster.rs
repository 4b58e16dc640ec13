//! The declared stacks, each with its open ledger, kept current from the API server.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{mpsc, watch};
use tracing::{info, warn};

use super::Claimant;
use crate::{
    cluster::{Api, Event, Metadata, Named, Resource, follow},
    ledger::{Ledger, Ledgers},
    object::{ObjectRef, Uid},
    stack::Stack,
};

#[derive(Clone)]
pub struct Guarded {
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
pub struct Roster {
    /// Whether the stacks have been listed. Until then, a missing one may well exist.
    pub is_complete: bool,
    pub guarded: BTreeMap<String, Guarded>,
    pub invalid: BTreeMap<String, Invalid>,
}

impl Roster {
    pub fn has(&self, name: &str) -> bool {
        self.guarded.contains_key(name) || self.invalid.contains_key(name)
    }

    /// Whether it has this very version of a stack, or a later one.
    pub fn is_current(&self, Metadata { name, uid, generation, .. }: &Metadata) -> bool {
        let guarded =
            self.guarded.get(name).map(|Guarded { stack, .. }| (&stack.uid, stack.revision));
        let known =
            guarded.or_else(|| self.invalid.get(name).map(|stack| (&stack.uid, stack.revision)));
        known.is_some_and(|(known, revision)| known == uid && revision >= *generation)
    }

    /// The other stacks of the same tool that cover `object`.
    pub fn rivals(&self, own: &Stack, object: &ObjectRef) -> impl Iterator<Item = &Guarded> {
        self.guarded.values().filter(|Guarded { stack, .. }| {
            stack.spec.tool == own.spec.tool && stack.name != own.name && stack.covers(object)
        })
    }

    /// Calls `decide` with the rivals' ledgers held still.
    pub fn with_rivals<T>(
        &self,
        own: &Stack,
        object: &ObjectRef,
        decide: impl FnOnce(&[Claimant<'_>]) -> T,
    ) -> T {
        let held: Vec<_> =
            self.rivals(own, object).map(|rival| (&rival.stack, rival.ledger.state())).collect();
        decide(&held.iter().map(|(stack, state)| Claimant::new(stack, state)).collect::<Vec<_>>())
    }

    /// Each stack is read on its own, so that a bad one harms no other. Returns whether it is news.
    fn declare(&mut self, json: &str, ledgers: &Ledgers, namespace: &str) -> bool {
        let Ok(Named { metadata }) = serde_json::from_str(json) else { return false };
        if self.is_current(&metadata) {
            return false;
        }
        let Metadata { name, uid, generation: revision, .. } = metadata;
        let resource = serde_json::from_str(json).map_err(|error| error.to_string());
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
                    Guarded { stack: Arc::new(stack), ledger: ledgers.open(&name) },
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

/// Publishes the roster, for ever.
pub async fn keep_roster(
    api: &Api,
    ledgers: &Ledgers,
    namespace: &str,
    published: watch::Sender<Arc<Roster>>,
) {
    let (events, mut inbox) = mpsc::channel(16);
    let name_of = |json: &str| serde_json::from_str(json).map(|Named { metadata }| metadata.name);
    let keep = async {
        let (mut roster, mut listed) = (Roster::default(), Vec::new());
        while let Some(((), event)) = inbox.recv().await {
            let is_news = match event {
                Event::Listing => {
                    listed.clear();
                    false
                }
                Event::Item(raw) => {
                    listed.extend(name_of(raw.get()));
                    roster.declare(raw.get(), ledgers, namespace);
                    false
                }
                Event::Listed(_) => {
                    let names = roster.guarded.keys().chain(roster.invalid.keys());
                    for name in
                        names.filter(|name| !listed.contains(name)).cloned().collect::<Vec<_>>()
                    {
                        roster.forget(&name, ledgers);
                    }
                    roster.is_complete = true;
                    true
                }
                Event::Added(raw) | Event::Modified(raw) => {
                    roster.declare(raw.get(), ledgers, namespace)
                }
                Event::Deleted(raw) => {
                    name_of(raw.get()).map(|name| roster.forget(&name, ledgers)).is_ok()
                }
                Event::Failed(error) => {
                    warn!(%error, "failed to watch the stacks");
                    false
                }
                Event::Resumed => false,
            };
            if is_news {
                published.send_replace(Arc::new(roster.clone()));
            }
        }
    };
    tokio::join!(follow(api.clone(), Resource::STACK.within(None), (), events), keep);
}
