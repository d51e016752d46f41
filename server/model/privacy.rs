//! Keeps keys, user names and paths out of what is meant for others: portable results, telemetry, bug reports, swarm
//! events and posted reviews.

use super::{Env, checked::Public};
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// The keys and the user's names that an environment holds.
pub struct Secrets {
    keys: Vec<String>,
    /// The user's names. They match only as whole words, so that a user called `dev` does not make `devstral` private.
    names: Vec<String>,
}

impl Secrets {
    pub fn of(env: &Env) -> Self {
        let is_secret = |name: &str| {
            ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"]
                .iter()
                .any(|word| name.to_uppercase().contains(word))
        };
        let keys =
            env.iter().filter(|(name, _)| name.to_str().is_some_and(is_secret)).filter_map(|(_, value)| value.to_str());
        let names = ["USER", "LOGNAME", "HOME"]
            .into_iter()
            .filter_map(|name| env.get(name)?.trim_end_matches('/').rsplit('/').next());
        let keys = keys.filter(|key| key.len() >= 8).map(str::to_lowercase).collect();
        Self { keys, names: names.filter(|name| name.len() >= 3).map(words).collect() }
    }

    /// Returns `name` if it is a plain name that holds no secret, and otherwise nothing.
    pub fn public(&self, name: &serde_json::Value) -> Option<Public> {
        let is_private = |name: &str| {
            let lower = name.to_lowercase();
            // The name of a fine-tuned model includes the account's name, and a model file's may include folder names.
            lower.starts_with("ft:")
                || lower.ends_with(".gguf")
                || self.keys.iter().any(|key| lower.contains(key))
                || self.names.iter().any(|own| words(name).contains(own))
        };
        let name = name.as_str().filter(|name| !is_private(name))?;
        if CREDENTIAL.as_ref().is_some_and(|pattern| pattern.is_match(name)) {
            return None;
        }
        name.parse().ok()
    }

    /// Replaces the keys, and what looks like a credential, in a text about code. Unlike [`masked`], it keeps code that
    /// only handles a secret, such as `token = read_token()`.
    pub fn redact(&self, text: &str) -> String {
        let (Some(literal), Some(assigned)) = (&*LITERAL_CREDENTIAL, &*ASSIGNED_CREDENTIAL) else {
            return String::new();
        };
        let mut text = text.to_owned();
        let lower = text.to_lowercase();
        let mut present: Vec<&String> = self.keys.iter().filter(|key| lower.contains(*key)).collect();
        // One key may be the start of another.
        present.sort_by_key(|key| std::cmp::Reverse(key.len()));
        for key in present {
            let Ok(pattern) = Regex::new(&format!("(?i){}", regex::escape(key))) else { return String::new() };
            text = pattern.replace_all(&text, "[secret]").into_owned();
        }
        let text = literal.replace_all(&text, "${scheme}[secret]${at}");
        let redacted = assigned.replace_all(&text, |found: &Captures| {
            let name = &found["name"];
            let value = &found["value"];
            let is_quoted = name.ends_with(['"', '\'']) && !value.ends_with('(');
            let is_variable = name.ends_with('=') && !name.contains(char::is_lowercase);
            let is_random = value.contains(|c: char| c.is_ascii_digit()) && !value.ends_with('(');
            if is_quoted || is_variable || is_random { format!("{name}[secret]") } else { found[0].to_owned() }
        });
        redacted.into_owned()
    }
}

/// The words of `text` in lower case, with a space before and after each.
fn words(text: &str) -> String {
    format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "))
}

/// A key that begins with its issuer's mark.
const MARKED_KEY: &str = r"\b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{8,}";

static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let named = r#"(?i:(?:\w+key|key_\w+|\w*(?:token|secret|password)\w*)["']?\s*[=:]\s*|key=|bearer\s+|authorization:\s*\w+\s+)\S+"#;
    Regex::new(&format!(r"{named}|{MARKED_KEY}|\w+://[^\s/]+@\S+")).ok()
});

/// What is a credential wherever it stands: a marked key, a private key, or the password in a URL.
static LITERAL_CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let private_key = r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\sA-Za-z0-9+/=\\]*(?:-----END [A-Z ]*-----)?";
    Regex::new(&format!(r"{MARKED_KEY}|{private_key}|(?<scheme>://)[^\s/:]*:[^\s/]+(?<at>@)")).ok()
});

/// A secret's name, and a value that may be the secret or may be code.
static ASSIGNED_CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r#"(?:(?:api|access|private|signing)[_-]?key|token|secret|passw(?:or)?d)(?-u:\w)*["']?\s*[=:]+\s*["']?"#;
    Regex::new(&format!(r#"(?<name>(?i:{name}|bearer\s+|basic\s+))(?<value>[^\s"'`$<{{\[(),;]{{6,}}\(?)"#)).ok()
});

static PATH: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(^|[\s"'`(=:])(?:file://|~?/[^/\s]|[A-Za-z]:\\)[^\s"'`)]*"#).ok());

/// Replaces absolute paths, and what looks like a credential, with placeholders.
pub fn masked(text: &str) -> String {
    match (&*CREDENTIAL, &*PATH) {
        (Some(credential), Some(path)) => {
            path.replace_all(&credential.replace_all(text, "[secret]"), "$1[path]").into_owned()
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_plain_names_that_give_nothing_away_are_public() {
        let secrets =
            Secrets::of(&Env::from_iter([("HOME", "/home/quince/"), ("MY_API_KEY", "hunter22"), ("USER", "al")]));
        for (name, is_public) in [
            ("openrouter/z-ai/glm-5.3", true),
            ("local", true),
            ("quinces", true),
            ("ft:gpt-4o:acme:merger:abc", false),
            ("Quince-coder", false),
            ("m:hunter22", false),
            ("/srv/m.gguf", false),
            ("https://a.example", false),
            ("two words", false),
            ("sk-0123456789", false),
        ] {
            assert_eq!(secrets.public(&json!(name)).is_some(), is_public, "{name}");
        }
        assert_eq!(masked("see /a/b.rs, src/c.rs; API_KEY=abc Bearer x.y"), "see [path] src/c.rs; [secret] [secret]");
        for private in [
            "postgres://bob:hunter2@db/x",
            r#"{"api_key": "hunter2"}"#,
            "Authorization: Basic hunter2",
            "glpat-hunter2hunter2",
            "file:///hunter2/x",
            "cwd:/hunter2/y",
        ] {
            assert!(!masked(private).contains("hunter2"), "{private}");
        }
        assert_eq!(masked("sort key: name, see https://a.example/b"), "sort key: name, see https://a.example/b");
    }

    #[test]
    fn a_text_about_code_loses_its_secrets_and_keeps_its_code() {
        let secrets = Secrets::of(&Env::from_iter([("MY_API_KEY", "Plain.Words")]));
        for (text, expected) in [
            ("It sends plain.WORDS and sk-0123456789", "It sends [secret] and [secret]"),
            ("postgres://bob:hunter@db/x", "postgres://[secret]@db/x"),
            (r#"{"api_key": "hunter"}, DB_PASSWORD=hunter"#, r#"{"api_key": "[secret]"}, DB_PASSWORD=[secret]"#),
            ("Authorization: Bearer hunter2; token: hunter2", "Authorization: Bearer [secret]; token: [secret]"),
            ("-----BEGIN RSA PRIVATE KEY-----\nAb+/\n-----END RSA PRIVATE KEY-----.", "[secret]."),
        ] {
            assert_eq!(secrets.redact(text), expected);
        }
        let code = "token = sha256(request.token); password: password, key={id}, a bearer credential, TOKEN=$TOKEN";
        assert_eq!(secrets.redact(code), code);
    }

    crate::model::mangle::survives!(["see /a/b, API_KEY=abc a://b:c@d"], masked);
}
