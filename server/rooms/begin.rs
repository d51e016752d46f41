//! Asks a question without a room having to be set up first: names a new room after the question or finds the last one,
//! chooses who answers, and asks them.

use super::{
    Asked, Caller, OpenedRoom, Opening, Question, Rooms, check_text, default_vendors, mentions,
    model::{Participant, Room},
};
use crate::{
    host::{attachments, git},
    model::{Error, ErrorKind, Result, Tier, id::ProjectId, text},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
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
#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub name: String,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Vec<u8>,
}

impl Rooms {
    /// Opens a room that is named after the question, and asks in it. A question that is refused leaves no room behind.
    pub async fn begin(self: &Arc<Self>, first: FirstQuestion, caller: &Caller) -> Result<(Room, Asked)> {
        self.begin_named(None, first, caller).await
    }

    /// As [`Self::begin`], with a name for the room if there is one.
    pub async fn begin_named(
        self: &Arc<Self>,
        name: Option<String>,
        first: FirstQuestion,
        caller: &Caller,
    ) -> Result<(Room, Asked)> {
        let FirstQuestion { cwd, initiator_host, question, files } = first;
        check_text(&question.text)?;
        if let Some(name) = &name {
            self.refuse_misspelt(name, git::project(&cwd).id).await?;
        }
        let opening = Opening {
            name,
            title: Some(title_of(&question.text)),
            cwd,
            initiator_host,
            search: question.search.clone(),
            ..Opening::default()
        };
        let OpenedRoom { room, is_new } = self.open(opening, caller).await?;
        match self.ask_somebody(&room, question, files, caller).await {
            Ok(asked) => Ok((room, asked)),
            Err(error) => {
                if is_new && let Err(cause) = self.delete(room).await {
                    tracing::warn!("could not delete the room of a refused question: {cause}");
                }
                Err(error)
            }
        }
    }

    /// Asks in the project's room in which the caller wrote last. The caller has not named that room and expects
    /// nothing to be changed, so an agent that may write there is refused.
    pub async fn follow_up(
        self: &Arc<Self>,
        project: ProjectId,
        question: Question,
        files: Vec<Upload>,
        caller: &Caller,
    ) -> Result<(Room, Asked)> {
        let author = caller.author().name().to_owned();
        let Some(room) = self.store.read(move |db| db.last_room_of(&project, &author)).await? else {
            return Err(Error::new(ErrorKind::NotFound, "This project has no conversation to continue.")
                .hint("Leave out -c to begin one."));
        };
        let mut named = self.mentioned(&room, &question.text, &caller.env).await?;
        named.extend(question.to.iter().cloned());
        let id = room.id.clone();
        for participant in self.store.read(move |db| db.participants(&id)).await? {
            if participant.tier > Tier::ReadOnly && (named.is_empty() || named.contains(&participant.agent)) {
                let Participant { agent, tier, .. } = participant;
                let message = format!("`{agent}` is at {tier} in “{}”, and this question is read-only.", room.title);
                let hint = format!("To let it change files, use `convene chat say {} \"@{agent} …\"`.", room.name);
                return Err(Error::conflict(message).hint(hint).hint("To leave it out, name the others."));
            }
        }
        let asked = self.ask_somebody(&room, question, files, caller).await?;
        Ok((room, asked))
    }

    /// Refuses a new name that is nearly that of a room, since a typing mistake would spend turns without the history.
    async fn refuse_misspelt(&self, name: &str, project: ProjectId) -> Result<()> {
        let rooms = self.store.read(move |db| db.rooms(Some(&project), u32::MAX)).await?;
        let name = name.to_lowercase();
        match text::closest(&name, rooms.iter().map(|room| &*room.name)) {
            Some(meant) if meant != name => {
                Err(Error::new(ErrorKind::NotFound, format!("There is no room `{name}` in this project."))
                    .hint(format!("Did you mean `{meant}`? If not, `convene chat open {name}` makes it.")))
            }
            _ => Ok(()),
        }
    }

    /// Asks a question with files attached. If it names nobody, it goes to its `otherwise`, or else to everyone in the
    /// room, or else to the default vendors. In an empty room, `@all` means the same agents.
    async fn ask_somebody(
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
        if line.trim_start().starts_with("```") || attachments::name_in(line).is_some() {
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

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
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
