//! Asks the API server what the server's account may do.

use futures::{StreamExt as _, TryStreamExt as _, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Check, REAPPLY, some};
use crate::client::install::manifests;
use crate::k8s::{Api, ApiError};

/// The install's roles that the server must hold, whatever the stacks are.
const OWN_ROLES: [&str; 2] = ["driftgate", "driftgate-events"];

#[derive(Clone, Default, Serialize)]
pub struct Right {
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

pub async fn of_the_server(api: &Api, namespace: &str) -> Result<Check, ApiError> {
    let needed = needed(namespace);
    let lacking: Vec<_> = stream::iter(&needed)
        .map(async |right| {
            let Right { verb, resource, .. } = right;
            Ok::<_, ApiError>(
                (!has(api, namespace, right).await?).then(|| format!("{verb} {resource}")),
            )
        })
        .buffered(8)
        .try_collect()
        .await?;
    let lacking: Vec<_> = lacking.into_iter().flatten().collect();
    Ok(if lacking.is_empty() {
        Check::ok("rights", format!("The server has the {} rights that it needs", needed.len()))
    } else {
        Check::problem("rights", format!("The server may not {}", some(&lacking)), REAPPLY)
    })
}

/// Whether the server, installed in `namespace`, has the right.
pub async fn has(api: &Api, namespace: &str, right: &Right) -> Result<bool, ApiError> {
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{namespace}:driftgate"),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        "resourceAttributes": right,
    }});
    let answer: Value =
        api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await?;
    Ok(answer["status"]["allowed"] == true)
}

fn needed(namespace: &str) -> Vec<Right> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let all = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut rights = Vec::new();
    for role in manifests::objects(manifests::RIGHTS)
        .filter(|it| OWN_ROLES.contains(&&*text(&it["metadata"]["name"])))
    {
        let namespace = text(&role["metadata"]["namespace"]).replace("${NAMESPACE}", namespace);
        for rule in all(&role["rules"]) {
            for path in all(&rule["resources"]).iter().map(text) {
                let (resource, subresource) = path.split_once('/').unwrap_or((&path, ""));
                rights.extend(all(&rule["verbs"]).iter().map(|verb| Right {
                    verb: text(verb),
                    group: text(&rule["apiGroups"][0]),
                    resource: resource.to_owned(),
                    subresource: subresource.to_owned(),
                    namespace: namespace.clone(),
                    name: text(&rule["resourceNames"][0]),
                }));
            }
        }
    }
    rights
}
