//! The writes: server-side applies of ConfigMaps with 2 KB of data, each changing one key.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Client, Gate, Identity, Patch, Response, wait_for};

use crate::samples::Samples;

pub const DEPLOYER: &str = "ci";
pub const MANAGER: &str = "pulumi-kubernetes-0a1b2c3d";
pub const WRITERS: u32 = 32;
pub const TIMEOUT: Duration = Duration::from_mins(2);

/// One writer's work in one namespace. Each write sets `data.serial` to the next number.
pub struct Load {
    api: Client,
    pub namespace: String,
    manager: &'static str,
    serial: AtomicU32,
}

impl Load {
    /// Creates the namespace.
    pub fn new(who: &Identity, manager: &'static str, namespace: &str) -> Result<Self> {
        who.api().post("/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).check()?;
        let (api, namespace) = (who.api().clone(), namespace.to_owned());
        Ok(Self { api, namespace, manager, serial: AtomicU32::new(0) })
    }

    /// Declares a Pulumi stack that has the namespace's name, and it alone as its scope.
    pub fn guard(&self, gate: &Gate) -> Result<()> {
        self.guard_stamping(gate, true)
    }

    pub fn guard_stamping(&self, gate: &Gate, stamps: bool) -> Result<()> {
        let mut stack = stack(&self.namespace, "pulumi", &self.namespace);
        stack["spec"]["stamp"] = stamps.into();
        gate.declare(&stack).map(drop)
    }

    pub fn written(&self) -> u32 {
        self.serial.load(Ordering::Relaxed)
    }

    fn manifest(&self, index: u32, serial: u32) -> Value {
        let metadata = json!({"name": format!("c{index}"), "namespace": self.namespace});
        let mut data = data();
        data["serial"] = serial.to_string().into();
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    }

    /// Returns the object as it is stored.
    pub fn write(&self, index: u32) -> Result<Value> {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        self.api.apply(&self.path(index), self.manager, &self.manifest(index, serial)).check()
    }

    /// What `kubectl patch` would send.
    pub fn edit(&self, person: &Identity, is_dry_run: bool) -> Response {
        let dry_run = if is_dry_run { "&dryRun=All" } else { "" };
        let path = format!("{}?fieldManager=kubectl-patch{dry_run}", self.path(0));
        person.api().patch(&path, Patch::Merge, &json!({"data": {"serial": "by hand"}}))
    }

    /// Waits until the API server refuses a hand edit, or passes one.
    pub fn until_refusing(&self, person: &Identity, refuses: bool) -> Result<()> {
        let what = format!("refusals in {} to be {refuses}", self.namespace);
        wait_for(&what, TIMEOUT, || {
            let edit = self.edit(person, true);
            Ok(if refuses { edit.was_refused() } else { edit.succeeded() }.then_some(()))
        })
    }

    /// Fails unless the stack's ledger comes to hold each of these writes, as committed.
    pub fn audit(&self, gate: &Gate, serials: Range<u32>) -> Result<()> {
        let what = format!("the ledger of {} to hold writes {serials:?}", self.namespace);
        let mut missing = Vec::new();
        let held = wait_for(&what, TIMEOUT, || {
            let log = gate.log(&self.namespace, &[]);
            let landed =
                log.iter().filter(|it| it["via"] == "deploy" && it["outcome"] == "committed");
            let changes = landed.filter_map(|entry| entry["changes"].as_array()).flatten();
            let found: HashSet<u32> = changes
                .filter(|change| change["path"] == "data.serial")
                .filter_map(|change| change["after"].as_str()?.parse().ok())
                .collect();
            missing = serials.clone().filter(|serial| !found.contains(serial)).collect();
            Ok(missing.is_empty().then_some(()))
        });
        held.with_context(|| {
            format!("the ledger lacks {} writes, from {:?}", missing.len(), missing.first())
        })
    }

    fn path(&self, index: u32) -> String {
        format!("/api/v1/namespaces/{}/configmaps/c{index}", self.namespace)
    }
}

pub fn data() -> Value {
    (0..8).map(|key| (format!("setting-{key}"), "0123456789".repeat(24))).collect()
}

pub fn stack(name: &str, tool: &str, namespace: &str) -> Value {
    let deployers = json!([{"kind": "User", "name": DEPLOYER}]);
    json!({"metadata": {"name": name}, "spec": {"tool": tool, "namespaces": [namespace], "deployers": deployers}})
}

/// The p50 in milliseconds of `count` requests, one after the other.
pub fn latency<T>(count: u32, request: impl Fn(u32) -> Result<T>) -> Result<f64> {
    let timed = |index| {
        let started = Instant::now();
        request(index).map(|_| started.elapsed().as_secs_f64() * 1000.0)
    };
    Ok((0..count).map(timed).collect::<Result<Samples>>()?.median())
}

/// Requests a second, with [`WRITERS`] at once. A writer gets every 32nd index, so those that
/// write object `index % WRITERS` never meet.
pub fn throughput<T>(count: u32, request: impl Fn(u32) -> Result<T> + Sync) -> Result<f64> {
    let (started, request) = (Instant::now(), &request);
    thread::scope(|scope| {
        let share = |first| {
            let mut indexes = (first..count).step_by(WRITERS as usize);
            scope.spawn(move || indexes.try_for_each(|index| request(index).map(drop)))
        };
        let writers: Vec<_> = (0..WRITERS).map(share).collect();
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().ok().context("a writer panicked")?)
    })?;
    Ok(f64::from(count) / started.elapsed().as_secs_f64())
}

/// The p50 of refused hand edits.
pub fn refusal(load: &Load, person: &Identity, count: u32) -> Result<f64> {
    latency(count, |_| {
        let edit = load.edit(person, false);
        ensure!(edit.was_refused(), "expected a refusal of {edit}");
        Ok(())
    })
}

/// Lets what a server does after its replies come to an end, so that it is charged for it.
pub fn rest() {
    thread::sleep(Duration::from_millis(400));
}
