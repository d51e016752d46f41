//! Reads the chair's answer into its sections.

use crate::model::{report, text};
use regex::Regex;
use serde::Serialize;
use std::sync::LazyLock;

static POSITIONS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)^[*_(\[ ]*positions? \d+(?:(?:,|,? and|,? &) (?:position )?\d+)*").ok());

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Synthesis {
    pub recommendation: String,
    pub agreed: Vec<String>,
    pub dissent: Vec<Dissent>,
    pub unchecked: Vec<String>,
    pub options: Vec<Candidate>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Dissent {
    /// The authors of the positions that the chair named.
    pub agents: Vec<String>,
    pub text: String,
}

/// Something that could be put to a vote.
#[derive(Debug, PartialEq, Serialize)]
pub struct Candidate {
    pub id: String,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Recommendation,
    Agreed,
    Dissent,
    Unchecked,
    Options,
}

impl Synthesis {
    /// `authors` wrote Positions 1, 2, and so on. Without a recommendation and a word on dissent, it is only prose.
    pub fn read(answer: &str, authors: &[&str]) -> Option<Self> {
        let (mut bodies, mut current, mut in_code) = ([const { None::<String> }; 5], None, false);
        for line in report::without_block(answer).lines() {
            in_code ^= line.trim_start().starts_with("```");
            let (section, line) =
                heading(line).filter(|_| !in_code).map_or((current, line), |(it, rest)| (Some(it), rest));
            current = section;
            if let Some(section) = section {
                bodies[section as usize].get_or_insert_default().extend([line, "\n"]);
            }
        }
        let [recommendation, agreed, dissent, unchecked, options] = bodies;
        Some(Self {
            recommendation: recommendation.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())?,
            agreed: items(agreed),
            dissent: items(Some(dissent?)).into_iter().map(|item| Dissent::read(item, authors)).collect(),
            unchecked: items(unchecked),
            options: items(options).iter().map(|item| Candidate::read(item)).collect(),
        })
    }
}

/// The section that a line opens, and what follows the heading on that line.
fn heading(line: &str) -> Option<(Section, &str)> {
    let (name, rest) = line.split_once(':').unwrap_or((line, ""));
    if name.starts_with([' ', '\t', '-', '>']) || name.starts_with("* ") {
        return None;
    }
    let section = match text::squash(name).trim_start_matches(|c: char| c.is_ascii_digit()) {
        "recommendation" => Section::Recommendation,
        "agreed" | "agreement" | "whatisagreed" => Section::Agreed,
        "dissent" | "dissents" => Section::Dissent,
        "nobodychecked" | "whatnobodychecked" | "unchecked" => Section::Unchecked,
        "options" | "candidateoptions" => Section::Options,
        _ => return None,
    };
    Some((section, rest.strip_prefix("**").unwrap_or(rest).trim_start()))
}

/// A section's list items. Text that is no list is one item, and a bare "None" is no item.
fn items(body: Option<String>) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for line in body.iter().flat_map(|body| body.lines()) {
        let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let opened = ["- ", "* ", "+ ", "• "].iter().find_map(|bullet| line.strip_prefix(bullet));
        let opened = opened.or(numbered.strip_prefix(". ").filter(|_| numbered.len() < line.len()));
        match (opened, items.last_mut()) {
            (None, Some(item)) => item.extend(["\n", line.strip_prefix("  ").unwrap_or(line)]),
            (opened, _) => items.push(opened.unwrap_or(line).to_owned()),
        }
    }
    let says_something = |item: &&str| !["", "none", "nothing"].contains(&&*text::squash(item));
    items.iter().map(|item| item.trim()).filter(says_something).map(String::from).collect()
}

impl Dissent {
    fn read(text: String, authors: &[&str]) -> Self {
        let named = POSITIONS.as_ref().and_then(|pattern| pattern.find(&text)).map_or("", |found| found.as_str());
        let numbers = named.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<usize>().ok());
        let agents = numbers.filter_map(|number| authors.get(number.checked_sub(1)?)).map(|agent| agent.to_string());
        Self { agents: agents.collect(), text }
    }

    /// Without the positions that open it, where `agents` says the same.
    pub fn point(&self) -> &str {
        let named = POSITIONS.as_ref().and_then(|pattern| pattern.find(&self.text)).filter(|_| !self.agents.is_empty());
        let rest = named.and_then(|found| self.text[found.end()..].trim_start_matches(['*', '_']).strip_prefix(':'));
        rest.map_or(&self.text, |rest| rest.strip_prefix("**").unwrap_or(rest).trim_start())
    }
}

impl Candidate {
    fn read(item: &str) -> Self {
        let (name, rest) = item.split_once(':').unwrap_or((item, item));
        let id = text::slug(name, 40).unwrap_or("option".into());
        Self { id, text: text::label(Some(rest.trim_start_matches(['*', '`'])), 500).unwrap_or_default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn sections_are_read_in_any_dress() {
        let answer = "Here it is.\n## Recommendation\nUse an outbox.\n```yaml\noptions:\n```\n**Agreed:** It is a dual write.\n\
                      ### 3. Dissent\n- **Positions 2 and 1:** Polling is slow.\n  Very.\n- Position 9 doubts it.\n\n\
                      NOBODY CHECKED\nNone.\n## Options\n1. `Log stream`: Tail the log.\n2. Do nothing\n\nSTATUS: DONE";
        let synthesis = Synthesis::read(answer, &["a", "b"]).unwrap();
        let expected = json!({
            "recommendation": "Use an outbox.\n```yaml\noptions:\n```",
            "agreed": ["It is a dual write."],
            "dissent": [
                {"agents": ["b", "a"], "text": "**Positions 2 and 1:** Polling is slow.\nVery."},
                {"agents": [], "text": "Position 9 doubts it."},
            ],
            "unchecked": [],
            "options": [{"id": "log-stream", "text": "Tail the log."}, {"id": "do-nothing", "text": "Do nothing"}],
        });
        assert_eq!(json!(synthesis), expected);
        assert_eq!(synthesis.dissent[0].point(), "Polling is slow.\nVery.");
    }

    #[test]
    fn silence_on_dissent_is_not_taken_for_agreement() {
        assert_eq!(Synthesis::read("## Recommendation\nYes.\n## Agreed\n- All.", &[]), None);
        assert_eq!(Synthesis::read("Just do it.", &[]), None);
        assert!(Synthesis::read("## Recommendation\nYes.\n## Dissent\nNone", &[]).unwrap().dissent.is_empty());
    }
}
