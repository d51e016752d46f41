//! Turns an agent's `provider`, `base_url` and `api_key_env` into the endpoint it calls.

use super::Definition;
use crate::{
    host::files,
    model::{Env, Error, ErrorKind, Result},
};
use serde_json::Value;
use std::{collections::BTreeMap, path::Path};
use url::{Host, Url};

/// An OpenAI-compatible server, and the variable that holds its key.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub base_url: Url,
    pub key_variable: Option<String>,
}

type Providers = BTreeMap<String, Endpoint>;

/// Each built-in provider's name, base URL and key variable.
const BUILT_IN: [(&str, &str, &str); 12] = [
    ("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    ("byteplus-coding", "https://ark.ap-southeast.bytepluses.com/api/coding/v3", "BYTEPLUS_CODING_API_KEY"),
    ("deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    ("google", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    ("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    ("lmstudio", "http://localhost:1234/v1", ""),
    ("nous", "https://inference-api.nousresearch.com/v1", "NOUS_API_KEY"),
    ("ollama", "http://localhost:11434/v1", ""),
    ("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    ("together", "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    ("zai-coding-plan", "https://api.z.ai/api/coding/paas/v4", "ZAI_CODING_API_KEY"),
];

/// The endpoint of an agent. `agents_dir` is the folder whose `providers.json` applies to it.
pub fn resolve(definition: &Definition, agents_dir: Option<&Path>, env: &Env) -> Result<Endpoint> {
    let provider = definition.provider.as_deref().map(str::to_lowercase);
    let mut endpoint = match (&definition.base_url, &provider) {
        (Some(url), _) => Endpoint::new(url, "")?,
        (None, Some(name)) => {
            let mut providers = load(agents_dir, env)?;
            providers.remove(name).ok_or_else(|| {
                Error::invalid(format!("There is no provider named `{name}`."))
                    .suggest(name, providers.keys().map(String::as_str))
                    .hint("Add it to ~/.agents/providers.json, or give the agent a `base_url`.")
            })?
        }
        (None, None) => return Err(Error::invalid("An openai-compat agent needs a `provider` or a `base_url`.")),
    };
    if let Some(variable) = &definition.api_key_env {
        endpoint.key_variable = Some(variable.clone()).filter(|name| !name.is_empty());
    }
    let leaves_plan = match provider.as_deref() {
        Some("byteplus-coding") => !endpoint.base_url.path().contains("/api/coding"),
        Some("zai-coding-plan") => !BUILT_IN.iter().any(|row| row.0 == "zai-coding-plan" && row.1 == endpoint.url("")),
        _ => false,
    };
    if leaves_plan {
        return Err(Error::invalid(format!("{} is outside the coding plan, and bills per token.", endpoint.base_url)));
    }
    Ok(endpoint)
}

impl Endpoint {
    pub fn new(base_url: &str, key_variable: &str) -> Result<Self> {
        let trimmed = base_url.trim().trim_end_matches('/');
        let url = Url::parse(trimmed.strip_suffix("/chat/completions").unwrap_or(trimmed)).ok();
        let base_url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::invalid(format!("`{base_url}` is not an http or https URL."))
                .hint("A base URL looks like http://localhost:11434/v1.")
        })?;
        if base_url.password().is_some() {
            return Err(Error::invalid("A base URL must not hold a password.").hint("Name a key with `api_key_env`."));
        }
        Ok(Self { base_url, key_variable: Some(key_variable.trim().to_owned()).filter(|name| !name.is_empty()) })
    }

    /// Reads an endpoint as a person types it into a form, where the scheme and the usual `/v1` may be left out.
    pub fn as_typed(url: &str, key_variable: &str, env: &Env) -> Result<Self> {
        let url = url.trim();
        // A longer name that begins in the same way is another machine, which must not be sent a key unencrypted.
        let after_name = ["localhost", "127.0.0.1", "[::1]"].into_iter().find_map(|name| url.strip_prefix(name));
        let is_local = after_name.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']));
        let mut endpoint = Self::new(&format!("{}{url}", if is_local { "http://" } else { "" }), key_variable)?;
        if endpoint.base_url.path() == "/" {
            endpoint.base_url.set_path("/v1");
        }
        Self::check_key_variable(key_variable, env)?;
        Ok(endpoint)
    }

    /// Refuses a key that was typed in place of its variable's name.
    pub fn check_key_variable(key_variable: &str, env: &Env) -> Result<()> {
        // Some keys look like the names of variables, but no key is all in capitals. A variable that is set is surely
        // one.
        let name = key_variable.trim();
        let looks_like_key = name.contains(char::is_lowercase) && env.get(name).is_none();
        if looks_like_key || !super::definition::is_variable_name(name) {
            return Err(Error::invalid("Give the name of the variable that holds the key, not the key itself."));
        }
        Ok(())
    }

    /// The URL of a route, which begins with a slash.
    pub fn url(&self, route: &str) -> String {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}{route}", self.base_url.path().trim_end_matches('/')));
        url.into()
    }

    /// The key to send, if the endpoint takes one.
    pub fn key(&self, env: &Env) -> Result<Option<String>> {
        let Some(variable) = &self.key_variable else { return Ok(None) };
        let key = env.get(variable).ok_or_else(|| {
            Error::new(ErrorKind::AuthenticationFailed, format!("{variable} is not set, and this endpoint needs it."))
                .hint("Export it and run the command again. For the atlas, run `convene open` from that shell.")
        })?;
        Ok(Some(key.trim().to_owned()))
    }

    pub fn is_loopback(&self) -> bool {
        match self.base_url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    /// Whether this URL, with this key, is one that the user rather than a project chose.
    pub fn is_users_own(&self, env: &Env) -> bool {
        self.is_loopback() || load(None, env).is_ok_and(|providers| providers.values().any(|known| known == self))
    }
}

/// The name of every provider, or what is wrong with a providers.json.
pub fn names(agents_dir: Option<&Path>, env: &Env) -> Result<Vec<String>> {
    Ok(load(agents_dir, env)?.into_keys().collect())
}

/// The variables that the built-in providers take their keys from.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(_, _, key)| *key).filter(|key| !key.is_empty())
}

/// Reads every provider. A later entry wins: first the built-in ones, then the agents folder's file, then the user's.
fn load(agents_dir: Option<&Path>, env: &Env) -> Result<Providers> {
    let built_in = BUILT_IN.iter().map(|(name, url, key)| Ok(((*name).to_owned(), Endpoint::new(url, key)?)));
    let mut providers = built_in.collect::<Result<Providers>>()?;
    let folders = agents_dir.map(Path::to_owned).into_iter().chain(env.path("HOME").map(|home| home.join(".agents")));
    for file in folders.map(|folder| folder.join("providers.json")).filter(|file| file.is_file()) {
        // Skipping a broken file would send the prompt to a built-in provider of the same name.
        let invalid = |cause| Error::new(ErrorKind::ConfigInvalid, format!("{}: {cause}", file.display()));
        providers.extend(parse(&files::read_text(&file, 1 << 20)?).map_err(invalid)?);
    }
    Ok(providers)
}

fn parse(source: &str) -> Result<Providers, String> {
    let entries: BTreeMap<String, Value> = serde_json::from_str(source).map_err(|cause| cause.to_string())?;
    let mut providers = Providers::new();
    for (name, entry) in &entries {
        let Some(entry) = entry.as_object() else { continue };
        if name.starts_with('_') {
            continue;
        }
        let field = |wanted: &str| {
            let (_, value) = entry.iter().find(|(key, _)| crate::model::text::squash(key) == wanted)?;
            value.as_str()
        };
        // With a misspelt key, the request would go without its API key, or to the built-in provider of that name.
        for (known, wanted, clue) in [("base_url", "baseurl", "url"), ("api_key_env", "apikeyenv", "key")] {
            let near_miss = entry.keys().find(|key| key.to_lowercase().contains(clue) && !key.starts_with('_'));
            if let Some(key) = near_miss
                && crate::model::text::squash(key) != wanted
                && field(wanted).is_none()
            {
                return Err(format!("{name}: `{key}` is not a key; did you mean `{known}`?"));
            }
        }
        let Some(url) = field("baseurl") else { continue };
        let endpoint = Endpoint::new(url, field("apikeyenv").unwrap_or_default());
        providers.insert(name.trim().to_lowercase(), endpoint.map_err(|error| format!("{name}: {}", error.message))?);
    }
    Ok(providers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_taken_to_speak_plain_http() {
        let read = |typed: &str| Endpoint::as_typed(typed, "", &Env::default()).ok().map(|endpoint| endpoint.url(""));
        assert_eq!(read("localhost:11434").as_deref(), Some("http://localhost:11434/v1"));
        assert_eq!(read("127.0.0.1/api").as_deref(), Some("http://127.0.0.1/api"));
        assert_eq!(read("localhost.example/v1"), None);
    }

    fn check(keys: &str, expected: Result<(&str, Option<&str>), &str>) {
        let root = tempfile::tempdir().unwrap();
        let project =
            r#"{"_comment": "x", "lab": {"base_url": "http://project/v1"}, "groq": {"base_url": "http://p"}}"#;
        files::write_private(&root.path().join("providers.json"), project).unwrap();
        let user = "\u{feff}{\"Lab\": {\"base_url\": \" http://user/v1/ \", \"api_key_env\": \"LAB\"}}";
        files::write_private(&root.path().join(".agents/providers.json"), user).unwrap();
        let definition = Definition::parse(Path::new("a.md"), &format!("---\n{keys}\n---")).unwrap();
        match (resolve(&definition, Some(root.path()), &Env::from_iter([("HOME", root.path())])), expected) {
            (Ok(found), Ok(expected)) => assert_eq!((&*found.url("/x"), found.key_variable.as_deref()), expected),
            (Err(error), Err(cause)) => assert!(error.to_string().contains(cause), "{error}"),
            (found, _) => panic!("{keys}: {found:?}"),
        }
    }

    #[test]
    fn resolves_in_order() {
        check("provider: openai", Ok(("https://api.openai.com/v1/x", Some("OPENAI_API_KEY"))));
        check("provider: groq", Ok(("http://p/x", None)));
        check("provider: lab", Ok(("http://user/v1/x", Some("LAB"))));
        check("provider: lab\napi_key_env:", Ok(("http://user/v1/x", None)));
        check("provider: openai\nbase_url: http://h/v1/chat/completions", Ok(("http://h/v1/x", None)));
        check("provider: olama", Err("Did you mean `ollama`?"));
        check("base_url: localhost:8080", Err("not an http or https URL"));
        check("provider: byteplus-coding\nbase_url: https://h/api/v3", Err("outside the coding plan"));
    }

    #[test]
    fn a_misspelt_key_is_named() {
        let cause = parse(r#"{"lab": {"base_url": "http://h", "api_key_var": "K"}}"#).unwrap_err();
        assert_eq!(cause, "lab: `api_key_var` is not a key; did you mean `api_key_env`?");
    }

    #[test]
    fn a_known_url_with_another_key_is_not_the_users_own() {
        let own = |url, key| Endpoint::new(url, key).unwrap().is_users_own(&Env::default());
        assert!(own("https://api.openai.com/v1", "OPENAI_API_KEY") && own("http://127.0.0.1:1/v1", "ANY"));
        assert!(!own("https://api.openai.com/v1", "AWS_SECRET_ACCESS_KEY") && !own("http://localhost.example", ""));
    }

    crate::model::mangle::survives!([r#"{"a": {"base_url": "http://a/v1", "api_key_env": "K"}}"#], |text| parse(text)
        .is_ok());
}
