//! The rules of one vote. They are the ledger's first entry, and nothing changes them.

pub use super::choice::Choice;
use super::context::Binding;
use crate::{
    model::{Error, Result, id, text},
    runs::AgentSnapshot,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

const QUESTION_LIMIT: usize = 16_384;
pub(super) const MAX_SEATS: usize = 10;
const MAX_OPTIONS: usize = 100;
/// The version of the ledger's format and of the rules that it is read by.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub schema_version: u32,
    pub run_id: String,
    pub decision_id: String,
    pub question: String,
    pub background: Option<String>,
    /// The topic under which the decision is recorded.
    pub topic: String,
    /// The voters. The ledger, the flags and the messages call each one a seat.
    pub seats: Vec<AgentSnapshot>,
    pub options: Vec<Choice>,
    pub quorum_rule: String,
    /// How many votes that rule comes to.
    pub quorum: usize,
    pub rounds: usize,
    pub max_attempts: usize,
    pub require_human_approval: bool,
    pub deadline_unix_ms: i64,
    pub seat_timeout_ms: Option<i64>,
    pub text_only_consent: Vec<String>,
    pub full_authority_consent: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Binding>,
}

impl Policy {
    pub fn digest(&self) -> String {
        id::sha256_json(json!(self))
    }

    pub fn voters(&self) -> Vec<String> {
        self.seats.iter().map(|voter| voter.agent.clone()).collect()
    }

    /// The most turns that the vote can launch.
    pub fn max_turns(&self) -> usize {
        self.max_attempts.min(self.seats.len() * self.rounds)
    }

    pub fn option_ids(&self) -> Vec<String> {
        self.options.iter().map(|option| option.id.clone()).collect()
    }

    pub fn option(&self, id: &str) -> Option<&Choice> {
        self.options.iter().find(|option| option.id == id)
    }

    /// The [label](Choice::label) of the option with this id.
    pub fn label_of(&self, id: &str) -> String {
        self.option(id).map_or(id.to_owned(), Choice::label)
    }

    pub fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::invalid(message));
        if self.schema_version != VERSION {
            return refuse(format!("It is in format {}, and this Convene reads {VERSION}.", self.schema_version));
        }
        text::check_text("question", &self.question, usize::MAX)?;
        if self.question.chars().count() > QUESTION_LIMIT {
            return refuse(format!("A question can be at most {QUESTION_LIMIT} characters."));
        }
        if let Some(background) = &self.background {
            text::check_text("background", background, 128 << 10)?;
        }
        check_ids("seat", &self.voters(), MAX_SEATS)?;
        check_ids("option", &self.option_ids(), MAX_OPTIONS)?;
        if self.quorum != quorum(&self.quorum_rule, self.seats.len())? {
            return refuse(format!("The quorum `{}` is not {} seats.", self.quorum_rule, self.quorum));
        }
        if !(1..=10).contains(&self.rounds) {
            return refuse("--rounds must be from 1 to 10.".into());
        }
        if !(1..=1000).contains(&self.max_attempts) {
            return refuse("--max-attempts must be from 1 to 1000.".into());
        }
        Ok(())
    }
}

/// Checks that there are from 2 to `max_count` ids, all valid and distinct. `noun` names them in errors.
pub fn check_ids(noun: &str, ids: &[String], max_count: usize) -> Result<()> {
    if let Some(invalid) = ids.iter().find(|id| !is_id(id)) {
        let error = Error::invalid(format!(
            "`{}` cannot be the id of any {noun}: use up to 128 letters, digits and . _ : -, with a letter or digit first.",
            text::head(invalid, 140)
        ));
        return Err(match text::slug(invalid, 40) {
            Some(slug) => error.hint(format!("Try `{slug}`.")),
            None => error,
        });
    }
    match text::repeated(ids) {
        Some(twice) => Err(Error::invalid(format!("The {noun} `{twice}` is named twice."))),
        None if (2..=max_count).contains(&ids.len()) => Ok(()),
        None => {
            Err(Error::invalid(format!("A vote has 2 to {max_count} {noun}s, and this one would have {}.", ids.len())))
        }
    }
}

pub fn check_command_id(id: &str) -> Result<()> {
    let message =
        format!("`{}` cannot be a command id: use up to 128 letters, digits and . _ : -", text::head(id, 140));
    if is_id(id) { Ok(()) } else { Err(Error::invalid(message)) }
}

pub fn is_id(id: &str) -> bool {
    id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "._:-".contains(c))
}

/// How many votes a rule needs. A rule is a count, `all`, or `p/q` of the voters, rounded up.
pub fn quorum(rule: &str, voter_count: usize) -> Result<usize> {
    let positive = |number: &str| number.trim().parse::<u32>().ok().filter(|number| *number > 0).map(|it| it as usize);
    let needed = match rule.split_once('/') {
        _ if rule.eq_ignore_ascii_case("all") => Some(voter_count),
        Some((p, q)) => positive(p).zip(positive(q)).map(|(p, q)| (p * voter_count).div_ceil(q)),
        None => positive(rule),
    };
    match needed {
        Some(needed) if needed <= voter_count => Ok(needed),
        Some(needed) => {
            Err(Error::invalid(format!("The quorum `{rule}` needs {needed} seats, and there are {voter_count}.")))
        }
        None => Err(Error::invalid(format!("The quorum `{rule}` is not a count above zero, a fraction or `all`."))
            .hint("For example: 3, 2/3 or all.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quorum_rounds_up_and_fits_the_seats() {
        assert_eq!(["3", "all", "2/3", "1/2", "1/100"].map(|rule| quorum(rule, 5).unwrap()), [3, 5, 4, 3, 1]);
        for rule in ["0", "6", "3/2", "1/0", "-1", "0.5", "most", "", "1/2/3"] {
            assert!(quorum(rule, 5).is_err(), "{rule}");
        }
    }
}
