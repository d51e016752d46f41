//! The search index. It follows the journal, so nothing that is being stored waits for it.

use super::{Db, Store, Tx};
use crate::model::{
    Result,
    room::EventKind,
    search::{self, Hit, Query},
};
use rusqlite::params;
use std::time::Duration;

const BATCH: u32 = 200;
/// In characters. Of a longer text, only the start is found.
const INDEXED: u32 = 262_144;
/// A search for punctuation alone reads this many of the latest texts.
const SCANNED: u32 = 2000;

type Document = (String, String, i64);

impl Store {
    /// The query as a phrase comes first, and then its words in any order. Each group is newest first.
    pub async fn search(&self, typed: String, limit: u32) -> Result<Vec<Hit>> {
        self.update_index().await?;
        self.read(move |db| db.search(&Query::new(&typed), limit)).await
    }

    /// Runs for as long as the server does.
    pub async fn keep_index(self) {
        let mut changes = self.changes();
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            changes.mark_unchanged();
            self.update_index().await.unwrap_or_else(|error| tracing::warn!("could not index: {error}"));
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    pub async fn update_index(&self) -> Result<()> {
        let goal = self.read(|db| db.cursor()).await?;
        while self.read(|db| db.indexed()).await? < goal {
            self.write_unsynced(|tx| tx.index_batch()).await?;
        }
        Ok(())
    }
}

impl Db<'_> {
    fn indexed(&self) -> Result<i64> {
        Ok(self.setting("indexed")?.and_then(|cursor| cursor.parse().ok()).unwrap_or(0))
    }

    fn search(&self, query: &Query, limit: u32) -> Result<Vec<Hit>> {
        let (mut found, literal, patterns) = (Vec::<Document>::new(), query.literal(), query.patterns());
        let read = |row: &rusqlite::Row| Ok((row.get("kind")?, row.get("key")?, row.get("number")?));
        for matching in query.matches() {
            // An unfinished word costs as much as all of its matches, so it is looked for only if there is room.
            if found.len() >= limit as usize {
                break;
            }
            let sql = "SELECT * FROM documents WHERE seq IN (SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT ?)
                       ORDER BY seq DESC";
            let more: Vec<Document> = self.all(sql, params![matching, limit], read)?;
            found.extend(more.into_iter().filter(|document| !found.contains(document)).collect::<Vec<_>>());
        }
        let is_wordless = query.matches().is_empty() && !literal.is_empty();
        if is_wordless {
            found = self.all("SELECT * FROM documents ORDER BY seq DESC LIMIT ?", [SCANNED], read)?;
        }
        let hits = found.iter().filter_map(|document| self.source(document).transpose());
        let hits = hits.filter(|hit| !is_wordless || hit.as_ref().map_or(true, |(_, text)| text.contains(&literal)));
        hits.take(limit as usize)
            .map(|hit| hit.map(|(hit, text)| Hit { excerpt: search::excerpt(&text, &patterns), ..hit }))
            .collect()
    }

    /// With its text, and no excerpt yet.
    fn source(&self, (kind, key, number): &Document) -> Result<Option<(Hit, String)>> {
        let sql = "SELECT kind, path, title, author, at_ms, substr(text, 1, ?4) AS text,
                          (SELECT name FROM projects WHERE id = project) AS name
                   FROM history WHERE kind = ?1 AND key = ?2 AND number = ?3";
        self.first(sql, params![kind, key, number, INDEXED], |row| {
            let hit = Hit {
                kind: row.get("kind")?,
                title: row.get("title")?,
                project: row.get("name")?,
                author: row.get("author")?,
                at_ms: row.get("at_ms")?,
                excerpt: Default::default(),
                url: row.get("path")?,
            };
            Ok((hit, row.get("text")?))
        })
    }
}

impl Tx<'_> {
    fn index_batch(&self) -> Result<()> {
        let events = self.events_after(self.indexed()?, BATCH)?;
        for event in &events {
            let turn = event.turn.as_ref().map(|turn| turn.to_string());
            let (kinds, key): (&[&str], _) = match event.kind {
                EventKind::SessionCreated | EventKind::SessionChanged => (&["room"], &event.room),
                EventKind::HumanMessage | EventKind::AgentMessage | EventKind::MessagePosted => {
                    (&["message"], &event.room)
                }
                EventKind::TurnFinished if event.room.is_none() => {
                    (&["job", "job_turn", "council_turn", "ballot"], &turn)
                }
                EventKind::CouncilChanged => (&["council"], &event.subject),
                EventKind::LedgerExtended => (&["vote"], &event.subject),
                EventKind::DecisionRecorded => (&["decision"], &event.subject),
                EventKind::MailStored => (&["mail"], &event.subject),
                EventKind::QuestionChanged => (&["question"], &event.subject),
                EventKind::ApprovalChanged => (&["approval"], &event.subject),
                _ => continue,
            };
            for (kind, key) in kinds.iter().filter_map(|kind| Some((*kind, key.clone()?))) {
                self.index(&(kind.to_owned(), key, event.message.filter(|_| kind == "message").unwrap_or(0)))?;
            }
        }
        let sql = "INSERT OR REPLACE INTO settings (name, value) VALUES ('indexed', ?)";
        events.last().map_or(Ok(()), |last| self.run(sql, [last.cursor.to_string()]).map(drop))
    }

    fn index(&self, document: &Document) -> Result<()> {
        let Some((_, text)) = self.source(document)? else { return Ok(()) };
        let (kind, key, number) = document;
        let sql = "INSERT INTO documents (kind, key, number) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        // Of all these texts, only a room's title changes.
        if self.run(sql, params![kind, key, number])? > 0 || kind == "room" {
            let sql = "INSERT OR REPLACE INTO words (rowid, text)
                       VALUES ((SELECT seq FROM documents WHERE kind = ? AND key = ? AND number = ?), ?)";
            self.run(sql, params![kind, key, number, search::spaced(&text)])?;
        }
        Ok(())
    }
}
