//! Turns a vendor's failure into an error with a kind and a hint. Only text that the vendor marked as an error comes
//! here, never an answer.

use super::{Cli, limits};
use crate::model::{Error, ErrorKind, Result, text};
use serde_json::{Value, json};

/// What servers call the natural end of an answer, as [`text::squash`] spells it.
const GOOD_ENDINGS: [&str; 8] =
    ["stop", "eos", "eostoken", "endturn", "stopsequence", "complete", "completed", "normal"];

/// The kind of failure that an HTTP status stands for.
pub fn kind_of_status(status: u16) -> ErrorKind {
    match status {
        401 => ErrorKind::AuthenticationFailed,
        402 | 403 => ErrorKind::ProviderForbidden,
        404 => ErrorKind::ModelNotFound,
        429 => ErrorKind::RateLimited,
        _ => ErrorKind::ProviderError,
    }
}

/// Guesses the kind from the wording, for a failure that carries no code, or one too vague to act on.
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
    let lower = message.to_lowercase();
    let found = CLUES.iter().find(|(_, clues)| clues.iter().any(|clue| lower.contains(clue)));
    found.map(|(kind, _)| *kind).or_else(|| limits::kind(message))
}

/// The kind of a failure that the provider reported, with or without an HTTP status.
pub fn kind_of(status: Option<u16>, message: &str) -> ErrorKind {
    let coded = status.map(kind_of_status).filter(|kind| *kind != ErrorKind::ProviderError);
    coded.or_else(|| kind_of_message(message)).unwrap_or(ErrorKind::ProviderError)
}

/// Makes an error of the vendor's own words, with a hint at what to do next.
pub fn explain(kind: ErrorKind, message: &str, cli: Option<&Cli>) -> Error {
    let message = text::head(text::strip_escapes(message).trim(), 1200);
    // A spend cap may come with the status of a rate limit, and either may come with no status at all.
    let kind = match kind {
        ErrorKind::BackendFailed | ErrorKind::ProviderError | ErrorKind::RateLimited => {
            limits::kind(&message).unwrap_or(kind)
        }
        _ => kind,
    };
    let mut error = Error::new(kind, &message);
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
        (ErrorKind::RateLimited, _) => {
            error.hints.extend(limits::reset_hint(&message));
            error.hint("Wait for the limit to reset, or ask another agent.")
        }
        (ErrorKind::ProviderForbidden, _) if limits::is_spend_cap(&message) => {
            error.hint("Raise the cap or add credit in the vendor's billing settings, or ask another agent.")
        }
        (ErrorKind::ModelNotFound, Some(_)) => error.hint("Check the model's name, and that your account has it."),
        (ErrorKind::ModelNotFound, None) => error.hint("Check the model's name, and the URL: most end in /v1."),
        (ErrorKind::SessionNotFound, _) => error.hint("The vendor no longer has that session; start a fresh one."),
        (ErrorKind::ContextWindowExceeded, _) => {
            error.hint("Start a fresh session, send less, or use a model with a larger context.")
        }
        _ => error,
    }
}

/// The failure that a CLI's whole output amounts to, where that is a one-line notice of a limit or a missing login.
pub fn notice(output: &str, cli: Option<&Cli>) -> Option<Error> {
    if output.len() > 200 || output.trim().contains('\n') {
        return None;
    }
    let is_about_login = ["Not logged in", "Invalid API key"].iter().any(|opening| output.starts_with(opening));
    let kind = if is_about_login { ErrorKind::AuthenticationFailed } else { limits::kind(output)? };
    Some(explain(kind, output, cli))
}

/// Judges the reason that a provider gives for the end of an answer. Only a known good one is a success.
pub fn judge_finish(reason: &str) -> Result<()> {
    let incomplete = |why: &str| Error::new(ErrorKind::AnswerIncomplete, format!("The answer stops short: {why}."));
    match &*text::squash(reason) {
        good if GOOD_ENDINGS.contains(&good) => Ok(()),
        "length" | "maxtokens" | "modellength" => Err(cut_by_length()),
        "contentfilter" => Err(incomplete("the provider's filter ended it")),
        "toolcalls" | "functioncall" => Err(incomplete("the model went on to call a tool, and it has none")),
        _ => {
            let message = format!("The provider broke off the answer, as `{}`.", text::head(reason, 100));
            Err(Error::new(ErrorKind::ProviderError, message))
        }
    }
}

/// The error for an answer that the model's limit on output ended.
pub fn cut_by_length() -> Error {
    Error::new(ErrorKind::AnswerIncomplete, "The answer stops short: it reached the model's length limit.")
        .hint("Ask it to go on, or ask for less at once.")
}

/// The error for a program that exited without a verdict.
pub fn exited(cli: &Cli, code: Option<i32>, stderr: &str) -> Error {
    let how = match code {
        Some(signal) if signal < 0 => format!("was ended by signal {}", -signal),
        Some(code) => format!("exited with code {code}"),
        None => "ended".to_owned(),
    };
    let lines = lines_with_cause(stderr);
    let kind = match code {
        Some(0) => ErrorKind::EmptyTerminalResult,
        _ => lines.iter().rev().find_map(|line| kind_of_message(line)).unwrap_or(ErrorKind::BackendFailed),
    };
    let mut message = format!("{} {how} before it finished its answer.", cli.program);
    if !lines.is_empty() {
        let width = 1000 / lines.len();
        let lines: Vec<String> = lines.iter().map(|line| text::head(line, width)).collect();
        message += &format!(" It said: {}", lines.join("\n"));
    }
    explain(kind, &message, Some(cli))
}

/// The few lines of stderr that say why a program failed. A version manager's shim or a Node launcher gives the cause
/// first, and ends with advice or its own version, so the last line alone is not enough.
fn lines_with_cause(stderr: &str) -> Vec<&str> {
    const KEPT: usize = 5;
    const SEARCHED: usize = 40;
    let is_noise = |line: &&str| {
        let is_stack_frame = line.starts_with(char::is_whitespace) && line.trim_start().starts_with("at ");
        is_stack_frame || line.contains(" level=INFO ") || !line.contains(char::is_alphanumeric)
    };
    let mut lines: Vec<&str> =
        stderr.lines().rev().filter(|line| !is_noise(line)).take(SEARCHED).map(str::trim).collect();
    lines.reverse();
    let Some(spare) = lines.len().checked_sub(KEPT) else { return lines };
    let names_error = |line: &&str| line.to_lowercase().split_whitespace().take(2).any(|word| word.contains("error"));
    let cause = lines.iter().position(names_error).map_or(spare, |at| at.min(spare));
    [&lines[cause..cause + KEPT - 1], &lines[lines.len() - 1..]].concat()
}

/// The envelope's `tool_failure`, for a CLI that gave up because a program that it needs is missing.
pub fn missing_tool(stderr: &str) -> Option<Value> {
    let line = stderr.lines().rfind(|line| !line.trim().is_empty())?.trim_end();
    let endings = [": command not found", ": not found", ": No such file or directory", " ENOENT"];
    let before = endings.iter().find_map(|ending| line.strip_suffix(ending))?;
    let is_about_a_program = ["env: ", "exec: ", "spawn ", "sh: "].iter().any(|clue| before.contains(clue));
    let name = before.rsplit([' ', '/']).next()?.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    if !is_about_a_program || !(1..=64).contains(&name.len()) {
        return None;
    }
    Some(json!({"kind": "missing_executable", "executable": name, "fatal": true}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shims_cause_is_kept_and_its_stack_is_not() {
        let frames = "    at run (node:internal/loader:1:1)\n".repeat(60);
        let fields = "  a: 1,\n".repeat(8);
        for (stderr, cause) in [
            (
                format!("file:///codex.js:9\n   ^\n\nError: Missing dependency\n{frames}{fields}\nNode.js v22\n"),
                "Missing dependency",
            ),
            (
                "mise ERROR No version is set for shim: codex\nmise ERROR Run with --verbose\n".into(),
                "No version is set",
            ),
            (format!("{}the real cause\n", "progress\n".repeat(100)), "the real cause"),
        ] {
            let message = exited(&Cli::UNKNOWN, Some(1), &stderr).message;
            assert!(
                message.contains(cause) && !message.contains("loader") && message.lines().count() <= 5,
                "{message}"
            );
        }
    }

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
