//! Rewrites Summon's flat form, such as `--list` or `--agent … --prompt …`, as the subcommand that it means.

use clap::Command;
use std::ffi::OsString;

pub fn rewrite(mut args: Vec<OsString>, cli: &Command) -> Vec<OsString> {
    let mut flags = Vec::new();
    let mut at = 1;
    while let Some(word) = args.get(at).map(|word| word.to_string_lossy().into_owned()) {
        // A word that is neither a flag nor a flag's value is a subcommand, or clap's to complain about.
        let Some(flag) = word.strip_prefix("--") else { return args };
        let (name, inline) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.into())));
        let length = if inline.is_none()
            && (name == "chat-action" || (name.starts_with("jobs-") && name != "jobs-list") || takes_value(cli, name))
        {
            2
        } else {
            1
        };
        flags.push((name.to_owned(), inline.or(args.get(at + 1).cloned()), at..(at + length).min(args.len())));
        at += length;
    }

    let find = |wanted: &str| flags.iter().find(|(name, ..)| name == wanted).cloned();
    let (command, consumed): (Vec<OsString>, _) = if let Some((_, action, span)) = find("chat-action") {
        (["chat".into()].into_iter().chain(action).collect(), span)
    } else if let Some((name, id, span)) = flags.iter().find(|(name, ..)| name.starts_with("jobs-")).cloned() {
        let words = ["jobs".into(), name.trim_start_matches("jobs-").into()];
        (words.into_iter().chain(id.filter(|_| name != "jobs-list")).collect(), span)
    } else if let Some((_, _, span)) = find("list") {
        (vec!["list".into()], span)
    } else if ["agent", "prompt", "prompt-file"].into_iter().any(|name| find(name).is_some()) {
        (vec!["dispatch".into()], 0..0)
    } else if ["browser", "cwd"].into_iter().any(|name| find(name).is_some()) {
        (vec!["open".into()], 0..0)
    } else {
        return args;
    };
    args.drain(consumed);
    args.splice(1..1, command);
    args
}

fn takes_value(command: &Command, name: &str) -> bool {
    let is_named =
        |arg: &&clap::Arg| arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name));
    command.get_arguments().filter(is_named).any(|arg| arg.get_action().takes_values())
        || command.get_subcommands().any(|subcommand| takes_value(subcommand, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    fn check(flat: &str, expected: &str) {
        let args = format!("convene {flat}").split_whitespace().map(OsString::from).collect();
        let rewritten = rewrite(args, &crate::cli::Cli::command());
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
    }

    #[test]
    fn everything_else_is_left_alone() {
        for args in ["", "--json", "--version", "--json dispatch --agent a", "chat say r --message --list"] {
            check(args, args);
        }
    }
}
