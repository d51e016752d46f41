//! Gives a vendor's failure its type. Only text that the vendor marked as an error comes here, never an answer.

use super::Cli;
use crate::model::{Error, ErrorKind, text};

pub fn kind_of_status(status: u16) -> ErrorKind {
    match status {
        401 => ErrorKind::AuthenticationFailed,
        402 | 403 => ErrorKind::ProviderForbidden,
        404 => ErrorKind::ModelNotFound,
        429 => ErrorKind::RateLimited,
        _ => ErrorKind::ProviderError,
    }
}

/// For failures that carry no code, or one too vague to act on.
pub fn kind_of_message(message: &str) -> Option<ErrorKind> {
    const CLUES: [(ErrorKind, &[&str]); 4] = [
        (
            ErrorKind::SessionNotFound,
            &["no conversation found", "no rollout found", "invalid session id", "requires a valid session"],
        ),
        (ErrorKind::ContextWindowExceeded, &["context size", "context length", "context window", "prompt is too long"]),
        (ErrorKind::RateLimited, &["usage limit", "rate limit"]),
        (ErrorKind::AuthenticationFailed, &["not logged in", "invalid api key"]),
    ];
    let message = message.to_lowercase();
    CLUES.iter().find(|(_, clues)| clues.iter().any(|clue| message.contains(clue))).map(|(kind, _)| *kind)
}

/// The vendor's own words, with the next step.
pub fn explain(kind: ErrorKind, message: &str, cli: Option<&Cli>) -> Error {
    let error = Error::new(kind, text::head(text::strip_escapes(message).trim(), 1000));
    match (kind, cli) {
        (ErrorKind::AuthenticationFailed, Some(cli)) => error.hint(format!(
            "Sign in with `{}`, or check {} if you use a key.",
            cli.login,
            cli.key_variables.join(" or ")
        )),
        (ErrorKind::AuthenticationFailed, None) => error.hint("Check the key in the agent's `api_key_env` variable."),
        (ErrorKind::RateLimited, _) => error.hint("Wait for the limit to reset, or ask another agent."),
        (ErrorKind::ModelNotFound, Some(_)) => error.hint("Check the model's name, and that your account has it."),
        (ErrorKind::ModelNotFound, None) => error.hint("Check the model's name, and the URL: most end in /v1."),
        (ErrorKind::SessionNotFound, _) => error.hint("The vendor no longer has that session; start a fresh one."),
        (ErrorKind::ContextWindowExceeded, _) => {
            error.hint("Start a fresh session, send less, or use a model with a larger context.")
        }
        _ => error,
    }
}

/// For a program that exited without a verdict.
pub fn exited(cli: &Cli, code: Option<i32>, stderr: &str) -> Error {
    let how = match code {
        Some(signal) if signal < 0 => format!("was ended by signal {}", -signal),
        Some(code) => format!("exited with code {code}"),
        None => "ended".to_owned(),
    };
    let said = stderr.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(" It said: {}", line.trim()));
    let kind = match code {
        Some(0) => ErrorKind::EmptyTerminalResult,
        _ => said.as_deref().and_then(kind_of_message).unwrap_or(ErrorKind::BackendFailed),
    };
    explain(
        kind,
        &format!("{} {how} before it finished its answer.{}", cli.program, said.unwrap_or_default()),
        Some(cli),
    )
}
