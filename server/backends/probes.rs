//! How each CLI is asked whether it is signed in and which models it has, without calling one.

use super::{Printed, Probe};
use crate::model::text;
use serde_json::Value;

pub const CLAUDE_AUTH: Probe<bool> =
    Probe { args: &["auth", "status"], input: "", read: |printed| document(printed)?["loggedIn"].as_bool() };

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

/// `codex login status` would call a user of another provider signed out.
pub const CODEX_AUTH: Probe<bool> = Probe {
    args: &["app-server"],
    input: ask_codex!(r#"{"id":2,"method":"account/read","params":{}}"#),
    read: |printed| {
        let reply = lines(printed).find(|line| line["id"] == 2)?;
        Some(!reply["result"]["requiresOpenaiAuth"].as_bool()? || !reply["result"]["account"].is_null())
    },
};

pub const CODEX_MODELS: Probe<Vec<String>> = Probe {
    args: &["app-server"],
    input: ask_codex!(r#"{"id":3,"method":"model/list","params":{}}"#),
    read: |printed| lines(printed).find_map(|line| names(&line["result"]["data"], "id")),
};

/// gemini has no command for this, but it refuses to open an ACP session without a login.
pub const GEMINI_AUTH: Probe<bool> = Probe {
    args: &["--acp"],
    input: concat!(
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1,"clientCapabilities":{}}}"#,
        "\n",
        r#"{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":"/","mcpServers":[]}}"#,
        "\n"
    ),
    read: |printed| match lines(printed).find(|line| line["id"] == 2)? {
        reply if reply["result"].is_object() => Some(true),
        reply => (reply["error"]["code"] == -32000).then_some(false),
    },
};

pub const GEMINI_MODELS: Probe<Vec<String>> =
    Probe { args: &["models", "-o", "json"], input: "", read: |printed| names(&document(printed)?, "id") };

/// A key in opencode's config file is not listed, so an empty list settles nothing.
pub const OPENCODE_AUTH: Probe<bool> = Probe {
    args: &["auth", "list", "--pure"],
    input: "",
    read: |printed| {
        let listing = finished(printed)?;
        let mut totals = listing.lines().filter_map(|line| line.strip_prefix('└')?.split_whitespace().next());
        totals.any(|total| total.parse().is_ok_and(|total: u32| total > 0)).then_some(true)
    },
};

pub const OPENCODE_MODELS: Probe<Vec<String>> = Probe { args: &["models", "--pure"], input: "", read: listed };

pub const KIMI_AUTH: Probe<bool> = Probe {
    args: &["provider", "list"],
    input: "",
    read: |printed| Some(finished(printed)?.lines().any(|line| line.contains(" type="))),
};

pub const KIMI_MODELS: Probe<Vec<String>> = Probe {
    args: &["provider", "list", "--json"],
    input: "",
    read: |printed| Some(document(printed)?["models"].as_object()?.keys().cloned().collect()),
};

pub const CURSOR_AUTH: Probe<bool> = Probe { args: &["status"], input: "", read: signed_in };
pub const CURSOR_MODELS: Probe<Vec<String>> = Probe { args: &["models"], input: "", read: listed };
pub const AGY_AUTH: Probe<bool> = Probe { args: &["models"], input: "", read: signed_in };
pub const AGY_MODELS: Probe<Vec<String>> = Probe { args: &["models"], input: "", read: listed };

fn document(printed: &Printed) -> Option<Value> {
    serde_json::from_str(printed.stdout).ok()
}

pub(super) fn lines<'a>(printed: &Printed<'a>) -> impl Iterator<Item = Value> + 'a {
    printed.stdout.lines().filter_map(|line| serde_json::from_str(line).ok())
}

fn names(list: &Value, key: &str) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(|entry| entry[key].as_str().map(String::from)).collect())
}

pub(super) fn finished(printed: &Printed) -> Option<String> {
    (printed.exit_code? == 0).then(|| text::strip_escapes(printed.stdout))
}

/// One model to a line, perhaps with a description after ` - ` or a tab, among headings and tips.
fn listed(printed: &Printed) -> Option<Vec<String>> {
    let listing = finished(printed)?;
    let ids = listing.lines().filter_map(|line| line.trim().split(" - ").next()?.split('\t').next());
    let is_model = |id: &&str| !id.is_empty() && (!id.contains(' ') || id.ends_with(')')) && !id.ends_with(':');
    Some(ids.filter(is_model).map(String::from).collect())
}

fn signed_in(printed: &Printed) -> Option<bool> {
    let said = format!("{}{}", printed.stdout, printed.stderr).to_lowercase();
    let is_refused = ["not logged in", "not authenticated", "sign in", "log in"].iter().any(|clue| said.contains(clue));
    (printed.exit_code? == 0 || is_refused).then_some(!is_refused)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::capture;

    fn read<T>(probe: &Probe<T>, stdout: &str, exit_code: Option<i32>) -> Option<T> {
        (probe.read)(&Printed { exit_code, stdout, stderr: "" })
    }

    #[test]
    fn reads_whether_the_real_clis_are_signed_in() {
        for (probe, file, exit_code, expected) in [
            (CLAUDE_AUTH, "claude-signed-in", Some(0), Some(true)),
            (CLAUDE_AUTH, "claude-signed-out", Some(1), Some(false)),
            (CODEX_AUTH, "codex-own-provider", None, Some(true)),
            (CODEX_AUTH, "codex-signed-out", None, Some(false)),
            (GEMINI_AUTH, "gemini-signed-in", None, Some(true)),
            (GEMINI_AUTH, "gemini-signed-out", None, Some(false)),
            (OPENCODE_AUTH, "opencode-signed-in", Some(0), Some(true)),
            (OPENCODE_AUTH, "opencode-key", Some(0), Some(true)),
            (OPENCODE_AUTH, "opencode-nothing", Some(0), None),
            (KIMI_AUTH, "kimi-signed-in", Some(0), Some(true)),
            (KIMI_AUTH, "kimi-signed-out", Some(0), Some(false)),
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
        assert_eq!(read(&CURSOR_AUTH, "Not logged in", Some(0)), Some(false));
        assert_eq!(read(&CURSOR_AUTH, "Logged in as someone", Some(0)), Some(true));
        assert_eq!(read(&AGY_AUTH, "network is unreachable", Some(1)), None);
    }
}
