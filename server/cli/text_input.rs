//! Reads the text that a command is given: typed after a flag, read from a file, or piped in.

use crate::{
    host::{files, platform},
    model::{Error, Result},
    runtime::project,
};
use clap::ArgMatches;
use std::path::Path;

/// The flags that take a text. Each has a partner, such as `--prompt-file`.
const FLAGS: [&str; 3] = ["prompt", "message", "question"];

/// Returns the text of `--FLAG` or `--FLAG-file`. With both, what is piped in follows what was typed.
pub fn read(flag: &str, typed: Option<&str>, file: Option<&Path>, limit: usize) -> Result<Option<String>> {
    let Some(file) = file else { return Ok(typed.map(String::from)) };
    let Some(typed) = typed else { return project::read_for_agent(file, limit).map(Some) };
    if file != Path::new("-") {
        let error = Error::invalid(format!("--{flag} cannot go with --{flag}-file, unless that file is `-`."));
        return Err(error.hint(format!("To send both, write `--{flag}-file - < FILE`.")));
    }
    let piped = files::read_input(file, limit)?;
    if piped.trim().is_empty() {
        return Err(Error::invalid(format!("Nothing was piped in for --{flag}-file, so nobody was asked.")));
    }
    Ok(Some(format!("{typed}\n\n{piped}")))
}

/// Returns which of the flags that take a text the command was given.
pub fn flag_in(mut matches: &ArgMatches) -> Option<&'static str> {
    while let Some((_, inner)) = matches.subcommand() {
        matches = inner;
    }
    let texts: Vec<&str> =
        matches.ids().map(|id| id.as_str().trim_start_matches("plain_").trim_end_matches("_file")).collect();
    FLAGS.into_iter().find(|flag| texts.contains(flag))
}

/// Returns a warning if text was piped in and not read.
///
/// Stdin is never read unasked, since a shell loop may be reading its own list from there. This is called as late as
/// possible, to give the program that writes to the pipe time to do so.
pub fn unread_warning(flag: &str) -> Option<String> {
    if !platform::has_unread_stdin() {
        return None;
    }
    Some(format!(
        "The text that was piped in was not read, so no agent saw it. Add `--{flag}-file -` to send it, or \
             `< /dev/null` if it is not for Convene."
    ))
}
