//! Reads the chair's answer into its sections.

use crate::model::{report, text};
use regex::Regex;
use serde::Serialize;
use std::sync::LazyLock;

static POSITIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^[*_(\[ ]*positions? \d+(?:(?:, |,? and |,? & |[-–])(?:position )?\d+)*").expect("a fixed pattern")
});

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Synthesis {
    pub recommendation: String,
    pub agreed: Vec<String>,
    pub dissent: Vec<Dissent>,
    pub unchecked: Vec<String>,
    pub options: Vec<Candidate>,
    /// Whatever stands outside those sections.
    pub remarks: String,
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
    Remarks,
}

impl Synthesis {
    /// Parses a chair's answer. `authors` wrote Positions 1, 2, and so on. Returns `None` unless the answer has both a
    /// recommendation and a section on dissent.
    pub fn read(answer: &str, authors: &[&str]) -> Option<Self> {
        let [recommendation, agreed, dissent, unchecked, options, remarks] = sections(answer);
        let dissent = dissent.filter(|text| !text.trim().is_empty())?;
        Some(Self {
            remarks: remarks.unwrap_or_default().trim().to_owned(),
            recommendation: recommendation.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())?,
            agreed: items(agreed),
            dissent: items(Some(dissent)).into_iter().map(|item| Dissent::read(item, authors)).collect(),
            unchecked: items(unchecked),
            options: items(options).iter().map(|item| Candidate::read(item)).collect(),
        })
    }
}

/// The options in any text that lists some under that heading.
pub fn options_in(text: &str) -> Vec<Candidate> {
    let [.., options, _] = sections(text);
    items(options).iter().map(|item| Candidate::read(item)).collect()
}

/// The body of each [`Section`], in order. Where a text uses Markdown headings for them, nothing else opens one.
fn sections(answer: &str) -> [Option<String>; 6] {
    let depth = |line: &str| Some(line.len() - line.trim_start_matches('#').len()).filter(|depth| *depth > 0);
    let level = answer.lines().filter(|line| heading(line).is_some()).filter_map(depth).max();
    let mut bodies = [const { None::<String> }; 6];
    let mut current = Section::Remarks;
    let mut in_code = false;
    for mut line in report::without_block(answer).lines() {
        in_code ^= line.trim_start().starts_with("```");
        let may_open = !in_code && (level.is_none() || depth(line).is_some());
        if may_open && let Some((opened, rest)) = heading(line) {
            current = opened;
            line = rest;
        } else if may_open && depth(line).is_some_and(|depth| Some(depth) <= level) {
            current = Section::Remarks;
        }
        bodies[current as usize].get_or_insert_default().extend([line, "\n"]);
    }
    bodies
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
        let opened = if numbered.len() < line.len() { numbered.strip_prefix(". ") } else { opened };
        let opened = opened.or(Some(line).filter(|line| !line.starts_with(' ') && POSITIONS.is_match(line)));
        match (opened, items.last_mut()) {
            (None, Some(item)) => item.extend(["\n", line.strip_prefix("  ").unwrap_or(line)]),
            (opened, _) => items.push(opened.unwrap_or(line).to_owned()),
        }
    }
    let says_something = |item: &&str| {
        let opening = text::squash(item.split(['.', '—', ':']).next().unwrap_or_default());
        let is_qualified =
            ["but ", "except", "though", "however"].iter().any(|word| item.to_lowercase().contains(word));
        !item.is_empty() && (is_qualified || !["none", "nothing", "nodissent"].contains(&&*opening))
    };
    items.iter().map(|item| item.trim()).filter(says_something).map(String::from).collect()
}

impl Dissent {
    fn read(text: String, authors: &[&str]) -> Self {
        let named = POSITIONS.find(&text).map_or("", |found| found.as_str());
        let span = |word: &str| {
            let mut ends = word.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<usize>().ok());
            ends.next().map(|from| from..=ends.next().unwrap_or(from).min(authors.len()))
        };
        let numbers = named.split(' ').filter_map(span).flatten();
        let agents = numbers.filter_map(|number| authors.get(number.checked_sub(1)?)).map(|agent| agent.to_string());
        Self { agents: agents.collect(), text }
    }

    /// The text without its opening "Position N:", which is redundant when `agents` names the authors.
    pub fn point(&self) -> &str {
        if self.agents.is_empty() {
            return &self.text;
        }
        let named = POSITIONS.find(&self.text);
        let rest = named.and_then(|found| self.text[found.end()..].trim_start_matches(['*', '_']).strip_prefix(':'));
        rest.map_or(&self.text, |rest| rest.strip_prefix("**").unwrap_or(rest).trim_start())
    }
}

impl Candidate {
    /// The id of a candidate whose name makes none. Its text then includes the name.
    pub const UNNAMED: &str = "option";

    pub fn read(item: &str) -> Self {
        let (name, rest) = item.split_once(':').unwrap_or((item, item));
        let label = |words: &str| text::label(Some(words), 500).unwrap_or_default();
        match text::faithful_slug(name, 40) {
            Some(id) => Self { id, text: label(rest.trim_start_matches(['*', '`'])) },
            None => Self { id: Self::UNNAMED.into(), text: label(&item.replace("**", "")) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn sections_are_read_in_any_dress() {
        let answer = "Here it is.\n## Recommendation\nUse an outbox.\n```yaml\noptions:\n```\n## Agreed: It is a dual write.\n\
                      ### 3. Dissent\n- **Positions 2 and 1:** Polling is slow.\n  Very.\n- Position 9 doubts it.\n\n\
                      ## NOBODY CHECKED\nNone.\n## Options\n1. `Log stream`: Tail the log.\n2. Do nothing\n\nSTATUS: DONE";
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
            "remarks": "Here it is.",
        });
        assert_eq!(json!(synthesis), expected);
        assert_eq!(synthesis.dissent[0].point(), "Polling is slow.\nVery.");
    }

    #[test]
    fn no_dissent_is_merged_moved_or_lost() {
        let read = |rest: &str| {
            Synthesis::read(&format!("## Recommendation\nYes.\n## Dissent\n{rest}"), &["a", "b", "c"]).unwrap()
        };
        let agents = |it: &Synthesis| it.dissent.iter().map(|dissent| dissent.agents.join("+")).collect::<Vec<_>>();
        let split = read("Position 1: No.\nOptions: CDC or none.\nPositions 2–3: Never.\n## Caveat\nDo not ship.");
        assert_eq!(
            (agents(&split), split.options.len(), &*split.remarks),
            (vec!["a".into(), "b+c".into()], 0, "## Caveat\nDo not ship.")
        );
        assert_eq!((read("None. All agree.").dissent.len(), read("None, but 2 hedges.").dissent.len()), (0, 1));
        let plain = Synthesis::read("**Recommendation:** Yes.\nDISSENT\n- Position 1: No.", &["a"]).unwrap();
        assert_eq!((&*plain.recommendation, agents(&plain)), ("Yes.", vec!["a".into()]));
        assert_eq!(Synthesis::read("## Recommendation\nYes.\n## Dissent\n", &[]), None);
    }

    #[test]
    fn silence_on_dissent_is_not_taken_for_agreement() {
        assert_eq!(Synthesis::read("## Recommendation\nYes.\n## Agreed\n- All.", &[]), None);
        assert_eq!(Synthesis::read("Just do it.", &[]), None);
        assert!(Synthesis::read("## Recommendation\nYes.\n## Dissent\nNone", &[]).unwrap().dissent.is_empty());
    }

    crate::model::mangle::survives!(
        ["## Recommendation\nA.\n**Dissent:**\n- Position 2: no\n## Options\n- a: b\n1. c — d"],
        |text| (Synthesis::read(text, &["ash", "birch"]).is_some(), options_in(text))
    );
}
