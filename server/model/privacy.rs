//! Keeps what is private out of texts that are meant for others.

use super::{Env, checked::Public};
use std::sync::LazyLock;

/// What an environment shows to be its user's own.
pub struct Secrets(Vec<String>);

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
        Self(
            keys.filter(|key| key.len() >= 8)
                .chain(names.filter(|name| name.len() >= 3))
                .map(str::to_lowercase)
                .collect(),
        )
    }

    /// Nothing, unless it is a plain name with none of them in it.
    pub fn public(&self, name: &serde_json::Value) -> Option<Public> {
        let name = name.as_str().filter(|name| !self.0.iter().any(|secret| name.to_lowercase().contains(secret)))?;
        name.parse().ok().filter(|_| !CREDENTIAL.as_ref().is_some_and(|pattern| pattern.is_match(name)))
    }
}

static CREDENTIAL: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
    let named = r"(?i:\w*(?:key|token|secret|password)\w*\s*[=:]\s*|bearer\s+)\S+";
    regex::Regex::new(&format!(r"{named}|\b(?:sk-|gh[pousr]_|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{{8,}}")).ok()
});

static PATH: LazyLock<Option<regex::Regex>> =
    LazyLock::new(|| regex::Regex::new(r#"(^|[\s"'`(=])(?:~?/|[A-Za-z]:\\)[^\s"'`)]+"#).ok());

/// Without absolute paths, and without what looks like a credential.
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
    }
}
