//! The command line: it parses arguments, calls `client` or `server`, and prints the result. Each
//! command has its own file. Errors are only printed here, so commands return `anyhow::Error`.

mod adopt;
mod break_glass;
mod check;
mod cluster;
mod completions;
mod console;
mod coverage;
mod deploys;
mod diff;
mod doctor;
mod explain;
mod export;
mod init;
mod init_text;
mod log;
mod log_filter;
mod log_text;
mod manifests;
mod move_objects;
mod output;
mod progress;
#[cfg(test)]
mod reference;
mod release;
mod render;
mod repair;
mod rollback;
mod rollback_text;
mod run;
mod serve;
mod shim;
mod stacks;
mod status;
mod suggest;
mod switch;
mod ui;
mod uninstall;
mod values;
mod verify;
mod yaml;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory as _, FromArgMatches as _, Parser, Subcommand};

use self::cluster::Cluster;
use crate::client::run::LAGGING;
use crate::client::shim::Shim;
use crate::tools;
use crate::tools::driver::{self, without_secrets};

/// Guards the Kubernetes objects that infrastructure-as-code tools own, and records every change.
#[derive(Parser)]
#[command(name = "driftgate", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Subcommand)]
enum Command {
    /// Print the manifests that install driftgate, for `kubectl apply --server-side -f -`
    Manifests(manifests::Options),
    /// Run the server: the admission webhooks and the watcher
    Serve(serve::Options),
    /// Generate a stack declaration from a tool's state file or from the cluster, or with --all, what
    /// the whole cluster needs
    Init(init::Options),
    /// List every stack with its lag, its last deploy and its open grants. Exits 2 if any lags
    Stacks(stacks::Options),
    /// List a stack's deploys: who ran each, from which commit, how it ended, and what it changed
    Deploys(deploys::Options),
    /// Print the recorded changes or refusals of one stack or of all, oldest first
    Log(log::Options),
    /// Say whose an object is and why, where it is declared, how it last changed, and what a user may
    /// do to it
    Explain(explain::Options),
    /// Show what is guarded, what a tool manages that no stack guards, and what no tool manages
    Coverage(coverage::Options),
    /// Print drift as YAML patches, with where each object is declared. Exits 2 if there is any
    Diff(diff::Options),
    /// Print everything that was recorded in a period, as JSON lines or CSV
    Export(export::Options),
    /// Serve a read-only page of the stacks and their history, on loopback
    Ui(ui::Options),
    /// Compare a tool's state with the ledger and the cluster. Exits 0 if they agree, 2 if the
    /// state lags, 1 on error
    Status(status::Options),
    /// Write a corrected state file, or print the narrowest commands that correct the state
    Repair(repair::Options),
    /// Run a tool as one deploy, and check its state before and after
    Run(run::Options),
    /// Write stand-ins for pulumi, terraform, tofu and helm that put each deploy under `run`, for
    /// whatever starts the tool itself
    Shim(shim::Options),
    /// Get a break-glass grant, which lets you edit a stack's objects by hand for a limited time
    Unlock(break_glass::Unlock),
    /// End your break-glass grant now
    Lock(break_glass::Lock),
    /// Undo a deploy in the cluster. Exits 0 when done, 2 if something was skipped, 1 on error
    Rollback(rollback::Options),
    /// Make a stack the owner of objects that already exist
    Adopt(adopt::Options),
    /// Stop guarding objects until the tool next writes them
    Release(release::Options),
    /// Hand objects from one stack to another, with no moment unguarded. It takes a deployer of both
    Move(move_objects::Options),
    /// Suggest allow rules for the recorded changes that enforce mode would have refused
    Suggest(suggest::Options),
    /// Check that no part of a stack's ledger is missing or damaged
    Verify(verify::Options),
    /// Check the installation and that the gate enforces, and say how to fix what is wrong. Exits 1
    /// on a problem
    Doctor(doctor::Options),
    /// Turn the gate off immediately. This works even when every replica is down
    Disable(switch::Disable),
    /// Turn the gate back on
    Enable(switch::Enable),
    /// Remove driftgate from the cluster, webhooks first. The ledgers and their key are kept
    Uninstall(uninstall::Options),
    /// Print a shell completion script
    Completions(completions::Options),
    /// Internal: the watchdog process that `run` starts beside each command
    // A run that outlasts an upgrade of the binary starts it by the alias.
    #[command(hide = true, alias = "warden")]
    Watchdog(run::Watchdog),
    /// Internal: what a stand-in turns into for a deploy
    #[command(hide = true)]
    StandIn(shim::StandIn),
}

/// The exit code of a command that did not fail, and that compared a state with the cluster.
fn exit_code(is_in_step: bool) -> ExitCode {
    if is_in_step { ExitCode::SUCCESS } else { LAGGING.into() }
}

/// When the binary is named `kubectl-driftgate`, its help calls it `kubectl driftgate`.
fn parse() -> Result<Cli, clap::Error> {
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let name =
        if program.ends_with("kubectl-driftgate") { "kubectl driftgate" } else { "driftgate" };
    Cli::from_arg_matches(&Cli::command().bin_name(name).try_get_matches()?)
}

/// clap quotes unexpected arguments. They may come from a tool's command line and hold secrets.
fn report(error: &clap::Error) -> ExitCode {
    let text = error.render().to_string();
    let scrubbed = without_secrets(&text);
    if error.use_stderr() && scrubbed.trim_end() != text.trim_end() {
        scrubbed.lines().for_each(output::note);
    } else {
        drop(error.print());
    }
    // clap would exit with 2, which is kept for a state that lags.
    u8::from(error.use_stderr()).into()
}

/// The arguments that the shim which started this process was written with.
fn shim_arguments() -> Result<(Cluster, shim::Options)> {
    match Cli::try_parse_from(["driftgate".to_owned()].into_iter().chain(Shim::own()?.args()?)) {
        Ok(Cli { command: Command::Shim(options), cluster }) => Ok((cluster, options)),
        _ => Err(anyhow!("the shim's saved arguments are not valid. Run `driftgate shim` again")),
    }
}

pub fn main() -> ExitCode {
    let started_as = driver::Command::of(std::env::args_os());
    let ended = match started_as.program_name().and_then(tools::with_program) {
        Some(tool) => shim::stand_in(tool, started_as),
        None => parse().map_or_else(|error| Ok(report(&error)), run),
    };
    ended.unwrap_or_else(|error| {
        output::note(&format!("error: {error}"));
        ExitCode::FAILURE
    })
}

fn run(Cli { command, cluster }: Cli) -> Result<ExitCode> {
    // The watchdog must start single-threaded, so it runs before the runtime is built.
    if let Command::Watchdog(watchdog) = command {
        return Ok(watchdog.main());
    }
    // The server's work is mostly waiting, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(2));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| anyhow!("failed to start: {error}"))?;
    runtime.block_on(async {
        let done = match command {
            Command::Status(options) => return status::run(&cluster, &options).await,
            Command::Repair(options) => return repair::run(&cluster, &options).await,
            Command::Run(options) => return run::run(&cluster, &options).await,
            Command::StandIn(stand_in) => {
                let (cluster, options) = shim_arguments()?;
                return stand_in.run(cluster, options).await;
            }
            Command::Watchdog(_) => Ok(()),
            Command::Shim(options) => shim::run(&cluster, &options),
            Command::Rollback(options) => return Box::pin(rollback::run(&cluster, &options)).await,
            Command::Manifests(options) => manifests::run(&cluster, &options),
            Command::Serve(options) => serve::run(&cluster, options).await,
            Command::Log(options) => log::run(&cluster, &options).await,
            Command::Stacks(options) => return stacks::run(&cluster, &options).await,
            Command::Deploys(options) => deploys::run(&cluster, &options).await,
            Command::Explain(options) => explain::run(&cluster, &options).await,
            Command::Coverage(options) => coverage::run(&cluster, &options).await,
            Command::Diff(options) => return diff::run(&cluster, &options).await,
            Command::Export(options) => export::run(&cluster, &options).await,
            Command::Ui(options) => ui::run(&cluster, &options).await,
            Command::Init(options) => init::run(&cluster, &options).await,
            Command::Adopt(options) => adopt::run(&cluster, &options).await,
            Command::Release(options) => release::run(&cluster, &options).await,
            Command::Move(options) => move_objects::run(&cluster, &options).await,
            Command::Suggest(options) => suggest::run(&cluster, &options).await,
            Command::Unlock(options) => break_glass::unlock(&cluster, &options).await,
            Command::Lock(options) => break_glass::lock(&cluster, &options).await,
            Command::Doctor(options) => return Box::pin(doctor::run(&cluster, &options)).await,
            Command::Uninstall(options) => uninstall::run(&cluster, &options).await,
            Command::Completions(options) => completions::run(&options),
            Command::Verify(options) => verify::run(&cluster, &options).await,
            Command::Disable(options) => switch::disable(&cluster, &options).await,
            Command::Enable(options) => switch::enable(&cluster, &options).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    })
}
