//! One workspace of OpenTofu or Terraform, with its state in a local file or in the cluster.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use testbed::{Outcome, Program};

use crate::world::Stage;

pub struct Tofu<'a> {
    stage: &'a Stage<'a>,
    program: Program,
    dir: PathBuf,
}

/// OpenTofu, unless `DRIFTGATE_TERRAFORM` asks for its scenarios to be run with Terraform.
fn default_program() -> Program {
    if env::var_os("DRIFTGATE_TERRAFORM").is_some() { Program::Terraform } else { Program::Tofu }
}

impl<'a> Tofu<'a> {
    /// `providers` maps the name of each provider to its configuration.
    pub fn init(stage: &'a Stage<'a>, providers: &Value) -> Self {
        Self::local(default_program(), stage, providers)
    }

    /// With the `kubernetes` backend, whose lock outlasts a kill.
    pub fn init_in_cluster(stage: &'a Stage<'a>, providers: &Value) -> Self {
        Self::in_cluster(default_program(), stage, providers)
    }

    pub fn local(program: Program, stage: &'a Stage<'a>, providers: &Value) -> Self {
        Self::with_settings(program, stage, providers, &json!({}))
    }

    pub fn in_cluster(program: Program, stage: &'a Stage<'a>, providers: &Value) -> Self {
        let backend = json!({"kubernetes": {"namespace": stage.name, "secret_suffix": "state"}});
        Self::with_settings(program, stage, providers, &json!({"backend": backend}))
    }

    fn with_settings(
        program: Program,
        stage: &'a Stage<'a>,
        providers: &Value,
        terraform: &Value,
    ) -> Self {
        let mut settings = json!({"provider": providers, "terraform": terraform});
        for name in providers.as_object().unwrap().keys() {
            settings["terraform"]["required_providers"][name] =
                json!({"source": format!("registry.terraform.io/hashicorp/{name}")});
        }
        let tofu = Self { stage, program, dir: stage.world.cluster.scratch_dir().unwrap() };
        fs::write(tofu.dir.join("providers.tf.json"), settings.to_string()).unwrap();
        tofu.run(&["init"]).ok();
        tofu.drop_provider_checksums();
        tofu
    }

    /// With checksums in the lock file, every command hashes each provider's whole binary. The
    /// providers come from the testbed's own cache, so that proves nothing here.
    fn drop_provider_checksums(&self) {
        let path = self.dir.join(".terraform.lock.hcl");
        let Ok(locked) = fs::read_to_string(&path) else { return };
        let kept = locked.lines().filter(|line| !line.trim_start().starts_with("\"h1:"));
        fs::write(path, kept.collect::<Vec<_>>().join("\n").replace("hashes = [\n  ]", ""))
            .unwrap();
    }

    /// Writes the program. `resources` are keyed by type, then by name.
    pub fn write(&self, resources: &Value) {
        let program = json!({"resource": resources});
        fs::write(self.dir.join("main.tf.json"), program.to_string()).unwrap();
    }

    /// `tofu` or `terraform`.
    pub fn name(&self) -> &'static str {
        self.program.name()
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// `tofu ARGS`, yet to be started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.stage.world.deployer.command(self.program.path().unwrap());
        command.current_dir(&self.dir).env("TF_CLI_ARGS", "-no-color").args(args);
        command
    }

    pub fn apply_command(&self) -> Command {
        self.command(&["apply", "-auto-approve", "-input=false"])
    }

    /// Saves what `tofu ARGS` prints as the file `name`, and returns its path.
    pub fn save(&self, name: &str, args: &[&str]) -> String {
        let path = self.dir.join(name);
        fs::write(&path, self.run(args).ok()).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.stage.world.deployer.terraform(self.program, &self.dir, args)
    }

    /// Writes `resources` and applies, and asserts that nothing is left to do.
    #[track_caller]
    pub fn deploy(&self, resources: &Value) {
        self.write(resources);
        self.run(&["apply", "-auto-approve"]).ok();
        self.assert_plan_is_empty();
    }

    #[track_caller]
    pub fn assert_plan_is_empty(&self) {
        self.run(&["plan", "-detailed-exitcode"]).ok();
    }

    /// Destroys, and asserts that the state is empty.
    #[track_caller]
    pub fn destroy(&self) {
        self.run(&["destroy", "-auto-approve"]).ok();
        assert_eq!(self.run(&["state", "list"]).ok(), "");
    }
}
