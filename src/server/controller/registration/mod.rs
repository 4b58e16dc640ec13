//! Keeps the webhook configurations in step with the stacks, and checks that they are in effect.

mod injected;
mod namespaces;
mod prober;
mod reconciler;

pub use self::prober::{Enforcement, keep_probing};
pub use self::reconciler::{EnforcementGap, Registration, WebhookReconciler};
