//! The checks of each stack and its ledger.

use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde_json::Value;

use super::{Check, REAPPLY, rights, summarize};
use crate::api::{GuardedStack, GuardedStackStatus, Mode, Stack, StackError};
use crate::client::install::canary::Enforcement;
use crate::k8s::{Api, ApiError, Resource};
use crate::ledger::{self, ConfigMaps, Journal, LedgerError};
use crate::registration::{MAX_PINS, MatchScope, bypasses_webhooks};

#[derive(Debug, thiserror::Error)]
enum InvalidStack {
    #[error(transparent)]
    Schema(#[from] serde_json::Error),
    #[error(transparent)]
    Spec(#[from] StackError),
}

pub async fn check(
    api: &Api,
    namespace: &str,
    enforcement: Option<&Enforcement>,
) -> Result<Vec<Check>, ApiError> {
    // Each stack is parsed on its own, so that an invalid one does not hide the others.
    let resources: Vec<Value> = api.list(&Resource::STACK.within(None), Some).await?;
    let mut checks = check_sets(api).await?;
    if resources.is_empty() && checks.is_empty() {
        let fix = "driftgate init --all > stack.yaml; kubectl apply -f stack.yaml";
        return Ok(vec![Check::warning("stacks", "None is declared, so nothing is guarded", fix)]);
    }
    for resource in resources {
        let name = resource["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let own = match read(resource, namespace) {
            Ok((stack, status)) => check_stack(api, &stack, &status, enforcement).await,
            Err(cause) => {
                let message = format!("It is invalid, and not guarded: {cause}");
                let fix = format!("kubectl edit guardedstack {name}");
                vec![Check::problem("enforced", message, fix)]
            }
        };
        checks.extend(own.into_iter().map(|check| Check { stack: Some(name.clone()), ..check }));
    }
    Ok(checks)
}

async fn check_sets(api: &Api) -> Result<Vec<Check>, ApiError> {
    let check = |set: Value| {
        let (name, ready) = (set["metadata"]["name"].as_str()?, &set["status"]["conditions"][0]);
        let message = format!(
            "Set {name}: {}",
            ready["message"].as_str().unwrap_or("No server has seen it yet.")
        );
        let fix = format!("kubectl describe guardedstackset {name}");
        Some(if ready["status"] == "True" {
            Check::ok("sets", message)
        } else {
            Check::problem("sets", message, fix)
        })
    };
    match api.list(&Resource::STACK_SET.within(None), check).await {
        Err(error) if error.is_not_found() => {
            Ok(vec![Check::problem("sets", "The GuardedStackSet CRD is missing", REAPPLY)])
        }
        checks => checks,
    }
}

fn read(resource: Value, namespace: &str) -> Result<(Stack, GuardedStackStatus), InvalidStack> {
    let resource: GuardedStack = serde_json::from_value(resource)?;
    let status = resource.status.clone().unwrap_or_default();
    Ok((Stack::new(resource, namespace)?, status))
}

async fn check_stack(
    api: &Api,
    stack: &Stack,
    status: &GuardedStackStatus,
    enforcement: Option<&Enforcement>,
) -> Vec<Check> {
    let name = &stack.name;
    let failing = |wanted: &str| {
        status.conditions.iter().find(|it| it.name == wanted && it.status == "False")
    };
    let mut checks = vec![match (enforcement, failing("Ready")) {
        (None, _) => {
            Check::problem("enforced", "The canary did not get through", "See the canary, above")
        }
        (Some(enforcement), _) if enforcement.disabled.contains(name) => {
            let fix = format!("driftgate enable --stack {name}");
            Check::problem("enforced", "The gate is off for it", fix)
        }
        (Some(enforcement), None) if enforcement.stacks.contains(name) => {
            let message = match stack.spec.mode {
                Mode::Enforce => "Hand edits are refused",
                Mode::Warn => "Hand edits are recorded with a warning, as its mode says",
                Mode::Audit => "Hand edits are recorded and not refused, as its mode says",
            };
            Check::ok("enforced", message)
        }
        (_, ready) => {
            let message = ready.map_or("It has no webhook yet", |ready| &ready.message);
            let fix = match ready.map(|ready| ready.reason.as_str()) {
                Some("LedgerFull") => "See the quota, above".to_owned(),
                Some("InvalidSpec") => format!("kubectl edit guardedstack {name}"),
                _ => format!("kubectl describe guardedstack {name}"),
            };
            Check::problem("enforced", message, fix)
        }
    }];
    checks.extend(failing("Watching").map(|watching| {
        let fix = "Add its namespaces to the chart's readNamespaces, mend the API that is named, or leave \
            that out of spec.kinds";
        Check::problem("watching", &watching.message, fix)
    }));
    checks.extend(failing("StateCurrent").map(|_| {
        let count = status.unacknowledged;
        let message = format!("{count} objects have changes that its state may have missed");
        Check::warning("state", message, format!("driftgate status --stack {name}"))
    }));
    checks.extend(check_impersonation(api, stack).await);
    match check_ledger(api, stack).await {
        Ok(more) => checks.extend(more),
        Err(LedgerError::Api(error)) => checks.push(Check::unchecked("ledger", &error)),
        // The quota left no room to create the ledger, and the first check already reports that.
        Err(LedgerError::Absent)
            if failing("Ready").is_some_and(|it| it.reason == "LedgerFull") => {}
        Err(error) => checks.push(damaged(name, &error)),
    }
    checks
}

fn damaged(stack: &str, damage: &impl ToString) -> Check {
    Check::problem("ledger", damage.to_string(), format!("driftgate verify --stack {stack}"))
}

async fn check_impersonation(api: &Api, stack: &Stack) -> Option<Check> {
    let account = stack.spec.rollback.as_ref()?.service_account.clone()?;
    let named = format!("{}/{}", account.namespace, account.name);
    let right = ResourceAttributes {
        verb: Some("impersonate".to_owned()),
        resource: Some("serviceaccounts".to_owned()),
        namespace: Some(account.namespace),
        name: Some(account.name),
        ..ResourceAttributes::default()
    };
    let check = rights::server_may(api, &stack.ledger_namespace, right).await.map(|may| {
        if may {
            return Check::ok("rollback", format!("The server may roll a dead run back as {named}"));
        }
        let fix = format!("Add it to the chart's rollbackServiceAccounts, or apply `driftgate manifests --rollback-service-account {named}`");
        Check::problem("rollback", format!("The server may not impersonate {named}"), fix)
    });
    Some(Check::or_unchecked("rollback", check))
}

async fn check_ledger(api: &Api, stack: &Stack) -> Result<Vec<Check>, LedgerError> {
    let storage = ConfigMaps::of(api, stack);
    let report = ledger::verify(&storage).await?;
    if let Some(damage) = report.damage.first() {
        return Ok(vec![damaged(&stack.name, damage)]);
    }
    let (entries, parts, kept) =
        (report.entries, report.segments + report.checkpoint_shards + 1, stack.retention());
    let state = Journal::read(storage).await?.into_view();
    let size = format!("It holds {entries} entries in {parts} ConfigMaps, and is to keep {kept}");
    let mut checks = vec![if entries > kept * 2 + state.owned_count() as u64 + 1000 {
        Check::warning("ledger", size, "Retention is not keeping up. The leader's log says why")
    } else {
        Check::ok("ledger", size)
    }];

    let (pinned, scope) = (state.pinned(), MatchScope::of(&state, MAX_PINS));
    let observed = state.owned().map(|(object, _)| object).filter(|object| {
        bypasses_webhooks(&object.group_kind())
            || (pinned.contains(&object.uid) && !scope.pins.contains(object.uid.as_str()))
    });
    let mut observed: Vec<_> = observed.map(ToString::to_string).collect();
    observed.sort();
    checks.push(if observed.is_empty() {
        Check::ok("objects", format!("Edits of all {} reach the gate", state.owned_count()))
    } else {
        let fix = "Webhook configurations and admission policies reach no webhook, so guard those with RBAC. Any \
            other reaches the gate once the tool has written it";
        Check::warning("objects", format!("These are only observed: {}", summarize(&observed)), fix)
    });
    Ok(checks)
}
