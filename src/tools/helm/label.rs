//! Has each `helm install` and `helm upgrade` of a run label its revision with the run's id.
//!
//! A revision says neither who made it nor where. The label is the evidence that a stuck or failed
//! one is this run's to unlock or undo.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{self, Path};
use std::{env, fs, io};

use super::command::{CLUSTER, Invocation};
use super::secret::RUN_LABEL;
use crate::object::shell_word;
use crate::tools::driver::{Command, ReleaseCommand as _, Version, parse_version};

/// The first Helm that has `--labels`.
const SINCE: Version = (3, 13);

impl Invocation {
    /// `command`, which is Helm itself, with the label.
    pub fn labelled(&self, command: &Command, run: &str) -> Command {
        let mut command = command.clone();
        if Self::parse(&command).is_some_and(|it| it.deploys()) && takes_labels(&self.helm) {
            let end = command.args.iter().position(|word| word == "--");
            let label = format!("--labels={RUN_LABEL}={run}-0");
            command.args.insert(end.unwrap_or(command.args.len()), label.into());
        }
        command
    }

    /// The wrapper `command`, with a stand-in for Helm first on its `PATH`. The stand-in is written
    /// to `dir`, and adds the label.
    pub fn wrapped(&self, command: &Command, run: &str, dir: &Path) -> io::Result<Command> {
        let (mut command, search) = (command.clone(), env::var_os("PATH").unwrap_or_default());
        let name = Path::new(&self.helm.program).file_name().unwrap_or_default();
        let found = env::split_paths(&search).map(|dir| dir.join(name)).find(|it| it.is_file());
        let Some(real) = found.map(path::absolute).transpose()? else { return Ok(command) };
        if !takes_labels(&Command::of([real.clone().into()])) {
            return Ok(command);
        }
        fs::write(dir.join(name), stand_in(&real, run))?;
        fs::set_permissions(dir.join(name), fs::Permissions::from_mode(0o755))?;
        let search = std::iter::once(dir.to_owned()).chain(env::split_paths(&search));
        command.env.push(("PATH".into(), env::join_paths(search).map_err(io::Error::other)?));
        Ok(command)
    }
}

fn takes_labels(helm: &Command) -> bool {
    let version = super::command::ask(&helm.with(["version", "--template={{.Version}}"]));
    version.and_then(|text| parse_version(text.trim_start_matches('v'))) >= Some(SINCE)
}

/// A script that finds Helm's command among the flags. Its process id tells one upgrade from the next.
fn stand_in(real: &Path, run: &str) -> String {
    let helm = shell_word(&real.to_string_lossy());
    let valued = CLUSTER.map(|(flag, _)| format!("--{flag}")).join("|");
    format!(
        r#"#!/bin/sh
case " $* " in *" -- "*) exec {helm} "$@" ;; esac
skip=
for word; do
  case $skip$word in
    --kube-insecure-skip-tls-verify) ;;
    -n|--namespace|{valued}) skip=/ ;;
    -*) ;;
    install|upgrade) exec {helm} "$@" "--labels={RUN_LABEL}={run}-$$" ;;
    /*) skip= ;;
    *) break ;;
  esac
done
exec {helm} "$@"
"#
    )
}
