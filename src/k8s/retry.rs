//! How long to wait before a failed request is tried again.

use std::time::Duration;

use backon::{BackoffBuilder as _, ConstantBuilder, ExponentialBuilder};

/// From a tenth of a second up to about three, with jitter. Kube's default goes up to a minute,
/// which is too long for writes to wait once the API server is back.
pub fn retry_policy() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_millis(1600))
        .with_jitter()
        .without_max_times()
}

/// A fixed pause, for a caller that waits for something with a deadline of its own.
pub fn every(pause: Duration) -> ConstantBuilder {
    ConstantBuilder::new().with_delay(pause).without_max_times()
}

/// Waits as [`retry_policy`] does after this many earlier failures in a row.
pub async fn back_off(failures: u32) {
    let delay = retry_policy().build().nth(failures.min(5) as usize);
    tokio::time::sleep(delay.unwrap_or_default()).await;
}
