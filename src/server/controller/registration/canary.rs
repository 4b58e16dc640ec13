//! Sends the canary to find out whether the API server enforces the current registration.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Registration;
use crate::k8s::Api;
use crate::registration::send_canary;

const INTERVAL: Duration = Duration::from_secs(10);
/// New rules take a moment to load, and one replica may be going down.
const GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Enforcement {
    /// The latest registration that the canary has shown to be in effect.
    pub confirmed: Registration,
    /// Why it has been failing since.
    pub error: Option<String>,
}

/// Sends it after each new registration, and now and then, for ever.
pub async fn monitor_enforcement(
    api: &Api,
    namespace: &str,
    mut registrations: watch::Receiver<Registration>,
    published: watch::Sender<Enforcement>,
) {
    let mut failing_since = None;
    loop {
        let registration = registrations.borrow_and_update().clone();
        let mut enforcement = published.borrow().clone();
        let pause = match send_canary(api, namespace, &registration.revision).await {
            Ok(_) => {
                failing_since = None;
                enforcement = Enforcement { confirmed: registration, error: None };
                INTERVAL
            }
            Err(error)
                if failing_since.get_or_insert_with(Instant::now).elapsed() > GRACE_PERIOD =>
            {
                enforcement.error = Some(error.to_string());
                Duration::from_secs(1)
            }
            Err(_) => Duration::from_millis(50),
        };
        published.send_if_modified(|old| std::mem::replace(old, enforcement) != *old);
        tokio::select! {
            Ok(()) = registrations.changed() => {}
            () = sleep(pause) => {}
        }
    }
}
