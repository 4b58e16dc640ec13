//! The webhook configurations, as far as both the server and the client need them: their rules, the
//! canary that shows whether the API server applies those, and the emergency switch.

mod canary;
mod cel;
mod configuration;
mod phase;
mod proof;
mod rules;
mod scope;
mod switch;

pub use self::canary::{ServerInfo, canary_reply, probe};
pub use self::configuration::{ALL_STACKS, Configuration, revision_in};
pub use self::phase::{CONFIGURATION_NAME, Phase};
pub use self::proof::{ProbeError, Proof, prove};
pub use self::rules::{Endpoint, NAME_LABEL, Rules, webhook_name};
pub use self::scope::{MAX_PINS, MatchScope, bypasses_webhooks};
pub use self::switch::{SwitchError, disable, enable};

/// The Secret that holds the certificate authorities and the token of the webhooks.
pub const TLS_SECRET: &str = "driftgate-tls";
