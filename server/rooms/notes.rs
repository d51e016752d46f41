//! Messages that ask nobody: context for the whole room, or mail for one participant.

use super::{
    Caller, Rooms, check_text,
    model::{Body, Message, Room},
    participant,
    store::messages::Draft,
};
use crate::{
    model::{
        Error, ErrorKind, Result,
        author::{Author, HUMAN},
        id::RoomId,
    },
    store::{Db, Tx},
};
use serde::{Deserialize, Serialize};

/// A message that asks nobody.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    #[serde(rename = "message")]
    pub text: String,
    /// The participant to speak for. The default is the caller.
    pub from: Option<String>,
    pub to: Option<String>,
    pub message_id: Option<String>,
}

impl Rooms {
    pub async fn post(&self, room: Room, note: Note, caller: &Caller) -> Result<Message> {
        check_text(&note.text)?;
        let author = match (note.from.as_deref(), caller.author()) {
            (None, author) => author,
            (Some(from), author) if from == author.name() => author,
            (Some(from), Author::Human) => Author::Agent(from.to_owned()),
            (Some(from), Author::Agent(own)) => {
                return Err(Error::new(ErrorKind::Forbidden, format!("`{own}` cannot write as `{from}`.")));
            }
        };
        let post = move |tx: &Tx| {
            let participants = tx.participants(&room.id)?;
            for name in [&note.from, &note.to].into_iter().flatten().filter(|name| *name != HUMAN) {
                participant(&participants, name)?;
            }
            let key = note.message_id.as_deref();
            let number = match sent_before(tx, &room.id, key, &note.text)? {
                Some(number) => number,
                None => {
                    tx.post(&room.id, &Draft::Note { author: &author, to: note.to.as_deref(), text: &note.text }, key)?
                }
            };
            tx.message(&room.id, number)
        };
        self.store.write(post).await
    }

    /// The messages that were left for `reader` after the cursor `after`, and the room's cursor now.
    pub async fn inbox(&self, room: Room, reader: String, after: i64) -> Result<(Vec<Message>, i64)> {
        let inbox = move |db: &Db| {
            if reader != HUMAN {
                participant(&db.participants(&room.id)?, &reader)?;
            }
            let mut found = db.posted_after(&room.id, after)?;
            found.retain(|message| matches!(&message.body, Body::Note { to: Some(to), .. } if *to == reader));
            Ok((found, db.room_cursor(&room.id)?))
        };
        self.store.read(inbox).await
    }
}

/// Returns the number of the message that was first sent with `key`. Reusing a key for different text is an error,
/// since that text would be lost.
pub(super) fn sent_before(db: &Db, room: &RoomId, key: Option<&str>, text: &str) -> Result<Option<i64>> {
    let Some(key) = key else { return Ok(None) };
    let Some(number) = db.sent_with(room, key)? else { return Ok(None) };
    match db.message(room, number)?.body {
        Body::Note { text: first, .. } if first.trim() != text.trim() => {
            Err(Error::conflict(format!("Message {number} has that id, and other text."))
                .hint("Send it with a new id."))
        }
        _ => Ok(Some(number)),
    }
}
