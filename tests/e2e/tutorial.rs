//! Runs the commands of `docs/tutorial.md`, and compares their output with what the page shows.

use std::path::{Path, PathBuf};
use std::{env, fs};

use testbed::{Outcome, Program, eventually};
use wildmatch::WildMatchPattern;

use crate::world::World;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// The stack that the tutorial declares.
const STACK: &str = "blog";

#[test]
fn the_tutorial_prints_what_it_shows() {
    let page = fs::read_to_string(Path::new(REPOSITORY).join("docs/tutorial.md")).unwrap();
    let steps = steps(&page);
    assert!(steps.len() > 10, "found only {} commands in the tutorial", steps.len());

    // Every step runs even after a difference, so that the last one deletes the stack.
    let mut terminal = Terminal::open(World::shared());
    let differences: Vec<_> = steps
        .iter()
        .filter_map(|Step { command, shown }| {
            let printed = terminal.run(command);
            (!fits(shown, &printed))
                .then(|| format!("$ {command}\n--- shown\n{shown}--- printed\n{printed}"))
        })
        .collect();
    assert!(differences.is_empty(), "the tutorial is out of date:\n{}", differences.join("\n"));
}

/// A command in a `console` block, and the output that the page shows below it.
struct Step {
    command: String,
    shown: String,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for block in page.split("```console").skip(1) {
        let (block, _) = block.split_once("```").expect("a block is never closed");
        for step in block.split("\n$ ").skip(1) {
            let lines: Vec<_> = step.lines().collect();
            let last = if lines[0].ends_with("<<EOF") {
                lines.iter().position(|line| *line == "EOF")
            } else {
                lines.iter().position(|line| !line.ends_with('\\'))
            };
            let (command, shown) = lines.split_at(last.expect("a command never ends") + 1);
            let shown = shown.iter().flat_map(|line| [line, "\n"]).collect();
            steps.push(Step { command: command.join("\n"), shown });
        }
    }
    steps
}

/// Whether the output is what the page shows, apart from times and what an ellipsis stands for.
fn fits(shown: &str, printed: &str) -> bool {
    WildMatchPattern::<'…', '\0'>::new(&without_times(shown)).matches(&without_times(printed))
}

fn without_times(output: &str) -> String {
    let is_date_or_time = |word: &str| {
        let shape = word.replace(|c: char| c.is_ascii_digit(), "0");
        shape.starts_with("0000-00-00") || shape.starts_with("00:00:00")
    };
    let lines = output.trim_end().lines().map(|line| {
        let words = line.trim_end().split(' ');
        words.map(|it| if is_date_or_time(it) { "TIME" } else { it }).collect::<Vec<_>>().join(" ")
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The reader's terminal, set up as `cargo xtask demo --keep` tells them to.
struct Terminal<'a> {
    world: &'a World,
    path: Vec<PathBuf>,
    last_exit_code: i32,
}

impl<'a> Terminal<'a> {
    fn open(world: &'a World) -> Self {
        let driftgate = PathBuf::from(env!("CARGO_BIN_EXE_driftgate"));
        let programs = [driftgate, Program::Helm.path().unwrap(), Program::Kubectl.path().unwrap()];
        let folders = programs.iter().map(|program| program.parent().unwrap().to_owned());
        let inherited = env::var_os("PATH").unwrap();
        let path = folders.chain(env::split_paths(&inherited)).collect();
        Self { world, path, last_exit_code: 0 }
    }

    /// Returns standard output and standard error together, as a terminal shows them.
    fn run(&mut self, command: &str) -> String {
        if command.starts_with("driftgate log") || command.starts_with("driftgate status") {
            self.wait_for_the_ledger();
        }
        let script = format!("exec 2>&1; (exit {}); {command}", self.last_exit_code);
        let mut shell = self.world.alice.command("bash");
        shell
            .args(["-c", &script])
            .current_dir(REPOSITORY)
            .env("PATH", env::join_paths(&self.path).unwrap())
            .env("CI_KUBECONFIG", self.world.deployer.kubeconfig());
        let outcome = Outcome::of(&mut shell, "");
        self.last_exit_code = outcome.code.unwrap_or_else(|| panic!("failed to run {outcome}"));
        outcome.stdout
    }

    /// A write is settled long before a reader has typed the next command, but the test is faster.
    fn wait_for_the_ledger(&self) {
        eventually("every entry to be settled", || {
            let entries = self.world.gate.log(STACK, &[]);
            entries.iter().all(|entry| entry["outcome"] != "pending").then_some(())
        });
    }
}
