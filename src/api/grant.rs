//! The `BreakGlass` custom resource. Its doc comments are what `kubectl explain` prints.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resource::DURATION;
use super::{Answer, Identity};

/// Lets its requester edit a stack's objects by hand for a while. Deleting it ends the grant.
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
    /// Who asks, as `kubectl auth whoami` says. It must be among the stack's `breakGlass.subjects`.
    pub requester: Identity,
    /// How long the grant lasts, from this object's creation. It replaces the requester's earlier
    /// one, so `0s` ends that.
    #[schemars(regex(pattern = DURATION))]
    pub duration: String,
    /// Why. It is recorded with each change.
    #[schemars(length(min = 1, max = 256), regex(pattern = r"\S"))]
    pub reason: String,
}
