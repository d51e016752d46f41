//! Writes the command reference from the commands' own help, and tests that the page in `docs/` is current.

use super::{Cli, help};
use clap::{Arg, Command};
use std::collections::BTreeMap;

const PAGE: &str = "docs/reference/commands.md";
/// A flag that this many commands have, with the same help, is explained once.
const SHARED_FROM: usize = 3;

const INTRODUCTION: &str = "# Commands

This page lists every command and flag. It is written from the commands' own help, and a test keeps it current.
`convene` alone opens the atlas for the current folder, and `convene --version` prints the version.
";

const SHARED_INTRODUCTION: &str = "
## Shared flags

Every command takes `--help` and `--json`. Most commands print JSON anyway when stdout is not a terminal. Each flag or argument
below means the same wherever a command lists it as shared.

";

/// Run with `UPDATE_DOCS=1` to rewrite the page.
#[test]
fn the_command_reference_is_current() {
    let text = Reference::write(&Cli::whole());
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(PAGE);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "{PAGE} is stale; run `UPDATE_DOCS=1 cargo test`");
}

struct Reference {
    /// The entry of each shared flag, by the flag's spelling.
    shared: BTreeMap<String, String>,
    text: String,
}

impl Reference {
    fn write(cli: &Command) -> String {
        let mut page = Self { shared: shared_flags(cli), text: format!("{INTRODUCTION}\n") };
        for group in help::groups() {
            let links: Vec<String> = group.commands.iter().map(|name| format!("[{name}](#convene-{name})")).collect();
            page.text += &format!("- **{}:** {}\n", group.title, links.join(", "));
        }
        page.text += SHARED_INTRODUCTION;
        for entry in page.shared.values() {
            page.text += &format!("- {entry}\n");
        }
        for name in help::groups().flat_map(|group| group.commands) {
            page.add_command(cli.find_subcommand(name).unwrap());
        }
        page.text
    }

    fn add_command(&mut self, command: &Command) {
        self.text += &format!("\n## convene {}\n\n{}\n", command.get_name(), description(command));
        self.text += &format!("\n```text\n{}\n", usage(command).join("\n"));
        if let Some(examples) = command.get_after_help() {
            self.text += &format!("\n{examples}\n");
        }
        self.text += "```\n";
        let flags = flags_of(command, None);
        let mut headings: Vec<Option<&str>> = vec![None];
        for flag in &flags {
            if !headings.contains(&flag.get_help_heading()) {
                headings.push(flag.get_help_heading());
            }
        }
        for heading in headings {
            let under: Vec<&Arg> = flags.iter().copied().filter(|flag| flag.get_help_heading() == heading).collect();
            if !under.is_empty() {
                self.text += &heading.map_or("\n".into(), |heading| format!("\n{heading}:\n\n"));
                self.add_flags(&under, "");
            }
        }
        if subcommands(command).next().is_some() {
            self.text += "\nSubcommands:\n\n";
            self.add_subcommands(command);
        }
    }

    fn add_subcommands(&mut self, parent: &Command) {
        for command in subcommands(parent) {
            self.text += &format!("- **`{}`**: {}\n", usage(command)[0], description(command));
            self.add_flags(&flags_of(command, Some(parent)), "  ");
            self.add_subcommands(command);
        }
    }

    fn add_flags(&mut self, flags: &[&Arg], indent: &str) {
        let mut shared = Vec::new();
        for flag in flags {
            if self.shared.get(&spelling(flag)) == Some(&entry(flag)) {
                shared.push(format!("`{}`", spelling(flag)));
            } else {
                self.text += &format!("{indent}- {}\n", entry(flag));
            }
        }
        if !shared.is_empty() {
            self.text += &format!("{indent}- Shared: {}\n", shared.join(", "));
        }
    }
}

/// Finds the flags that are explained once. Where one spelling has several meanings, the most common is the shared one.
fn shared_flags(cli: &Command) -> BTreeMap<String, String> {
    let mut counts = BTreeMap::<(String, String), usize>::new();
    let mut parents = vec![cli];
    while let Some(parent) = parents.pop() {
        for command in subcommands(parent) {
            for flag in flags_of(command, Some(parent)) {
                *counts.entry((spelling(flag), entry(flag))).or_default() += 1;
            }
            parents.push(command);
        }
    }
    let mut common: Vec<_> = counts.into_iter().filter(|(_, count)| *count >= SHARED_FROM).collect();
    common.sort_by_key(|(_, count)| *count);
    let mut shared = BTreeMap::new();
    for ((spelling, entry), _) in common {
        shared.insert(spelling, entry);
    }
    shared
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| command.get_name() != "help" && !command.is_hide_set())
}

/// The command's arguments and flags that have help, without those that it inherits from `parent`.
fn flags_of<'a>(command: &'a Command, parent: Option<&Command>) -> Vec<&'a Arg> {
    let is_inherited = |flag: &Arg| {
        flag.is_global_set()
            && parent.is_some_and(|parent| parent.get_arguments().any(|it| it.get_id() == flag.get_id()))
    };
    let is_listed = |flag: &&Arg| {
        let is_everywhere = ["help", "json"].contains(&flag.get_id().as_str());
        let is_bare_argument = flag.is_positional() && help::flag_help(flag).is_empty();
        !flag.is_hide_set() && !is_everywhere && !is_bare_argument && !is_inherited(flag)
    };
    command.get_arguments().filter(is_listed).collect()
}

/// As in `--cwd DIR`, `-f, --follow` or `RUN_ID`.
fn spelling(flag: &Arg) -> String {
    let written = flag.to_string().replace(['<', '>'], "");
    match flag.get_short() {
        _ if flag.is_positional() => written.replace(['[', ']'], ""),
        Some(short) => format!("-{short}, {written}"),
        None => written,
    }
}

fn entry(flag: &Arg) -> String {
    let mut entry = format!("`{}`: {}", spelling(flag), help::flag_help(flag).replace("\n\n", ". "));
    for alias in flag.get_visible_aliases().unwrap_or_default() {
        entry += &format!(" [also `--{alias}`]");
    }
    let values = help::explained_values(flag);
    if !values.is_empty() {
        entry += &format!(". Values: {}", values.join(" · "));
    }
    entry
}

/// The command's whole description as one paragraph.
fn description(command: &Command) -> String {
    let whole = command.get_long_about().map_or(help::summary(command), ToString::to_string);
    let paragraphs: Vec<String> = whole.split("\n\n").map(|it| format!("{}.", it.trim_end_matches('.'))).collect();
    paragraphs.join(" ")
}

fn usage(command: &Command) -> Vec<String> {
    let usage = command.clone().render_usage().to_string();
    usage.lines().map(|line| line.trim_start_matches("Usage:").trim().replace(" [OPTIONS]", "")).collect()
}
