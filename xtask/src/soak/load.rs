//! The writers. Each create and update sets `data.value` to a value that no other write has.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;
use testbed::{Client, ControlPlane, Patch, Response, wait_for};

use super::{CONFIG_MAPS, DEPLOYER, NAME, PLATFORM, TIMEOUT};

const WRITERS: usize = 8;
const HOT_OBJECTS: usize = 3;
const COLD_OBJECTS: usize = 40;
const SWEPT_OBJECTS: usize = 5;
/// Only the platform deletes objects with this prefix, and it deletes no others. A delete carries
/// no value to tell its writer by.
const SWEPT: &str = "swept-";

/// A write, as its client saw it.
pub struct Sent {
    pub name: String,
    /// `None` for a delete.
    pub value: Option<String>,
    pub bypasses: bool,
    pub during: Range<Timestamp>,
    /// A write that got no answer, or an error, may have landed too.
    pub succeeded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    /// Fails after admission if the name is taken.
    Create,
    /// The API server retries it on a conflict, through admission each time.
    Patch,
    /// Fails on a conflict.
    Replace,
    /// Fails in another webhook, while the gate allows it.
    Doomed,
    Delete,
}

pub struct Load {
    deployer: Client,
    platform: Client,
    next: AtomicUsize,
    sent: Mutex<Vec<Sent>>,
}

impl Load {
    pub fn new(cluster: &ControlPlane) -> Result<Self> {
        let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        let doom = json!({
            "metadata": {"name": "doom"},
            "webhooks": [{
                "name": "doom.example.com",
                "clientConfig": {"service": {"namespace": NAME, "name": "absent"}},
                "objectSelector": {"matchLabels": {"doomed": "true"}},
                "rules": [{
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["configmaps"],
                    "operations": ["UPDATE"],
                }],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }],
        });
        cluster.admin().api().post(webhooks, &doom).check()?;
        Ok(Self {
            deployer: cluster.user(DEPLOYER, &[])?.api().clone(),
            platform: cluster.user(PLATFORM, &[])?.api().clone(),
            next: AtomicUsize::new(0),
            sent: Mutex::default(),
        })
    }

    /// The number of the next write.
    pub fn progress(&self) -> usize {
        self.next.load(Ordering::SeqCst)
    }

    pub fn into_sent(self) -> Vec<Sent> {
        self.sent.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends the writes with these numbers, from several threads.
    pub fn send(&self, numbers: Range<usize>, rng: &mut Rng) {
        self.next.store(numbers.start, Ordering::SeqCst);
        let take = || Some(self.next.fetch_add(1, Ordering::SeqCst)).filter(|n| *n < numbers.end);
        thread::scope(|scope| {
            for mut rng in (0..WRITERS).map(|_| rng.fork()) {
                scope.spawn(move || {
                    while let Some(number) = take() {
                        let sent = self.write(format!("w{number}"), &mut rng);
                        self.sent.lock().unwrap_or_else(PoisonError::into_inner).push(sent);
                    }
                });
            }
        });
        self.next.store(numbers.end, Ordering::SeqCst);
    }

    fn write(&self, value: String, rng: &mut Rng) -> Sent {
        let name = match rng.u8(..10) {
            0..3 => format!("hot-{}", rng.usize(..HOT_OBJECTS)),
            3 => format!("{SWEPT}{}", rng.usize(..SWEPT_OBJECTS)),
            _ => format!("cold-{}", rng.usize(..COLD_OBJECTS)),
        };
        let live = self.read(&name);
        let (verb, bypasses) = match rng.u8(..100) {
            _ if !live.succeeded() => (Verb::Create, false),
            0..4 => (Verb::Create, false),
            4..8 => (Verb::Doomed, false),
            8..18 => (Verb::Delete, name.starts_with(SWEPT)),
            18..24 => (Verb::Patch, true),
            24..44 => (Verb::Replace, false),
            _ => (Verb::Patch, false),
        };
        let (api, manager) =
            if bypasses { (&self.platform, PLATFORM) } else { (&self.deployer, NAME) };
        let path = format!("{CONFIG_MAPS}/{name}?fieldManager={manager}");
        let mut object = json!({"metadata": {"name": name}, "data": {"value": value}});

        let start = Timestamp::now();
        let answer = match verb {
            Verb::Create => api.post(&format!("{CONFIG_MAPS}?fieldManager={manager}"), &object),
            Verb::Patch => api.patch(&path, Patch::Merge, &object),
            Verb::Replace => {
                object["metadata"] = live.body["metadata"].clone();
                api.put(&path, &object)
            }
            Verb::Doomed => {
                object["metadata"]["labels"] = json!({"doomed": "true"});
                api.patch(&path, Patch::Merge, &object)
            }
            Verb::Delete => api.delete(&format!("{CONFIG_MAPS}/{name}")),
        };
        let during = start..Timestamp::now();
        if answer.status >= 500 && verb != Verb::Doomed {
            // An outage would otherwise use up the round.
            thread::sleep(Duration::from_millis(250));
        }
        let value = (verb != Verb::Delete).then_some(value);
        Sent { name, value, bypasses, during, succeeded: answer.succeeded() }
    }

    /// The object or a 404, once the API server is there to say which.
    fn read(&self, name: &str) -> Response {
        let get = || self.deployer.get(&format!("{CONFIG_MAPS}/{name}"));
        let answered = || Ok(Some(get()).filter(|answer| matches!(answer.status, 200 | 404)));
        wait_for("the API server", TIMEOUT, answered).unwrap_or_else(|_| get())
    }
}
