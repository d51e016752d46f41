//! The question of a council or a vote, which is a plain argument, a flag's value or a file.

use super::text_input;
use crate::model::{Error, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Question {
    /// The question, in quotes
    #[arg(value_name = "QUESTION")]
    plain_question: Option<String>,
    /// The same as QUESTION
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    question: Option<String>,
    /// Read the question from a file, or from stdin with `-`, which may follow a typed question
    #[arg(long, value_name = "FILE")]
    question_file: Option<PathBuf>,
}

impl Question {
    pub fn read(&self, limit: usize) -> Result<String> {
        self.read_if_given(limit)?.ok_or_else(|| {
            Error::invalid("The question is missing.").hint("Give it in quotes, as in \"Queue or outbox?\".")
        })
    }

    pub fn read_if_given(&self, limit: usize) -> Result<Option<String>> {
        if self.plain_question.is_some() && self.question.is_some() {
            return Err(Error::invalid("The question is given twice: as a word, and by a flag."));
        }
        let typed = self.plain_question.as_deref().or(self.question.as_deref());
        text_input::read("question", typed, self.question_file.as_deref(), limit)
    }

    pub fn plain(&self) -> Option<&str> {
        self.plain_question.as_deref()
    }
}

/// Refuses a plain question that is one bare word. It is most likely a mistyped subcommand, as in `council lst`, and
/// asking it would be paid for. `V` has the subcommands of `command`.
pub fn refuse_bare_word<V: clap::Subcommand>(command: &str, question: Option<&str>) -> Result<()> {
    let is_bare = |word: &&str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let Some(word) = question.filter(is_bare) else { return Ok(()) };
    if V::has_subcommand(word) {
        return Err(Error::invalid(format!("`{word}` must come straight after `convene {command}`, before any flag.")));
    }
    let subcommands = V::augment_subcommands(clap::Command::default());
    let names: Vec<&str> = subcommands.get_subcommands().map(clap::Command::get_name).collect();
    let message =
        format!("`{word}` is neither a question nor a subcommand of `convene {command}`, so nobody was asked.");
    Err(Error::invalid(message)
        .suggest(word, names.iter().copied())
        .hint("Put the whole question in quotes. A question of one word needs its question mark.")
        .hint(format!("The subcommands are {}.", names.join(", "))))
}
