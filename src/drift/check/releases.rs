//! Which releases are the state of a stack whose tool keeps nothing but releases.

use std::collections::BTreeSet;

use crate::api::Stack;
use crate::k8s::Api;
use crate::ledger::LedgerView;
use crate::object::{Glob, mark_names};
use crate::tools::driver::StateExport;
use crate::tools::release_store;
use crate::tools::release_store::ReleaseError;

/// The state of all of the stack's releases. `None` if it has none.
pub async fn state_of_releases(
    api: &Api,
    stack: &Stack,
    ledger: &LedgerView,
) -> Result<Option<StateExport>, ReleaseError> {
    let owned = ledger.owned().filter(|(_, ownership)| !ownership.ambiguous);
    let marks: BTreeSet<_> = owned.filter_map(|(_, it)| it.mark.as_deref()).collect();
    let marked = marks.iter().copied().chain(stack.mark());
    let marked = marked.filter_map(|mark| Some(mark.split_once('/')?.0));
    let literal = stack.namespaces.iter().filter(|glob| glob.is_literal()).map(Glob::as_str);
    let is_own = |mark: &str| match stack.mark() {
        Some(_) => stack.is_for(mark),
        None => marks.contains(mark) || ledger.has_mark(mark) || mark_names(mark, &stack.name),
    };
    // An install that is stuck in its hooks has made nothing else, and they name no release.
    let unseen = ledger.lagging().map(|known| &known.record).filter(|_| stack.mark().is_none());
    let hooks = unseen.filter(|it| it.ownership().is_some_and(|it| it.mark.is_none()));
    let hooked: BTreeSet<_> = hooks.filter_map(|it| it.object.namespace.as_deref()).collect();

    let namespaces = marked.chain(literal).chain(hooked.iter().copied()).collect();
    let is_wanted = |namespace: &str, name: &str, is_installing: bool| {
        is_own(&format!("{namespace}/{name}")) || (is_installing && hooked.contains(namespace))
    };
    release_store::state_of_all(api, namespaces, is_wanted).await
}
