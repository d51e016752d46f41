//! The search index as the bridge reads it: by relevance, with filters, and whole conversations.

use crate::{
    model::{Result, search::Passage},
    store::{Db, Store},
};
use rusqlite::{Row, params};

const RANKED: u32 = 5000;
const COLUMNS: &str = "history.*, (SELECT root FROM projects WHERE id = project) AS root,
    CASE kind WHEN 'mail' THEN (SELECT kind FROM mail WHERE id = key) END AS mail_kind,
    CASE WHEN kind IN ('job', 'job_turn', 'approval') THEN (SELECT spec ->> '$.subagent.name' FROM jobs WHERE id = venue) END AS subagent,
    CASE WHEN kind IN ('job', 'job_turn') THEN (SELECT session_id FROM turns WHERE id = key) END AS session";

impl Store {
    /// The best `limit` of those that `keep` takes. The newest matches are ranked first, and the rest only if those are too few.
    pub async fn search_history(
        &self,
        matching: String,
        limit: usize,
        keep: impl Fn(&Passage) -> bool + Send + 'static,
    ) -> Result<Vec<Passage>> {
        self.update_index().await?;
        let search = move |db: &Db| {
            let edge = "SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT 1 OFFSET ?";
            let edge: i64 = db.first(edge, params![matching, RANKED], |row| row.get(0))?.unwrap_or(0);
            let mut ranked = db.0.prepare_cached(
                "SELECT kind, key, number, rank FROM words(?) JOIN documents ON seq = words.rowid
                 WHERE words.rowid > ? AND words.rowid <= ? ORDER BY rank",
            )?;
            let (sql, mut found) =
                (format!("SELECT {COLUMNS} FROM history WHERE kind = ? AND key = ? AND number = ?"), Vec::new());
            for (after, last) in [(edge, i64::MAX), (0, edge)] {
                let mut rows = ranked.query(params![matching, after, last])?;
                while found.len() < limit
                    && let Some(row) = rows.next()?
                {
                    let (kind, key, number, rank): (String, String, i64, f64) = row.try_into()?;
                    let passage = db.first(&sql, params![kind, key, number], read)?;
                    found.extend(passage.filter(&keep).map(|passage| Passage { rank, ..passage }));
                }
            }
            Ok(found)
        };
        self.read(search).await
    }

    /// Builds the index again from the journal.
    pub async fn reindex(&self) -> Result<u32> {
        let clear = ["DELETE FROM words", "DELETE FROM documents", "DELETE FROM settings WHERE name = 'indexed'"];
        self.write(move |tx| clear.iter().try_for_each(|sql| tx.run(sql, []).map(drop))).await?;
        self.update_index().await?;
        self.read(|db| db.value("SELECT count(*) FROM documents", [])).await
    }
}

impl Db<'_> {
    /// Oldest first, all that was said in a room, a thread of mail, a job and so on.
    pub fn passages_in(&self, venue: &str, skip: u32, limit: u32) -> Result<Vec<Passage>> {
        let sql = format!("SELECT {COLUMNS} FROM history WHERE venue = ? ORDER BY at_ms, number LIMIT ? OFFSET ?");
        self.all(&sql, params![venue, limit, skip], read)
    }
}

fn read(row: &Row) -> rusqlite::Result<Passage> {
    let (kind, key, number): (String, String, i64) = (row.get("kind")?, row.get("key")?, row.get("number")?);
    let (author, venue): (String, String) = (row.get("author")?, row.get("venue")?);
    let (class, place) = match &*kind {
        "mail" => (row.get("mail_kind")?, "mail"),
        "room" | "message" => ("message".into(), "room"),
        "job" | "job_turn" => ("run".into(), "run"),
        "approval" => ("approval".into(), "run"),
        "council" | "council_turn" => ("run".into(), "council"),
        "vote" | "ballot" => ("run".into(), "vote"),
        other => (other.to_owned(), other),
    };
    let sender = Some(author.clone()).filter(|_| kind == "mail");
    let subagent: Option<String> = row.get("subagent")?;
    Ok(Passage {
        id: format!("{kind}:{key}:{number}"),
        kind: class,
        backend: row.get::<_, Option<String>>("backend")?.unwrap_or_default(),
        at_ms: row.get("at_ms")?,
        path: row.get("path")?,
        job: subagent.or(sender.clone().filter(|name| crate::bridge::subagents::model::is_job_name(name))),
        session: row.get::<_, Option<String>>("session")?.or(sender.clone()),
        message: sender.map(|_| key),
        run: (place == "run").then(|| venue.clone()),
        conversation: format!("bridge:{place}:{venue}"),
        project: row.get::<_, Option<String>>("root")?.map(Into::into),
        cursor: number,
        text: row.get::<_, Option<String>>("text")?.unwrap_or_default(),
        author,
        rank: 0.0,
    })
}
