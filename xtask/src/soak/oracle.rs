//! Every change that landed, learnt from the API server alone.
//!
//! A watch gives most of them. A restarted API server cannot resume it, so the revisions between
//! are listed one by one, which etcd can do until it compacts them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{Client, wait_for};

use super::load::Sent;
use super::{CONFIG_MAPS, TIMEOUT};

/// One change to one object.
#[derive(Clone, Debug)]
pub struct Landed {
    pub name: String,
    pub uid: String,
    /// `None` for a create.
    pub before: Option<String>,
    /// `None` for a delete.
    pub after: Option<String>,
}

pub struct Oracle {
    api: Client,
    /// Every change up to this revision is in `landed`.
    revision: u64,
    /// The latest change to each object that exists, by uid.
    live: HashMap<String, Landed>,
    pub landed: Vec<Landed>,
}

impl Oracle {
    pub fn new(api: &Client) -> Result<Self> {
        let mut oracle =
            Self { api: api.clone(), revision: 0, live: HashMap::new(), landed: Vec::new() };
        oracle.revision = revision(&oracle.list("")?)?;
        Ok(oracle)
    }

    pub fn follow(&mut self, is_over: &AtomicBool) -> Result<()> {
        while !is_over.load(Ordering::SeqCst) {
            let path = format!("{CONFIG_MAPS}?timeoutSeconds=3&resourceVersion={}", self.revision);
            let Ok(events) = self.api.watch(&path) else {
                thread::sleep(Duration::from_millis(50));
                continue;
            };
            for event in events.map_while(Result::ok) {
                if event["type"] == "ERROR" {
                    self.catch_up()?;
                    break;
                }
                self.see(&event["object"], event["type"] == "DELETED");
                self.revision = revision(&event["object"])?;
            }
        }
        Ok(())
    }

    /// Steps through each revision up to the present.
    pub fn catch_up(&mut self) -> Result<()> {
        for next in self.revision + 1..=revision(&self.list("")?)? {
            let list = self.list(&format!("?resourceVersionMatch=Exact&resourceVersion={next}"))?;
            let items = list["items"].as_array().context("the list has no items")?;
            let is_listed = |uid: &String| items.iter().any(|item| item["metadata"]["uid"] == *uid);
            let gone: Vec<_> = self.live.keys().filter(|uid| !is_listed(uid)).cloned().collect();
            for uid in gone {
                self.forget(&uid);
            }
            for item in items {
                self.see(item, false);
            }
            self.revision = next;
        }
        Ok(())
    }

    /// Fails if it missed a write that a client was told had landed.
    pub fn check_against(&self, sent: &[Sent]) -> Result<()> {
        let seen: HashSet<_> = self.landed.iter().filter_map(|l| l.after.as_ref()).collect();
        for value in sent.iter().filter(|sent| sent.succeeded).filter_map(|s| s.value.as_ref()) {
            ensure!(seen.contains(value), "the oracle missed the write of {value}");
        }
        Ok(())
    }

    fn see(&mut self, object: &Value, is_gone: bool) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        let (Some(name), Some(uid), after @ Some(_)) =
            (text("/metadata/name"), text("/metadata/uid"), text("/data/value"))
        else {
            return;
        };
        let before = self.live.get(&uid).and_then(|last| last.after.clone());
        if is_gone {
            self.forget(&uid);
        } else if before != after {
            let change = Landed { name, uid: uid.clone(), before, after };
            self.landed.push(change.clone());
            self.live.insert(uid, change);
        }
    }

    fn forget(&mut self, uid: &str) {
        if let Some(last) = self.live.remove(uid) {
            self.landed.push(Landed { before: last.after, after: None, ..last });
        }
    }

    fn list(&self, query: &str) -> Result<Value> {
        wait_for("the oracle's list", TIMEOUT, || {
            let answer = self.api.get(&format!("{CONFIG_MAPS}{query}"));
            ensure!(answer.status != 410, "the oracle fell behind etcd's compaction");
            Ok(answer.succeeded().then_some(answer.body))
        })
    }
}

fn revision(object: &Value) -> Result<u64> {
    Ok(object["metadata"]["resourceVersion"].as_str().context("no resourceVersion")?.parse()?)
}
