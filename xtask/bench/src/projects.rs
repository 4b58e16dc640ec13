//! One program for each tool, which declares the ConfigMaps `c0` and up.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Identity, Outcome, Program};

use crate::load;

const PULUMI_PROGRAM: [(&str, &str); 2] = [
    ("Pulumi.yaml", include_str!("../../../tests/fixtures/pulumi/program/Pulumi.yaml")),
    ("__main__.py", include_str!("../../../tests/fixtures/pulumi/program/__main__.py")),
];

const MAX_CHECKPOINTED: usize = 100;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Tool {
    Helm,
    Tofu,
    Pulumi,
}

impl Tool {
    pub fn title(self) -> &'static str {
        ["Helm", "OpenTofu", "Pulumi"][self as usize]
    }

    /// As `spec.tool` has it.
    pub fn name(self) -> &'static str {
        ["helm", "terraform", "pulumi"][self as usize]
    }
}

pub struct Project<'a> {
    tool: Tool,
    deployer: &'a Identity,
    pub dir: PathBuf,
    namespace: String,
    /// What each object has as `data.serial`.
    serials: Vec<u32>,
}

impl<'a> Project<'a> {
    /// Sets the tool up in `dir`, and deploys nothing yet.
    pub fn new(
        tool: Tool,
        deployer: &'a Identity,
        dir: PathBuf,
        namespace: &str,
        count: u32,
    ) -> Result<Self> {
        let mut this = Self {
            tool,
            deployer,
            dir,
            namespace: namespace.to_owned(),
            serials: vec![0; count as usize],
        };
        let dir = this.dir.clone();
        fs::create_dir(dir.join("templates"))?;
        this.change(0)?;
        match tool {
            Tool::Helm => {
                fs::write(dir.join("Chart.yaml"), "{apiVersion: v2, name: bench, version: 1.0.0}")?;
            }
            Tool::Tofu => drop(deployer.tofu(&dir, &["init"]).check()?),
            Tool::Pulumi => {
                PULUMI_PROGRAM
                    .iter()
                    .try_for_each(|(name, text)| fs::write(dir.join(name), text))?;
                Outcome::of(&mut this.command(&["stack", "init", namespace])?, "").check()?;
            }
        }
        Ok(this)
    }

    /// Edits the source of the first `count` objects.
    pub fn change(&mut self, count: usize) -> Result<()> {
        self.serials.iter_mut().take(count).for_each(|serial| *serial += 1);
        let objects = self.serials.iter().enumerate().map(|(index, serial)| {
            let (name, mut data) = (format!("c{index}"), load::data());
            data["serial"] = serial.to_string().into();
            let metadata =
                json!({"name": name, "namespace": self.namespace, "labels": {"part": name}});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        });
        let (file, text) = match self.tool {
            Tool::Helm => (
                "templates/all.yaml",
                objects.map(|it| it.to_string()).collect::<Vec<_>>().join("\n---\n"),
            ),
            Tool::Tofu => {
                let resource = |(index, it): (usize, Value)| {
                    (format!("c{index}"), json!({"metadata": it["metadata"], "data": it["data"]}))
                };
                let provider = json!({"source": "registry.terraform.io/hashicorp/kubernetes"});
                let resources = json!({"kubernetes_config_map_v1": objects.enumerate().map(resource).collect::<Value>()});
                ("main.tf.json", json!({"terraform": {"required_providers": {"kubernetes": provider}}, "resource": resources}).to_string())
            }
            Tool::Pulumi => (
                "want.json",
                json!({"namespace": self.namespace, "objects": objects.collect::<Value>()})
                    .to_string(),
            ),
        };
        Ok(fs::write(self.dir.join(file), text)?)
    }

    pub fn command(&self, args: &[&str]) -> Result<Command> {
        let program = match self.tool {
            Tool::Helm => Program::Helm,
            Tool::Tofu => Program::Tofu,
            Tool::Pulumi => return Ok(self.deployer.pulumi(&self.dir, args)),
        };
        let mut command = self.deployer.command(program.path()?);
        command.current_dir(&self.dir).args(args);
        Ok(command)
    }

    pub fn deploy(&self) -> Result<Command> {
        match self.tool {
            Tool::Helm => self.command(&[
                "upgrade",
                "--install",
                "bench",
                ".",
                "--namespace",
                &self.namespace,
            ]),
            Tool::Tofu => self.command(&["apply", "-auto-approve"]),
            Tool::Pulumi => {
                let mut up = self.command(&["up", "--yes", "--skip-preview"])?;
                // Pulumi would otherwise write the whole state for each resource.
                let settings = ["PULUMI_EXPERIMENTAL", "PULUMI_SKIP_CHECKPOINTS"];
                if self.serials.len() > MAX_CHECKPOINTED {
                    up.envs(settings.map(|name| (name, "true")));
                }
                Ok(up)
            }
        }
    }

    /// Whether the first object is as the source says.
    pub fn is_deployed(&self) -> Result<bool> {
        let live = self
            .deployer
            .api()
            .get(&format!("/api/v1/namespaces/{}/configmaps/c0", self.namespace))
            .check()?;
        Ok(live["data"]["serial"].as_str().and_then(|it| it.parse().ok()).as_ref()
            == self.serials.first())
    }
}
