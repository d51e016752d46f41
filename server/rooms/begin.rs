//! Begins a conversation from its first question: names a room after the question, chooses who answers, and asks them.

use super::{Asked, Caller, Opening, Question, Rooms, check_text, default_vendors, mentions, model::Room};
use crate::{
    host::attachments,
    model::{Result, text},
};
use std::{path::PathBuf, sync::Arc};

/// The length of a title that is made from a question, in characters.
const TITLE_LIMIT: usize = 60;

/// A request to ask a question in a new room.
#[derive(Default)]
pub struct FirstQuestion {
    pub cwd: PathBuf,
    /// The application that asks. The default is the calling CLI, or else the terminal.
    pub initiator_host: Option<String>,
    /// If neither its `to`, its mentions nor its `otherwise` name an agent, the default vendors are asked.
    pub question: Question,
    pub files: Vec<Upload>,
}

/// A file to attach to a question.
pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Rooms {
    /// Opens a room and asks in it. A question that is refused leaves no room behind.
    pub async fn begin(self: &Arc<Self>, first: FirstQuestion, caller: &Caller) -> Result<(Room, Asked)> {
        let FirstQuestion { cwd, initiator_host, question, files } = first;
        check_text(&question.text)?;
        let opening = Opening {
            title: Some(title_of(&question.text)),
            cwd,
            initiator_host,
            search: question.search.clone(),
            ..Opening::default()
        };
        let room = self.open(opening, caller).await?.room;
        match self.ask_somebody(&room, question, files, caller).await {
            Ok(asked) => Ok((room, asked)),
            Err(error) => {
                if let Err(cause) = self.delete(room).await {
                    tracing::warn!("could not delete the room of a refused question: {cause}");
                }
                Err(error)
            }
        }
    }

    /// Asks a question with files attached. If it names nobody, it goes to its `otherwise`, or else to everyone in the
    /// room, or else to the default vendors. In an empty room, `@all` means the same agents.
    pub async fn ask_somebody(
        self: &Arc<Self>,
        room: &Room,
        mut question: Question,
        files: Vec<Upload>,
        caller: &Caller,
    ) -> Result<Asked> {
        let id = room.id.clone();
        let present = self.store.read(move |db| db.participants(&id)).await?;
        let mentions_all = mentions::find(&question.text).iter().any(|name| name.eq_ignore_ascii_case(mentions::ALL));
        if present.is_empty() && mentions_all {
            let named = if question.to.is_empty() { &question.otherwise } else { &question.to };
            let everyone = if named.is_empty() { self.default_agents(room, caller)? } else { named.clone() };
            for agent in everyone {
                self.add(room.clone(), agent, question.permission, caller).await?;
            }
        } else if question.to.is_empty() && question.otherwise.is_empty() {
            question.otherwise = present.into_iter().map(|participant| participant.agent).collect();
            if question.otherwise.is_empty() && self.mentioned(room, &question.text, &caller.env).await?.is_empty() {
                question.otherwise = self.default_agents(room, caller)?;
            }
        }

        let mut lines = Vec::new();
        for Upload { name, bytes } in files {
            lines.push(self.attach(room.clone(), name, bytes, caller.env.clone()).await?);
        }
        if !lines.is_empty() {
            question.text = format!("{}\n\n{}", question.text.trim_end(), lines.join("\n"));
        }
        self.ask(room.clone(), question, caller).await
    }

    fn default_agents(&self, room: &Room, caller: &Caller) -> Result<Vec<String>> {
        let vendors = default_vendors(&self.roster(room, &caller.env)?, &room.cwd, &caller.env, &self.home)?;
        Ok(vendors.into_iter().map(|vendor| vendor.agent).collect())
    }
}

/// Makes a short title from a question: its first line, without the mentions that open it, and cut between words.
pub fn title_of(question: &str) -> String {
    let is_mention = |word: &&str| word.starts_with('@') && !word.contains(['.', '/']);
    for line in question.lines() {
        if line.trim_start().starts_with("```") || line.starts_with(attachments::MARK) {
            continue;
        }
        let words: Vec<&str> = line.split_whitespace().skip_while(is_mention).collect();
        if words.iter().any(|word| word.contains(char::is_alphanumeric)) {
            return shorten(&text::title(&words.join(" ")));
        }
    }
    "Untitled room".into()
}

fn shorten(title: &str) -> String {
    let Some((end, _)) = title.char_indices().nth(TITLE_LIMIT) else { return title.to_owned() };
    let start = &title[..end];
    if let Some(question_mark) = start.find("? ") {
        return start[..=question_mark].to_owned();
    }
    // Text without spaces, as in Japanese, is cut wherever the limit falls.
    let cut = start.rfind(' ').filter(|space| *space > end / 2).unwrap_or(end);
    format!("{}…", start[..cut].trim_end_matches([',', ';', ':', '.']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_the_start_of_the_question() {
        let japanese = "なぜ".repeat(40);
        let cut = format!("{}…", "なぜ".repeat(30));
        for (question, title) in [
            ("why do we lose events?", "why do we lose events?"),
            ("@claude, @codex: is this safe?\nSee below.", "is this safe?"),
            ("@all\n\n# Retry policy\n", "Retry policy"),
            ("@README.md is out of date", "@README.md is out of date"),
            ("Why do we lose events? It happens about once a week, and only at night.", "Why do we lose events?"),
            (
                "Explain how the outbox relay claims rows, and what happens when two relays start",
                "Explain how the outbox relay claims rows, and what happens…",
            ),
            (japanese.as_str(), cut.as_str()),
            ("@claude ?", "Untitled room"),
        ] {
            assert_eq!(title_of(question), title);
        }
    }
}
