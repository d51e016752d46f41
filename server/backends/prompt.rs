//! Turns a request into the one message that a CLI with no place for instructions is given.

use super::Request;
use crate::model::{Error, ErrorKind, Result};

/// The longest prompt that may be one argument of a command line. Linux refuses an argument of 128 KiB.
pub const ARGUMENT_LIMIT: usize = 120 << 10;

/// The prompt, preceded by the instructions unless a resumed session has them already.
pub fn message(request: &Request) -> String {
    if request.instructions.is_empty() || request.resume.is_some() {
        return as_text(request.prompt);
    }
    format!("<instructions>\n{}\n</instructions>\n\n{}", request.instructions, request.prompt)
}

/// Keeps a prompt from being read as a flag, a slash command, a shell command or a file's name.
pub fn as_text(prompt: &str) -> String {
    let is_ambiguous = prompt.trim_start().starts_with(['/', '-', '!', '@']);
    if is_ambiguous { format!("Message:\n{prompt}") } else { prompt.to_owned() }
}

/// The warning for a turn whose prompt goes on a command line.
pub fn visible_to_others(program: &str, remedy: &str) -> String {
    format!("The prompt is on {program}'s command line, where other users of this machine can read it. {remedy}")
}

fn fits_an_argument(message: &str) -> bool {
    message.len() <= ARGUMENT_LIMIT && !message.contains('\0')
}

/// Refuses a message that cannot be passed as one argument.
pub fn check_argument(message: &str, program: &str) -> Result<()> {
    if fits_an_argument(message) {
        return Ok(());
    }
    let message = format!(
        "{program} takes its prompt as an argument, of at most {ARGUMENT_LIMIT} bytes and with no NUL. This one has {}.",
        message.len()
    );
    Err(Error::new(ErrorKind::PromptTooLarge, message))
}
