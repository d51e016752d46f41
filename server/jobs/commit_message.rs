//! Writes a commit's message from a task, and names the agents in its trailers.

use crate::{host::github::escape::printable, model::text};

/// GitHub cuts a longer subject.
const SUBJECT_LIMIT: usize = 72;
const BODY_LIMIT: usize = 2000;

/// A subject, and then whatever of the task the subject does not say.
pub fn from_task(task: &str) -> String {
    let task = task.trim();
    let subject = subject(task);
    let (first_line, rest) = task.split_once('\n').unwrap_or((task, ""));
    let is_whole_line = text::first_line(first_line).trim_end_matches('.') == subject;
    let body = if is_whole_line { rest.trim() } else { task };
    format!("{subject}\n\n{}", text::head(body, BODY_LIMIT)).trim_end().to_owned()
}

/// The message of a later commit for the same task.
pub fn revision(task: &str) -> String {
    subject(&format!("Revise: {}", subject(task)))
}

/// The task's first line. If that is too long, its first sentence, or else as many words as fit.
pub fn subject(task: &str) -> String {
    let line = text::first_line(task);
    let line = line.trim_end_matches('.');
    if line.is_empty() {
        return "Untitled".to_owned();
    }
    if line.chars().count() <= SUBJECT_LIMIT {
        return line.to_owned();
    }
    let start: String = line.chars().take(SUBJECT_LIMIT).collect();
    match (start.split_once(". "), start.rsplit_once(' ')) {
        // A full stop that early is more likely to end a list's number or an abbreviation.
        (Some((sentence, _)), _) if sentence.len() > 12 => sentence.to_owned(),
        (_, Some((words, _))) => format!("{words}…"),
        _ => text::head(&start, SUBJECT_LIMIT - 1),
    }
}

/// Ends a message with an `Assisted-by` trailer for each agent. Git reads trailers only from the last paragraph, so they
/// join those that the message has.
pub fn with_trailers(message: &str, agents: &[String]) -> String {
    let mut message = printable(message).trim().to_owned();
    let is_trailer = |line: &str| {
        line.split_once(": ").is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    if !message.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer)) {
        message.push('\n');
    }
    for agent in agents {
        let trailer = format!("Assisted-by: {agent}");
        if !message.lines().any(|line| line == trailer) {
            message = format!("{message}\n{trailer}");
        }
    }
    format!("{}\n", message.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_gives_a_short_subject_and_loses_no_words() {
        let sentences = format!("Retry failed webhooks. {}", "Wait longer each time. ".repeat(4).trim());
        let words = "word ".repeat(20);
        for (task, expected) in [
            ("Fix the cart.", "Fix the cart".to_owned()),
            ("\n# Fix the cart\n\nIt adds twice.\n", "Fix the cart\n\nIt adds twice.".to_owned()),
            (&sentences, format!("Retry failed webhooks\n\n{sentences}")),
            (&words, format!("{}…\n\n{}", "word ".repeat(14).trim(), words.trim())),
            (&"한".repeat(80), format!("{}…\n\n{}", "한".repeat(71), "한".repeat(80))),
        ] {
            assert_eq!(from_task(task), expected);
        }
    }

    #[test]
    fn trailers_are_one_last_paragraph() {
        let agents = ["a (claude)".to_owned(), "codex".to_owned()];
        let trailers = "Assisted-by: a (claude)\nAssisted-by: codex\n";
        for (message, start) in [
            ("fix: the cart", "fix: the cart\n\n"),
            ("Fix\r\n\r\nIt \x1b[1madds\0 twice.\n", "Fix\n\nIt adds twice.\n\n"),
            ("Fix\n\nRefs: 12", "Fix\n\nRefs: 12\n"),
            ("Fix\n\nAssisted-by: a (claude)", "Fix\n\n"),
        ] {
            assert_eq!(with_trailers(message, &agents), format!("{start}{trailers}"));
        }
        assert_eq!(with_trailers("Fix", &[]), "Fix\n");
    }
}
