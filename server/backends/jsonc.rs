//! Reads the JSON with comments and trailing commas that gemini and opencode keep their settings in.

use crate::model::{Error, ErrorKind, Result};
use serde_json::{Value, json};
use std::fmt::Display;

/// An object. `source` names the text in an error.
pub fn parse(text: &str, source: impl Display) -> Result<Value> {
    let plain = strip(text);
    if plain.trim().is_empty() {
        return Ok(json!({}));
    }
    let unreadable = |cause| Error::new(ErrorKind::ConfigInvalid, format!("{source} is not a JSON object: {cause}"));
    serde_json::from_str(&plain).map(Value::Object).map_err(unreadable)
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

/// Keeps the line breaks, so that an error names the right line.
fn strip(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let comment = match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find(['\n', '\r', '\u{2028}', '\u{2029}']).or(Some(rest.len())),
            [b'/', b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
            _ => None,
        };
        let length = comment.unwrap_or(if next == '"' { string_length(rest) } else { next.len_utf8() });
        if matches!(next, '}' | ']') && plain.trim_end().ends_with(',') {
            plain.remove(plain.trim_end().len() - 1);
        }
        plain.extend(rest[..length].chars().filter(|c| comment.is_none() || *c == '\n'));
        rest = &rest[length..];
    }
    plain
}

fn string_length(text: &str) -> usize {
    let mut escaped = false;
    let end = text.bytes().skip(1).position(|byte| {
        let is_end = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        is_end
    });
    end.map_or(text.len(), |end| end + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_stay() {
        let text = "// é\n{\"url\": \"http://a/*b*/\\\\\", /* \"\n */ \"list\": [\"\\\",]\",], // end\n}";
        assert_eq!(parse(text, "f").unwrap(), json!({"url": "http://a/*b*/\\", "list": ["\",]"]}));
        assert!(parse("/* a\n*/ {\n\"a\" 1}", "f").unwrap_err().message.contains("line 3"));
    }

    crate::model::mangle::survives!(["{\"a\": \"//\\\"\", /* b */ \"c\": [1,], // d\n}"], |text| parse(text, "a"));
}
