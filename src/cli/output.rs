//! Writes to standard output and standard error.
//!
//! The reader of a pipe may stop early, as `head` does. That is not an error, so a command's
//! effects and exit code never depend on whether its output was read.

use std::fmt::Display;
use std::io::{self, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Error, Result, anyhow, ensure};
use clap::ValueEnum;
use serde::Serialize;

use crate::object::printable;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints either `json` or the result of `text`.
    pub fn print(self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Text => print(&text()),
            Self::Json => print_json(json),
        }
    }
}

/// Drops the colours in `text` unless the output is a terminal, and honours `NO_COLOR`.
pub fn print(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).or_else(ignore_broken_pipe)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_escaped(&serde_json::to_string_pretty(value).map_err(failed)?)
}

pub fn print_json_line(value: &impl Serialize) -> Result<()> {
    print_escaped(&serde_json::to_string(value).map_err(failed)?)
}

/// JSON leaves some characters unescaped that a terminal would act on.
fn print_escaped(json: &str) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = json.lines().try_for_each(|line| writeln!(out, "{}", printable(line)));
    written.and_then(|()| out.flush()).or_else(ignore_broken_pipe)
}

/// Prints a line on standard error.
pub fn note(text: &str) {
    drop(writeln!(io::stderr(), "{}", printable(text)));
}

pub fn warn(warning: impl Display) {
    note(&format!("warning: {warning}"));
}

/// Asks a question on standard error. Fails unless the answer is yes.
pub fn confirm(question: &str) -> Result<()> {
    write!(io::stderr(), "{} [y/N] ", printable(question)).map_err(failed)?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(failed)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}

/// Whether an earlier write found standard output closed.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

fn ignore_broken_pipe(error: io::Error) -> Result<()> {
    if error.kind() != io::ErrorKind::BrokenPipe {
        return Err(failed(error));
    }
    IS_CLOSED.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn failed(error: impl Display) -> Error {
    anyhow!("failed to write the output: {error}")
}
