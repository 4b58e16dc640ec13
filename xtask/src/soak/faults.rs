//! What goes wrong. Each fault returns once it is mended, and fails if it did not take effect.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use testbed::{ControlPlane, Gate, Replica, wait_for};

use super::TIMEOUT;

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/driftgate-system/leases/driftgate-watcher";

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    KillLeader,
    KillFollower,
    KillAll,
    RestartApiServer,
}

impl Fault {
    pub const ALL: [Self; 4] =
        [Self::KillLeader, Self::KillFollower, Self::KillAll, Self::RestartApiServer];

    pub fn label(self) -> &'static str {
        match self {
            Self::KillLeader => "leader killed",
            Self::KillFollower => "follower killed",
            Self::KillAll => "all replicas killed",
            Self::RestartApiServer => "API server killed",
        }
    }

    pub fn inject(
        self,
        cluster: &ControlPlane,
        gate: &Gate,
        rng: &mut fastrand::Rng,
    ) -> Result<()> {
        let (holder, leader) = wait_for("a leader", TIMEOUT, || find_leader(cluster, gate))?;
        let mut victims = gate.replicas();
        match self {
            Self::RestartApiServer => return cluster.restart_api_server(),
            Self::KillLeader => victims = vec![leader],
            Self::KillFollower => {
                victims.retain(|replica| !Arc::ptr_eq(replica, &leader));
                victims = vec![rng.choice(victims).context("there is no follower")?];
            }
            Self::KillAll => {}
        }
        for victim in &victims {
            victim.kill();
        }
        for victim in &victims {
            ensure!(!victim.admin().get("/livez").succeeded(), "a killed replica still answers");
            victim.restart()?;
        }
        if self != Self::KillFollower {
            wait_for("another leader", TIMEOUT, || {
                Ok(lease_holder(cluster).filter(|next| *next != holder).map(drop))
            })?;
        }
        Ok(())
    }
}

fn lease_holder(cluster: &ControlPlane) -> Option<String> {
    let lease = cluster.admin().api().get(LEASE).body;
    lease["spec"]["holderIdentity"].as_str().filter(|name| !name.is_empty()).map(str::to_owned)
}

/// The Lease's holder, and the replica that has logged that name as its own.
fn find_leader(cluster: &ControlPlane, gate: &Gate) -> Result<Option<(String, Arc<Replica>)>> {
    let Some(holder) = lease_holder(cluster) else { return Ok(None) };
    for replica in gate.replicas() {
        if std::fs::read_to_string(replica.log_path())?.contains(&holder) {
            return Ok(Some((holder, replica)));
        }
    }
    Ok(None)
}
