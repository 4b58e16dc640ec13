//! Keeps the webhook configurations in step with the stacks, and checks that they are in effect.

mod canary;
mod injected;
mod namespaces;
mod reconciler;

pub use self::canary::{Enforcement, monitor_enforcement};
pub use self::reconciler::{EnforcementGap, RegisteredStack, Registration, WebhookReconciler};
