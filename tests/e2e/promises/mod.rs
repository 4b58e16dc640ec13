//! The two promises to users of a released version: its ledgers still open, and everything that it
//! offered to programs is still there.
//!
//! What a release offered is kept as a list of facts, one to a line, which these same tests
//! recorded from that release's own binary. `tests/fixtures/release-1950ea6/README.md` says how.

mod format_1;
mod incident;
mod interface;
mod ledger;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

use crate::tools::drivers::fixture;

/// The fixture folder of the latest release.
const RELEASE: &str = "release-1950ea6";

/// Separates a command or an object from something that it cannot do without.
const REQUIRES: &str = " requires ";

type Facts = BTreeSet<String>;

/// A built checkout of the release, which is set only to record it.
fn release_to_record() -> Option<PathBuf> {
    env::var_os("DRIFTGATE_RECORD_RELEASE").map(PathBuf::from)
}

fn checkout() -> PathBuf {
    release_to_record().unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into())
}

fn binary() -> PathBuf {
    let released = release_to_record().map(|checkout| checkout.join("target/debug/driftgate"));
    released.unwrap_or_else(|| env!("CARGO_BIN_EXE_driftgate").into())
}

/// Writes a fixture while a release is being recorded. One that exists is never replaced.
fn record(name: &str, contents: impl FnOnce() -> String) {
    let path = fixture(RELEASE).join(name);
    if release_to_record().is_some() && !path.exists() {
        fs::write(path, contents() + "\n").unwrap();
    }
}

fn recorded(name: &str) -> String {
    fs::read_to_string(fixture(RELEASE).join(name)).unwrap()
}

#[track_caller]
fn assert_still_offered(name: &str, current: &Facts) {
    record(name, || current.iter().cloned().collect::<Vec<_>>().join("\n"));
    let released: Facts = recorded(name).lines().map(str::to_owned).collect();
    assert!(released.len() > 10, "{name} lists too little to be whole");
    let breaks = breaks(&released, current);
    assert!(breaks.is_empty(), "compared with {RELEASE}/{name}: {breaks:#?}");
}

/// A program breaks when something that it used is gone, or when it must now give more.
fn breaks(released: &Facts, current: &Facts) -> Vec<String> {
    let gone = released.difference(current).filter(|fact| !fact.contains(REQUIRES));
    let demanded = current.difference(released).filter(|fact| {
        fact.split_once(REQUIRES).is_some_and(|(subject, _)| released.contains(subject))
    });
    let gone = gone.map(|fact| format!("gone: {fact}"));
    gone.chain(demanded.map(|fact| format!("new: {fact}"))).collect()
}

#[test]
fn a_removal_or_a_new_requirement_is_a_break_and_an_addition_is_not() {
    let facts = |lines: &str| lines.split(',').map(str::to_owned).collect();
    let released = facts("log,log --all,log requires --stack");
    let current = facts("log,log --new,log requires --user,ui,ui requires --port");
    assert_eq!(breaks(&released, &current), ["gone: log --all", "new: log requires --user"]);
}
