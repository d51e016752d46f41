//! Rewrites Summon's flat form, such as `--list` or `--agent … --prompt …`, as the subcommand that it means.

use clap::{Arg, Command};
use std::{cell::LazyCell, ffi::OsString};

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

/// By command, the flags whose values its verbs take as plain words, in that order.
const WORDS: [(&str, &[&str]); 2] =
    [("swarm", &["--swarm-run-id"]), ("fleet", &["--fleet-file", "--fleet-lane", "--fleet-approval-id"])];

pub fn rewrite(args: Vec<OsString>, cli: &LazyCell<Command, impl FnOnce() -> Command>) -> Vec<OsString> {
    let mut args = name_command(args, cli);
    let Some((_, flags)) = WORDS.into_iter().find(|(command, _)| args.get(1).is_some_and(|word| word == command))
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

fn take_value(args: &mut Vec<OsString>, flag: &str) -> Option<OsString> {
    let inline = |word: &OsString| Some(OsString::from(word.to_str()?.strip_prefix(flag)?.strip_prefix('=')?));
    let at = args.iter().position(|word| word == flag || inline(word).is_some())?;
    let (value, length) =
        inline(&args[at]).map(|value| (value, 1)).or(args.get(at + 1).map(|next| (next.clone(), 2)))?;
    args.drain(at..at + length);
    Some(value)
}

fn name_command(mut args: Vec<OsString>, cli: &LazyCell<Command, impl FnOnce() -> Command>) -> Vec<OsString> {
    let naming = |name: &str| COMMANDS.into_iter().find(|(flag, ..)| *flag == name);
    let mut flags = Vec::new();
    // `dispatch` is the default, so Summon takes it ahead of any flat form.
    let start = if args.get(1).is_some_and(|word| word == "dispatch") { 2 } else { 1 };
    let names_command = |word: &OsString| {
        let flag = word.as_encoded_bytes().strip_prefix(b"--").unwrap_or_default();
        COMMANDS.iter().any(|(name, ..)| flag.split(|byte| *byte == b'=').next() == Some(name.as_bytes()))
    };
    let opens_with_flag = args.get(start).is_some_and(|word| word.as_encoded_bytes().starts_with(b"--"));
    if !opens_with_flag || start == 2 && !args.iter().any(names_command) {
        return args;
    }
    let mut at = start;
    while let Some(word) = args.get(at).map(|word| word.to_string_lossy().into_owned()) {
        // A word that is neither a flag nor a flag's value is a subcommand, or clap's to complain about.
        let Some(flag) = word.strip_prefix("--") else { break };
        let (name, inline) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.into())));
        let next = args.get(at + 1).filter(|next| inline.is_none() && takes(cli, name, next));
        let next =
            naming(name).map_or(next, |(.., has_value)| args.get(at + 1).filter(|_| has_value && inline.is_none()));
        let end = at + 1 + usize::from(next.is_some());
        flags.push((name.to_owned(), inline.or(next.cloned()), at..end));
        at = end;
    }
    if args.get(at).is_some_and(|word| cli.find_subcommand(word).is_some()) {
        return args;
    }

    let has = |names: &[&str]| start == 1 && flags.iter().any(|(name, ..)| names.contains(&&**name));
    // Summon takes `--council` beside the flags that name one of its verbs.
    if has(&["resume-run", "council-status"])
        && let Some((.., span)) = flags.iter().find(|(name, ..)| name == "council")
    {
        args.drain(span.clone());
        return name_command(args, cli);
    }
    let (command, value, consumed) =
        match flags.iter().find_map(|(name, value, span)| Some((naming(name)?, value, span))) {
            Some(((_, command, _), value, span)) => (command, value.clone(), span.clone()),
            None if has(&["agent", "lane", "prompt", "prompt-file"]) => ("dispatch", None, 1..1),
            None if has(&["browser", "cwd"]) => ("open", None, 1..1),
            None => return args,
        };
    args.drain(consumed);
    args.splice(1..start, command.split(' ').map(OsString::from).chain(value));
    args
}

/// A flag of `command` or of any command under it.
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
    let is_word = WORDS.iter().flat_map(|(_, flags)| *flags).any(|flag| flag[2..] == *name);
    is_word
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
