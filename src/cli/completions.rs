//! `driftgate completions`

use anyhow::Result;
use clap::{Args, CommandFactory as _};
use clap_complete::Shell;

use super::{Cli, output};

#[derive(Args)]
pub struct Options {
    /// The shell to print the script for
    shell: Shell,
}

pub fn run(options: &Options) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Cli::command(), "driftgate", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}
