//! Writes a review as SARIF 2.1.0, with every property that GitHub's code scanning requires.
//!
//! GitHub ignores SARIF's suppressions, so a rejected or dismissed finding is not a result at all.

use super::{
    change::ChangeKind,
    diff::Side,
    findings::Finding,
    json::CoverageLists,
    model::{Lines, Severity},
    summary::{Coverage, Summary},
};
use crate::{model::id, runs::RunState};
use serde_json::{Value, json};
use std::collections::HashMap;

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
/// The rule is part of an alert's identity. There is only one, so that an alert survives a change of its severity.
const RULE: &str = "convene/review";
const HELP: &str = "AI reviewers read the change and reported this fault. The message says what triggers it, and which \
    reviewers agree. Check it against the code. If it is wrong, dismiss it.";

pub fn log(summary: &Summary, url: &str) -> Value {
    let review = summary.review;
    let findings: Vec<&Finding> = summary.findings.iter().filter(|finding| finding.counts()).collect();
    let fingerprints = fingerprints(&findings);
    let results =
        findings.iter().zip(&fingerprints).map(|(finding, fingerprint)| result(summary, finding, fingerprint));
    json!({
        // This comes first, since `outputs::is_review_report` knows a report by it.
        "properties": {"review_id": review.id},
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Convene", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": [rule()]}},
            "invocations": [invocation(summary)],
            "columnKind": "utf16CodeUnits",
            "results": results.collect::<Vec<_>>(),
            "properties": {
                "url": url,
                "verdict": summary.verdict,
                "base": review.config.change.base,
                "head": review.config.change.head,
                "coverage": CoverageLists::of(summary),
            },
        }],
    })
}

fn rule() -> Value {
    json!({
        "id": RULE,
        "name": "ReviewFinding",
        "shortDescription": {"text": "A fault found in review"},
        "fullDescription": {"text": "A fault that this change brings in, according to one or more AI reviewers."},
        "help": {"text": HELP, "markdown": HELP},
        "defaultConfiguration": {"level": "warning"},
        "properties": {"tags": ["correctness"]},
    })
}

/// A review that left a file unread has not succeeded, even if its findings already decide the verdict.
fn invocation(summary: &Summary) -> Value {
    let is_whole = summary.review.state == RunState::Finished && summary.unreviewed().next().is_none();
    let level = if is_whole { "warning" } else { "error" };
    let mut sentences = summary.failures();
    for file in &summary.files {
        if let Coverage::Unreviewed(reason) = file.coverage {
            sentences.push(format!("{} was not reviewed: {reason}.", file.path));
        }
    }
    let notifications = sentences.iter().map(|sentence| json!({"level": level, "message": message(sentence)}));
    json!({"executionSuccessful": is_whole, "toolExecutionNotifications": notifications.collect::<Vec<_>>()})
}

fn result(summary: &Summary, finding: &Finding, fingerprint: &str) -> Value {
    let lead = finding.lead();
    let level = match finding.severity() {
        Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    };
    let lines = lines_of(finding);
    let mut paragraphs = vec![lead.title.clone(), lead.body.clone(), format!("({})", finding.agreement())];
    match (finding.place(), lines) {
        (None, _) => paragraphs.push("This finding is about the change as a whole, and not about this line.".into()),
        (Some(_), Some(lines)) if lines.side == Side::Old => {
            paragraphs.push(format!("This finding is about code that the change removes from line {}.", lines.first));
        }
        (Some(_), _) => {}
    }
    paragraphs.retain(|paragraph| !paragraph.trim().is_empty());
    let path = finding.place().map_or_else(|| path_for_unanchored(summary), |place| &place.path);
    json!({
        "ruleId": RULE,
        "ruleIndex": 0,
        "level": level,
        "message": message(&paragraphs.join("\n\n")),
        "locations": [{
            "physicalLocation": {
                "artifactLocation": {"uri": uri(path), "uriBaseId": "%SRCROOT%"},
                "region": region(lines),
            },
        }],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
        "properties": {
            "id": finding.id,
            "severity": finding.severity(),
            "state": finding.state,
            "reviewers": finding.reviewers(),
            "suggestion": finding.suggestion(),
        },
    })
}

/// In a SARIF message, `{0}` is a placeholder and `[text](target)` is a link. An agent's text may be neither.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

/// GitHub drops a result that has no location, so a finding about no file is put on one that was reviewed.
fn path_for_unanchored<'a>(summary: &Summary<'a>) -> &'a str {
    let files = &summary.review.config.change.files;
    let best = files.iter().min_by_key(|file| (file.kind == ChangeKind::Deleted, file.omission.is_some()));
    best.map_or(".", |file| &file.path)
}

/// A finding with no lines in the new version of its file is put at the file's start.
fn region(lines: Option<&Lines>) -> Value {
    let Some(lines) = lines.filter(|lines| lines.side == Side::New) else {
        return json!({"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1});
    };
    let last_line = lines.code.get(lines.last.saturating_sub(lines.first) as usize);
    let end_column = last_line.map_or(0, |line| line.encode_utf16().count()) + 1;
    json!({"startLine": lines.first, "startColumn": 1, "endLine": lines.last, "endColumn": end_column})
}

fn uri(path: &str) -> String {
    let encode = |name: &str| form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20");
    path.split('/').map(encode).collect::<Vec<_>>().join("/")
}

/// Names each finding by its file and its first line of code, which stay the same when lines move or a reviewer
/// chooses other words. Findings that share both are numbered from the top of the file.
fn fingerprints(findings: &[&Finding]) -> Vec<String> {
    let mut order: Vec<usize> = (0..findings.len()).collect();
    order.sort_by_key(|index| lines_of(findings[*index]).map(|lines| lines.first));
    let mut counts: HashMap<String, usize> = HashMap::new();
    let mut fingerprints = vec![String::new(); findings.len()];
    for index in order {
        let finding = findings[index];
        let code = lines_of(finding).and_then(|lines| lines.code.iter().find(|line| !line.trim().is_empty()));
        let words: String = code.unwrap_or(&finding.lead().title).split_whitespace().collect();
        let path = finding.place().map_or("", |place| &place.path);
        let hash = id::sha256(format!("{path}\n{words}"))[..16].to_owned();
        let count = counts.entry(hash.clone()).or_default();
        *count += 1;
        fingerprints[index] = format!("{hash}:{count}");
    }
    fingerprints
}

fn lines_of<'a>(finding: &Finding<'a>) -> Option<&'a Lines> {
    finding.place()?.lines.as_ref()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_relative_uri() {
        assert_eq!(uri("a:b/c d+é#1[x]%.js"), "a%3Ab/c%20d%2B%C3%A9%231%5Bx%5D%25.js");
    }

    #[test]
    fn a_message_has_no_placeholder_and_no_link() {
        assert_eq!(message("{0} of a[1], [see](1)"), json!({"text": "{{0}} of a[1], [see] (1)"}));
    }
}
