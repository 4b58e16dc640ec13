//! What the leader does.

pub mod requests;
pub mod watcher;
