//! Finding the one resource that lags: `status`, against the tool's own refresh.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Outcome, Patch};

use super::Rig;
use crate::{
    Options,
    load::{self, Load},
    meters,
    projects::{Project, Tool},
    report::{self, Report, Target},
    samples::Samples,
};

/// A tool that has deployed the ConfigMaps `c0` and up.
struct Deployed {
    title: &'static str,
    manager: &'static str,
    /// The file in which it keeps its state.
    state: PathBuf,
    /// It changes nothing.
    refresh: Command,
    /// The refresh's exit code, and its words, when one resource lags.
    verdict: (i32, &'static str),
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (rig, count) = (&Rig::start(options, &[])?, options.size(1000));
    let mut rows = Vec::new();
    for tool in [Tool::Tofu].into_iter().chain(options.pulumi.then_some(Tool::Pulumi)) {
        let name = tool.name();
        eprintln!("refresh: deploying {count} resources to a {name} stack");
        Load::new(&rig.deployer, "", name)?;
        rig.gate.declare(&load::stack(name, name, name))?;
        let mut deployed = deploy(rig, tool, count)?;
        let (own, refresh) = measure(options, rig, name, &mut deployed, count)?;
        rows.push(report::row(deployed.title, [&own, &refresh]));
        let measure = format!("`status`, × faster than {}", deployed.title);
        report.add(&measure, &refresh.over(&own), Target::AtLeast(50.0));
    }
    report::table(
        &[&format!("{count} resources, one lagging"), "`status`, s", "The refresh, s"],
        rows,
    );
    Ok(())
}

/// The seconds of `status` and of the refresh.
fn measure(
    options: &Options,
    Rig { deployer, .. }: &Rig,
    stack: &str,
    Deployed { manager, state, refresh, verdict: (code, words), .. }: &mut Deployed,
    count: u32,
) -> Result<(Samples, Samples)> {
    // This is what a deploy that was killed leaves.
    let path = format!("/api/v1/namespaces/{stack}/configmaps/c0?fieldManager={manager}");
    deployer.api().patch(&path, Patch::Merge, &json!({"data": {"setting-0": "newer"}})).check()?;

    let mut status = deployer.command(&options.binary);
    status.args(["status", "--stack", stack, "--output=json", "--state"]).arg(state);
    let found: Value = serde_json::from_str(&Outcome::of(&mut status, "").stdout)?;
    ensure!(
        found["agreeing"] == count - 1 && found["findings"][0]["object"]["name"] == "c0",
        "status did not find the one resource that lags: {found:#}"
    );
    let found = Outcome::of(refresh, "");
    ensure!(found.stdout.contains(*words), "the refresh did not find it: {found}");

    let (mut own, mut theirs) = <(Samples, Samples)>::default();
    for _ in 0..options.rounds {
        own.push(meters::command(&mut status, 2)?.0);
        theirs.push(meters::command(refresh, *code)?.0);
    }
    Ok((own, theirs))
}

fn deploy(Rig { deployer, cluster, .. }: &Rig, tool: Tool, count: u32) -> Result<Deployed> {
    let project = Project::new(tool, deployer, cluster.scratch_dir()?, tool.name(), count)?;
    Outcome::of(&mut project.deploy()?, "").check()?;
    Ok(if tool == Tool::Pulumi {
        Deployed {
            title: "`pulumi refresh --preview-only`",
            manager: "pulumi-kubernetes",
            state: project.dir.join(".pulumi/stacks/shop/pulumi.json"),
            refresh: project.command(&["refresh", "--preview-only"])?,
            verdict: (0, "1 to update"),
        }
    } else {
        Deployed {
            title: "`tofu plan -refresh-only`",
            manager: "HashiCorp",
            state: project.dir.join("terraform.tfstate"),
            refresh: project.command(&[
                "plan",
                "-refresh-only",
                "-detailed-exitcode",
                "-no-color",
            ])?,
            verdict: (2, "c0 has changed"),
        }
    })
}
