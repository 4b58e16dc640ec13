//! Getting the API server to call the gate, for the right writes only, and proving that it does.

mod canary;
mod cel;
mod certificate;
mod configuration;
mod injected;
mod namespaces;
mod proof;
mod registrar;
mod rules;
mod switch;

pub use self::{
    canary::{Enforcement, Vitals, canary_reply, keep_probing},
    certificate::{Certifier, Credentials, TlsOptions, TrustSecret},
    configuration::{Phase, Registered},
    proof::{Disproof, Proof, prove},
    registrar::{Loss, Registrar, Registration, reach_of},
    rules::{Endpoint, MOST_PINS, Reach},
    switch::{SwitchError, disable, enable},
};
