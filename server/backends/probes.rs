//! How each CLI is asked whether it is signed in and which models it has, without calling one.

use super::{Probe, ProbeOutput, claude, gemini, logins::SignIn};
use crate::model::text;
use serde_json::Value;

pub const CLAUDE_AUTH: Probe<SignIn> = Probe {
    args: &["auth", "status"],
    input: "",
    read: |printed| {
        let status = json_document(printed)?;
        match status["apiKeySource"].as_str() {
            Some(source) if claude::is_key(source) => Some(SignIn::Key(text::head(source, 80))),
            _ => status["loggedIn"].as_bool().map(SignIn::from),
        }
    },
};

pub const CLAUDE_MODELS: Probe<Vec<String>> = Probe {
    args: &[
        "-p",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--verbose",
        "--setting-sources=user",
        "--strict-mcp-config",
    ],
    input: "{\"type\":\"control_request\",\"request_id\":\"models\",\"request\":{\"subtype\":\"initialize\"}}\n",
    read: |printed| lines(printed).find_map(|line| names(&line["response"]["response"]["models"], "value")),
};

macro_rules! ask_codex {
    ($request:literal) => {
        concat!(
            r#"{"id":1,"method":"initialize","params":{"clientInfo":{"name":"convene","version":"0"}}}"#,
            "\n{\"method\":\"initialized\"}\n",
            $request,
            "\n"
        )
    };
}

pub(super) use ask_codex;

/// Asks the app server, since `codex login status` would call a user of another provider signed out.
pub const CODEX_AUTH: Probe<SignIn> = Probe {
    args: &["app-server"],
    input: ask_codex!(r#"{"id":2,"method":"account/read","params":{}}"#),
    read: |printed| {
        let reply = lines(printed).find(|line| line["id"] == 2)?;
        let account = &reply["result"]["account"];
        Some(match reply["result"]["requiresOpenaiAuth"].as_bool() {
            None => unknown(&reply),
            Some(true) if account.is_null() => SignIn::SignedOut,
            Some(true) if account["type"] == "apiKey" => SignIn::Key("the key that codex has saved".into()),
            Some(_) => SignIn::SignedIn,
        })
    },
};

pub const CODEX_MODELS: Probe<Vec<String>> = Probe {
    args: &["app-server"],
    input: ask_codex!(r#"{"id":3,"method":"model/list","params":{}}"#),
    read: |printed| {
        let reply = lines(printed).find(|line| line["id"] == 3)?;
        Some(names(&reply["result"]["data"], "id").unwrap_or_default())
    },
};

/// gemini has no command for this, but it refuses to open an ACP session without a login.
pub const GEMINI_AUTH: Probe<SignIn> = Probe {
    args: &["--acp"],
    input: concat!(
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1,"clientCapabilities":{}}}"#,
        "\n",
        r#"{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":"/","mcpServers":[]}}"#,
        "\n"
    ),
    read: |printed| {
        if gemini::login::is_refused(printed.stderr) {
            return Some(SignIn::SignedOut);
        }
        let reply = lines(printed).find(|line| line["id"] == 2 && line["method"].is_null())?;
        if reply["result"].is_object() {
            return Some(SignIn::SignedIn);
        }
        if reply["error"]["code"] != -32000 {
            return Some(unknown(&reply));
        }
        let refusal = reply["error"]["message"].as_str().and_then(gemini::login::ineligible);
        Some(refusal.map_or(SignIn::SignedOut, SignIn::Ineligible))
    },
};

pub const GEMINI_MODELS: Probe<Vec<String>> =
    Probe { args: &["models", "-o", "json"], input: "", read: |printed| names(&json_document(printed)?, "id") };

/// A key in opencode's config file is not listed, so an empty list settles nothing.
pub const OPENCODE_AUTH: Probe<SignIn> = Probe {
    args: &["auth", "list", "--pure"],
    input: "",
    read: |printed| {
        let listing = finished(printed)?;
        let mut totals = listing.lines().filter_map(|line| line.strip_prefix('└')?.split_whitespace().next());
        let has_login = totals.any(|total| total.parse().is_ok_and(|total: u32| total > 0));
        if has_login { Some(SignIn::SignedIn) } else { None }
    },
};

pub const OPENCODE_MODELS: Probe<Vec<String>> = Probe { args: &["models", "--pure"], input: "", read: listed };

pub const KIMI_AUTH: Probe<SignIn> = Probe {
    args: &["provider", "list"],
    input: "",
    read: |printed| Some(finished(printed)?.lines().any(|line| line.contains(" type=")).into()),
};

pub const KIMI_MODELS: Probe<Vec<String>> = Probe {
    args: &["provider", "list", "--json"],
    input: "",
    read: |printed| Some(json_document(printed)?["models"].as_object()?.keys().cloned().collect()),
};

pub const CURSOR_AUTH: Probe<SignIn> = Probe { args: &["status"], input: "", read: signed_in };
pub const CURSOR_MODELS: Probe<Vec<String>> = Probe { args: &["models"], input: "", read: listed };
pub const AGY_AUTH: Probe<SignIn> = Probe { args: &["models"], input: "", read: signed_in };
pub const AGY_MODELS: Probe<Vec<String>> = Probe { args: &["models"], input: "", read: listed };

/// The JSON on stdout, past any lines that a wrapper printed first.
fn json_document(printed: &ProbeOutput) -> Option<Value> {
    let mut rest = printed.stdout;
    loop {
        if rest.starts_with(['{', '['])
            && let Some(Ok(json_document)) = serde_json::Deserializer::from_str(rest).into_iter().next()
        {
            return Some(json_document);
        }
        rest = rest.split_once('\n')?.1;
    }
}

/// The answer for a JSON-RPC reply that settles nothing. The program stays up after it, so nothing is gained by
/// waiting.
fn unknown(reply: &Value) -> SignIn {
    SignIn::Unknown(text::head(reply["error"]["message"].as_str().unwrap_or("it gave no reason"), 300))
}

/// The lines of stdout that are JSON.
pub(super) fn lines<'a>(printed: &ProbeOutput<'a>) -> impl Iterator<Item = Value> + 'a {
    printed.stdout.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// The string under `key` in each entry of a list.
fn names(list: &Value, key: &str) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(|entry| entry[key].as_str().map(String::from)).collect())
}

/// The stdout of a program that has exited with success.
pub(super) fn finished(printed: &ProbeOutput) -> Option<String> {
    if printed.exit_code? == 0 { Some(text::strip_escapes(printed.stdout)) } else { None }
}

/// Reads one model from each line, perhaps with a description after ` - ` or a tab, among headings and tips.
fn listed(printed: &ProbeOutput) -> Option<Vec<String>> {
    let listing = finished(printed)?;
    let ids = listing.lines().filter_map(|line| line.trim().split(" - ").next()?.split('\t').next());
    let is_model = |id: &&str| !id.is_empty() && (!id.contains(' ') || id.ends_with(')')) && !id.ends_with(':');
    Some(ids.filter(is_model).map(String::from).collect())
}

/// Tells from prose whether a CLI is signed in. A failure for any other reason settles nothing.
fn signed_in(printed: &ProbeOutput) -> Option<SignIn> {
    let said = format!("{}{}", printed.stdout, printed.stderr).to_lowercase();
    let is_refused = ["not logged in", "not authenticated", "sign in", "log in"].iter().any(|clue| said.contains(clue));
    if printed.exit_code? == 0 || is_refused { Some(SignIn::from(!is_refused)) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::capture;

    fn read<T>(probe: &Probe<T>, stdout: &str, exit_code: Option<i32>) -> Option<T> {
        (probe.read)(&ProbeOutput { exit_code, stdout, stderr: "" })
    }

    #[test]
    fn reads_whether_the_real_clis_are_signed_in() {
        for (probe, file, exit_code, expected) in [
            (CLAUDE_AUTH, "claude-signed-in", Some(0), Some(SignIn::Key("ANTHROPIC_API_KEY".into()))),
            (CLAUDE_AUTH, "claude-signed-out", Some(1), Some(SignIn::SignedOut)),
            (CODEX_AUTH, "codex-own-provider", None, Some(SignIn::SignedIn)),
            (CODEX_AUTH, "codex-signed-out", None, Some(SignIn::SignedOut)),
            (GEMINI_AUTH, "gemini-signed-in", None, Some(SignIn::SignedIn)),
            (GEMINI_AUTH, "gemini-signed-out", None, Some(SignIn::SignedOut)),
            (OPENCODE_AUTH, "opencode-signed-in", Some(0), Some(SignIn::SignedIn)),
            (OPENCODE_AUTH, "opencode-key", Some(0), Some(SignIn::SignedIn)),
            (OPENCODE_AUTH, "opencode-nothing", Some(0), None),
            (KIMI_AUTH, "kimi-signed-in", Some(0), Some(SignIn::SignedIn)),
            (KIMI_AUTH, "kimi-signed-out", Some(0), Some(SignIn::SignedOut)),
        ] {
            let stdout = capture(&format!("probes/{file}.txt"));
            assert_eq!(read(&probe, &stdout, exit_code), expected, "{file}");
            assert_eq!(read(&probe, &stdout[..stdout.floor_char_boundary(12)], None), None, "part of {file}");
        }
    }

    #[test]
    fn reads_the_real_clis_models() {
        for (probe, file, model) in [
            (CLAUDE_MODELS, "claude-models", "opus"),
            (CODEX_MODELS, "codex-own-provider", "gpt-5.5"),
            (GEMINI_MODELS, "gemini-models", "gemini-2.5-pro"),
            (OPENCODE_MODELS, "opencode-models", "mock/m"),
            (KIMI_MODELS, "kimi-models", "m"),
        ] {
            let stdout = capture(&format!("probes/{file}.txt"));
            assert!(read(&probe, &stdout, Some(0)).unwrap().contains(&model.to_owned()), "{file}");
            assert_eq!(read(&probe, &stdout[..40], None), None, "part of {file}");
        }
    }

    #[test]
    fn reads_prose_as_far_as_it_is_clear() {
        let listing = "Available models\n\nauto - Auto\nGemini 3 Pro (High)\n\nTip: use --model <id> to switch.\n";
        assert_eq!(read(&CURSOR_MODELS, listing, Some(0)).unwrap(), ["auto", "Gemini 3 Pro (High)"]);
        assert_eq!(read(&CURSOR_AUTH, "Not logged in", Some(0)), Some(SignIn::SignedOut));
        assert_eq!(read(&CURSOR_AUTH, "Logged in as someone", Some(0)), Some(SignIn::SignedIn));
        assert_eq!(read(&AGY_AUTH, "network is unreachable", Some(1)), None);
    }
}
