//! Turns, from the queue to their end.

use super::{
    Db, Tx,
    sql::{Json, json, optional_json},
};
use crate::model::{
    Error, ErrorKind, Result,
    id::TurnId,
    room::EventKind,
    turn::{Ending, Progress, Receipt, Turn},
};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rusqlite::{Row, params};
use std::io::Write;

impl Db<'_> {
    /// By id, or by a unique prefix of one.
    pub fn turn(&self, id: &str) -> Result<Turn> {
        let mut found = self.all("SELECT * FROM turns WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2", [id], read)?;
        match (found.pop(), found.is_empty()) {
            (Some(turn), true) => Ok(turn),
            (Some(_), false) => Err(Error::invalid(format!("More than one turn's id begins with `{id}`."))),
            (None, _) => Err(Error::new(ErrorKind::NotFound, format!("There is no turn `{id}`."))),
        }
    }

    /// The prompts and answers of a session's successful turns, oldest first.
    pub fn session_history(&self, backend: &str, session_id: &str) -> Result<Vec<(String, String)>> {
        self.all(
            "SELECT prompt, answer FROM turns JOIN turn_io ON turn = id
             WHERE session_id = ? AND state = 'success' AND receipt ->> 'backend' = ? ORDER BY seq",
            [session_id, backend],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )
    }

    /// The receipt of a session's first turn.
    pub fn session_origin(&self, session_id: &str) -> Result<Option<Receipt>> {
        let sql = "SELECT receipt FROM turns WHERE session_id = ? ORDER BY seq LIMIT 1";
        self.first(sql, [session_id], |row| json(row, "receipt"))
    }

    /// The receipts of a session's last successful turn and of those after it, which its vendor may or may not have kept.
    pub fn session_receipts_since_success(&self, session_id: &str) -> Result<Vec<Receipt>> {
        let sql = "SELECT receipt FROM turns WHERE session_id = ?1
                   AND seq >= (SELECT coalesce(max(seq), 0) FROM turns WHERE session_id = ?1 AND state = 'success')";
        self.all(sql, [session_id], |row| json(row, "receipt"))
    }

    /// What the vendor printed, as far as it was kept.
    pub fn raw_output(&self, id: &TurnId) -> Result<String> {
        let packed: Option<Vec<u8>> = self.value("SELECT output_gz FROM turn_io WHERE turn = ?", [id])?;
        let text = packed.map(|packed| std::io::read_to_string(GzDecoder::new(&packed[..])));
        Ok(text.transpose().map_err(Error::internal)?.unwrap_or_default())
    }
}

impl Tx<'_> {
    pub fn insert_turn(&self, turn: &Turn, project: &str, parent: Option<&TurnId>, prompt: &str) -> Result<()> {
        self.run(
            "INSERT INTO turns (id, project, parent, state, queued_ms, receipt, progress) VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                turn.id,
                project,
                parent,
                turn.state().to_string(),
                turn.queued_ms,
                Json(&turn.receipt),
                Json(&turn.progress)
            ],
        )?;
        self.run("INSERT INTO turn_io (turn, prompt) VALUES (?, ?)", params![turn.id, prompt]).map(drop)
    }

    pub fn start_turn(&self, turn: &Turn, prompt: &str) -> Result<()> {
        self.run("UPDATE turn_io SET prompt = ?1 WHERE turn = ?2 AND prompt != ?1", params![prompt, turn.id])?;
        self.save(turn)?;
        self.record_of_turn(EventKind::TurnStarted, &turn.id, None)
    }

    pub fn extend_turn(&self, id: &TurnId, timeout_ms: i64, actor: &str) -> Result<()> {
        self.run(
            "UPDATE turns SET receipt = json_set(receipt, '$.timeout_ms', ?) WHERE id = ?",
            params![timeout_ms, id],
        )?;
        self.record_of_turn(EventKind::TurnExtended, id, Some(actor))
    }

    /// Not an event: while the server lives, readers take a running turn's progress from memory.
    pub fn checkpoint_turn(&self, id: &TurnId, mut progress: Progress) -> Result<()> {
        let answer = std::mem::take(&mut progress.text);
        let sql = "UPDATE turns SET progress = ?, answer = ? WHERE id = ? AND ending IS NULL";
        self.run(sql, params![Json(progress), answer, id]).map(drop)
    }

    pub fn finish_turn(&self, turn: &Turn, raw_output: &str) -> Result<()> {
        if !raw_output.is_empty() {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            let packed =
                encoder.write_all(raw_output.as_bytes()).and_then(|()| encoder.finish()).map_err(Error::internal)?;
            self.run("UPDATE turn_io SET output_gz = ? WHERE turn = ?", params![packed, turn.id])?;
        }
        self.save(turn)?;
        self.record_of_turn(EventKind::TurnFinished, &turn.id, None)
    }

    /// Ends every turn that an earlier server left queued or running.
    pub fn interrupt_turns(&self) -> Result<()> {
        for mut turn in self.all("SELECT * FROM turns WHERE ending IS NULL", [], read)? {
            turn.ending = Some(Ending { failure: Some(turn.interruption()), ..Ending::default() });
            self.finish_turn(&turn, "")?;
        }
        Ok(())
    }

    fn save(&self, turn: &Turn) -> Result<()> {
        self.checkpoint_turn(&turn.id, turn.progress.clone())?;
        let (state, ending) = (turn.state().to_string(), turn.ending.as_ref().map(Json));
        let sql = "UPDATE turns SET state = ?, session_id = ?, started_ms = ?, receipt = ?, ending = ? WHERE id = ?";
        self.run(sql, params![state, turn.progress.session_id, turn.started_ms, Json(&turn.receipt), ending, turn.id])
            .map(drop)
    }
}

pub fn read(row: &Row) -> rusqlite::Result<Turn> {
    Ok(Turn {
        id: row.get("id")?,
        receipt: json(row, "receipt")?,
        progress: Progress { text: row.get("answer")?, ..json(row, "progress")? },
        queued_ms: row.get("queued_ms")?,
        started_ms: row.get("started_ms")?,
        ending: optional_json(row, "ending")?,
    })
}
