//! Reads one finding or one verdict, under the names and in the forms that models give them.

use super::{Claim, VerifierVerdict};
use crate::{
    model::text,
    reviews::model::{FindingId, Judgement, Severity},
};
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// The most characters that are kept of a title or a path, and of any longer text.
const MAX_LINE: usize = 1_000;
const MAX_TEXT: usize = 10_000;

/// The names of each field, best first, in lower case and without separators.
const TITLE: &[&str] = &["title", "summary", "headline", "issue"];
const BODY: &[&str] = &["body", "description", "details", "detail", "message", "explanation", "comment", "text"];
const PATH: &[&str] = &["path", "file", "filepath", "filename", "absolutefilepath", "location"];
const LINE: &[&str] = &["line", "startline", "linestart", "linenumber", "lines", "linerange"];

const HIGH: &[&str] = &[
    "high",
    "highest",
    "critical",
    "blocker",
    "blocking",
    "major",
    "severe",
    "serious",
    "fatal",
    "error",
    "urgent",
    "important",
    "p0",
    "p1",
    "s0",
    "s1",
    "sev0",
    "sev1",
];
const MEDIUM: &[&str] = &["medium", "moderate", "warning", "normal", "p2", "s2", "sev2"];
const LOW: &[&str] = &[
    "low",
    "lowest",
    "minor",
    "nit",
    "nitpick",
    "trivial",
    "info",
    "informational",
    "note",
    "suggestion",
    "style",
    "cosmetic",
    "optional",
    "nonblocking",
    "p3",
    "p4",
    "s3",
    "s4",
    "sev3",
    "sev4",
];

/// The lines after a path: `:12`, `:12:5`, `:12-14` or `#L12-L14`.
static PATH_WITH_LINES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(.+?)(?::L?|#L)([0-9]+(?:[-–]L?[0-9]+)?)(?::[0-9]+)?$").expect("the pattern is valid")
});
static LINE_RANGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[^0-9-]*([0-9]+)(?:\s*(?:-|–|\.\.|to|,)\s*L?([0-9]+))?").expect("the pattern is valid")
});

/// An error says what the finding lacks, as the end of a sentence.
pub fn claim(item: &Value) -> Result<Claim, &'static str> {
    let written_title = text::strip_escapes(string(item, TITLE).unwrap_or_default());
    let mut body = string(item, BODY).unwrap_or_default().trim().to_owned();
    let title = one_line(&written_title).or_else(|| body.lines().find_map(one_line)).ok_or("has no \"title\"")?;
    if written_title.chars().count() > MAX_LINE && !body.contains(written_title.trim()) {
        body = format!("{written_title}\n\n{body}").trim().to_owned();
    }
    let location = get(item, &["location", "codelocation"]).filter(|it| it.is_object()).unwrap_or(item);
    let mut path = string(item, PATH).or(string(location, PATH)).map(str::trim).filter(|path| !is_null_word(path));
    let mut lines = get(item, LINE).or(get(location, LINE)).map(LineRange::read).unwrap_or_default();
    if let Some(parts) = path.and_then(|path| PATH_WITH_LINES.captures(path)) {
        path = parts.get(1).map(|it| it.as_str());
        if lines.first.is_none() {
            lines = LineRange::parse(&parts[2]);
        }
    }
    let end_line = get(location, &["endline", "lineend"]).and_then(|it| LineRange::read(it).first).or(lines.last);
    // A part of a replacement would break the code that it is applied to.
    let suggestion = code(item, &["suggestion", "replacement"]).filter(|code| code.chars().count() <= MAX_TEXT);
    Ok(Claim {
        title,
        body: text::head(&body, MAX_TEXT),
        severity: severity(item).ok_or("has no \"severity\"")?,
        path: path.map(|path| text::head(&text::strip_escapes(path).replace(char::is_control, " "), MAX_LINE)),
        line: lines.first,
        end_line: end_line.filter(|last| lines.first.is_some_and(|first| first <= *last)),
        quote: code(item, &["quote", "snippet", "code"]).map(|quote| text::head(&quote, MAX_TEXT)),
        suggestion,
    })
}

/// An error says what the verdict lacks, as the end of a sentence.
pub fn verdict(item: &Value) -> Result<VerifierVerdict, &'static str> {
    let id = |names| get(item, names).map(as_text).filter(|id| !is_null_word(id));
    let written_id = id(&["id", "findingid", "finding"]).ok_or("has no \"id\"")?;
    let word = get(item, &["verdict", "status", "judgement", "result"]).ok_or("has no \"verdict\"")?;
    // Only a plain rejection may stop a finding from counting.
    let judgement = match text::squash(&as_text(word)).as_str() {
        "confirmed" | "confirm" | "valid" | "verified" | "truepositive" => Judgement::Confirmed,
        "rejected" | "reject" | "refuted" | "falsepositive" => Judgement::Rejected,
        _ => Judgement::Uncertain,
    };
    let reason = string(item, &["reason", "explanation", "evidence", "rationale"]).unwrap_or_default();
    let read_id = |written: String| FindingId::parse(&written).unwrap_or_else(|| written.into());
    Ok(VerifierVerdict {
        id: read_id(written_id),
        judgement,
        duplicate_of: id(&["duplicateof"]).map(read_id),
        reason: text::head(reason.trim(), MAX_TEXT),
    })
}

/// Whether an item has the dots of the prompt's form where its own words should be.
pub fn is_placeholder(item: &Value) -> bool {
    let is_dots = |words: &str| words.chars().all(|c| matches!(c, '.' | '…'));
    let name = string(item, TITLE).or(string(item, &["id"]));
    name.is_some_and(is_dots) && string(item, BODY).is_none_or(is_dots)
}

/// The first of the named fields that is not null, whatever the case and separators of its key.
pub fn get<'a>(object: &'a Value, names: &[&str]) -> Option<&'a Value> {
    values(object, names).next()
}

fn values<'a>(object: &'a Value, names: &[&str]) -> impl Iterator<Item = &'a Value> {
    let mut named = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let key = text::squash(key);
        if let Some(rank) = names.iter().position(|name| *name == key)
            && !value.is_null()
        {
            named.push((rank, value));
        }
    }
    named.sort_by_key(|(rank, _)| *rank);
    named.into_iter().map(|(_, value)| value)
}

fn string<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    values(object, names).filter_map(Value::as_str).find(|text| !text.trim().is_empty())
}

/// Reads code, which may come as a list of lines or inside a fence.
fn code(object: &Value, names: &[&str]) -> Option<String> {
    let mut code = match get(object, names)? {
        Value::Array(lines) => lines.iter().map(as_text).collect::<Vec<_>>().join("\n"),
        other => other.as_str()?.to_owned(),
    };
    if let Some(fenced) = code.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("\n```"))
        && let Some((_, inside)) = fenced.split_once('\n')
    {
        code = inside.to_owned();
    }
    if matches!(code.trim(), "" | "…" | "null") { None } else { Some(code) }
}

fn severity(item: &Value) -> Option<Severity> {
    let written = match get(item, &["severity", "level"]) {
        Some(severity) => as_text(severity),
        None => match get(item, &["priority"])? {
            Value::Number(number) => format!("p{number}"),
            priority => as_text(priority),
        },
    };
    let written = written.to_lowercase().replace("non-", "non");
    let mut words = written.split(|c: char| !c.is_alphanumeric());
    let scale = [(HIGH, Severity::High), (MEDIUM, Severity::Medium), (LOW, Severity::Low)];
    let known = words.find_map(|word| scale.iter().find(|(names, _)| names.contains(&word)));
    Some(known.map_or(Severity::Medium, |(_, severity)| *severity))
}

#[derive(Default)]
struct LineRange {
    first: Option<u32>,
    last: Option<u32>,
}

impl LineRange {
    /// Reads `12`, `"L12"`, `"12-14"`, `[12, 14]` or `{"start": 12, "end": 14}`.
    fn read(value: &Value) -> Self {
        let number = |value: Option<&Value>| Self::parse(&as_text(value?)).first;
        match value {
            Value::Array(numbers) => Self { first: number(numbers.first()), last: number(numbers.last()) },
            Value::Object(_) => Self { first: number(get(value, &["start"])), last: number(get(value, &["end"])) },
            _ => Self::parse(&as_text(value)),
        }
    }

    fn parse(written: &str) -> Self {
        let parts = LINE_RANGE.captures(written);
        let number = |group| parts.as_ref()?.get(group)?.as_str().parse().ok().filter(|number| *number > 0);
        Self { first: number(1), last: number(2) }
    }
}

/// Puts words on one line, without escapes or the characters that change the direction of text.
fn one_line(words: &str) -> Option<String> {
    let is_direction_mark = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text::label(Some(&text::strip_escapes(words).replace(is_direction_mark, "")), MAX_LINE)
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn is_null_word(text: &str) -> bool {
    ["", "…", "null", "none", "n/a"].iter().any(|word| text.eq_ignore_ascii_case(word))
}
