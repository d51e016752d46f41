//! Reads a voter's ballot from its answer. Nothing else that a voter writes has any effect.

use super::policy::Policy;
use crate::model::{json, text};
use serde::{Deserialize, Serialize};

/// A ballot keeps this many characters of reasoning. The whole answer stays with its turn.
const REASONING_LIMIT: usize = 16_384;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub decision: Stance,
    pub option_id: Option<String>,
    pub confidence: Option<Confidence>,
    pub reasoning: Option<String>,
    pub evidence_refs: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stance {
    Vote,
    Abstain,
    Undecided,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

/// Which attempt an entry is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub seat_id: String,
    pub turn_id: String,
    pub attempt_id: String,
}

#[derive(Deserialize)]
struct Answer {
    ballot: WrittenBallot,
}

#[derive(Deserialize)]
struct WrittenBallot {
    schema_version: Option<u32>,
    decision_id: Option<String>,
    seat_id: Option<String>,
    turn_id: Option<String>,
    attempt_id: Option<String>,
    #[serde(flatten)]
    ballot: Ballot,
}

impl Ballot {
    /// Parses and checks the ballot in an answer. The error says why the answer is inert, that is, not counted.
    pub fn read(answer: &str, policy: &Policy, binding: &Binding) -> Result<Self, String> {
        let object = last_object(answer)?;
        let Answer { ballot: written } = serde_json::from_str(object).map_err(|cause| {
            let cause = cause.to_string();
            format!(
                "its last JSON object is no ballot: {}",
                text::head(cause.split(" at line ").next().unwrap_or(&cause), 160)
            )
        })?;
        for (name, given, own) in [
            ("schema_version", written.schema_version.map(|version| version.to_string()), "1"),
            ("decision_id", written.decision_id, &policy.decision_id),
            ("seat_id", written.seat_id, &binding.seat_id),
            ("turn_id", written.turn_id, &binding.turn_id),
            ("attempt_id", written.attempt_id, &binding.attempt_id),
        ] {
            if given.is_some_and(|given| given != own) {
                return Err(format!("its {name} is not this attempt's"));
            }
        }
        let reasoning = written.ballot.reasoning.as_deref().map(|reasoning| text::head(reasoning, REASONING_LIMIT));
        let ballot = Self { reasoning, ..written.ballot };
        ballot.check(policy).map(|()| ballot)
    }

    pub fn check(&self, policy: &Policy) -> Result<(), String> {
        let is_too_much = |refs: &Vec<String>| refs.len() > 32 || refs.iter().any(|it| it.len() > 128);
        match (self.decision, &self.option_id) {
            (Stance::Vote, None) => Err("it votes for no option".into()),
            (Stance::Vote, Some(id)) if policy.option(id).is_none() => {
                Err(format!("`{}` is not an option", text::head(id, 40)))
            }
            (Stance::Vote, _) if self.confidence.is_none() => Err("it gives no confidence".into()),
            (Stance::Abstain | Stance::Undecided, Some(_)) => Err("it names an option without voting".into()),
            _ if self.evidence_refs.as_ref().is_some_and(is_too_much) => {
                Err("its evidence_refs are more than 32, or longer than 128 bytes".into())
            }
            _ => Ok(()),
        }
    }

    /// Returns `voted`, to go before the option, or else what the voter did instead.
    pub fn verb(&self) -> &'static str {
        match self.decision {
            Stance::Vote => "voted",
            Stance::Abstain => "abstained",
            Stance::Undecided => "is undecided",
        }
    }
}

/// Finds the last JSON object in an answer, ignoring the model's `<think>` section.
fn last_object(answer: &str) -> Result<&str, &'static str> {
    let answer = answer.rsplit_once("</think>").map_or(answer, |(_, said)| said);
    let whole = json::last_value(answer, &['{']);
    let rest = whole.as_ref().map_or(0, |whole| whole.end);
    // A stray brace in the prose can swallow the start of a ballot.
    let opening =
        answer[rest..].rfind("\"ballot\"").and_then(|key| answer[rest..rest + key].rfind('{')).map(|at| rest + at);
    let rescued =
        opening.and_then(|at| json::last_value(&answer[at..], &['{']).map(|found| at + found.start..at + found.end));
    let found = rescued.or(whole);
    // An object with something like a ballot after it was only a draft or a quotation.
    let after = answer[found.as_ref().map_or(0, |found| found.end)..].split_once('{').map(|(_, it)| it.to_lowercase());
    if after.is_some_and(|after| ["ballot", "decision", "option_id"].iter().any(|word| after.contains(word))) {
        return Err("its last ballot is not valid JSON");
    }
    found.map(|found| &answer[found]).ok_or("its answer holds no JSON object")
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(
        [r#"I vote. {"ballot": {"decision": "vote", "option_id": "x", "reasoning": "}"}}"#],
        |text| last_object(text).is_ok()
    );
}
