//! What only the leader does.

mod leader;
mod registration;
mod requests;
mod retire;
mod rollback;
mod status;
pub mod watcher;

pub use self::leader::Leader;
pub use self::status::Conditions;
