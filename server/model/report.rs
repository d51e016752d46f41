//! Parses the final-report block that an agent may end its answer with: `STATUS:`, `SUMMARY:` and so on.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Field values by key, in lower case with `_` for `-`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Report(BTreeMap<String, String>);

/// How the agent says that its work went, in the `STATUS:` field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Declared {
    Done,
    Partial,
    Blocked,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Block,
    Conditional,
    Pass,
}

impl Report {
    /// Reads from the last real `STATUS:` line to the end of the answer.
    pub fn parse(answer: &str) -> Option<Self> {
        let lines: Vec<&str> = answer.lines().collect();
        let start = lines.iter().rposition(|line| opens_block(line))?;
        let mut block = &lines[start..];
        if lines[..start].iter().filter(|line| is_fence(line)).count() % 2 == 1 {
            block = &block[..block.iter().rposition(|line| is_fence(line)).unwrap_or(block.len())];
        }

        let mut fields: Vec<(String, String)> = Vec::new();
        for line in block {
            match (field(line), fields.last_mut()) {
                (Some((key, value)), _) => fields.push((key.to_lowercase().replace('-', "_"), value.to_owned())),
                (None, Some((_, value))) => value.extend(["\n", line]),
                (None, None) => {}
            }
        }
        Some(Self(fields.into_iter().map(|(key, value)| (key, value.trim().to_owned())).collect()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// All fields, with the status, the verdict and the summary first.
    pub fn fields(&self) -> Vec<(&str, &str)> {
        let mut fields: Vec<_> = self.0.iter().map(|(key, value)| (&**key, &**value)).collect();
        fields.sort_by_key(|(key, _)| {
            ["status", "verdict", "summary"].iter().position(|first| first == key).unwrap_or(3)
        });
        fields
    }

    pub fn is_complete(&self) -> bool {
        ["status", "summary", "follow_up", "handoff"].iter().all(|key| self.0.contains_key(*key))
    }

    pub fn status(&self) -> Option<Declared> {
        declared(self.get("status")?)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        match &*first_word(self.get("verdict")?) {
            "BLOCK" | "DENY" => Some(Verdict::Block),
            "CONCERNS" | "CONDITIONAL" | "UNCERTAIN" => Some(Verdict::Conditional),
            "CLEAN" | "PASS" | "APPROVE" => Some(Verdict::Pass),
            _ => None,
        }
    }

    /// The verdict in the agent's own word, so that a list says the same as the report that it leads to.
    pub fn verdict_word(&self) -> Option<String> {
        self.verdict().and(self.get("verdict")).map(first_word)
    }
}

/// The text of an answer before its report block.
pub fn without_block(answer: &str) -> &str {
    let mut start = answer.len();
    let has_block = answer.split_inclusive('\n').rev().any(|line| {
        start -= line.len();
        opens_block(line.trim_end())
    });
    if has_block { &answer[..start] } else { answer }
}

/// Whether an agent's instructions ask it for the block.
pub fn is_requested(instructions: &str) -> bool {
    instructions.contains("STATUS:")
}

/// The phrases near the end of an answer that show it was waiting for an approval nobody could give.
pub fn approval_phrases(answer: &str) -> Vec<String> {
    const PHRASES: [&str; 15] = [
        "tool call was blocked",
        "tool use was blocked",
        "please approve",
        "requires approval",
        "approval required",
        "waiting for approval",
        "needs your approval",
        "permission to use",
        "requested permissions",
        "permission prompt",
        "grant permission",
        "confirmation required",
        "requires confirmation",
        "waiting for your confirmation",
        "needs your confirmation",
    ];
    let end = super::text::tail(answer, 800).to_lowercase();
    PHRASES.into_iter().filter(|phrase| end.contains(phrase)).map(String::from).collect()
}

fn opens_block(line: &str) -> bool {
    let Some(("STATUS", value)) = field(line) else { return false };
    let parts: Vec<&str> = value.split('|').filter(|part| !part.trim().is_empty()).collect();
    let echoes_template = parts.len() > 1 && parts.iter().all(|part| declared(part).is_some());
    declared(value).is_some() && !echoes_template
}

fn is_fence(line: &str) -> bool {
    line.starts_with("```")
}

/// Splits `KEY: value`, `**KEY:** value` or `**KEY**: value`.
fn field(line: &str) -> Option<(&str, &str)> {
    let (key, value) = match line.strip_prefix("**") {
        Some(bold) => bold.split_once(':').and_then(|(key, value)| {
            key.strip_suffix("**").map(|key| (key, value)).or(value.strip_prefix("**").map(|value| (key, value)))
        })?,
        None => line.split_once(':')?,
    };
    let is_key = (2..=30).contains(&key.len())
        && key.starts_with(|c: char| c.is_ascii_uppercase())
        && key.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    if is_key || key == "FOLLOW-UP" { Some((key, value)) } else { None }
}

fn declared(value: &str) -> Option<Declared> {
    match &*first_word(value) {
        "DONE" | "SUCCESS" => Some(Declared::Done),
        "PARTIAL" => Some(Declared::Partial),
        "BLOCKED" => Some(Declared::Blocked),
        "ERROR" => Some(Declared::Error),
        _ => None,
    }
}

fn first_word(value: &str) -> String {
    let word = value.split_whitespace().next().unwrap_or_default();
    word.trim_end_matches(['|', ',', ':', ';', '-', '.']).to_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_block_is_cut_where_it_opens() {
        assert_eq!(without_block("Yes.\nSTATUS: DONE\nSUMMARY: prints STATUS: DONE"), "Yes.\n");
        assert_eq!(without_block("Yes.\n"), "Yes.\n");
    }
    use serde_json::{Value, json};

    fn check(answer: &str, expected: Value) {
        assert_eq!(json!(Report::parse(answer)), expected, "{answer}");
    }

    #[test]
    fn reads_fields_from_the_last_status_line() {
        check(
            "STATUS: ERROR\nprose\nSTATUS: done, mostly\nSUMMARY: a\n  b\n**FOLLOW-UP:** c\n**HANDOFF**: d\nSUMMARY: e\n f",
            json!({"status": "done, mostly", "summary": "e\n f", "follow_up": "c", "handoff": "d"}),
        );
    }

    #[test]
    fn passes_over_what_only_looks_like_a_block() {
        for answer in ["STATUS: DONE | PARTIAL | BLOCKED", " STATUS: DONE", "STATUS: 200 OK", "status: done"] {
            check(answer, Value::Null);
        }
    }

    #[test]
    fn a_fence_around_the_block_is_not_part_of_it() {
        check("```\nSTATUS: DONE\nHANDOFF: x\n```\n", json!({"status": "DONE", "handoff": "x"}));
        check("STATUS: DONE\nHANDOFF:\n```\nx\n```", json!({"status": "DONE", "handoff": "```\nx\n```"}));
    }

    #[test]
    fn normalises_verdicts() {
        let verdict = |word| Report::parse(&format!("STATUS: DONE\nVERDICT: {word}")).unwrap().verdict();
        assert_eq!(
            ["deny: no", "Concerns,", "CLEAN", "maybe"].map(verdict),
            [Some(Verdict::Block), Some(Verdict::Conditional), Some(Verdict::Pass), None]
        );
        let word = |text| Report::parse(&format!("STATUS: DONE\nVERDICT: {text}")).unwrap().verdict_word();
        assert_eq!(["CONCERNS: two", "maybe"].map(word), [Some("CONCERNS".into()), None]);
    }

    crate::model::mangle::survives!(
        ["Text.\n```\n**STATUS:** DONE\nSUMMARY: s\n  more\nVERDICT: PASS\n```\nMay I go on?"],
        |text| (Report::parse(text).is_some(), without_block(text).len(), approval_phrases(text))
    );
}
