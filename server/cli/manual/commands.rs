//! Tests the `convene` commands that the README and the manual show, and those that earlier versions documented.

use super::{ROOT, pages};
use crate::cli::{Cli, flat, help};
use clap::{Command, error::ErrorKind};
use regex::Regex;
use std::{cell::LazyCell, ffi::OsString, fs};

/// Returns each `convene` command in a shell script, without the pipes, redirections and comments around it.
fn commands_in(script: &str) -> Vec<String> {
    let command = Regex::new(r#"(?m)(?:^|[|&(]) *(convene(?: (?:"[^"]*"|'[^']*'|[^"'\n|&<>)#])*|$))"#).unwrap();
    let script = script.replace("\\\n", "");
    command.captures_iter(&script).map(|found| found[1].trim().to_owned()).collect()
}

/// Parses a command line as `convene` does, and runs nothing.
fn parse(cli: &mut Command, line: &str) -> Result<(), clap::Error> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a shell cannot split this: {line}"));
    let args: Vec<OsString> = words.into_iter().map(OsString::from).collect();
    let whole = LazyCell::new(Cli::whole);
    if help::topic(&args, &whole).is_some() {
        return Ok(());
    }
    match cli.try_get_matches_from_mut(flat::rewrite(args, &whole)) {
        Err(error) if error.kind() != ErrorKind::DisplayHelp => Err(error),
        _ => Ok(()),
    }
}

#[test]
fn commands_are_found_in_pipes_substitutions_and_continued_lines() {
    let script = "convene\nid=$(convene a \"b | c\" | jq .d)\ne | convene f \\\n -g && convene h > i # convene j\n";
    assert_eq!(commands_in(script), ["convene", "convene a \"b | c\"", "convene f  -g", "convene h"]);
}

#[test]
fn every_command_in_a_code_block_is_accepted() {
    let mut cli = Cli::whole();
    assert!(parse(&mut cli, "convene review --no-such-flag").is_err());
    let mut refused = Vec::new();
    for page in pages() {
        for line in page.scripts.iter().flat_map(|script| commands_in(script)) {
            if let Err(error) = parse(&mut cli, &line) {
                refused.push(format!("{}: {line}\n{error}", page.path.display()));
            }
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

/// A command in a sentence may leave out its arguments, so only a word that the parser does not know is a fault.
#[test]
fn every_command_in_a_sentence_exists() {
    let mut cli = Cli::whole();
    let mut refused = Vec::new();
    for page in pages() {
        let whole_commands = page.inline_code.iter().filter(|code| !code.contains(['…', '[']));
        for line in whole_commands.flat_map(|code| commands_in(code)) {
            let Err(error) = parse(&mut cli, &line) else { continue };
            if matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand) {
                refused.push(format!("{}: {line}\n{error}", page.path.display()));
            }
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

/// Users' scripts depend on these. Each line of the fixture is a command, followed by its flags.
#[test]
fn every_command_and_flag_of_earlier_versions_is_still_there() {
    let cli = Cli::whole();
    for line in fs::read_to_string(format!("{ROOT}/e2e/fixtures/commands.txt")).unwrap().lines() {
        let mut command = &cli;
        for word in line.split(' ').skip(1) {
            if word.starts_with('-') {
                assert!(has_flag(command, word), "{word} is gone from: {line}");
            } else {
                command = command.find_subcommand(word).unwrap_or_else(|| panic!("{word} is gone from: {line}"));
            }
        }
    }
}

fn has_flag(command: &Command, flag: &str) -> bool {
    let mut spellings = Vec::new();
    for argument in command.get_arguments() {
        let aliases = argument.get_all_aliases().unwrap_or_default();
        spellings.extend(aliases.into_iter().chain(argument.get_long()).map(|long| format!("--{long}")));
        spellings.extend(argument.get_short().map(|short| format!("-{short}")));
    }
    spellings.iter().any(|spelling| spelling == flag)
}
