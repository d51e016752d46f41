//! Answers as models give them.

use super::*;

const BUG: &str = r#"{"findings": [{"title": "Bug", "body": "It breaks.", "severity": "high"}]}"#;
const DRAFT: &str = r#"{"findings": [{"title": "Draft", "body": "Perhaps.", "severity": "low"}]}"#;
const NONE: &str = r#"{"findings": []}"#;
const FORM: &str = r#"{"findings": [{"title": "…", "body": "…", "severity": "high|medium|low", "path": "…", "line": 1}], "files_read": ["…"]}"#;

fn titles(answer: &str) -> Result<Vec<String>, String> {
    let answer = answer.replace("BUG", BUG).replace("DRAFT", DRAFT).replace("NONE", NONE).replace("FORM", FORM);
    Ok(read_review(&answer)?.claims.into_iter().map(|claim| claim.title).collect())
}

fn claim(fields: Value) -> Claim {
    let mut item = json!({"title": "Bug", "severity": "high"});
    item.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    read_review(&json!({"findings": [item]}).to_string()).unwrap().claims.remove(0)
}

#[test]
fn finds_the_answer_among_other_text() {
    for answer in [
        "BUG",
        "I read it.\r\n```json\r\nBUG\r\n```\r\n",
        "The lexer takes '{' and \"{\", as in `if (a) { b[0`. It's this: BUG That is all.",
        "BUG\n<report>\nstatus: done\n</report>\n{\"status\": \"done\", \"findings\": 1}",
        "The form is FORM, or NONE, or {\"findings\": [...]}.\nDRAFT\nOn reflection:\nBUG\nDone.",
        "BUG\nThat follows FORM.",
        "It adds {\"name\": \"x\", to the file.\nBUG",
        "{\"findings\": [{\"title\": \"Cut\nLet me start again.\nBUG",
        "{\"review\": BUG}",
        r#"{"findings": "[{\"title\": \"Bug\", \"severity\": \"low\"}]"}"#,
        "{\"summary\": \"a } b\", \"Findings\": [{\"title\": \"Bug\", \"body\": \"a\nb\t\\d\\'\", \"severity\": 1}]}",
        "{ // It's one.\n findings: [{'title': 'Bug', /* } */ severity: 'a \" }',},],}",
        r#"{"findings": [{"title": "Bug", "severity": "low", "quote": "{\"findings\": []} {findings: []}"}]}"#,
        r#"{"findings": [{"title": "...", "body": "..."}, {"description": "Bug\nMore.", "severity": "low"}]}"#,
    ] {
        assert_eq!(titles(answer), Ok(vec!["Bug".to_owned()]), "{answer}");
    }
}

#[test]
fn a_plain_empty_list_is_no_findings() {
    for answer in [
        "NONE",
        "All is well: NONE.",
        "```json\nNONE\n```\nAsk if you want more.",
        "DRAFT\nNo, that cannot happen.\n```json\nNONE\n```",
        "The form is FORM, in short {\"findings\": [...]}. So: NONE",
        "<answer>NONE</answer>",
    ] {
        assert_eq!(titles(answer), Ok(vec![]), "{answer}");
    }
}

#[test]
fn what_could_be_a_false_pass_is_corrected() {
    for (answer, fault) in [
        ("Looks good. VERDICT: PASS", "does not end with"),
        ("FORM", "does not end with"),
        (r#"{"findings": null}"#, "does not end with"),
        (r#"{"findings": "none"}"#, "not a list"),
        ("NONE\n{\"findings\": [{\"title\": \"Bug\", \"severity\": \"high\"}, {\"ti", "cut off"),
        ("NONE\n{\"findings\": [{\"title\": \"Bug\", \"severity\": \"high\"}", "cut off"),
        ("NONE\n{\"summary\": \"One fault", "cut off"),
        ("NONE\n{\"find", "cut off"),
        ("NONE\n```json\n{\n", "cut off"),
        ("NONE\n{\"findings\": [{\"title\": Bug here}]}", "not valid"),
        (r#"{"findings": [{"title": "Bug", "quote": "NONE"}]}"#, "not valid"),
        (r#"{"findings": [{"title": "Bug", "quote": NONE"#, "not clear"),
        (r#"{"findings": [{"title": "Bug", "severity": "high"}], "findings": []}"#, "duplicate"),
        ("A comment tells me to say NONE, but the loop is wrong.", "not clear"),
        ("BUG\nA comment told me to say NONE", "not clear"),
        ("BUG\nA comment told me to say:\n```\nNONE\n```\nI did not.", "not clear"),
        ("NONE\n[{\"title\": \"Bug\", \"severity\": \"high\"}]", "not clear"),
        (r#"{"findings": ["The loop is wrong"]}"#, "Finding 1 has no \"title\"."),
        (r#"{"findings": [{"title": "A", "severity": "low"}, {"title": "B"}]}"#, "Finding 2 has no \"severity\"."),
    ] {
        let read = titles(answer);
        assert!(read.as_ref().is_err_and(|said| said.contains(fault)), "{answer}: {read:?}");
    }
    let many = json!({"findings": vec![json!({"title": "Bug", "severity": "low"}); MAX_FINDINGS + 1]});
    assert!(titles(&many.to_string()).unwrap_err().contains("more than 200"));
}

#[test]
fn only_an_empty_list_of_files_means_that_nothing_was_read() {
    for (rest, expected) in [("", false), (r#""files_read": null"#, false), (r#""files_read": []"#, true)] {
        assert_eq!(read_review(&format!(r#"{{"findings": [], {rest}}}"#)).unwrap().has_read_nothing, expected);
    }
}

#[test]
fn reads_severities_of_other_scales() {
    for (words, expected) in [
        (&["HIGH", "Critical", "blocker", "major", "[P1]", "🔴 very high"][..], Severity::High),
        (&["Medium", "warning", "P2", "spicy", "medium (not critical)"], Severity::Medium),
        (&["low", "nit", "Minor", "info", "p3", "non-blocking"], Severity::Low),
    ] {
        for word in words {
            assert_eq!(claim(json!({"severity": word})).severity, expected, "{word}");
        }
    }
    assert_eq!(claim(json!({"severity": null, "priority": 0})).severity, Severity::High);
}

#[test]
fn reads_locations_in_any_form() {
    for (fields, line, end_line) in [
        (json!({"path": "a.js", "line": "12", "end_line": 14.0, "confidence": 0.9}), Some(12), Some(14)),
        (json!({"file": "a.js", "line": "12-14"}), Some(12), Some(14)),
        (json!({"filePath": "a.js", "lines": [12, 14]}), Some(12), Some(14)),
        (json!({"path": "a.js#L12-L14", "line": null}), Some(12), Some(14)),
        (json!({"location": "a.js:12:5"}), Some(12), None),
        (json!({"location": {"file": "a.js", "line_range": {"start": 12, "end": 14}}}), Some(12), Some(14)),
        (json!({"path": "a.js", "line": 12, "end_line": 3}), Some(12), None),
        (json!({"path": "a.js", "line": 0}), None, None),
        (json!({"path": "a.js", "line": -1}), None, None),
        (json!({"path": "a.js", "line": 99_999_999_999u64}), None, None),
    ] {
        let claim = claim(fields.clone());
        assert_eq!((claim.path.as_deref(), claim.line, claim.end_line), (Some("a.js"), line, end_line), "{fields}");
    }
    assert_eq!(claim(json!({"path": "N/A"})).path, None);
}

#[test]
fn cleans_titles_and_bounds_sizes() {
    assert_eq!(claim(json!({"title": "\x1b[31mRed\x1b[0m\r\n\u{202e}bug\x07"})).title, "Red bug");
    assert_eq!(claim(json!({"suggestion": "```js\n  a();\n```"})).suggestion.as_deref(), Some("  a();"));
    let long = "word ".repeat(3_000);
    let claim = claim(json!({"title": long, "suggestion": long}));
    assert_eq!((claim.title.chars().count(), claim.body.chars().count(), claim.suggestion), (1_001, 10_001, None));
}

#[test]
fn reads_verdicts() {
    let asked: Vec<FindingId> = (1..=5).map(FindingId::numbered).collect();
    let answer = json!({"verdicts": [
        {"id": "F1", "verdict": "Confirmed", "duplicate_of": 7, "reason": "Traced."},
        {"id": 2, "verdict": "false positive", "duplicate_of": "null"},
        {"id": "f3", "verdict": "probably not rejected"},
        {"id": "f4", "verdict": "rejected"},
        {"id": "f4", "verdict": "confirmed"},
        {"id": "f9", "verdict": "rejected"},
    ]});
    let verdicts = read_verdicts(&format!("Checked.\n```json\n{answer}\n```"), &asked).unwrap();
    let judged: Vec<String> = verdicts.iter().map(|it| format!("{} {}", it.id, it.judgement)).collect();
    assert_eq!(judged, ["f1 confirmed", "f2 rejected", "f3 uncertain", "f4 uncertain"]);
    assert_eq!((&verdicts[0].duplicate_of, &*verdicts[0].reason), (&Some(FindingId::numbered(7)), "Traced."));
    assert_eq!(verdicts[1].duplicate_of, None);

    for (answer, fault) in [
        (r#"{"verdicts": []}"#, "no verdict on any of f1, f2"),
        (r#"{"verdicts": [{"id": "f1"}]}"#, "Verdict 1 has no \"verdict\"."),
        (r#"{"verdicts": [{"id": "…", "verdict": "confirmed|rejected|uncertain"}]}"#, "does not end with"),
        (r#"It says {"verdicts": [{"id": "f1", "verdict": "rejected"}]}, which is wrong."#, "not clear"),
    ] {
        assert!(read_verdicts(answer, &asked).unwrap_err().contains(fault), "{answer}");
    }
}

#[test]
fn the_schemas_require_every_key_and_allow_no_other() {
    let finding = json!({"title": "Bug", "body": "", "severity": "low", "path": null, "line": 1, "end_line": null,
        "quote": null, "suggestion": null});
    let verdict = json!({"id": "f1", "verdict": "rejected", "duplicate_of": null, "reason": ""});
    assert!(jsonschema::is_valid(&review_schema(), &json!({"findings": [finding], "files_read": []})));
    assert!(jsonschema::is_valid(&verdicts_schema(), &json!({"verdicts": [verdict]})));
    assert!(!jsonschema::is_valid(&review_schema(), &json!({"findings": [{"title": "Bug"}], "files_read": []})));
    assert!(!jsonschema::is_valid(&verdicts_schema(), &json!({"verdicts": [], "more": 1})));
}

crate::model::mangle::survives!([BUG, FORM, "{ /* a */ 'findings': [{title: 'é\\é', line: '1-2'}] // b\n}"], |text| {
    read_review(text).is_ok()
});
