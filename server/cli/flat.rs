//! Rewrites Summon's flat form, such as `--list` or `--agent … --prompt …`, as the subcommand that it means.

use clap::{Arg, Command};
use std::{cell::LazyCell, ffi::OsString, ops::Range};

/// Each flag that names a command, the command's words, and whether the flag's value follows them.
const COMMANDS: [(&str, &str, bool); 39] = [
    ("auth-action", "auth", true),
    ("bug-report", "bug-report", false),
    ("chat-action", "chat", true),
    ("council-status", "council status", true),
    ("resume-run", "council resume", true),
    ("council", "council", false),
    ("deliberate", "deliberate", false),
    ("deliberate-cancel", "deliberate cancel", true),
    ("deliberate-open", "deliberate open", true),
    ("deliberate-recover", "deliberate recover", true),
    ("deliberate-replay", "deliberate replay", true),
    ("deliberate-resume", "deliberate resume", true),
    ("deliberate-status", "deliberate status", true),
    ("doctor", "doctor", false),
    ("fleet-action", "fleet", true),
    ("jobs-cancel", "jobs cancel", true),
    ("jobs-extend", "jobs extend", true),
    ("jobs-list", "jobs list", false),
    ("jobs-resume", "jobs resume", true),
    ("jobs-status", "jobs status", true),
    ("jobs-steer", "jobs steer", true),
    ("jobs-wait", "jobs wait", true),
    ("list", "list", false),
    ("list-models", "models", false),
    ("manifest", "manifest", true),
    ("new-agent", "agent new", true),
    ("onboard", "onboard", false),
    ("role-approve", "role approve", true),
    ("role-list", "role list", false),
    ("role-propose", "role propose", true),
    ("role-resolve", "role resolve", true),
    ("set-agent", "agent set", true),
    ("swarm-action", "swarm", true),
    ("telemetry-clear", "telemetry clear", false),
    ("telemetry-disable", "telemetry disable", false),
    ("telemetry-enable", "telemetry enable", false),
    ("telemetry-status", "telemetry status", false),
    ("usage-action", "usage", true),
    ("validate-agents", "agents validate", false),
];

/// For each command, the flat flags whose values it takes as positional arguments, in that order.
const POSITIONAL_FLAGS: [(&str, &[&str]); 2] =
    [("swarm", &["--swarm-run-id"]), ("fleet", &["--fleet-file", "--fleet-lane", "--fleet-approval-id"])];

pub fn rewrite(args: Vec<OsString>, cli: &LazyCell<Command, impl FnOnce() -> Command>) -> Vec<OsString> {
    let mut args = name_command(args, cli);
    let Some((_, flags)) =
        POSITIONAL_FLAGS.into_iter().find(|(command, _)| args.get(1).is_some_and(|word| word == command))
    else {
        return args;
    };
    if let Some(verb) = args.get(2).and_then(|word| word.to_str()?.strip_prefix("approval-")).map(OsString::from) {
        args.splice(2..3, ["approval".into(), verb]);
    }
    let words: Vec<OsString> = flags.iter().filter_map(|flag| take_value(&mut args, flag)).collect();
    args.extend(words);
    args
}

/// Removes a flag and its value from the arguments, and returns the value.
fn take_value(args: &mut Vec<OsString>, flag: &str) -> Option<OsString> {
    let inline = |word: &OsString| Some(OsString::from(word.to_str()?.strip_prefix(flag)?.strip_prefix('=')?));
    let at = args.iter().position(|word| word == flag || inline(word).is_some())?;
    let (value, length) =
        inline(&args[at]).map(|value| (value, 1)).or(args.get(at + 1).map(|next| (next.clone(), 2)))?;
    args.drain(at..at + length);
    Some(value)
}

/// One flag of a flat command line.
struct Flag {
    name: String,
    value: Option<OsString>,
    /// The positions of the flag and its value among the arguments.
    span: Range<usize>,
}

/// Puts the words of the subcommand in place of the flag that names it.
fn name_command(mut args: Vec<OsString>, cli: &LazyCell<Command, impl FnOnce() -> Command>) -> Vec<OsString> {
    // `dispatch` is the default, so Summon takes it ahead of any flat form.
    let follows_dispatch = args.get(1).is_some_and(|word| word == "dispatch");
    let start = if follows_dispatch { 2 } else { 1 };
    let names_command = |word: &OsString| {
        let flag = word.as_encoded_bytes().strip_prefix(b"--").unwrap_or_default();
        COMMANDS.iter().any(|(name, ..)| flag.split(|byte| *byte == b'=').next() == Some(name.as_bytes()))
    };
    let opens_with_flag = args.get(start).is_some_and(|word| word.as_encoded_bytes().starts_with(b"--"));
    if !opens_with_flag || (follows_dispatch && !args.iter().any(names_command)) {
        return args;
    }
    let flags = leading_flags(&args, start, cli);
    let end = flags.last().map_or(start, |flag| flag.span.end);
    if args.get(end).is_some_and(|word| cli.find_subcommand(word).is_some()) {
        return args;
    }

    let has = |names: &[&str]| !follows_dispatch && flags.iter().any(|flag| names.contains(&&*flag.name));
    // Summon takes `--council` beside the flags that name one of its verbs.
    if has(&["resume-run", "council-status"])
        && let Some(flag) = flags.iter().find(|flag| flag.name == "council")
    {
        args.drain(flag.span.clone());
        return name_command(args, cli);
    }
    let (command, value) = match flags.iter().find_map(|flag| Some((command_named_by(&flag.name)?, flag))) {
        Some(((_, command, _), flag)) => {
            args.drain(flag.span.clone());
            (command, flag.value.clone())
        }
        None if has(&["agent", "lane", "prompt", "prompt-file"]) => ("dispatch", None),
        None if has(&["browser", "cwd"]) => ("open", None),
        None => return args,
    };
    args.splice(1..start, command.split(' ').map(OsString::from).chain(value));
    args
}

/// Reads flags from `start` up to the first word that is neither a flag nor a flag's value.
fn leading_flags(args: &[OsString], start: usize, cli: &LazyCell<Command, impl FnOnce() -> Command>) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut at = start;
    while let Some(word) = args.get(at).map(|word| word.to_string_lossy())
        && let Some(flag) = word.strip_prefix("--")
    {
        let is_value = |next: &OsString| match command_named_by(flag) {
            Some((.., has_value)) => has_value,
            None => takes(cli, flag, next),
        };
        let flag = match (flag.split_once('='), args.get(at + 1)) {
            (Some((name, value)), _) => Flag { name: name.into(), value: Some(value.into()), span: at..at + 1 },
            (None, Some(next)) if is_value(next) => {
                Flag { name: flag.into(), value: Some(next.clone()), span: at..at + 2 }
            }
            (None, _) => Flag { name: flag.into(), value: None, span: at..at + 1 },
        };
        at = flag.span.end;
        flags.push(flag);
    }
    flags
}

fn command_named_by(flag: &str) -> Option<(&'static str, &'static str, bool)> {
    COMMANDS.into_iter().find(|(name, ..)| *name == flag)
}

/// Finds a flag of `command` or of any command under it.
pub fn find_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    let is_named =
        |arg: &&Arg| arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name));
    command
        .get_arguments()
        .find(is_named)
        .or_else(|| command.get_subcommands().find_map(|under| find_flag(under, name)))
}

/// Whether the word after a flag is its value.
fn takes(cli: &Command, name: &str, next: &OsString) -> bool {
    let is_positional = POSITIONAL_FLAGS.iter().flat_map(|(_, flags)| *flags).any(|flag| flag[2..] == *name);
    is_positional
        || find_flag(cli, name).is_some_and(|flag| {
            let is_optional = flag.get_num_args().is_some_and(|count| count.min_values() == 0);
            flag.get_action().takes_values() && !(is_optional && next.as_encoded_bytes().starts_with(b"--"))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(flat: &str, expected: &str) {
        let args = format!("convene {flat}").split_whitespace().map(OsString::from).collect();
        let rewritten = rewrite(args, &LazyCell::new(crate::cli::Cli::whole));
        assert_eq!(rewritten[1..].join(" ".as_ref() as &std::ffi::OsStr), expected);
    }

    #[test]
    fn flat_forms_become_subcommands() {
        check("--cwd x --list", "list --cwd x");
        check("--agent a --prompt --list", "dispatch --agent a --prompt --list");
        check(
            "--chat-session s --chat-action post --chat-message --list",
            "chat post --chat-session s --chat-message --list",
        );
        check("--chat-action=list", "chat list");
        check("--jobs-list --json", "jobs list --json");
        check("--job-message --list --jobs-steer a1", "jobs steer a1 --job-message --list");
        check("--browser link", "open --browser link");
        check("--worktree --agent a --prompt x", "dispatch --worktree --agent a --prompt x");
        check("--retries 1 --manifest m.json --agent a", "manifest m.json --retries 1 --agent a");
        check("dispatch --manifest=m.json", "manifest m.json");
        check("--question --list --council", "council --question --list");
        check("--council --resume-run c1 --json", "council resume c1 --json");
        check("--swarm-run-id r --swarm-action claim --worker w", "swarm claim --worker w r");
        check("--fleet-lane=l --fleet-action approval-approve --fleet-file f", "fleet approval approve f l");
        check("--role-propose gate reviewer --cwd x", "role propose gate reviewer --cwd x");
        check("--new-agent a --set model=m", "agent new a --set model=m");
    }

    #[test]
    fn everything_else_is_left_alone() {
        for args in ["", "--json", "--version", "--json dispatch --agent a", "chat say r --message --list"] {
            check(args, args);
        }
    }

    crate::model::mangle::survives!(["--json --fleet-lane=l --fleet-action approval-approve --agent a"], |text| {
        rewrite(
            ["convene"].into_iter().chain(text.split(' ').take(200)).map(OsString::from).collect(),
            &LazyCell::new(crate::cli::Cli::whole),
        )
    });
}
