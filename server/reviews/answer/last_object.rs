//! Finds the JSON object that is a model's answer, among its prose, drafts, quotations and other JSON.
//!
//! The last object with the wanted list is the answer. If that one is broken or cut off, no earlier one stands in for
//! it, because an earlier one may be text of the change that the model has quoted.

use super::fields;
use crate::model::{json::UniqueKeys, text};
use jsonc_parser::{ParseOptions, parse_to_serde_value};
use regex::{Captures, Regex};
use serde_json::Value;
use std::{ops::Range, sync::LazyLock};

/// Each object that is never closed is read to the end of the text, so their number is limited to keep the time linear.
const MAX_UNCLOSED: usize = 16;
const MAX_DEPTH: usize = 32;

/// The start of an object, up to its first key or to where the text is cut off.
static OPENER: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"("[a-zA-Z0-9_ $@-]{1,40}"|'[a-zA-Z_]{1,40}'|findings|verdicts|files_read)"#;
    Regex::new(&format!(r#"\{{\s*({key}\s*:|/[/*]|("[a-z_]*"?\s*)?\z)"#)).expect("the pattern is valid")
});
static LIST_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)(findings|verdicts)["']?\s*:"#).expect("the pattern is valid"));
static ITEM_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"["'](title|severity|verdict)["']\s*:"#).expect("the pattern is valid"));
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\\(["'\\/bfnrt]|u[0-9a-fA-F]{4})?"#).expect("the pattern is valid"));

pub struct Found {
    pub object: Value,
    /// The items of the wanted list, without any that only echo the prompt's form.
    pub items: Vec<Value>,
    /// Whether the text around the object suggests that the model's own answer is elsewhere.
    pub may_be_quotation: bool,
}

/// An object that has the wanted list, or was meant to.
struct Candidate {
    span: Range<usize>,
    content: Result<Found, String>,
}

/// Finds the last object that has a list called `key`. An error is a sentence that tells the model what to correct.
pub fn find(answer: &str, key: &str) -> Result<Found, String> {
    let mut candidates = candidates(answer, key)?;
    let Some(Candidate { span, content }) = candidates.pop() else {
        return Err(format!("It does not end with a JSON object that has a \"{key}\" list of your own."));
    };
    let mut found = content?;
    let disagrees = |other: &Candidate| match &other.content {
        Ok(other) => !other.items.is_empty() && other.items != found.items,
        Err(_) => ITEM_KEY.is_match(&answer[other.span.clone()]),
    };
    let is_decoration = |text: &str| !text.contains(char::is_alphanumeric);
    let line_before = answer[..span.start].rsplit('\n').next().unwrap_or_default();
    let after = &answer[span.end..];
    found.may_be_quotation = if candidates.iter().any(disagrees) {
        !is_decoration(line_before.trim_end().trim_end_matches("json")) || !is_decoration(after)
    } else {
        let line_after = after.lines().next().unwrap_or_default().trim_start();
        let is_in_sentence = !is_decoration(line_after) && !line_after.starts_with(['<', '{']);
        is_in_sentence || ITEM_KEY.is_match(after)
    };
    Ok(found)
}

fn candidates(answer: &str, key: &str) -> Result<Vec<Candidate>, String> {
    let cut_off = || "Its JSON is cut off, or has a bracket or a quotation mark that is never closed.".to_owned();
    let mut candidates = Vec::new();
    let mut unclosed = 0;
    let mut at = 0;
    while let Some(opener) = OPENER.find_at(answer, at) {
        let start = opener.start();
        if let Some(length) = length_of_object(&answer[start..]) {
            at = start + length;
            if let Some(content) = read(&answer[start..at], key).transpose() {
                candidates.push(Candidate { span: start..at, content });
            }
            continue;
        }
        unclosed += 1;
        if unclosed > MAX_UNCLOSED {
            return Err(cut_off());
        }
        candidates.push(Candidate { span: start..answer.len(), content: Err(cut_off()) });
        at = start + 1;
    }
    Ok(candidates)
}

/// The length of the object that `text` begins with, if it is closed.
fn length_of_object(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut depth = 0;
    let mut previous = b' ';
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return None,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            // An apostrophe opens a string only where a key or a value can begin.
            b'"' | b'\'' if byte == b'"' || b"{[,:".contains(&previous) => {
                at += 1;
                while *bytes.get(at)? != byte {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
            }
            b'/' if bytes.get(at + 1) == Some(&b'/') => at += text[at..].find('\n')?,
            b'/' if bytes.get(at + 1) == Some(&b'*') => at += text[at..].find("*/")? + 1,
            _ => {}
        }
        if !byte.is_ascii_whitespace() && byte != b'/' {
            previous = byte;
        }
        at += 1;
    }
    None
}

/// Gives `None` for JSON that is about something else, and for an echo of the prompt's form.
fn read(json: &str, key: &str) -> Result<Option<Found>, String> {
    if !LIST_KEY.is_match(json) {
        return Ok(None);
    }
    let mut object = parse(json)?;
    // Some models wrap their answer, as in `{"review": {…}}`.
    if fields::get(&object, &[key]).is_none()
        && let Some(inner) = object.as_object().filter(|outer| outer.len() == 1).and_then(|it| it.values().next())
    {
        object = inner.clone();
    }
    let not_a_list = || format!("Its \"{key}\" is not a list.");
    let listed: Vec<Value> = match fields::get(&object, &[key]) {
        Some(Value::Array(listed)) => listed.clone(),
        // A model that answers through a tool sometimes passes the list's JSON as a string.
        Some(Value::String(json)) => serde_json::from_str(json).map_err(|_| not_a_list())?,
        Some(Value::Object(_)) => return Err(not_a_list()),
        _ => return Ok(None),
    };
    let items: Vec<Value> = listed.iter().filter(|item| !fields::is_placeholder(item)).cloned().collect();
    if items.is_empty() && !listed.is_empty() {
        return Ok(None);
    }
    Ok(Some(Found { object, items, may_be_quotation: false }))
}

fn parse(json: &str) -> Result<Value, String> {
    // A backslash that begins no escape is one that the model has copied from code, such as a pattern's `\d`.
    let json = ESCAPE.replace_all(json, |escape: &Captures| match &escape[0] {
        r"\" => r"\\".to_owned(),
        valid => valid.to_owned(),
    });
    let options = ParseOptions { allow_missing_commas: false, ..Default::default() };
    let invalid = |fault| format!("Its JSON is not valid: {}.", text::head(&format!("{fault}"), 200));
    // A repeated key would hide its first value.
    parse_to_serde_value::<UniqueKeys>(&json, &options).map_err(invalid)?;
    parse_to_serde_value(&json, &options).map_err(invalid)
}
