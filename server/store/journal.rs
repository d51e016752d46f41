//! The journal: an ordered log of what has changed. An event only says where to look, and the tables say what is there
//! now.

use super::{Db, Tx, sql::Named};
use crate::model::{
    Result,
    event::EventKind,
    id::{RoomId, TurnId},
    now_ms,
};
use rusqlite::{Row, params};

#[derive(Clone, Debug)]
pub struct Event {
    pub cursor: i64,
    pub at_ms: i64,
    pub kind: EventKind,
    pub actor: Option<String>,
    pub turn: Option<TurnId>,
    pub room: Option<RoomId>,
    pub room_cursor: Option<i64>,
    pub message: Option<i64>,
    /// The id of the run, mail, question or other record that the event is about.
    pub subject: Option<String>,
}

impl Db<'_> {
    /// The position of the newest event.
    pub fn cursor(&self) -> Result<i64> {
        self.value("SELECT coalesce(max(cursor), 0) FROM journal", [])
    }

    /// The position of a room's newest event, counted within that room.
    pub fn room_cursor(&self, room: &RoomId) -> Result<i64> {
        self.value("SELECT coalesce(max(room_cursor), 0) FROM journal WHERE room = ?", [room])
    }

    pub fn events_after(&self, cursor: i64, limit: u32) -> Result<Vec<Event>> {
        self.all("SELECT * FROM journal WHERE cursor > ? ORDER BY cursor LIMIT ?", params![cursor, limit], read)
    }

    pub fn room_events_after(&self, room: &RoomId, room_cursor: i64) -> Result<Vec<Event>> {
        let sql = "SELECT * FROM journal WHERE room = ? AND room_cursor > ? ORDER BY room_cursor";
        self.all(sql, params![room, room_cursor], read)
    }
}

impl Tx<'_> {
    /// Adds an event to a room's part of the journal, and returns the room's new cursor.
    pub fn record_in_room(&self, kind: EventKind, room: &RoomId, message: Option<i64>) -> Result<i64> {
        self.record_act(kind, room, message, None)
    }

    /// As [`Self::record_in_room`], for something that `actor` did.
    pub fn record_act(&self, kind: EventKind, room: &RoomId, message: Option<i64>, actor: Option<&str>) -> Result<i64> {
        let room_cursor = self.room_cursor(room)? + 1;
        self.run(
            "INSERT INTO journal (at_ms, kind, room, room_cursor, message, actor, turn)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, (SELECT turn FROM messages WHERE room = ?3 AND number = ?5))",
            params![now_ms(), kind.to_string(), room, room_cursor, message, actor],
        )?;
        Ok(room_cursor)
    }

    /// Adds an event about a turn. It belongs to the room that is waiting for the turn's answer, if one is.
    pub fn record_of_turn(&self, kind: EventKind, turn: &TurnId, actor: Option<&str>) -> Result<()> {
        let sql = "SELECT room, number FROM messages WHERE turn = ? AND posted IS NULL";
        match self.first(sql, [turn], |row| Ok((row.get::<_, RoomId>(0)?, row.get(1)?)))? {
            Some((room, number)) => self.record_act(kind, &room, Some(number), actor).map(drop),
            None => self.record(kind, Some(turn), actor),
        }
    }

    pub fn record_about(&self, kind: EventKind, subject: &str) -> Result<()> {
        let sql = "INSERT INTO journal (at_ms, kind, subject) VALUES (?, ?, ?)";
        self.run(sql, params![now_ms(), kind.to_string(), subject]).map(drop)
    }

    pub fn record(&self, kind: EventKind, turn: Option<&TurnId>, actor: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO journal (at_ms, kind, turn, actor) VALUES (?, ?, ?, ?)";
        self.run(sql, params![now_ms(), kind.to_string(), turn, actor]).map(drop)
    }
}

fn read(row: &Row) -> rusqlite::Result<Event> {
    Ok(Event {
        cursor: row.get("cursor")?,
        at_ms: row.get("at_ms")?,
        kind: row.get::<_, Named<_>>("kind")?.0,
        actor: row.get("actor")?,
        turn: row.get("turn")?,
        room: row.get("room")?,
        room_cursor: row.get("room_cursor")?,
        message: row.get("message")?,
        subject: row.get("subject")?,
    })
}
