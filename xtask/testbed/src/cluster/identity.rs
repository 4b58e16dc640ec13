//! Someone whom the API server knows, and the programs that they run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Client;
use super::pki::Certified;
use crate::host::Sandbox;
use crate::{Outcome, Program, or_fail, provider_dir};

pub(super) enum Credential {
    Certificate(Certified),
    Token(String),
}

/// A user or a service account. What it runs sees neither the real home nor the real kubeconfig.
#[derive(Clone)]
pub struct Identity {
    name: String,
    kubeconfig: PathBuf,
    client: Client,
    sandbox: Arc<Sandbox>,
}

impl Identity {
    pub(super) fn new(
        sandbox: &Arc<Sandbox>,
        url: &str,
        authority: &str,
        name: &str,
        credential: &Credential,
    ) -> Result<Self> {
        let user = match credential {
            Credential::Token(token) => json!({"token": token}),
            Credential::Certificate(pem) => json!({
                "client-certificate-data": BASE64_STANDARD.encode(&pem.certificate),
                "client-key-data": BASE64_STANDARD.encode(&pem.key),
            }),
        };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
            "users": [{"name": name, "user": user}],
            "clusters": [{"name": "testbed", "cluster": {
                "server": url,
                "certificate-authority-data": BASE64_STANDARD.encode(authority),
            }}],
        });
        // Two tests may each make an "alice", with different groups.
        let (_, kubeconfig) = tempfile::Builder::new()
            .prefix(&format!("{}-", name.replace(|c: char| !c.is_alphanumeric(), "-")))
            .suffix(".kubeconfig")
            .tempfile_in(sandbox.dir())?
            .keep()?;
        fs::write(&kubeconfig, config.to_string())?;
        Ok(Self {
            name: name.to_owned(),
            kubeconfig,
            client: Client::new(url, authority, credential)?,
            sandbox: Arc::clone(sandbox),
        })
    }

    /// The user name that the API server reports.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn api(&self) -> &Client {
        &self.client
    }

    /// Any program, set to act as this identity and to die with the control plane.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.sandbox.isolated(program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            // Terraform's providers ignore KUBECONFIG.
            .env("KUBE_CONFIG_PATH", &self.kubeconfig)
            .env("CHECKPOINT_DISABLE", "1");
        command
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Outcome {
        self.kubectl_with_stdin(args, "")
    }

    #[track_caller]
    pub fn kubectl_with_stdin(&self, args: &[&str], stdin: &str) -> Outcome {
        Outcome::of(self.command(or_fail(Program::Kubectl.path())).args(args), stdin)
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.command(or_fail(Program::Helm.path())).args(args), "")
    }

    /// The `pulumi` on `PATH`, yet to be started in `dir`, which is its file backend too.
    pub fn pulumi(&self, dir: &Path, args: &[&str]) -> Command {
        let mut command = self.command("pulumi");
        command
            .current_dir(dir)
            .env("PULUMI_HOME", dir.join("home"))
            .env("PULUMI_BACKEND_URL", format!("file://{}", dir.display()))
            .env("PULUMI_CONFIG_PASSPHRASE", "example")
            .env("PULUMI_SKIP_UPDATE_CHECK", "true")
            .env("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true")
            .args(args)
            .args(["--non-interactive", "--color=never"]);
        command
    }

    /// Runs OpenTofu in `dir`.
    #[track_caller]
    pub fn tofu(&self, dir: &Path, args: &[&str]) -> Outcome {
        self.terraform(Program::Tofu, dir, args)
    }

    /// Runs Terraform or OpenTofu in `dir`. `init` takes its providers from [`provider_dir`], where
    /// their source is `registry.terraform.io/hashicorp/NAME`.
    #[track_caller]
    pub fn terraform(&self, program: Program, dir: &Path, args: &[&str]) -> Outcome {
        let mut command = self.command(or_fail(program.path()));
        command
            .current_dir(dir)
            .envs([("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0"), ("TF_CLI_ARGS", "-no-color")])
            .args(args);
        if args.first() == Some(&"init") {
            command.arg("-plugin-dir").arg(or_fail(provider_dir()));
        }
        Outcome::of(&mut command, "")
    }
}
