//! The test that generates the command reference from the clap definitions, and keeps it current.

use std::fmt::Write as _;

use clap::{Arg, Command, CommandFactory as _};

use super::Cli;
use crate::examples::assert_is_current;

#[test]
fn the_reference_is_current() {
    let mut cli = Cli::command();
    cli.build();
    let mut page =
        "# Commands\n\nThis page is generated from the code, and `driftgate COMMAND --help` \
        prints the same text.\nEvery command exits with 1 on an error, and accepts these flags:\n"
            .to_owned();
    add_table(&mut page, &cli, Arg::is_global_set);
    for command in
        cli.get_subcommands_mut().filter(|it| !it.is_hide_set() && it.get_name() != "help")
    {
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        let (name, about) = (command.get_name(), command.get_about().unwrap());
        writeln!(page, "\n## {name}\n\n{about}.\n\n```\n{usage}\n```").unwrap();
        add_table(&mut page, command, |arg| !arg.is_global_set());
        if let Some(more) = command.get_after_help() {
            writeln!(page, "\n{more}").unwrap();
        }
    }
    assert_is_current("docs/reference/cli.md", &page);
}

fn add_table(page: &mut String, command: &Command, is_wanted: fn(&Arg) -> bool) {
    let arguments = command.get_arguments().filter(|arg| is_wanted(arg) && arg.get_id() != "help");
    for (index, arg) in arguments.enumerate() {
        if index == 0 {
            page.push_str("\n| Argument | Meaning | Default |\n|---|---|---|\n");
        }
        let short = arg.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
        let (mut meaning, mut default) = (arg.get_help().unwrap().to_string(), String::new());
        if arg.get_action().takes_values() {
            let words: Vec<_> =
                arg.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
            meaning.extend((!words.is_empty()).then(|| format!(": {}", words.join(", "))));
            let values: Vec<_> =
                arg.get_default_values().iter().map(|it| format!("`{}`", it.display())).collect();
            default = values.join(", ");
        }
        writeln!(page, "| `{short}{arg}` | {meaning} | {default} |").unwrap();
    }
}
