//! `--json-schema`: asking for JSON, finding it in an answer, and validating it.

use super::{
    model::{Job, Role},
    observations::Parse,
};
use crate::{
    host::files,
    model::{Error, Result, json, report, text},
    runtime::project,
};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;
use std::path::Path;

const ERRORS_LISTED: usize = 20;

/// Reads a schema from a file, and refuses one that cannot be used.
pub fn load(file: &Path) -> Result<Value> {
    project::check_named_file(file)?;
    let in_file = |cause: String| Error::invalid(format!("{}: {cause}", file.display()));
    let source = text::unix_newlines(&files::read_text(file, 1 << 20)?);
    let schema = serde_json::from_str(&source).map_err(|cause| in_file(format!("it is not JSON: {cause}.")))?;
    check(&schema).map_err(|error| in_file(error.message))?;
    Ok(schema)
}

pub(super) fn check(schema: &Value) -> Result<()> {
    compile(schema, true).map(drop)
}

pub(super) fn with_instructions(prompt: &str, schema: &Value) -> String {
    format!(
        "{prompt}\n\nGive your result as one JSON value that satisfies this JSON Schema. Put it last, or just ahead of \
         your report block if you write one.\n\n```json\n{schema}\n```"
    )
}

/// The prompt of a correction turn.
pub(super) fn correction(parse: &Parse) -> String {
    format!(
        "Your answer does not satisfy the JSON Schema:\n\n- {}\n\nReply with the corrected JSON alone. Change no files.",
        parse.parse_errors.join("\n- ")
    )
}

/// How the job's latest answer fits its schema, if it has both.
pub fn fit(job: &Job) -> Option<Parse> {
    let schema = job.spec.schema.as_ref()?;
    job.first.started_ms?;
    Some(parse(schema, job.answer_of(Role::Correction).unwrap_or(job.turn().progress.answer())))
}

fn parse(schema: &Value, answer: &str) -> Parse {
    let parsed = extract(report::without_block(answer)).or_else(|| extract(answer));
    let parse_errors = match (&parsed, compile(schema, true)) {
        (Some(value), Ok(validator)) => validator.iter_errors(value).take(ERRORS_LISTED).map(describe).collect(),
        (None, _) => vec!["The answer holds no JSON.".to_owned()],
        (_, Err(error)) => vec![error.message],
    };
    let parse_warnings =
        compile(schema, false).err().map(|error| format!("Not enforced: {}", error.message)).into_iter().collect();
    Parse { parsed: parsed.unwrap_or_default(), parse_ok: parse_errors.is_empty(), parse_errors, parse_warnings }
}

/// No `$ref` is followed out of the schema, to a file or a URL.
fn compile(schema: &Value, allow_unknown_formats: bool) -> Result<Validator> {
    let options = jsonschema::options().offline().should_validate_formats(true);
    let built = options.should_ignore_unknown_formats(allow_unknown_formats).build(schema);
    built.map_err(|error| {
        let preface = if allow_unknown_formats { "It is not a usable JSON Schema. " } else { "" };
        Error::invalid(format!("{preface}{}", describe(error)))
    })
}

fn describe(error: ValidationError) -> String {
    let place = error.instance_path().to_string();
    let what = error.to_string();
    // The message opens with the value, which can be long, and ends with the rule.
    let what = if what.len() > 400 { format!("{} {}", text::head(&what, 150), text::tail(&what, 200)) } else { what };
    format!("${place}: {what}")
}

/// Finds the JSON in an answer: the last whole object or array; else a value that is all of the text, or all of its last line.
fn extract(answer: &str) -> Option<Value> {
    let bare = |text: &str| serde_json::from_str(text).ok();
    json::last_value(answer, &['{', '['])
        .and_then(|found| bare(&answer[found]))
        .or_else(|| bare(answer))
        .or_else(|| bare(answer.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("```"))?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn finds_the_last_whole_value() {
        for (answer, expected) in [
            (r#"Draft: {"a": 1}. Final: {"a": {"b": "}"}} Done."#, json!({"a": {"b": "}"}})),
            ("See [the notes] é {é\n```json\n[1, 2]\n```", json!([1, 2])),
            ("{\"a\": 1}\nSTATUS: DONE\nFOLLOW-UP: []", json!({"a": 1})),
            ("STATUS: DONE\nHANDOFF: {\"a\": 1}", json!({"a": 1})),
            ("The count:\n```\n42\n```", json!(42)),
            (r#"{"cut": [{"a": 1}, "#, Value::Null),
            (r#"{"inner": {"a": 1}, oops}"#, Value::Null),
        ] {
            assert_eq!(parse(&json!({}), answer).parsed, expected, "{answer}");
        }
    }

    #[test]
    fn every_keyword_is_enforced_or_named() {
        let schema = json!({
            "$defs": {"id": {"oneOf": [{"type": "integer"}, {"type": "string", "format": "date"}]}},
            "properties": {"id": {"$ref": "#/$defs/id"}, "tone": {"format": "colour"}},
        });
        let bad = parse(&schema, r#"{"id": "soon"}"#);
        assert!(!bad.parse_ok && bad.parse_errors[0].starts_with("$/id: "), "{bad:?}");
        assert!(bad.parse_warnings[0].contains("colour") && parse(&schema, r#"{"id": "2026-01-02"}"#).parse_ok);
    }

    #[test]
    fn a_schema_cannot_reach_outside_itself() {
        for schema in [json!({"$ref": "file:///schema.json"}), json!({"type": "objet"}), json!([])] {
            assert!(check(&schema).is_err(), "{schema}");
        }
    }

    crate::model::mangle::survives!(["Here:\n```json\n{\"a\": [1]}\n```"], extract);
}
