//! Checks an agent's `openrouter_options`: the settings of one of OpenRouter's routers, and nothing else.

use crate::model::{Error, Result};
use serde_json::{Map, Value};

const LIST_LIMIT: usize = 32;

/// Returns the router's id at OpenRouter, and the `plugins` to send to it.
pub fn check(options: &Map<String, Value>, model: &str) -> Result<(&'static str, Value)> {
    let invalid = |why: &str| Error::invalid(format!("`openrouter_options` {why}."));
    let plugins = match options.get("plugins") {
        Some(plugins) if options.len() == 1 => plugins.clone(),
        _ => Value::Null,
    };
    let Some([Value::Object(plugin)]) = plugins.as_array().map(Vec::as_slice) else {
        return Err(invalid("must hold `plugins`, a list of one plugin, and nothing else")
            .hint(r#"For example: {"plugins":[{"id":"fusion","preset":"general-budget"}]}"#));
    };
    let (router, fields): (_, &[&str]) = match plugin.get("id").and_then(Value::as_str) {
        Some("fusion") => ("openrouter/fusion", &["id", "preset", "model", "analysis_models", "max_tool_calls"]),
        Some("auto-router") => {
            ("openrouter/auto", &["id", "allowed_models", "excluded_models", "cost_tier", "cost_quality_tradeoff"])
        }
        _ => return Err(invalid("may set only the `fusion` or the `auto-router` plugin")),
    };
    if model.strip_prefix("openrouter/") != Some(router) {
        return Err(invalid(&format!("are for the model `openrouter/{router}`, not for `{model}`")));
    }
    for (field, value) in plugin {
        let (is_valid, expected) = match &**field {
            field if !fields.contains(&field) => {
                return Err(invalid(&format!("cannot set `{field}`")).hint(format!("It takes {}.", fields.join(", "))));
            }
            "max_tool_calls" => (matches!(value.as_u64(), Some(1..=16)), "a number from 1 to 16"),
            "cost_quality_tradeoff" => (matches!(value.as_u64(), Some(..=10)), "a number from 0 to 10"),
            "analysis_models" => (is_list(value, 8), "a list of 1 to 8 models"),
            "allowed_models" | "excluded_models" => (is_list(value, LIST_LIMIT), "a list of 1 to 32 models"),
            _ => (is_name(value), "a plain name"),
        };
        if !is_valid {
            return Err(invalid(&format!("needs {expected} for `{field}`")));
        }
    }
    Ok((router, plugins))
}

fn is_list(value: &Value, most: usize) -> bool {
    value.as_array().is_some_and(|list| (1..=most).contains(&list.len()) && list.iter().all(is_name))
}

/// Whether a value is a plain name. opencode would replace `{file:…}` or `{env:…}` with what it names, and send that.
fn is_name(value: &Value) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:*~".contains(c);
    value.as_str().is_some_and(|name| (1..=128).contains(&name.len()) && name.chars().all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_routers_own_settings_pass() {
        for (router, options, cause) in [
            ("fusion", r#"{"plugins":[{"id":"fusion","preset":"general-budget","analysis_models":["~a/b"]}]}"#, None),
            ("auto", r#"{"plugins":[{"id":"auto-router","allowed_models":["anthropic/*"]}]}"#, None),
            ("auto", r#"{"plugins":[{"id":"fusion"}]}"#, Some("are for the model")),
            ("fusion", r#"{"plugins":[{"id":"fusion"}],"models":[]}"#, Some("nothing else")),
            ("fusion", r#"{"plugins":[{"id":"web"}]}"#, Some("may set only")),
            ("fusion", r#"{"plugins":[{"id":"fusion","url":"x"}]}"#, Some("cannot set `url`")),
            ("fusion", r#"{"plugins":[{"id":"fusion","model":"{file:~/.netrc}"}]}"#, Some("a plain name")),
            ("fusion", r#"{"plugins":[{"id":"fusion","max_tool_calls":99}]}"#, Some("1 to 16")),
        ] {
            let found = check(&serde_json::from_str(options).unwrap(), &format!("openrouter/openrouter/{router}"));
            let refusal = found.err().map(|error| error.message);
            assert!(
                cause.map_or(refusal.is_none(), |cause| refusal.is_some_and(|said| said.contains(cause))),
                "{options}"
            );
        }
    }
}
