//! Standard output, with colour only where it is wanted.
//!
//! A reader may stop early, as `head` does. That is no error and ends no command, so what a command
//! does and the code that it exits with never depend on whether it was read.

use std::io::{
    Write as _, {self},
};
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
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).or_else(unless_closed)
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print_safely(&serde_json::to_string_pretty(value)?)
}

pub fn print_json_line(value: &impl Serialize) -> io::Result<()> {
    print_safely(&serde_json::to_string(value)?)
}

/// JSON leaves some characters unescaped that a terminal would act on.
fn print_safely(json: &str) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = json.lines().try_for_each(|line| writeln!(out, "{}", printable(line)));
    written.and_then(|()| out.flush()).or_else(unless_closed)
}

/// A remark on standard error.
pub fn note(text: &str) {
    drop(writeln!(io::stderr(), "{}", printable(text)));
}

/// Asks on standard error, and takes anything but a yes for a no.
pub fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Whether the reader was found to have gone.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

fn unless_closed(error: io::Error) -> io::Result<()> {
    if error.kind() != io::ErrorKind::BrokenPipe {
        return Err(error);
    }
    IS_CLOSED.store(true, Ordering::Relaxed);
    Ok(())
}
