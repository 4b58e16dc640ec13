//! Asks the server to acknowledge, adopt or release.

use super::RequestError;
use super::send::{send_stack_request, who_am_i};
use crate::api::{
    Action, Answer, Extent, MAX_TARGETS, Stack, StackRequestSpec, Target, Verb, tally,
};
use crate::k8s::Api;

/// Returns the server's message once the action is in effect. Fails if any object was skipped.
pub async fn submit(api: &Api, stack: &Stack, action: Action) -> Result<String, RequestError> {
    let Answer { message, skipped, .. } = ask(api, stack, action, |_| ()).await?;
    match skipped.into_iter().next() {
        None => Ok(message),
        Some(first) => Err(RequestError::SkippedObjects { summary: message, first }),
    }
}

/// Splits the action into as many requests as it needs, sends them in turn, and adds up the
/// answers. `progress` is called with the number of objects handled so far.
pub async fn ask(
    api: &Api,
    Stack { name: stack, ledger_namespace: namespace, .. }: &Stack,
    action: Action,
    mut progress: impl FnMut(usize),
) -> Result<Answer, RequestError> {
    let (verb, through, targets): (_, _, Vec<_>) = match action {
        Action::Acknowledge { through } => (Verb::Acknowledge, Some(through.0), Vec::new()),
        Action::ReleaseAll => (Verb::ReleaseAll, None, Vec::new()),
        Action::Adopt { objects } => {
            let targets = objects.into_iter().map(|(id, extent)| Target::new(id, extent));
            (Verb::Adopt, None, targets.collect())
        }
        Action::Release { objects } => {
            let targets = objects.into_iter().map(|id| Target::new(id, Extent::Whole));
            (Verb::Release, None, targets.collect())
        }
    };
    let spec =
        StackRequestSpec { through, ..StackRequestSpec::new(stack, who_am_i(api).await?, verb) };
    if matches!(verb, Verb::Acknowledge | Verb::ReleaseAll) {
        return send_stack_request(api, namespace, spec).await;
    }

    let (mut sum, mut count) = (Answer::default(), 0);
    for chunk in targets.chunks(MAX_TARGETS) {
        let spec = StackRequestSpec { objects: chunk.to_vec(), ..spec.clone() };
        let answer = send_stack_request(api, namespace, spec).await?;
        sum.changed += answer.changed;
        sum.unchanged += answer.unchanged;
        sum.skipped.extend(answer.skipped);
        sum.warning = answer.warning.or(sum.warning);
        count += chunk.len();
        progress(count);
    }
    Ok(Answer { message: tally(verb == Verb::Adopt, stack, &sum), ..sum })
}
