//! driftgate guards the Kubernetes objects that infrastructure-as-code tools own, and records every
//! change to them. It is a program: its interface is its commands, its CRD and its ledger format.
//!
//! `docs/architecture.md` maps the modules, and `tests/layers.rs` checks that imports point one way.

mod api;
mod cli;
mod client;
mod drift;
mod k8s;
mod ledger;
mod object;
mod policy;
mod registration;
mod rollback;
mod server;
mod snapshots;
mod tools;

#[cfg(test)]
mod examples;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(test)]
mod simulation;

/// Runs the command that the process's arguments name.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
