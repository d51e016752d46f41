//! Reads the task of `convene implement`, and refuses words that were not meant as one, since a guess would be paid for.

use super::Verb;
use crate::model::{Error, Result, text};
use clap::Subcommand;
use std::path::Path;

/// What other tools call the subcommands.
const SYNONYMS: [(&str, &str); 11] = [
    ("status", "show"),
    ("log", "show"),
    ("logs", "show"),
    ("wait", "show --wait"),
    ("watch", "show --wait"),
    ("ls", "list"),
    ("stop", "cancel"),
    ("abort", "cancel"),
    ("continue", "resume"),
    ("merge", "apply"),
    ("push", "pr"),
];

/// A single word is a subcommand, a file or an issue, and no task. Some scripts have no spaces, so only ASCII counts.
pub fn refuse_one_word(task: &str) -> Result<()> {
    let word = task.trim();
    if word.is_empty() || !word.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    let error = Error::invalid(format!("`{}` does not read as a task, so nothing was started.", text::head(word, 200)));
    let otherwise = "Say what to do in a sentence, or name a file with --task-file.";
    Err(error.hint(what_was_meant(word).unwrap_or(otherwise.to_owned())))
}

/// Refuses several arguments, which are a task without its quotes or a mistyped subcommand with its id.
pub fn unquoted(first: &str) -> Error {
    let mut error = Error::invalid("The task is more than one argument, so nothing was started.")
        .hint("Put it in quotes, and write no space after a comma in a list of names.");
    error.hints.extend(what_was_meant(first));
    error
}

fn what_was_meant(word: &str) -> Option<String> {
    let verbs = Verb::augment_subcommands(clap::Command::new("implement"));
    let names = || verbs.get_subcommands().map(clap::Command::get_name);
    if names().any(|name| name == word) {
        return Some(format!("Write `convene implement {word}` first, and its flags after it."));
    }
    if Path::new(word).is_file() || word == "-" {
        return Some(format!("To read the task from there, write `--task-file {word}`."));
    }
    let number = word.rsplit_once("/issues/").map_or(word, |(_, number)| number).trim_start_matches('#');
    if let Ok(number) = number.parse::<u64>() {
        return Some(format!("For that issue of this repository, write `--issue {number}`."));
    }
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == word).map(|(_, verb)| *verb);
    let verb = synonym.or_else(|| text::closest(word, names()))?;
    Some(format!("Did you mean `convene implement {verb}`?"))
}

/// Moves a ticket's front matter to its end, and puts its `title` first, since the first line names the branch.
/// The colours of text that was copied from a terminal are dropped.
pub fn with_title_first(task: &str) -> String {
    let task = text::strip_escapes(&text::unix_newlines(task));
    let parts = task.trim_start().strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    let Some((matter, body)) = parts else { return task };
    let mut paragraphs = Vec::new();
    if let Some(title) = matter.lines().find_map(|line| line.strip_prefix("title:")) {
        // YAML's `>` and `|` put the value on later lines.
        let title = title.trim().trim_matches(['"', '\'']);
        if !title.starts_with(['>', '|']) {
            paragraphs.push(title);
        }
    }
    paragraphs.extend([body.trim(), matter]);
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_gives_the_title_and_none_of_it_is_lost() {
        for (task, expected) in [
            ("---\r\ntitle: \"Retry\"\r\n---\r\nBack off.", "Retry\n\nBack off.\n\ntitle: \"Retry\""),
            ("---\nid: 7\n---\n\n# Retry\n", "# Retry\n\nid: 7"),
            ("\x1b[32m# Retry\x1b[0m", "# Retry"),
            ("Retry\n---\nBack off.\n---\n", "Retry\n---\nBack off.\n---\n"),
        ] {
            assert_eq!(with_title_first(task), expected);
        }
    }

    #[test]
    fn one_word_is_refused_with_what_it_may_have_meant() {
        for (word, hint) in [
            ("status", "`convene implement show`"),
            ("lsit", "`convene implement list`"),
            ("apply", "`convene implement apply` first"),
            ("-", "`--task-file -`"),
            ("#42", "`--issue 42`"),
            ("https://github.com/acme/shop/issues/42", "`--issue 42`"),
            ("tickt.md", "in a sentence"),
        ] {
            let error = refuse_one_word(word).unwrap_err();
            assert!(error.hints[0].contains(hint), "{word}: {error}");
        }
        for task in ["Fix it", "失敗したWebhookを再試行する"] {
            assert_eq!(refuse_one_word(task), Ok(()));
        }
    }
}
