//! `convene import`: turns Summon's room journals into rooms. Each event is posted once, however often its file is
//! read.

use crate::{
    host::{files, git, off_thread},
    model::{
        Error, Result, Tier,
        author::Author,
        checked::{Digest, Id, first_fault},
        id::{self, RoomId},
        text,
    },
    rooms::{model::Room, store::messages::Draft},
    store::{Store, Tx},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

#[derive(Serialize, Deserialize)]
pub struct Import {
    pub cwd: PathBuf,
    pub folder: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    pub file: PathBuf,
    /// The room's name.
    pub session_id: Option<String>,
    pub messages_added: usize,
    pub warnings: Vec<String>,
    /// Why nothing was imported from this file, if it failed.
    pub error: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    record: String,
    schema_version: u8,
    session_id: Id,
    project_root_sha256: String,
    initiator_host: String,
    initiator_agent: String,
    mode: String,
    participants: Vec<Participant>,
    created_at_ms: i64,
}

#[derive(Deserialize)]
struct Participant {
    agent: String,
}

#[derive(Deserialize)]
struct Event {
    session_id: Id,
    cursor: usize,
    event_id: String,
    event: String,
    actor_kind: String,
    actor_id: String,
    payload: Box<RawValue>,
    payload_sha256: Digest,
}

struct Journal {
    header: Header,
    events: Vec<(Event, Value)>,
    warnings: Vec<String>,
}

/// Imports every journal in a folder. A damaged file does not prevent the others from being imported.
pub async fn import(store: &Store, Import { cwd, folder }: Import) -> Result<Vec<Imported>> {
    let entries = std::fs::read_dir(&folder).map_err(|cause| Error::io("read", &folder, &cause))?;
    let mut journals: Vec<PathBuf> = entries
        .flatten()
        .map(|it| it.path())
        .filter(|it| it.extension().is_some_and(|it| it == "jsonl") && it.is_file())
        .collect();
    journals.sort();
    let mut results = Vec::new();
    for file in journals {
        let path = file.clone();
        let cwd = cwd.clone();
        let imported = async {
            let journal = off_thread(move || Journal::parse(&files::read_text(&path, 16 << 20)?)).await?;
            store.write(move |tx| journal.store(tx, &cwd)).await
        };
        let imported =
            imported.await.unwrap_or_else(|error| Imported { error: Some(error.message), ..Imported::default() });
        results.push(Imported { file, ..imported });
    }
    Ok(results)
}

impl Journal {
    fn parse(text: &str) -> Result<Self> {
        let mut lines = text.split_inclusive('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let at_line = |number: usize, cause: &dyn std::fmt::Display| Error::invalid(format!("Line {number}: {cause}"));
        let (first, number) = lines.next().ok_or(Error::invalid("It is empty."))?;
        let header: Header = serde_json::from_str(first).map_err(|cause| at_line(number, &cause))?;
        first_fault([(
            header.record == "conversation_room" && header.schema_version == 1,
            "It is not a room journal of version 1.",
        )])?;
        let mut events = Vec::new();
        let mut warnings = Vec::new();
        let mut ids = HashSet::new();
        for (line, number) in lines {
            let event: Event = match serde_json::from_str(line) {
                Err(cause) if cause.is_eof() && !line.ends_with('\n') => {
                    warnings.push(format!("Line {number} was cut off as it was written, and is left out."));
                    break;
                }
                event => event.map_err(|cause| at_line(number, &cause))?,
            };
            let payload: Value = serde_json::from_str(event.payload.get()).map_err(|cause| at_line(number, &cause))?;
            // Python formats some numbers differently, so a digest of the raw text is accepted too.
            let is_intact =
                [Digest::of(event.payload.get()), Digest::of_json(&payload)].contains(&event.payload_sha256);
            first_fault([
                (is_intact, "its payload does not have its digest."),
                (ids.insert(event.event_id.clone()), "an earlier event has its id."),
                (
                    event.session_id == header.session_id && event.cursor == events.len() + 1,
                    "an event is missing, or is another room's.",
                ),
            ])
            .map_err(|error| at_line(number, &error))?;
            events.push((event, payload));
        }
        let count = |kind: &str| events.iter().filter(|(event, _)| event.event == kind).count();
        let unfinished = count("turn_started").saturating_sub(count("turn_finished"));
        if unfinished > 0 {
            warnings.push(format!("It has {} that never ended.", text::count(unfinished, "turn")));
        }
        Ok(Self { header, events, warnings })
    }

    fn store(self, tx: &Tx, cwd: &Path) -> Result<Imported> {
        let Self { header, events, mut warnings } = self;
        let room = find_or_create_room(tx, &header, cwd, &mut warnings)?;
        let mut messages_added = 0;
        for (event, payload) in events {
            let key = format!("summon:{}", event.event_id);
            if tx.sent_with(&room.id, &key)?.is_none()
                && let Some(number) = post(tx, &room.id, &event, &payload, &key)?
            {
                // Events have no timestamps, so each message gets the room's creation time.
                tx.backdate(&room.id, number, header.created_at_ms)?;
                messages_added += 1;
            }
        }
        Ok(Imported { session_id: Some(room.name), messages_added, warnings, ..Imported::default() })
    }
}

/// Finds or creates the room for a journal. Its id comes from the journal's header, so a second import finds the room
/// that the first one made.
fn find_or_create_room(tx: &Tx, header: &Header, cwd: &Path, warnings: &mut Vec<String>) -> Result<Room> {
    let project = git::project(cwd);
    let id = id::sha256(format!("{} {} {}", project.id, header.session_id, header.created_at_ms))[..16].to_owned();
    if let Ok(room) = tx.room(None, &id) {
        return Ok(room);
    }
    let mut name = header.session_id.replace(':', "-");
    if tx.room_named(&project.id, &name)?.is_some() {
        name = format!("{name:.55}-{id:.8}");
    }
    if header.project_root_sha256 != *Digest::of_json(&cwd.to_string_lossy()) {
        warnings.push("It was written in another folder than this one.".into());
    }
    let room = Room {
        id: id.into(),
        name,
        title: header.session_id.to_string(),
        project: project.id.clone(),
        project_label: project.name.clone(),
        cwd: cwd.to_owned(),
        initiator_host: header.initiator_host.clone(),
        initiator_agent: header.initiator_agent.clone(),
        mode: header.mode.clone(),
        agents_dir: None,
        strict_agents_dir: false,
        archived: false,
        created_ms: header.created_at_ms,
    };
    tx.note_project(&project)?;
    tx.create_room(&room)?;
    for participant in header.participants.iter().take(16) {
        tx.add_participant(&room.id, &participant.agent, Tier::ReadOnly)?;
    }
    Ok(room)
}

/// Posts an event as a message if it has text, and otherwise as a notice. Returns `None` for routine events, which are
/// skipped: the room's creation, a turn's start, and a turn's successful end.
fn post(tx: &Tx, room: &RoomId, event: &Event, payload: &Value, key: &str) -> Result<Option<i64>> {
    let author = if event.actor_kind == "human" { Author::Human } else { Author::Agent(event.actor_id.clone()) };
    let body = ["text", "summary", "prompt"]
        .into_iter()
        .find_map(|key| payload[key].as_str().filter(|text| !text.trim().is_empty()));
    let fact = |(key, value): (&String, &Value)| {
        format!("; {key}: {}", value.as_str().map_or(value.to_string(), String::from))
    };
    let facts: String = payload.as_object().into_iter().flatten().map(fact).collect();
    let notice = format!("In Summon: {}{facts}.", event.event.replace('_', " "));
    let draft = match (&*event.event, body) {
        ("session_created" | "turn_started", _) => return Ok(None),
        ("turn_finished", _) if payload["status"] == "success" => return Ok(None),
        ("turn_finished", _) => {
            let who = payload["participant"].as_str().unwrap_or(&event.actor_id);
            let text = format!("A turn of {who} ended as {}.", payload["status"].as_str().unwrap_or("unknown"));
            return tx.post(room, &Draft::Notice { text: &text }, Some(key)).map(Some);
        }
        (_, Some(text)) => Draft::Note { author: &author, to: payload["recipient"].as_str(), text },
        (_, None) => Draft::Notice { text: &notice },
    };
    tx.post(room, &draft, Some(key)).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(
        [concat!(
            r#"{"record":"conversation_room","schema_version":1,"session_id":"r","project_root_sha256":"","initiator_host":"h","initiator_agent":"a","mode":"chat","participants":[],"created_at_ms":1}"#,
            "\n",
            r#"{"session_id":"r","cursor":1,"event_id":"e","event":"x","actor_kind":"human","actor_id":"h","payload":{},"payload_sha256":"44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"}"#
        )],
        |text| Journal::parse(text).is_ok()
    );
}
