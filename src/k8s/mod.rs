//! Talking to the API server.

mod api;
mod discovery;
mod error;
mod feed;
mod lease;
mod list;
mod request_kind;
mod resource;
mod secret;

pub use self::api::{Api, Connection, Metadata, Named};
pub use self::discovery::{Catalog, Discovery};
pub use self::error::{ApiError, explain};
pub use self::feed::{Event, follow};
pub use self::lease::{Election, Term, WATCHER_LEASE};
pub use self::request_kind::RequestKind;
pub use self::resource::{Collection, Resource};
pub use self::secret::{SecretData, SharedSecret, amend, keep};

/// Random bytes from the operating system, or `None` if it has none to give.
pub fn random_bytes<const N: usize>() -> Option<[u8; N]> {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?;
    Some(random.expose())
}

/// Waits longer after each failure in a row, up to a few seconds, with jitter.
pub async fn back_off(failures: u32) {
    let longest = 100 << failures.min(5);
    tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(longest / 2..=longest)))
        .await;
}
