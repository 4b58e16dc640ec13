//! Compares a tool's state with the cluster, and repairs it.
//!
//! `assessment` is the comparison, and does no I/O. `check` reads what it needs. `repair` holds
//! every write to a state, a release or an object's `managedFields`.

pub mod assessment;
pub mod check;
pub mod repair;
pub mod state_file;
