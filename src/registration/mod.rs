//! Getting the API server to call the gate, for the right writes only, and proving that it does.

mod canary;
mod cel;
mod certificate;
mod configuration;
mod injected;
mod namespaces;
mod proof;
mod reconciler;
mod rules;
mod switch;

pub use self::canary::{Enforcement, ServerInfo, canary_reply, keep_probing};
pub use self::certificate::{CertificateManager, Credentials, TlsOptions, TrustSecret};
pub use self::configuration::{Phase, Registered};
pub use self::proof::{ProbeError, Proof, prove};
pub use self::reconciler::{EnforcementGap, Registration, WebhookReconciler, match_scope_of};
pub use self::rules::{Endpoint, MAX_PINS, MatchScope};
pub use self::switch::{SwitchError, disable, enable};
