//! `rankle completions` and `rankle man`, both made from the table of arguments.

use crate::arguments::Arguments;
use crate::print;
use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use std::path::Path;

/// The generators would offer the commands that only rankle itself runs.
fn public(command: &Command) -> Command {
    let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    let mut copy = Command::new(command.get_name().to_owned())
        .args(command.get_arguments().cloned())
        .groups(command.get_groups().cloned())
        .subcommands(shown.map(public));
    if let Some(about) = command.get_about() {
        copy = copy.about(about.clone());
    }
    copy
}

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    let mut command = public(&Arguments::command()).version(env!("CARGO_PKG_VERSION"));
    clap_complete::generate(shell, &mut command, "rankle", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn man(folder: Option<&Path>) -> Result<()> {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Arguments::command()).render(&mut page)?;
        return print(&String::from_utf8_lossy(&page));
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Arguments::command(), folder))
        .with_context(|| format!("cannot write in {}; name a folder of your own", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &Command, words: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = Vec::from_iter(help.lines().filter(|line| line.starts_with("  ")));
        assert!(examples.iter().any(|line| line.contains(words)), "`{words} --help` has no example");
        for example in examples.iter().filter_map(|line| line.find("rankle ").map(|at| &line[at..])) {
            let words = shlex::split(example.split("  ").next().unwrap()).expect("it is a shell's line");
            let own = words.iter().take_while(|word| !["|", ">", "&&", "&"].contains(&word.as_str()));
            let own = own.map(|word| if word.starts_with('$') { "1" } else { word });
            let parsed = Arguments::command().try_get_matches_from(own);
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            check(inner, &format!("{words} {}", inner.get_name()));
        }
    }

    #[test]
    fn every_help_has_examples_that_parse() {
        check(&Arguments::command(), "rankle");
    }
}
