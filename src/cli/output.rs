//! Writes to standard output and standard error.
//!
//! The reader of a pipe may stop early, as `head` does. That is not an error, so a command's
//! effects and exit code never depend on whether its output was read.

use std::fmt::Display;
use std::io::{self, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use serde::Serialize;

use crate::object::printable;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Drops the colours in `text` unless the output is a terminal, and honours `NO_COLOR`.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).or_else(ignore_broken_pipe)
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print_escaped(&serde_json::to_string_pretty(value)?)
}

pub fn print_json_line(value: &impl Serialize) -> io::Result<()> {
    print_escaped(&serde_json::to_string(value)?)
}

/// JSON leaves some characters unescaped that a terminal would act on.
fn print_escaped(json: &str) -> io::Result<()> {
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

/// Asks a question on standard error. Any answer other than yes counts as no.
pub fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Whether an earlier write found standard output closed.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

fn ignore_broken_pipe(error: io::Error) -> io::Result<()> {
    if error.kind() != io::ErrorKind::BrokenPipe {
        return Err(error);
    }
    IS_CLOSED.store(true, Ordering::Relaxed);
    Ok(())
}
