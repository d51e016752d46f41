//! Reads what an author says at the end of its turn: what it did, a question, and the findings that it disputes.

use crate::{
    model::{
        report::{self, Declared, Report},
        text,
    },
    reviews::model::FindingId,
};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// The most characters of a summary, and of a question or the reason for a dispute.
const SUMMARY_LIMIT: usize = 300;
const TEXT_LIMIT: usize = 2_000;

/// A line such as `DISPUTE f2: the caller holds the lock`, with whatever Markdown a model may put around its start.
static DISPUTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t*_`-]*DISPUTED?[ :*_`]+([fF#]?\d{1,6})\b[ *_`]*[:—–-][ *_`]*(\S.*)$")
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// What the author says it did, on one line.
    pub summary: String,
    /// What it needs to know before it can go on.
    pub question: Option<String>,
    /// The author says that a part of the task is not done.
    pub is_unfinished: bool,
    pub disputes: Vec<Dispute>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispute {
    pub finding: FindingId,
    pub reason: String,
}

impl Answer {
    pub fn read(answer: &str) -> Self {
        let report = Report::parse(answer);
        let field = |key| report.as_ref()?.get(key).filter(|value| !value.is_empty());
        let prose = report::without_block(answer).trim();
        let first_line = |text: &str| text::label(text.lines().next(), SUMMARY_LIMIT);
        let status = report.as_ref().and_then(Report::status);
        let mut question = None;
        if status == Some(Declared::Blocked) {
            question = Some(text::head(field("question").or(field("summary")).unwrap_or(prose), TEXT_LIMIT));
        }
        let mut disputes = Vec::new();
        for line in DISPUTE.captures_iter(answer) {
            if let Some(finding) = FindingId::parse(&line[1]) {
                disputes.push(Dispute { finding, reason: text::head(line[2].trim(), TEXT_LIMIT) });
            }
        }
        Self {
            summary: first_line(field("summary").unwrap_or(prose)).unwrap_or_default(),
            question,
            is_unfinished: matches!(status, Some(Declared::Partial | Declared::Error)),
            disputes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_without_a_report_is_summed_up_by_its_first_line() {
        let expected = Answer { summary: "Added a queue.".into(), ..Answer::default() };
        assert_eq!(Answer::read("\nAdded a queue.\n\nIt has six tests."), expected);
    }

    #[test]
    fn only_a_blocked_author_has_a_question() {
        let question = |answer| Answer::read(answer).question;
        assert_eq!(question("STATUS: BLOCKED\nSUMMARY: Stuck.\nQUESTION: Which queue?").unwrap(), "Which queue?");
        assert_eq!(question("Which queue?\n\nSTATUS: BLOCKED").unwrap(), "Which queue?");
        assert_eq!(question("STATUS: DONE\nQUESTION: none"), None);
    }

    #[test]
    fn a_dispute_is_a_line_of_its_own_with_a_reason() {
        let answer = "DISPUTE f1: The caller locks.\n- **DISPUTE F2:** It is in the spec.\nDISPUTE: 3 - Old.\n\
                      I do not DISPUTE f4: fixed.\nDISPUTE f5:\n> DISPUTE f6: quoted\nSTATUS: DONE";
        let found: Vec<String> =
            Answer::read(answer).disputes.iter().map(|it| format!("{} {}", it.finding, it.reason)).collect();
        assert_eq!(found, ["f1 The caller locks.", "f2 It is in the spec.", "f3 Old."]);
    }

    crate::model::mangle::survives!(["DISPUTE f1: no\nSTATUS: BLOCKED\nQUESTION: Why?"], Answer::read);
}
