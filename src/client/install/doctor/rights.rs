//! Checks that the server's service account has the rights that it needs.

use futures::{StreamExt as _, TryStreamExt as _, stream};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule, Role};

use super::{Check, REAPPLY, summarize};
use crate::api::Identity;
use crate::client::install::manifests::{self, RIGHTS};
use crate::k8s::{Api, ApiError};

/// The roles that the server must hold, whichever stacks are declared.
const REQUIRED_ROLES: [&str; 2] = ["driftgate", "driftgate-events"];

pub async fn check(api: &Api, namespace: &str) -> Result<Check, ApiError> {
    let required = required_rights(namespace);
    let allowed: Vec<_> = stream::iter(&required)
        .map(|right| server_may(api, namespace, right.clone()))
        .buffered(8)
        .try_collect()
        .await?;
    let missing = required.iter().zip(allowed).filter(|(_, is_allowed)| !is_allowed);
    let missing: Vec<_> = missing
        .filter_map(|(it, _)| Some(format!("{} {}", it.verb.as_ref()?, it.resource.as_ref()?)))
        .collect();
    Ok(if missing.is_empty() {
        Check::ok("rights", format!("The server has the {} rights that it needs", required.len()))
    } else {
        Check::problem("rights", format!("The server may not {}", summarize(&missing)), REAPPLY)
    })
}

/// Whether the server that is installed in `namespace` has the right.
pub async fn server_may(
    api: &Api,
    namespace: &str,
    right: ResourceAttributes,
) -> Result<bool, ApiError> {
    let username = format!("system:serviceaccount:{namespace}:driftgate");
    api.may(Identity::with_usual_groups(&username, &[]), right).await
}

fn required_rights(namespace: &str) -> Vec<ResourceAttributes> {
    let cluster_roles = manifests::objects(RIGHTS).map(|it: ClusterRole| (it.metadata, it.rules));
    let roles = manifests::objects(RIGHTS).map(|it: Role| (it.metadata, it.rules));
    let mut rights = Vec::new();
    for (metadata, rules) in cluster_roles.chain(roles) {
        if metadata.name.is_some_and(|name| REQUIRED_ROLES.contains(&name.as_str())) {
            let namespace = metadata.namespace.map(|it| it.replace("${NAMESPACE}", namespace));
            rights.extend(rules.iter().flatten().flat_map(|it| rights_of(it, namespace.as_ref())));
        }
    }
    rights
}

/// One right for each resource and verb of the rule, with its first group and resource name.
fn rights_of(rule: &PolicyRule, namespace: Option<&String>) -> Vec<ResourceAttributes> {
    let mut rights = Vec::new();
    for path in rule.resources.iter().flatten() {
        let mut parts = path.split('/').map(str::to_owned);
        let (resource, subresource) = (parts.next(), parts.next());
        rights.extend(rule.verbs.iter().map(|verb| ResourceAttributes {
            verb: Some(verb.clone()),
            group: rule.api_groups.iter().flatten().next().cloned(),
            resource: resource.clone(),
            subresource: subresource.clone(),
            namespace: namespace.cloned(),
            name: rule.resource_names.iter().flatten().next().cloned(),
            ..ResourceAttributes::default()
        }));
    }
    rights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_required_rights_come_from_the_servers_cluster_role_and_both_its_roles() {
        let rights = required_rights("gate");
        let requires = |verb, resource, namespace| {
            rights.iter().any(|it| {
                [&it.verb, &it.resource, &it.namespace].map(Option::as_deref)
                    == [Some(verb), Some(resource), namespace]
            })
        };
        assert!(requires("watch", "guardedstacks", None));
        assert!(requires("update", "configmaps", Some("gate")));
        assert!(requires("create", "events", Some("default")));
        assert!(!requires("create", "stackrequests", Some("gate")));
    }
}
