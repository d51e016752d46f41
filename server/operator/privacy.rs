//! Keeps keys, user names and paths out of what is meant for others: portable results, telemetry, bug reports and swarm
//! events.

use crate::model::{Env, checked::Public};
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
}

/// The words of `text` in lower case, with a space before and after each.
fn words(text: &str) -> String {
    format!(" {} ", text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "))
}

static CREDENTIAL: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
    let named = r#"(?i:(?:\w+key|key_\w+|\w*(?:token|secret|password)\w*)["']?\s*[=:]\s*|key=|bearer\s+|authorization:\s*\w+\s+)\S+"#;
    let marked = r"\b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{8,}";
    regex::Regex::new(&format!(r"{named}|{marked}|\w+://[^\s/]+@\S+")).ok()
});

static PATH: LazyLock<Option<regex::Regex>> =
    LazyLock::new(|| regex::Regex::new(r#"(^|[\s"'`(=:])(?:file://|~?/[^/\s]|[A-Za-z]:\\)[^\s"'`)]*"#).ok());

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

    crate::model::mangle::survives!(["see /a/b, API_KEY=abc a://b:c@d"], masked);
}
