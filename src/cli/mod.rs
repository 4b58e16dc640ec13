//! The command line. One file to a command.

mod adopt;
mod check;
mod cluster;
mod completions;
mod doctor;
mod error;
mod init;
mod log;
mod manifests;
mod output;
mod record;
#[cfg(test)]
mod reference;
mod release;
mod repair;
mod rollback;
mod run;
mod serve;
mod state_file;
mod status;
mod suggest;
mod switch;
mod uninstall;
mod unlock;
mod values;
mod verify;
mod words;

use std::io;
use std::io::Write as _;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory as _, FromArgMatches as _, Parser, Subcommand};

use self::cluster::Cluster;
use self::error::Error;
use crate::client::run::LAGGING;
use crate::object::printable;
use crate::tools::driver::without_secrets;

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
    /// Print the install, for `kubectl apply --server-side -f -`
    Manifests(manifests::Options),
    /// Run the webhooks and the watcher
    Serve(serve::Options),
    /// Print a stack to declare, worked out from a state or from the cluster
    Init(init::Options),
    /// Print a stack's history, oldest first
    Log(log::Options),
    /// Hold a tool's state against the ledger and the cluster. Exits 0 in step, 2 lagging, 1 on error
    Status(status::Options),
    /// Write the corrected state, or the narrowest commands that correct it
    Repair(repair::Options),
    /// Run a tool as one deploy, with its state checked before and after
    Run(run::Options),
    /// Break the glass: let yourself edit a stack's objects by hand for a while
    Unlock(unlock::Unlock),
    /// End your break-glass grant now
    Lock(unlock::Lock),
    /// Undo a deploy in the cluster. Exits 0 done, 2 if something was skipped, 1 on error
    Rollback(rollback::Options),
    /// Take existing objects into a stack
    Adopt(adopt::Options),
    /// Let objects go, until the tool next writes them
    Release(release::Options),
    /// Print what enforce mode would have refused, as allow rules to review
    Suggest(suggest::Options),
    /// Check that every part of a stack's ledger is there and whole
    Verify(verify::Options),
    /// Prove through the API server that the gate enforces, or say why not. Exits 1 on a problem
    Doctor(doctor::Options),
    /// Turn the gate off at once. It works with every replica down
    Disable(switch::Options),
    /// Turn the gate back on
    Enable(switch::Options),
    /// Remove the webhooks and then the rest, keeping the ledgers and their key
    Uninstall(uninstall::Options),
    /// Print a script that completes commands and flags
    Completions(completions::Options),
    /// What `run` starts beside each command
    #[command(hide = true, name = "warden")]
    Watchdog(run::Watchdog),
}

/// How a command ends that met no error.
enum Exit {
    Done,
    Lagging,
    With(ExitCode),
}

/// Linked as `kubectl-driftgate`, it is a plugin of kubectl, and its help says so.
fn parse() -> Result<Cli, clap::Error> {
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let name =
        if program.ends_with("kubectl-driftgate") { "kubectl driftgate" } else { "driftgate" };
    Cli::from_arg_matches(&Cli::command().bin_name(name).try_get_matches()?)
}

/// clap quotes an argument that it did not expect, which may be a part of a tool's command line.
fn report(error: &clap::Error) {
    let text = error.render().to_string();
    let scrubbed = without_secrets(&text);
    if error.use_stderr() && scrubbed.trim_end() != text.trim_end() {
        scrubbed.lines().for_each(output::note);
    } else {
        drop(error.print());
    }
}

pub fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => {
            report(&error);
            // clap would exit with 2, which is kept for a state that lags.
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    match run(cli) {
        Ok(Exit::Done) => ExitCode::SUCCESS,
        Ok(Exit::Lagging) => ExitCode::from(LAGGING),
        Ok(Exit::With(code)) => code,
        Err(error) => {
            drop(writeln!(io::stderr(), "error: {}", printable(&error.to_string())));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, cluster }: Cli) -> Result<Exit, Error> {
    // It must be the only thread when it starts.
    if let Command::Watchdog(watchdog) = command {
        return Ok(Exit::With(watchdog.main()));
    }
    // The server's work is mostly waiting, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(2));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| Error::Other(format!("failed to start: {error}")))?;
    runtime.block_on(async {
        let done = match command {
            Command::Status(options) => return status::run(&cluster, &options).await,
            Command::Repair(options) => return repair::run(&cluster, &options).await,
            Command::Run(options) => return run::run(&cluster, &options).await,
            Command::Watchdog(_) => Ok(()),
            Command::Rollback(options) => return Box::pin(rollback::run(&cluster, &options)).await,
            Command::Manifests(options) => manifests::run(&cluster, &options),
            Command::Serve(options) => serve::run(&cluster, options).await,
            Command::Log(options) => log::run(&cluster, &options).await,
            Command::Init(options) => init::run(&cluster, &options).await,
            Command::Adopt(options) => adopt::run(&cluster, &options).await,
            Command::Release(options) => release::run(&cluster, &options).await,
            Command::Suggest(options) => suggest::run(&cluster, &options).await,
            Command::Unlock(options) => unlock::unlock(&cluster, &options).await,
            Command::Lock(options) => unlock::lock(&cluster, &options).await,
            Command::Doctor(options) => return Box::pin(doctor::run(&cluster, &options)).await,
            Command::Uninstall(options) => uninstall::run(&cluster, &options).await,
            Command::Completions(options) => completions::run(&options),
            Command::Verify(options) => verify::run(&cluster, &options).await,
            Command::Disable(options) => switch::disable(&cluster, &options).await,
            Command::Enable(options) => switch::enable(&cluster, &options).await,
        };
        done.map(|()| Exit::Done)
    })
}
