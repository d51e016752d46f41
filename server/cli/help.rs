//! The help: one screen for `convene --help`, the longer lists that it leads to, and the layout of each command's own.

use super::output;
use clap::{
    Arg, Command,
    builder::{StyledStr, styling::Style},
    error::{ContextKind, ContextValue, ErrorKind},
};
use std::{cell::LazyCell, ffi::OsString};

/// What a newcomer runs first: each command line after `convene`, and what it does.
const FIRST_STEPS: [(&str, &str); 9] = [
    (r#"ask "Why is CI slow?""#, "Ask up to three vendors, read-only"),
    (r#"ask -c "How do we fix it?""#, "Follow up (--with claude,codex picks who)"),
    ("review", "Have several vendors review this branch"),
    ("init", "Save how to test this project, and then:"),
    (r#"implement "Add a retry""#, "Get a tested, reviewed branch"),
    (r#"council "Queue or outbox?""#, "Get independent answers and one summary"),
    (r#"vote "Which?" outbox queue"#, "Hold a vote, which you then approve"),
    ("open", "Do all this in the atlas, the web app"),
    ("doctor", "Check your CLIs and their logins"),
];

/// Commands that are listed together.
pub struct Group {
    pub title: &'static str,
    pub commands: &'static [&'static str],
}

const FIRST: Group = Group {
    title: "Start here",
    commands: &["ask", "review", "init", "implement", "council", "vote", "open", "doctor"],
};

const MORE: [Group; 5] = [
    Group { title: "Work", commands: &["chat", "dispatch", "jobs", "manifest", "deliberate", "tour"] },
    Group {
        title: "Records",
        commands: &["decisions", "search", "spend", "budget", "clean", "prune", "backup", "restore"],
    },
    Group { title: "Set-up", commands: &["list", "agent", "agents", "auth", "models", "trust", "completions"] },
    Group { title: "Bridge", commands: &["install", "uninstall", "mcp", "hook", "slot", "network"] },
    Group { title: "Server", commands: &["status", "stop", "serve", "passphrase", "reindex", "version"] },
];

const OPERATOR: Group = Group {
    title: "Summon's operator controls",
    commands: &["swarm", "fleet", "role", "usage", "context", "result", "telemetry", "bug-report", "onboard", "import"],
};

pub fn groups() -> impl Iterator<Item = &'static Group> {
    [&FIRST].into_iter().chain(&MORE).chain([&OPERATOR])
}

/// What `convene --help` prints. It fits a terminal of 80 columns and 24 lines.
pub fn overview() -> StyledStr {
    let bold = Style::new().bold();
    let mut text = "Convene puts the AI coding CLIs you already pay for to work together.\n".to_owned();
    text += &format!("\n{bold}{}:{bold:#}\n", FIRST.title);
    for (line, meaning) in FIRST_STEPS {
        text += &format!("  convene {line:<28}{meaning}\n");
    }
    text += &format!("\n{bold}More commands:{bold:#}\n");
    for Group { title, commands } in &MORE {
        text += &format!("  {title:<9}{}\n", commands.join(", "));
    }
    text += &format!("  {}: convene help operator\n", OPERATOR.title);
    text += "\n`convene help COMMAND` explains a command, and `convene help all` lists each.\n";
    text += "With --json, or through a pipe, most commands print JSON.\n";
    text.into()
}

/// Returns the list that `convene help all` or `convene help operator` asks for, if the arguments are one of those.
pub fn topic(args: &[OsString], cli: &LazyCell<Command, impl FnOnce() -> Command>) -> Option<String> {
    let words: Vec<&str> = args.iter().skip(1).map(|word| word.to_str()).collect::<Option<_>>()?;
    let chosen: Vec<&Group> = match words[..] {
        ["help" | "--help", "all"] => groups().collect(),
        ["help" | "--help", "operator"] => vec![&OPERATOR],
        _ => return None,
    };
    let mut text = String::new();
    for group in chosen {
        let commands = group.commands.iter().filter_map(|name| cli.find_subcommand(name));
        let row = |command: &Command| vec![format!("  {:<11}", command.get_name()), summary(command)];
        text += &format!("{}:\n{}\n", group.title, output::table(&commands.map(row).collect::<Vec<_>>()));
    }
    Some(text + "`convene help COMMAND` explains a command.\n")
}

pub fn summary(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// Gives each subcommand that `args` name a help with its whole description and one line for each flag. Left alone,
/// clap's `--help` takes three lines for a flag, and its `-h` leaves out the description.
pub fn compact(parent: Command, args: &[OsString]) -> Command {
    parent.mut_subcommands(|command| {
        if !args.iter().any(|word| word == command.get_name()) {
            return command;
        }
        let mut shown = command.clone().mut_args(with_values_explained);
        if let Some(description) = command.get_long_about() {
            shown = shown.about(description.clone());
        }
        compact(command, args).override_help(shown.render_help())
    })
}

/// Moves what each of a flag's values means into the flag's help, since the short layout only names the values.
fn with_values_explained(arg: Arg) -> Arg {
    if arg.get_id() == "help" {
        return arg.help("Print help");
    }
    let mut lines = vec![flag_help(&arg)];
    lines.extend(explained_values(&arg).iter().map(|value| format!("- {value}")));
    arg.help(lines.join("\n")).hide_possible_values(true).hide_default_value(true)
}

/// What a flag or an argument does, with its default, and with its values unless [`explained_values`] has them.
pub fn flag_help(arg: &Arg) -> String {
    let mut help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    if !arg.get_action().takes_values() {
        return help;
    }
    let values = arg.get_possible_values();
    if !values.is_empty() && explained_values(arg).is_empty() {
        let names: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
        help += &format!(" [one of: {}]", names.join(", "));
    }
    if let [default] = arg.get_default_values() {
        help += &format!(" [default: {}]", default.to_string_lossy());
    }
    help.trim_start().to_owned()
}

/// Each value of a flag with its meaning, or nothing if no value has one.
pub fn explained_values(arg: &Arg) -> Vec<String> {
    let values = arg.get_possible_values();
    if values.iter().all(|value| value.get_help().is_none()) {
        return Vec::new();
    }
    let line = |value: &clap::builder::PossibleValue| match value.get_help() {
        Some(meaning) => format!("{}: {meaning}", value.get_name()),
        None => value.get_name().to_owned(),
    };
    values.iter().map(line).collect()
}

/// Points to `convene ask` where a sentence was typed in place of a command.
pub fn with_tip_to_ask(mut error: clap::Error) -> clap::Error {
    let typed = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string).unwrap_or_default();
    if error.kind() == ErrorKind::InvalidSubcommand && typed.contains([' ', '?']) {
        let tip = StyledStr::from("to ask your agents a question, use 'convene ask \"QUESTION\"'");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::Cli;

    fn help_for(line: &str) -> String {
        let args: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        let error = compact(Cli::whole(), &args).try_get_matches_from(&args).unwrap_err();
        with_tip_to_ask(error).to_string()
    }

    fn examples_under(command: &Command, lines: &mut Vec<String>) {
        let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        lines.extend(after.lines().filter(|line| line.starts_with("  convene ")).map(String::from));
        for subcommand in command.get_subcommands() {
            examples_under(subcommand, lines);
        }
    }

    #[test]
    fn every_command_is_in_one_group() {
        let cli = Cli::whole();
        let mut commands: Vec<&str> = cli.get_subcommands().map(Command::get_name).collect();
        let mut grouped: Vec<&str> = groups().flat_map(|group| group.commands).copied().chain(["help"]).collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }

    #[test]
    fn the_overview_fits_one_screen_and_leads_to_every_command() {
        let overview = help_for("convene --help");
        assert!(overview.lines().count() < 24 && overview.lines().all(|line| line.len() <= 80), "{overview}");
        let mut first: Vec<&str> = FIRST_STEPS.iter().filter_map(|(line, _)| line.split(' ').next()).collect();
        first.dedup();
        assert_eq!((first[0], &first[..]), ("ask", FIRST.commands));

        let list = |name: &str| topic(&["convene", "help", name].map(OsString::from), &LazyCell::new(Cli::whole));
        let (all, operator) = (list("all").unwrap(), list("operator").unwrap());
        for command in Cli::whole().get_subcommands().filter(|command| command.get_name() != "help") {
            let name = command.get_name();
            assert!(all.contains(&summary(command)), "{name}");
            assert!(overview.contains(&format!(" {name}")) || operator.contains(&format!("\n  {name} ")), "{name}");
        }
        assert_eq!(list("review"), None);
    }

    #[test]
    fn every_example_parses() {
        let cli = Cli::whole();
        let mut lines: Vec<String> = FIRST_STEPS.iter().map(|(line, _)| format!("convene {line}")).collect();
        examples_under(&cli, &mut lines);
        assert!(lines.len() > FIRST_STEPS.len());
        for line in lines {
            if let Err(error) = cli.clone().try_get_matches_from(shlex::split(&line).unwrap()) {
                panic!("{line}\n{error}");
            }
        }
    }

    #[test]
    fn a_commands_help_is_the_same_however_it_is_asked_for_and_loses_nothing() {
        let help = help_for("convene open --help");
        assert_eq!([help_for("convene open -h"), help_for("convene help open")], [&*help, &*help]);
        for words in ["environment of this command", "[default: auto]", "- link: Print the link"] {
            assert!(help.contains(words), "{help}");
        }
        assert!(help_for("convene why?").contains("convene ask"));
    }
}
