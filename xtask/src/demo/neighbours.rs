//! What other teams do meanwhile, so that the cluster has a history worth looking at.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::{ControlPlane, Gate, Identity, Outcome, Program};

use super::{DEMO_DIR, show};

pub fn work(cluster: &ControlPlane, gate: &Gate, binary: &Path, ci: &Identity) -> Result<()> {
    let (kubectl, helm) = (Program::Kubectl.path()?, Program::Helm.path()?);
    let on_call = cluster.user("on-call", &["sre"])?;
    let deploy = |stack: &str, tag: &str, job: u32| {
        let line = format!(
            "run --stack {stack} -- helm upgrade --install {stack} ./chart -n {stack} --create-namespace --set image.tag={tag}"
        );
        let mut run = ci.command(binary);
        run.current_dir(DEMO_DIR)
            .args(line.split(' '))
            .env("PATH", helm.parent().context("Helm should be in a folder")?);
        let commit = format!(
            "{:040x}",
            u128::from(job).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        );
        run.env("CI_COMMIT_SHA", &commit[8..])
            .env("CI_JOB_URL", format!("https://ci.example.com/jobs/{job}"));
        Outcome::of(&mut run, "").check()
    };
    for (job, (stack, mode)) in
        (410..).zip([("payments", "enforce"), ("search", "audit"), ("billing", "enforce")])
    {
        gate.declare(&json!({"metadata": {"name": stack}, "spec": {
            "tool": "helm",
            "mode": mode,
            "namespaces": [stack],
            "deployers": [{"kind": "ServiceAccount", "namespace": "ci", "name": "deploy"}],
            "breakGlass": {"subjects": [{"kind": "Group", "name": "sre"}]},
            "rollback": {},
        }}))?;
        deploy(stack, "1.28", job)?;
    }
    deploy("payments", "1.29", 413)?;
    // No stack guards this one. The tutorial goes on in this cluster, and takes the name `blog`.
    ci.helm(&["install", "wiki", &format!("{DEMO_DIR}/chart"), "-n", "wiki", "--create-namespace"])
        .check()?;

    let scale = ["-n", "payments", "scale", "deployment/web", "--replicas=8"];
    ensure!(on_call.kubectl(&scale).was_refused(), "the gate should have refused the edit");
    on_call
        .kubectl(&["-n", "search", "set", "env", "deployment/web", "LOG_LEVEL=debug"])
        .check()?;
    deploy("billing", "1.29", 414)?;
    let unlock = [
        "unlock",
        "--stack",
        "payments",
        "--for",
        "1h",
        "--reason",
        "INC-412: checkout is timing out",
    ];
    show("on-call", &on_call, binary, &unlock).check()?;
    show("on-call", &on_call, &kubectl, &scale).check()?;
    on_call.kubectl(&["-n", "payments", "create", "configmap", "slow-queries"]).check()?;
    deploy("billing", "1.30", 415)?;
    on_call
        .kubectl(&["-n", "payments", "set", "image", "deployment/web", "web=nginx:1.28"])
        .check()
        .map(drop)
}
