//! The Events of a stack.

use http::Method;
use jiff::Timestamp;
use serde_json::json;
use tracing::debug;

use crate::api::Condition;
use crate::k8s::{Api, Resource};
use crate::object::Uid;

const EVENT: Resource = Resource::fixed("v1", "Event", "events", true);
/// Where Kubernetes keeps the Events of cluster-scoped objects.
const NAMESPACE: &str = "default";

/// Says that a condition has turned. A failure loses nothing that the status does not hold.
pub async fn announce(api: &Api, stack: &str, uid: &Uid, condition: &Condition) {
    let is_good = condition.status == "True";
    let reason = if is_good { "StateCurrent" } else { "StateLagging" };
    tell(api, stack, uid, is_good, reason, &condition.message).await;
}

pub async fn tell(api: &Api, stack: &str, uid: &Uid, is_good: bool, reason: &str, message: &str) {
    let now = format!("{:.0}", Timestamp::now());
    let event = json!({
        "metadata": {"generateName": format!("{stack}-")},
        "involvedObject": {
            "apiVersion": Resource::STACK.api_version,
            "kind": Resource::STACK.kind,
            "name": stack,
            "uid": uid,
        },
        "type": if is_good { "Normal" } else { "Warning" },
        "reason": reason,
        "message": message,
        "source": {"component": "driftgate"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    if let Err(error) = api.store(Method::POST, &EVENT.within(Some(NAMESPACE)).path(), &event).await
    {
        debug!(stack, %error, "failed to create an Event");
    }
}
