//! The full-text search index over everything that was said.
//!
//! The index follows the journal a moment later, so nothing that is being stored waits for it. It holds no copy of any
//! text: the `history` view says where each one is.

use super::{
    Db, Store, Tx,
    search_query::{self, Hit, Query},
};
use crate::model::{Result, event::EventKind};
use rusqlite::params;
use std::time::Duration;

/// How many journal events are indexed in one transaction.
const BATCH: u32 = 200;
/// How many characters of a text are indexed. Of a longer text, only the start is found.
const MAX_INDEXED_CHARS: u32 = 262_144;
/// A search for punctuation alone reads this many of the latest texts.
const MAX_SCANNED_TEXTS: u32 = 2000;

/// Names one row of the `history` view.
#[derive(PartialEq)]
pub struct Document {
    pub kind: String,
    pub key: String,
    /// A message's number in its room, and otherwise 0.
    pub number: i64,
}

impl Document {
    pub fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        Ok(Self { kind: row.get("kind")?, key: row.get("key")?, number: row.get("number")? })
    }
}

/// The path of a room's page, scrolled to one message.
pub(super) fn message_page(room: &str, number: i64) -> String {
    format!("/rooms/{room}?at={number}#m-{number}")
}

impl Store {
    /// Finds texts that hold the query as a phrase, and then those that hold its words in any order. Each group is
    /// newest first.
    pub async fn search(&self, typed: String, limit: u32) -> Result<Vec<Hit>> {
        self.update_index().await?;
        self.read(move |db| db.search(&Query::new(&typed), limit)).await
    }

    /// Keeps the index up to date for as long as the server runs.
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
    /// The journal cursor up to which the index is complete.
    fn indexed(&self) -> Result<i64> {
        Ok(self.setting("indexed")?.and_then(|cursor| cursor.parse().ok()).unwrap_or(0))
    }

    fn search(&self, query: &Query, limit: u32) -> Result<Vec<Hit>> {
        let literal = query.literal();
        let is_wordless = query.matches().is_empty() && !literal.is_empty();
        let documents = if is_wordless {
            self.all("SELECT * FROM documents ORDER BY seq DESC LIMIT ?", [MAX_SCANNED_TEXTS], Document::read)?
        } else {
            self.matching_documents(query, limit)?
        };
        let patterns = query.patterns();
        let mut hits = Vec::new();
        for document in &documents {
            if hits.len() >= limit as usize {
                break;
            }
            if let Some(text) = self.indexed_text(document)?
                && (!is_wordless || text.contains(&literal))
            {
                hits.extend(self.hit(document, search_query::excerpt(&text, &patterns))?);
            }
        }
        Ok(hits)
    }

    fn matching_documents(&self, query: &Query, limit: u32) -> Result<Vec<Document>> {
        let sql = "SELECT * FROM documents WHERE seq IN (SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT ?)
                   ORDER BY seq DESC";
        let mut found = Vec::new();
        for matching in query.matches() {
            // A prefix query costs as much as all of its matches, so it runs only while more results are needed.
            if found.len() >= limit as usize {
                break;
            }
            for document in self.all(sql, params![matching, limit], Document::read)? {
                if !found.contains(&document) {
                    found.push(document);
                }
            }
        }
        Ok(found)
    }

    /// The part of a document's text that is indexed, unless the document has been deleted.
    fn indexed_text(&self, Document { kind, key, number }: &Document) -> Result<Option<String>> {
        let sql = "SELECT substr(text, 1, ?4) FROM history WHERE kind = ?1 AND key = ?2 AND number = ?3";
        self.first(sql, params![kind, key, number, MAX_INDEXED_CHARS], |row| row.get(0))
    }

    fn hit(&self, document: &Document, excerpt: [String; 3]) -> Result<Option<Hit>> {
        let sql = "SELECT title, (SELECT name FROM projects WHERE id = project), author, at_ms
                   FROM history WHERE kind = ? AND key = ? AND number = ?";
        let found = self.first(sql, params![document.kind, document.key, document.number], |row| row.try_into())?;
        let Some((title, project, author, at_ms)) = found else { return Ok(None) };
        Ok(Some(Hit {
            kind: document.kind.clone(),
            title,
            project,
            author,
            at_ms,
            excerpt,
            url: self.page_of(document)?,
        }))
    }

    /// The path in the atlas at which a document is shown.
    pub fn page_of(&self, Document { kind, key, number }: &Document) -> Result<String> {
        let sql = "SELECT conversation, coalesce(project, (SELECT id FROM projects ORDER BY opened_ms DESC), '')
                   FROM history WHERE kind = ? AND key = ? AND number = ?";
        let (owner, project): (String, String) =
            self.first(sql, params![kind, key, number], |row| row.try_into())?.unwrap_or_default();
        Ok(match kind.as_str() {
            "room" => format!("/rooms/{owner}"),
            "message" => message_page(&owner, *number),
            "decision" => format!("/projects/{project}/decisions#{key}"),
            "mail" => format!("/projects/{project}/peers?thread={key}#{key}"),
            "question" => format!("/projects/{project}/waiting#{key}"),
            "approval" => {
                let job: Option<String> =
                    self.first("SELECT job FROM job_turns WHERE turn = ?", [&owner], |row| row.get(0))?;
                format!("/jobs/{}", job.unwrap_or(owner))
            }
            "job" | "job_turn" => format!("/jobs/{owner}"),
            _ => self.page_in_run(&owner, key)?,
        })
    }

    /// The path of a run's page, scrolled to one step if `key` is the id of that step's job.
    fn page_in_run(&self, run: &str, key: &str) -> Result<String> {
        let kind: String = self.value("SELECT kind FROM runs WHERE id = ?", [run])?;
        let step: Option<i64> = self.first("SELECT step FROM jobs WHERE id = ?", [key], |row| row.get(0))?;
        let anchor = step.map(|number| format!("#m-{number}")).unwrap_or_default();
        Ok(format!("/{kind}s/{run}{anchor}"))
    }

    /// The document for a run or a sealed job with this id. Its kind is the one that its run was stored with.
    fn document_of_run(&self, id: &str) -> Result<Option<Document>> {
        let sql = "SELECT noun AS kind, id AS key, 0 AS number FROM runs WHERE id = ?1 AND is_listed
                   UNION ALL
                   SELECT step_noun, jobs.id, 0 FROM jobs JOIN runs ON runs.id = run
                   WHERE jobs.id = ?1 AND is_sealed AND is_listed";
        self.first(sql, [id], Document::read)
    }
}

impl Tx<'_> {
    fn index_batch(&self) -> Result<()> {
        let events = self.events_after(self.indexed()?, BATCH)?;
        for event in &events {
            let (kinds, key): (&[&str], _) = match event.kind {
                EventKind::SessionCreated | EventKind::SessionChanged => (&["room"], event.room.as_deref()),
                EventKind::HumanMessage | EventKind::AgentMessage | EventKind::MessagePosted => {
                    (&["message"], event.room.as_deref())
                }
                EventKind::TurnFinished if event.room.is_none() => (&["job", "job_turn"], event.turn.as_deref()),
                EventKind::RunChanged => (&[], event.subject.as_deref()),
                EventKind::DecisionRecorded => (&["decision"], event.subject.as_deref()),
                EventKind::MailStored => (&["mail"], event.subject.as_deref()),
                EventKind::QuestionChanged => (&["question"], event.subject.as_deref()),
                EventKind::ApprovalChanged => (&["approval"], event.subject.as_deref()),
                _ => continue,
            };
            let Some(key) = key else { continue };
            if matches!(event.kind, EventKind::RunChanged | EventKind::TurnFinished)
                && let Some(document) = self.document_of_run(key)?
            {
                self.index(&document)?;
            }
            for &kind in kinds {
                let number = if kind == "message" { event.message.unwrap_or(0) } else { 0 };
                self.index(&Document { kind: kind.to_owned(), key: key.to_owned(), number })?;
            }
        }
        if let Some(last) = events.last() {
            self.run("INSERT OR REPLACE INTO settings (name, value) VALUES ('indexed', ?)", [last.cursor.to_string()])?;
        }
        Ok(())
    }

    fn index(&self, document: &Document) -> Result<()> {
        let Some(text) = self.indexed_text(document)? else { return Ok(()) };
        let Document { kind, key, number } = document;
        let sql = "INSERT INTO documents (kind, key, number) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        // Of all these texts, only a room's title changes.
        if self.run(sql, params![kind, key, number])? > 0 || kind == "room" {
            let sql = "INSERT OR REPLACE INTO words (rowid, text)
                       VALUES ((SELECT seq FROM documents WHERE kind = ? AND key = ? AND number = ?), ?)";
            self.run(sql, params![kind, key, number, search_query::spaced(&text)])?;
        }
        Ok(())
    }
}
