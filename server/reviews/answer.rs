//! Reads the JSON that ends a reviewer's or a verifier's answer. Prose decides nothing.

use super::model::{FindingId, Judgement, Severity};
use serde_json::Value;

pub struct ReviewAnswer {
    pub claims: Vec<Claim>,
    /// Whether `files_read` is an empty list.
    pub has_read_nothing: bool,
}

/// A finding as its reviewer wrote it, before its location is checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub title: String,
    pub body: String,
    pub severity: Severity,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub end_line: Option<u32>,
    pub quote: Option<String>,
    pub suggestion: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VerifierVerdict {
    pub id: FindingId,
    pub judgement: Judgement,
    pub duplicate_of: Option<FindingId>,
    pub reason: String,
}

/// An error is a sentence that tells the reviewer what to correct.
pub fn read_review(_answer: &str) -> Result<ReviewAnswer, String> {
    todo!()
}

/// Gives at most one verdict for each of `asked`. An error is a sentence that tells the verifier what to correct.
pub fn read_verdicts(_answer: &str, _asked: &[FindingId]) -> Result<Vec<VerifierVerdict>, String> {
    todo!()
}

/// The JSON Schema of a reviewer's answer, for a vendor's structured output.
pub fn review_schema() -> Value {
    todo!()
}

pub fn verdicts_schema() -> Value {
    todo!()
}
