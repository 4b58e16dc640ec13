//! Polling for what happens in its own time.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// Long enough for a loaded CI runner. Only a failing test waits it out.
pub(crate) const TIMEOUT: Duration = Duration::from_mins(1);

const MAX_PAUSE: Duration = Duration::from_millis(200);

/// Polls until `probe` gives a value, and panics after a minute without one.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    crate::or_fail(wait_for(what, TIMEOUT, || Ok(probe())))
}

/// Polls until `probe` gives a value. An error from `probe` ends the wait at once.
pub fn wait_for<T>(
    what: &str,
    limit: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        if start.elapsed() >= limit {
            bail!("gave up after {limit:?} of waiting for {what}");
        }
        thread::sleep(pause);
        pause = (pause * 2).min(MAX_PAUSE);
    }
}
