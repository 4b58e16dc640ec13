//! A tool's state against the cluster: checking it, and repairing it.

pub mod assessment;
pub mod check;
