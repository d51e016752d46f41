//! Reads the JSON with comments and trailing commas that gemini and opencode keep their settings in.

use crate::model::{Error, ErrorKind, Result, json::WITH_COMMENTS};
use serde_json::{Value, json};
use std::fmt::Display;

/// Parses a JSON object. `source` names the text in an error.
pub fn parse(text: &str, source: impl Display) -> Result<Value> {
    let unreadable = |cause| Error::new(ErrorKind::ConfigInvalid, format!("{source} is not a JSON object: {cause}"));
    let object: Option<_> = jsonc_parser::parse_to_serde_value(text, &WITH_COMMENTS).map_err(unreadable)?;
    Ok(Value::Object(object.unwrap_or_default()))
}

/// Sets a nested key such as `a.b`, replacing whatever on the way is not an object.
pub fn set(root: &mut Value, path: &str, value: impl Into<Value>) {
    let slot = path.split('.').fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    });
    *slot = value.into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_stay() {
        let text = "// é\n{\"url\": \"http://a/*b*/\\\\\", /* \"\n */ \"list\": [\"\\\",]\",], // end\n}";
        assert_eq!(parse(text, "f").unwrap(), json!({"url": "http://a/*b*/\\", "list": ["\",]"]}));
        assert!(parse("/* a\n*/ {\n\"a\" 1}", "f").unwrap_err().message.contains("line 3"));
        assert_eq!(parse(" // nothing", "f").unwrap(), json!({}));
        for unreadable in ["[]", "{a: 1}", &"{\"a\":".repeat(100_000), &"/*a".repeat(100_000)] {
            assert_eq!(parse(unreadable, "f").unwrap_err().kind, ErrorKind::ConfigInvalid);
        }
    }

    crate::model::mangle::survives!(["{\"a\": \"//\\\"\", /* b */ \"c\": [1,], // d\n}"], |text| parse(text, "a"));
}
