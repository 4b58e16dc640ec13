//! An Event for each refusal, at a pace that a writer in a retry loop cannot turn against etcd.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::event;
use crate::k8s::Api;
use crate::object::Uid;
use crate::server::webhook::Refused;

const WINDOW: Duration = Duration::from_mins(1);
/// For each stack, on each replica.
const MAX_IN_A_WINDOW: usize = 10;

pub async fn keep_announcing(api: Api, mut refusals: mpsc::Receiver<Refused>) {
    let mut pace = Pace::default();
    while let Some(Refused { stack, uid, message }) = refusals.recv().await {
        if let Some(message) = pace.admit(&uid, message, Instant::now()) {
            event::tell(&api, &stack, &uid, false, "Refused", &message).await;
        }
    }
}

#[derive(Default)]
struct Pace(HashMap<Uid, Recent>);

#[derive(Default)]
struct Recent {
    told: Vec<(Instant, String)>,
    untold: u64,
}

impl Pace {
    /// What to say, unless the same, or too much, was said within the window.
    fn admit(&mut self, stack: &Uid, message: String, now: Instant) -> Option<String> {
        self.0.retain(|uid, recent| {
            recent.told.retain(|(at, _)| now.duration_since(*at) < WINDOW);
            uid == stack || !recent.told.is_empty()
        });
        let Recent { told, untold } = self.0.entry(stack.clone()).or_default();
        if told.len() >= MAX_IN_A_WINDOW || told.iter().any(|(_, said)| *said == message) {
            *untold += 1;
            return None;
        }
        told.push((now, message.clone()));
        Some(match std::mem::take(untold) {
            0 => message,
            count => format!("{message} ({count} earlier refusals have no Event.)"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_and_floods_are_counted_and_not_told() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut admit = |stack: &str, message: String, seconds| {
            pace.admit(&stack.into(), message, start + Duration::from_secs(seconds))
        };
        let told = (0..100).filter_map(|count| admit("shop", (count / 2).to_string(), 0));
        assert_eq!(told.count(), MAX_IN_A_WINDOW);
        assert_eq!(admit("blog", "0".into(), 59).unwrap(), "0");
        assert_eq!(admit("shop", "new".into(), 59), None);
        assert_eq!(
            admit("shop", "0".into(), 60).unwrap(),
            "0 (82 earlier refusals have no Event.)"
        );
    }
}
