//! Which of a state's providers reach this cluster. Another cluster's objects are all missing here,
//! and to call them ghosts would have the tool forget them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools as _;

use super::evidence::Inputs;
use super::{Evidence, Live};
use crate::object::ObjectRef;
use crate::tools::state::{Provider, Recorded, Role};

/// What the user, or the way in which the state was read, says of its providers.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// These, by name, and any that there is evidence for.
    Named(&'a [String]),
    /// The same, for a state that `run` got from the tool that deploys the stack. It may be as
    /// little as a killed first deploy left.
    Fetched(&'a [String]),
    /// The state was read from this very cluster.
    All,
}

#[derive(Debug, thiserror::Error)]
pub enum ProviderError {
    #[error("the state has no provider {name}; it has: {known}")]
    UnknownProvider { name: String, known: String },
    #[error(
        "none of the state's objects is in this cluster or in the ledger of stack {stack}. Is the \
         kubeconfig context right? If they were all deleted here, say which provider is this \
         cluster's with --provider: {known}"
    )]
    OtherCluster { stack: String, known: String },
    #[error("the state is not that of stack {stack}: {why}")]
    OtherStack { stack: String, why: &'static str },
}

pub(super) fn confirm<'a>(
    Inputs { evidence, state, live }: Inputs<'a>,
    trust: Trust<'_>,
) -> Result<BTreeSet<&'a Provider>, ProviderError> {
    let mut providers = BTreeMap::<_, Vec<_>>::new();
    for recorded in &state.resources {
        providers.entry(&recorded.provider).or_default().push(recorded);
    }
    let (Trust::Named(named) | Trust::Fetched(named)) = trust else {
        return Ok(providers.into_keys().collect());
    };
    let (ledger, is_fetched) = (evidence.ledger, matches!(trust, Trust::Fetched(_)));
    let is_young =
        is_fetched && ledger.objects().all(|known| known.lag > ledger.summary.acknowledged);
    let known = || providers.keys().map(|provider| &provider.name).join(", ");
    let is_named =
        |provider: &Provider, name: &String| *name == provider.name || *name == provider.reference;
    let is_known = |name| providers.keys().any(|provider| is_named(provider, name));
    if let Some(name) = named.iter().find(|name| !is_young && !is_known(name)) {
        return Err(ProviderError::UnknownProvider { name: name.clone(), known: known() });
    }

    let is_uid_here = |id: &ObjectRef| {
        ledger.known(&id.uid).is_some()
            || !evidence.of_uid(id).is_empty()
            || live.object(id).is_some_and(|object| object.id.uid == id.uid)
    };
    let is_here = |provider: &Provider, resources: &[&Recorded]| {
        let ids = resources.iter().map(|recorded| &recorded.id);
        let mut with_uid = ids.filter(|id| !id.uid.as_str().is_empty()).peekable();
        if with_uid.peek().is_some() {
            return with_uid.any(is_uid_here);
        }
        // A name is weaker than a uid, since one program may deploy the same names to two clusters.
        let is_only = providers.keys().filter(|other| other.plugin == provider.plugin).count() == 1;
        let is_sole_claim = |recorded: &Recorded| {
            let mut claims = state.resources.iter().filter(|it| it.id.key() == recorded.id.key());
            is_fetched
                && recorded.role == Role::Creating
                && claims.all(|it| it.provider == *provider)
        };
        resources
            .iter()
            .any(|it| is_name_here(evidence, live, it) && (is_only || is_sole_claim(it)))
    };
    let confirmed = providers.iter().filter(|(p, resources)| {
        named.iter().any(|name| is_named(p, name)) || is_here(p, resources)
    });
    let confirmed: BTreeSet<_> = confirmed.map(|(provider, _)| *provider).collect();

    let stack = evidence.stack;
    let held: Vec<_> =
        state.resources.iter().filter(|recorded| recorded.role != Role::Creating).collect();
    if held.is_empty() {
        return Ok(confirmed);
    }
    let other_stack = |why| Err(ProviderError::OtherStack { stack: stack.name.clone(), why });
    let is_release = |recorded: &Recorded| matches!(recorded.role, Role::Release { .. });
    // An earlier deploy may have been killed before it got as far as the stack's scope.
    let has_begun = ledger.summary.run.as_ref().is_some_and(|run| !run.is_checking());
    let is_unfinished = is_young && ledger.summary.deploy.0 > u64::from(has_begun);
    if !is_unfinished
        && !held.iter().any(|recorded| stack.covers(&recorded.id) || is_release(recorded))
    {
        return other_stack("none of its objects is in the stack's scope");
    }
    if confirmed.is_empty() {
        return Err(ProviderError::OtherCluster { stack: stack.name.clone(), known: known() });
    }
    let is_anothers = |recorded: &&Recorded| {
        let stamped = live.object(&recorded.id).and_then(|object| object.stamp.stack);
        recorded.role == Role::Whole && stamped.is_some_and(|name| name != stack.name)
    };
    let is_ours = |recorded: &&Recorded| evidence.ledger.holder_of(recorded.id.key()).is_some();
    if !held.iter().any(is_ours) && held.iter().any(is_anothers) {
        return other_stack("its objects carry another stack's stamp");
    }
    Ok(confirmed)
}

fn is_name_here(evidence: &Evidence<'_>, live: &Live, recorded: &Recorded) -> bool {
    let id = &recorded.id;
    if let Some(prefix) = &recorded.name_prefix {
        return evidence.owned().any(|it| {
            it.kind == id.kind && it.namespace == id.namespace && it.name.starts_with(prefix)
        });
    }
    if !recorded.is_release() {
        return evidence.ledger.holder_of(id.key()).is_some() || !evidence.of_name(id).is_empty();
    }
    id.namespace.as_ref().is_some_and(|namespace| live.release(namespace, &id.name).is_some())
}
