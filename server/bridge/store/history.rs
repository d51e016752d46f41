//! The search index as the bridge's tools read it: by relevance, with filters, and as whole conversations.

use crate::{
    bridge::history::Passage,
    mail::model::is_job_name,
    model::{Result, id::TurnId},
    store::{Db, Store, Tx, search::Document},
};
use rusqlite::{Row, params};

/// How many of the newest matches are ranked first. The rest are ranked only if those give too few results.
const RANKED_FIRST: u32 = 5000;
const COLUMNS: &str = "kind, key, number, author, at_ms, text, conversation, backend,
    (SELECT root FROM projects WHERE id = project) AS root,
    CASE kind WHEN 'mail' THEN (SELECT kind FROM mail WHERE id = key) END AS mail_kind,
    CASE WHEN kind IN ('job', 'job_turn') THEN (SELECT session_id FROM turns WHERE id = key) END AS session";

impl Store {
    /// The `limit` most relevant passages that match an FTS5 query and that `keep` accepts.
    pub(in crate::bridge) async fn search_history(
        &self,
        matching: String,
        limit: usize,
        keep: impl Fn(&Passage) -> bool + Send + 'static,
    ) -> Result<Vec<Passage>> {
        self.update_index().await?;
        self.read(move |db| db.best_passages(&matching, limit, keep)).await
    }

    /// Builds the index again from the journal, and returns how many documents it has.
    pub(in crate::bridge) async fn reindex(&self) -> Result<u32> {
        let clear = |tx: &Tx| {
            tx.run("DELETE FROM words", [])?;
            tx.run("DELETE FROM documents", [])?;
            tx.run("DELETE FROM settings WHERE name = 'indexed'", [])
        };
        self.write(clear).await?;
        self.update_index().await?;
        self.read(|db| db.value("SELECT count(*) FROM documents", [])).await
    }
}

impl Db<'_> {
    /// All that was said in one room, thread of mail, job or the like, oldest first.
    pub(in crate::bridge) fn passages_in(&self, conversation: &str, skip: u32, limit: u32) -> Result<Vec<Passage>> {
        let sql =
            format!("SELECT {COLUMNS} FROM history WHERE conversation = ? ORDER BY at_ms, number LIMIT ? OFFSET ?");
        let passages = self.all(&sql, params![conversation, limit, skip], read)?;
        passages.into_iter().map(|passage| self.with_subagent(passage)).collect()
    }

    fn best_passages(&self, matching: &str, limit: usize, keep: impl Fn(&Passage) -> bool) -> Result<Vec<Passage>> {
        let sql = "SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT 1 OFFSET ?";
        let edge: i64 = self.first(sql, params![matching, RANKED_FIRST], |row| row.get(0))?.unwrap_or(0);
        let mut found = Vec::new();
        for (after, last) in [(edge, i64::MAX), (0, edge)] {
            if found.len() >= limit {
                break;
            }
            let sql = "SELECT kind, key, number, rank FROM words(?) JOIN documents ON seq = words.rowid
                       WHERE words.rowid > ? AND words.rowid <= ? ORDER BY rank";
            let ranked =
                self.all(sql, params![matching, after, last], |row| Ok((Document::read(row)?, row.get("rank")?)))?;
            for (document, rank) in ranked {
                if found.len() >= limit {
                    break;
                }
                if let Some(passage) = self.passage(&document)?.filter(&keep) {
                    found.push(Passage { rank, path: self.page_of(&document)?, ..passage });
                }
            }
        }
        Ok(found)
    }

    fn passage(&self, Document { kind, key, number }: &Document) -> Result<Option<Passage>> {
        let sql = format!("SELECT {COLUMNS} FROM history WHERE kind = ? AND key = ? AND number = ?");
        self.first(&sql, params![kind, key, number], read)?.map(|passage| self.with_subagent(passage)).transpose()
    }

    /// Names the subagent of a passage that comes from a subagent's job.
    fn with_subagent(&self, mut passage: Passage) -> Result<Passage> {
        if let Some(id) = passage.run.clone().map(TurnId::from)
            && let Some(job) = self.job_of_turn(&id)?.filter(|job| job.id == id)
        {
            passage.job = job.source.subagent().map(|subagent| subagent.name.clone());
        }
        Ok(passage)
    }
}

fn read(row: &Row) -> rusqlite::Result<Passage> {
    let Document { kind, key, number } = Document::read(row)?;
    let owner: String = row.get("conversation")?;
    let (class, place) = match &*kind {
        "mail" => (row.get("mail_kind")?, "mail"),
        "room" | "message" => ("message".into(), "room"),
        "job" | "job_turn" => ("run".into(), "run"),
        "approval" => ("approval".into(), "run"),
        "council" | "council_turn" => ("run".into(), "council"),
        "vote" | "ballot" => ("run".into(), "vote"),
        other => (other.to_owned(), other),
    };
    let mut passage = Passage {
        id: format!("{kind}:{key}:{number}"),
        kind: class,
        author: row.get("author")?,
        backend: row.get::<_, Option<String>>("backend")?.unwrap_or_default(),
        at_ms: row.get("at_ms")?,
        session: row.get("session")?,
        conversation: format!("bridge:{place}:{owner}"),
        project: row.get::<_, Option<String>>("root")?.map(Into::into),
        cursor: number,
        text: row.get::<_, Option<String>>("text")?.unwrap_or_default(),
        ..Passage::default()
    };
    if place == "run" {
        passage.run = Some(owner);
    }
    if kind == "mail" {
        passage.message = Some(key);
        passage.session = Some(passage.author.clone());
        if is_job_name(&passage.author) {
            passage.job = Some(passage.author.clone());
        }
    }
    Ok(passage)
}
