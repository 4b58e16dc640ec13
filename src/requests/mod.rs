//! How a deployer, or someone on call, has something recorded in a ledger, which only the server
//! may write.
//!
//! `client` creates a `StackRequest` or a `BreakGlass` and waits for its answer; `tenure` holds a
//! run open by such requests and its `lease`. On the leader, `desk` reads each as a `petition`,
//! checks who asks, and passes an order to the stack's watcher through `mailboxes`. The watcher
//! carries it out between two batches of sightings, under its own fence.

mod client;
mod desk;
mod grants;
mod handover;
mod lease;
mod mailboxes;
mod on_call;
mod petition;
mod tenure;

pub use self::{
    client::{RequestError, ask, break_glass, submit, who_am_i},
    desk::Desk,
    grants::end_lapsed_grant,
    handover::images,
    lease::{Holding, RunLease},
    mailboxes::{Mailboxes, Order, Task},
    petition::{Action, Step, Wish},
    tenure::{Patience, Purpose, Tenure},
};
use crate::{
    cluster::{Collection, Resource},
    stack::Answer,
};

/// The two kinds of object by which one asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    StackRequest,
    BreakGlass,
}

impl std::fmt::Display for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl Form {
    fn within(self, namespace: &str) -> Collection {
        let (kind, plural) = match self {
            Self::StackRequest => ("StackRequest", "stackrequests"),
            Self::BreakGlass => ("BreakGlass", "breakglasses"),
        };
        Resource::fixed("driftgate.dev/v1alpha1", kind, plural, true).within(Some(namespace))
    }
}

/// Words the counts of an adoption or a release.
fn tally(is_adoption: bool, stack: &str, answer: &Answer) -> String {
    let Answer { changed, unchanged, skipped, .. } = answer;
    let objects = if *changed == 1 { "object" } else { "objects" };
    let (done, already) = if is_adoption { ("adopted", "owned") } else { ("released", "released") };
    let parts = [
        Some(format!("Stack {stack} {done} {changed} {objects}")),
        (*unchanged > 0).then(|| format!("{unchanged} already {already}")),
        (!skipped.is_empty()).then(|| format!("{} skipped", skipped.len())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ") + "."
}
