//! `cargo xtask soak`: writes through three replicas while they and the API server are killed, then
//! holds the ledger against what really happened.
//!
//! `load` writes and `faults` breaks things. `oracle` learns what landed, without driftgate, and
//! `audit` compares that with `driftgate log`.

mod audit;
mod faults;
mod load;
mod oracle;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Gate, wait_for};

use self::audit::Audit;
use self::faults::Fault;
use self::load::Load;
use self::oracle::Oracle;
use crate::narrate::{heading, indented};

/// The stack, its namespace and its field manager.
const NAME: &str = "soak";
const CONFIG_MAPS: &str = "/api/v1/namespaces/soak/configmaps";
const DEPLOYER: &str = "ci";
/// A system identity: its writes never reach the gate.
const PLATFORM: &str = "platform";

const REPLICAS: usize = 3;
const WRITES_PER_FAULT: usize = 800;
const TIMEOUT: Duration = Duration::from_mins(3);

pub fn run(binary: &Path, writes: usize, seed: u64) -> Result<()> {
    heading(&format!("Soak: {writes} writes through {REPLICAS} replicas, seed {seed}"));
    let cluster = ControlPlane::start()?;
    let gate = install(&cluster, binary)?;
    let load = Load::new(&cluster)?;
    let mut oracle = Oracle::new(cluster.admin().api())?;

    let (start, is_over) = (Instant::now(), AtomicBool::new(false));
    let faults = thread::scope(|scope| {
        let watch = scope.spawn(|| oracle.follow(&is_over));
        let faults = disturb(&cluster, &gate, &load, writes, seed);
        is_over.store(true, Ordering::SeqCst);
        watch.join().map_err(|_| anyhow!("the oracle panicked"))?.and(faults)
    })?;
    let elapsed = start.elapsed();
    oracle.catch_up()?;

    let sent = load.into_sent();
    oracle.check_against(&sent)?;
    let audit = final_audit(&gate, &oracle, &sent)?;

    heading("Result");
    indented(&format!("{:<20}{} in {elapsed:.0?}", "writes attempted", sent.len()));
    indented(&format!("{:<20}{}", "writes landed", oracle.landed.len()));
    for (label, count) in
        Fault::ALL.map(|f| (f.label(), faults.iter().filter(|g| **g == f).count()))
    {
        indented(&format!("{label:<20}{count}"));
    }
    indented(&format!("{:<20}{:?}", "reviews by replica", reviews(&gate)?));
    indented(&audit.to_string());
    indented(&gate.cli(cluster.admin(), &["verify", "--stack", NAME]).check()?);

    ensure!(audit.is_clean(), "the ledger is wrong about the writes above");
    ensure!(Fault::ALL.iter().all(|fault| faults.contains(fault)), "a kind of fault was left out");
    ensure!(audit.is_telling(), "the run proves little: it lacks commits, aborts or gaps");
    Ok(())
}

fn install(cluster: &ControlPlane, binary: &Path) -> Result<Gate> {
    let gate = Gate::install(cluster, binary)?;
    let timing = ["--lease-duration", "3s", "--settle-after", "15s"];
    let args = [timing, ["--system-user", PLATFORM, "--log-level", "debug"]].concat();
    for _ in 0..REPLICAS {
        gate.start_replica(&args)?;
    }
    cluster
        .admin()
        .api()
        .post("/api/v1/namespaces", &json!({"metadata": {"name": NAME}}))
        .check()?;
    gate.declare(&json!({
        "metadata": {"name": NAME},
        "spec": {
            "tool": "custom",
            "fieldManagers": [NAME],
            "namespaces": [NAME],
            "deployers": [{"kind": "User", "name": DEPLOYER}],
            "retention": {"entries": 1_000_000},
        },
    }))?;
    Ok(gate)
}

/// Sends the writes in rounds, with one fault in the thick of each. Returns the faults.
fn disturb(
    cluster: &ControlPlane,
    gate: &Gate,
    load: &Load,
    writes: usize,
    seed: u64,
) -> Result<Vec<Fault>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let rounds = (writes / WRITES_PER_FAULT).max(Fault::ALL.len());
    let mut faults: Vec<_> = Fault::ALL.into_iter().cycle().take(rounds).collect();
    rng.shuffle(&mut faults);

    for (round, fault) in faults.iter().enumerate() {
        let (first, end) = (writes * round / rounds, writes * (round + 1) / rounds);
        let moment = first + (end - first) * rng.usize(20..60) / 100;
        let mut writers = rng.fork();
        thread::scope(|scope| {
            scope.spawn(|| load.send(first..end, &mut writers));
            let is_due = || Ok((load.progress() >= moment).then_some(()));
            wait_for("the writers to get on", TIMEOUT, is_due)?;
            indented(&format!("write {:>6}: {}", load.progress(), fault.label()));
            fault.inject(cluster, gate, &mut rng)
        })?;
        // The API server keeps to one replica for as long as its connection lasts.
        gate.front().drop_connections();
    }
    Ok(faults)
}

/// Gives the watcher time to finish. Only what is still wrong after that counts.
fn final_audit(gate: &Gate, oracle: &Oracle, sent: &[load::Sent]) -> Result<Audit> {
    let start = Instant::now();
    loop {
        let entries: Vec<Value> = gate.log(NAME, &["--all"]);
        let audit = Audit::new(&oracle.landed, sent, &entries).context("failed to read the log")?;
        let limit = if audit.pending > 0 { TIMEOUT } else { TIMEOUT / 6 };
        if audit.is_clean() || start.elapsed() > limit {
            return Ok(audit);
        }
        thread::sleep(Duration::from_secs(2));
    }
}

fn reviews(gate: &Gate) -> Result<Vec<usize>> {
    let count = |lines: Vec<Value>| lines.iter().filter(|line| line["phase"] == "validate").count();
    gate.replicas().iter().map(|replica| replica.logs().map(count)).collect()
}
