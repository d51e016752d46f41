//! Turns a request into the one message that a CLI with no place for instructions is given.

use super::Request;
use crate::model::{Error, ErrorKind, Result};

/// Linux refuses an argument of 128 KiB.
pub const ARGUMENT_LIMIT: usize = 120 << 10;

/// The instructions open a session, which then remembers them. The message never reads as a flag or a slash command.
pub fn message(request: &Request) -> String {
    match request.instructions {
        instructions if instructions.is_empty() || request.resume.is_some() => as_text(request.prompt),
        instructions => format!("<instructions>\n{instructions}\n</instructions>\n\n{}", request.prompt),
    }
}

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
