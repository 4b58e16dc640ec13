//! Which of the signals that come to `run` are forwarded. Nothing here does I/O.
//!
//! One request to stop can arrive twice: `timeout` signals its child and then its group, and
//! systemd signals every process of a unit. A tool takes the second for an order to abandon its
//! state. So a signal is held for a moment, and is dropped if the tool has it already.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

/// Longer than a sender takes over its targets, and shorter than a person over two key presses.
const HOLD: Duration = Duration::from_millis(150);

#[derive(Default)]
pub(super) struct Relay(HashMap<Signal, Delivery>);

#[derive(Default)]
struct Delivery {
    held_since: Option<Instant>,
    /// When the tool's group last got it from someone else.
    delivered: Option<Instant>,
    /// How many of the watchdog's coming reports are of our own forwarding.
    echoes: usize,
}

impl Relay {
    /// It came to `run`.
    pub fn received(&mut self, signal: Signal, now: Instant) {
        self.0.entry(signal).or_default().held_since.get_or_insert(now);
    }

    /// It came to the watchdog.
    pub fn reported(&mut self, signal: Signal, now: Instant) {
        let delivery = self.0.entry(signal).or_default();
        match delivery.echoes.checked_sub(1) {
            Some(echoes) => delivery.echoes = echoes,
            None => delivery.delivered = Some(now),
        }
    }

    /// Those to forward now. `will_echo` says whether the watchdog will get them too.
    pub fn due(&mut self, now: Instant, will_echo: bool) -> Vec<Signal> {
        let due = self.0.iter_mut().filter_map(|(signal, delivery)| {
            let since = delivery.held_since.take_if(|since| now >= *since + HOLD)?;
            let is_new = delivery.delivered.take().is_none_or(|at| at + HOLD < since);
            delivery.echoes += usize::from(is_new && will_echo);
            is_new.then_some(*signal)
        });
        due.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is 50 ms: `r` is a SIGINT to run, and `w` one that the watchdog reports.
    fn forwarded(story: &str) -> usize {
        let (mut relay, mut now, mut count) = (Relay::default(), Instant::now(), 0);
        for step in story.chars().chain("....".chars()) {
            match step {
                'r' => relay.received(Signal::SIGINT, now),
                'w' => relay.reported(Signal::SIGINT, now),
                _ => {}
            }
            count += relay.due(now, true).len();
            now += Duration::from_millis(50);
        }
        count
    }

    #[test]
    fn one_request_to_stop_is_one_signal_however_it_is_sent() {
        for (what, story, count) in [
            ("kill", "r", 1),
            ("timeout, to its child and its group", "rr", 1),
            ("the terminal", "w", 0),
            ("systemd, to every process", "rw", 0),
            ("the same in another order", "wr", 0),
            ("two kills, the second as the first one echoes", "r...wr", 2),
            ("the terminal, and later a kill", "w......r", 1),
        ] {
            assert_eq!(forwarded(story), count, "{what}");
        }
    }
}
