//! Gives a vendor's failure its type. Only text that the vendor marked as an error comes here, never an answer.

use super::Cli;
use crate::model::{Error, ErrorKind, text};
use serde_json::{Value, json};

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
    const CLUES: [(ErrorKind, &[&str]); 5] = [
        (
            ErrorKind::SessionNotFound,
            &[
                "no conversation found",
                "no rollout found",
                "invalid session id",
                "requires a valid session",
                "session not found",
                "error resuming session",
            ],
        ),
        (ErrorKind::ContextWindowExceeded, &["context size", "context length", "context window", "prompt is too long"]),
        (
            ErrorKind::RateLimited,
            &["usage limit", "rate limit", "rate_limit", "rate-limit", "too many requests", "quota", "slow down"],
        ),
        (
            ErrorKind::AuthenticationFailed,
            &[
                "not logged in",
                "invalid api key",
                "incorrect api key",
                "invalid x-api-key",
                "api key not valid",
                "unauthorized",
                "invalid_api_key",
                "no auth credentials",
                "authentication fail",
                "user not found",
                "missing authentication",
                "authentication required",
            ],
        ),
        (ErrorKind::ModelNotFound, &["model not found", "modelnotfounderror"]),
    ];
    let message = message.to_lowercase();
    CLUES.iter().find(|(_, clues)| clues.iter().any(|clue| message.contains(clue))).map(|(kind, _)| *kind)
}

/// For a failure that the provider reported, with or without an HTTP status.
pub fn kind_of(status: Option<u16>, message: &str) -> ErrorKind {
    let coded = status.map(kind_of_status).filter(|kind| *kind != ErrorKind::ProviderError);
    coded.or_else(|| kind_of_message(message)).unwrap_or(ErrorKind::ProviderError)
}

/// The vendor's own words, with the next step.
pub fn explain(kind: ErrorKind, message: &str, cli: Option<&Cli>) -> Error {
    let error = Error::new(kind, text::head(text::strip_escapes(message).trim(), 1000));
    match (kind, cli) {
        (ErrorKind::AuthenticationFailed, Some(cli)) if cli.key_variables.is_empty() => {
            error.hint(format!("Sign in with `{}`.", cli.login))
        }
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

/// The envelope's `tool_failure`, for a CLI that gave up because a program that it needs is missing.
pub fn missing_tool(stderr: &str) -> Option<Value> {
    let line = stderr.lines().rfind(|line| !line.trim().is_empty())?.trim_end();
    let endings = [": command not found", ": not found", ": No such file or directory", " ENOENT"];
    let before = endings.iter().find_map(|ending| line.strip_suffix(ending))?;
    let is_about_a_program = ["env: ", "exec: ", "spawn ", "sh: "].iter().any(|clue| before.contains(clue));
    let name = before.rsplit([' ', '/']).next()?.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    (is_about_a_program && (1..=64).contains(&name.len()))
        .then(|| json!({"kind": "missing_executable", "executable": name, "fatal": true}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_named_without_its_path() {
        for (stderr, name) in [
            ("/usr/bin/env: ‘node’: No such file or directory\n", Some("node")),
            ("Error: spawn /home/me/bin/rg ENOENT", Some("rg")),
            ("/opt/kimi: 2: exec: uv: not found", Some("uv")),
            ("cat: notes.txt: No such file or directory", None),
        ] {
            assert_eq!(missing_tool(stderr).map(|found| found["executable"].clone()), name.map(Value::from));
        }
    }
}
