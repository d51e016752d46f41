//! Drafts a vote from a council, a room or an earlier vote, for the atlas's form and for `convene vote`. A draft starts
//! nothing.

use super::Discussion;
use crate::{
    councils::{
        model::Council,
        progress::CouncilProgress,
        synthesis::{self, Candidate},
    },
    deliberations::{Vote, VotePaths, policy::Choice},
    model::{Result, duration, text, turn::TurnState},
    rooms::model::{Message, Room},
    store::Db,
};

#[derive(Default)]
pub struct Draft {
    pub question: String,
    pub background: String,
    pub topic: String,
    pub options: Vec<Candidate>,
    pub voters: Vec<String>,
    pub paths: VotePaths,
    pub rules: Rules,
}

/// A vote's rules, as they are typed into its form. The defaults are also those of a vote that names no rules.
pub struct Rules {
    pub quorum: String,
    pub rounds: usize,
    /// Where this is `None`, there are enough attempts for every voter in every round.
    pub max_attempts: Option<usize>,
    pub deadline: String,
    pub seat_timeout: String,
    pub approval: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            quorum: "2/3".into(),
            rounds: 2,
            max_attempts: None,
            deadline: "2h".into(),
            seat_timeout: "10m".into(),
            approval: true,
        }
    }
}

impl Draft {
    /// Drafts a vote from a council. The options are the chair's, or else the first sentence of each member's position.
    pub fn of_council(council: &Council) -> Self {
        let progress = CouncilProgress::of(council);
        let config = &council.config;
        let mut options = progress.verdict().map(|verdict| synthesis::options_in(verdict.text())).unwrap_or_default();
        if options.is_empty() {
            options =
                progress.all_positions().iter().filter_map(|position| option_from_opening(position.latest())).collect();
        }
        let paths = VotePaths {
            cwd: config.cwd.clone(),
            agents_dir: config.agents_dir.clone(),
            strict_agents_dir: config.strict_agents_dir,
            enable_roles: config.enable_roles,
            council: Some(council.id.to_string()),
            ..VotePaths::default()
        };
        let synthesis = progress.verdict().map(|verdict| format!("A council's synthesis:\n\n{}", verdict.text()));
        let background = council.data.notes.iter().cloned().chain(synthesis).collect::<Vec<_>>().join("\n\n");
        Self {
            question: config.question.clone(),
            background,
            options: distinct(options),
            voters: config.members.clone(),
            paths,
            ..Self::default()
        }
    }

    /// Drafts a vote from a room. The options are the latest list of them in the room, or else the first sentence of
    /// each agent's latest answer.
    pub fn of_room(db: &Db, room: &Room) -> Result<Self> {
        let messages = db.posted_after(&room.id, 0)?;
        let voters: Vec<String> = db.participants(&room.id)?.into_iter().map(|participant| participant.agent).collect();
        let listed =
            messages.iter().rev().map(|message| options_listed_in(message.text())).find(|options| options.len() >= 2);
        let latest = |agent: &String| {
            let is_answer =
                |it: &&Message| it.author() == agent && it.turn().is_some_and(|it| it.state() == TurnState::Success);
            option_from_opening(messages.iter().rfind(is_answer)?.turn()?.progress.answer())
        };
        let options = distinct(listed.unwrap_or_else(|| voters.iter().filter_map(latest).collect()));
        let Discussion { text: background, last_question: question, .. } = Discussion::of(messages);
        let paths = VotePaths {
            cwd: room.cwd.clone(),
            agents_dir: room.agents_dir.clone(),
            strict_agents_dir: room.strict_agents_dir,
            room: Some(room.id.to_string()),
            ..VotePaths::default()
        };
        Ok(Self { question, background, options, voters, paths, ..Self::default() })
    }

    /// The options as a person would type them, and as [`Choice::from_lines`] reads them.
    pub fn option_lines(&self) -> Vec<String> {
        let line = |option: &Candidate| format!("{}: {}", option.id, option.text).trim_end_matches(": ").to_owned();
        self.options.iter().map(line).collect()
    }

    pub fn of_vote(vote: &Vote) -> Self {
        let policy = &vote.data.ledger.machine.policy;
        let candidate = |it: &Choice| Candidate { id: it.id.clone(), text: it.description.clone().unwrap_or_default() };
        Self {
            question: policy.question.clone(),
            background: policy.background.clone().unwrap_or_default(),
            topic: policy.topic.clone(),
            options: policy.options.iter().map(candidate).collect(),
            voters: policy.voters(),
            rules: Rules {
                quorum: policy.quorum_rule.clone(),
                rounds: policy.rounds,
                max_attempts: Some(policy.max_attempts),
                deadline: duration::typed(policy.deadline_unix_ms - vote.created_ms),
                seat_timeout: policy.seat_timeout_ms.map(duration::typed).unwrap_or_default(),
                approval: policy.require_human_approval,
            },
            paths: VotePaths { out: None, ..vote.config.clone() },
        }
    }
}

/// Finds the options that a message lists on lines such as `Option A: …`, or else under an Options heading.
fn options_listed_in(message: &str) -> Vec<Candidate> {
    let lines = message.lines().map(|line| line.trim_start_matches(['#', '*', '-', ' ']));
    let is_option =
        |line: &&str| line.split_once(':').is_some_and(|(name, _)| name.starts_with("Option ") && name.len() <= 12);
    let labelled: Vec<Candidate> = lines.filter(is_option).map(Candidate::read).collect();
    if labelled.is_empty() { synthesis::options_in(message) } else { labelled }
}

/// Makes an option from the first sentence of an answer. Its id comes from the first four words.
fn option_from_opening(answer: &str) -> Option<Candidate> {
    let line = answer.lines().find(|line| !line.trim().is_empty() && !line.starts_with(['#', '`']))?.replace("**", "");
    let text = text::label(line.split_inclusive(". ").next(), 200)?;
    let words: Vec<&str> = text.split(' ').take(4).collect();
    Some(Candidate { id: text::faithful_slug(&words.join(" "), 40).unwrap_or(Candidate::UNNAMED.into()), text })
}

/// Drops options whose text is a repeat, and numbers an id that is missing or already taken.
fn distinct(options: Vec<Candidate>) -> Vec<Candidate> {
    let mut kept: Vec<Candidate> = Vec::new();
    for mut option in options {
        if kept.iter().all(|other| other.text != option.text) {
            if option.id == Candidate::UNNAMED {
                option.id = Choice::numbered_id(kept.len() + 1);
            } else if kept.iter().any(|other| other.id == option.id) {
                option.id = format!("{}-{}", option.id, kept.len() + 1);
            }
            kept.push(option);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_found_as_people_list_them() {
        let ids = |options: Vec<Candidate>| options.into_iter().map(|option| option.id).collect::<Vec<_>>();
        assert_eq!(
            ids(options_listed_in("Hm.\n**Option A:** a queue\n- Option B: an outbox")),
            ["option-a", "option-b"]
        );
        assert_eq!(ids(options_listed_in("Options:\n1. Queue: simple\n2. Outbox: safe")), ["queue", "outbox"]);
        let openings = ["# Answer\n**Use it.** Because.", "Use it. Surely.", "한글.", "日本語。"]
            .into_iter()
            .filter_map(option_from_opening);
        assert_eq!(ids(distinct(openings.collect())), ["use-it", "option-2", "option-3"]);
        let options = distinct(options_listed_in("Options:\n- **Очередь**: проще\n- C++: fast\n- C#: safe"));
        let lines = Draft { options, ..Draft::default() }.option_lines();
        assert_eq!(lines, ["option-1: Очередь: проще", "cpp: fast", "csharp: safe"]);
    }

    crate::model::mangle::survives!(["Options:\n1. **Outbox**: a table\n- queue — a service\nA or B?"], |text| (
        options_listed_in(text),
        option_from_opening(text)
    ));
}
