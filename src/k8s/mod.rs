//! Talking to the API server.

mod api;
mod discovery;
mod error;
mod lease;
mod list;
mod raw_watch;
mod resource;
mod retry;
mod secret;
mod shared_watch;
mod unparsed;
mod watch;

pub use self::api::{Api, Metadata, Named, few_at_a_time};
pub use self::discovery::{Catalog, Discovery};
pub use self::error::{ApiError, explain};
pub use self::lease::{Election, Term, WATCHER_LEASE};
pub use self::raw_watch::{Event, follow};
pub use self::resource::{Collection, RequestKind, Resource};
pub use self::retry::{back_off, every, retry_policy};
pub use self::secret::{SecretData, SecretError, SharedSecret, amend, keep, random_bytes};
pub use self::shared_watch::SharedWatches;
pub use self::unparsed::Unparsed;
pub use self::watch::Watch;
