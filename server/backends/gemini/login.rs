//! Explains the two ways in which a Google login stops working, neither of which gemini reports in its protocol.

use crate::{
    backends::{Transcript, Watcher},
    model::{Error, ErrorKind, Result, text},
};

/// Words with which Google turns an account away. gemini passes on Google's prose and drops the reason code.
const INELIGIBLE: [&str; 5] = ["no longer supported", "for individuals", "not eligible", "ineligible", "antigravity"];

/// What gemini prints when its login is refused: headless it gives up, and over ACP it takes its input for an
/// authorization code.
const REFUSED: [&str; 2] = ["Manual authorization is required", "Failed to authenticate with authorization code"];

/// Why gemini exited before it began its turn, if that was its login.
pub fn startup_failure(stderr: &str) -> Option<Error> {
    if is_refused(stderr) {
        return Some(refused());
    }
    let (_, said) = stderr.split_once("An unexpected critical error occurred:")?;
    ineligible(said.lines().next()?)
}

pub fn is_refused(stderr: &str) -> bool {
    REFUSED.iter().any(|clue| stderr.contains(clue))
}

/// The error for an account that Google will not serve, if that is what Google `said`.
pub fn ineligible(said: &str) -> Option<Error> {
    let lowercase = said.to_lowercase();
    if !INELIGIBLE.iter().any(|clue| lowercase.contains(clue)) {
        return None;
    }
    let said = text::head(text::strip_escapes(said).trim(), 400);
    let message = format!(
        "Google no longer serves personal accounts in Gemini CLI, and refused this one. Signing in again will not \
         help. Google said: {said}"
    );
    let error = Error::new(ErrorKind::ProviderForbidden, message)
        .hint(
            "A Gemini API key works, and is metered: export GEMINI_API_KEY, and set `security.auth.selectedType` to \
             `gemini-api-key` in ~/.gemini/settings.json.",
        )
        .hint("A Code Assist licence works too, with GOOGLE_CLOUD_PROJECT set. Personal plans have moved to `agy`.");
    Some(error)
}

fn refused() -> Error {
    let message = "gemini's Google login is missing, expired or revoked, or Google could not be reached to check it.";
    Error::new(ErrorKind::AuthenticationFailed, message).hint("Run `gemini` in a terminal, and sign in again.")
}

/// Gives the same explanations to a turn that runs over ACP.
pub struct AcpLoginWatcher;

impl Watcher for AcpLoginWatcher {
    fn diagnostic(&mut self, line: &str, out: &mut Transcript) {
        if is_refused(line) {
            out.finish(Err(refused()));
        }
    }

    fn closed(&mut self, verdict: Result<()>, _out: &mut Transcript) -> Result<()> {
        verdict.map_err(|error| match error.kind {
            ErrorKind::AuthenticationFailed => ineligible(&error.message).unwrap_or(error),
            _ => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_login_is_explained_as_one() {
        let crash = "An unexpected critical error occurred:";
        for (stderr, expected) in [
            (format!("{crash} This client is no longer supported.\n  at x"), Some(ErrorKind::ProviderForbidden)),
            ("\x1b[31mManual authorization is required but".into(), Some(ErrorKind::AuthenticationFailed)),
            (format!("{crash} ENOSPC"), None),
            ("The model gemini-1.0 is no longer supported.".into(), None),
        ] {
            assert_eq!(startup_failure(&stderr).map(|error| error.kind), expected, "{stderr}");
        }
    }
}
