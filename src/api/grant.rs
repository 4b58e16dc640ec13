//! The `BreakGlass` custom resource. Its doc comments are what `kubectl explain` prints.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resource::DURATION;
use super::{Answer, Identity};

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "driftgate.dev",
    version = "v1alpha1",
    kind = "BreakGlass",
    plural = "breakglasses",
    namespaced,
    status = "Answer",
    doc = "Lets its requester edit a stack's objects by hand for a while. Deleting it ends the grant.",
    printcolumn = r#"{"name":"Stack","type":"string","jsonPath":".spec.stack"}"#,
    printcolumn = r#"{"name":"Requester","type":"string","jsonPath":".spec.requester.username"}"#,
    printcolumn = r#"{"name":"Result","type":"string","jsonPath":".status.result"}"#,
    printcolumn = r#"{"name":"Until","type":"string","jsonPath":".status.until"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".spec.reason"}"#
)]
pub struct BreakGlassSpec {
    /// The name of the `GuardedStack`.
    #[schemars(length(min = 1, max = 63))]
    pub stack: String,
    /// The user who makes the request, as `kubectl auth whoami` reports it. The user must match the
    /// stack's `breakGlass.subjects`.
    pub requester: Identity,
    /// How long the grant lasts, counted from the creation of this object. A new grant replaces the
    /// requester's earlier one, so `0s` ends the current grant.
    #[schemars(regex(pattern = DURATION))]
    pub duration: String,
    /// Why the grant is needed. The reason is recorded with each change made under it.
    #[schemars(length(min = 1, max = 256), regex(pattern = r"\S"))]
    pub reason: String,
}
