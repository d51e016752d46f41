//! The search index of the vendors' own transcripts. It is a database of its own, holds none of their text, and can be
//! deleted.

use crate::model::{Error, Result};
use rusqlite::{Connection, OptionalExtension, Row, params};
use std::path::{Path, PathBuf};

const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS files (
        id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, agent TEXT NOT NULL, session TEXT NOT NULL, cwd TEXT,
        modified_ms INTEGER NOT NULL, opening TEXT NOT NULL, indexed INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE IF NOT EXISTS lines (
        id INTEGER PRIMARY KEY, file INTEGER NOT NULL, offset INTEGER NOT NULL, at_ms INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX IF NOT EXISTS lines_by_file ON lines (file);
    CREATE VIRTUAL TABLE IF NOT EXISTS words
        USING fts5 (text, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2');";

pub struct TranscriptIndex(Connection);

#[derive(Clone, Debug)]
pub struct Transcript {
    pub path: PathBuf,
    pub agent: String,
    pub session: String,
    pub cwd: Option<String>,
    pub modified_ms: i64,
    /// The digest of its first line, which tells a file that was rewritten from one that grew.
    pub opening: String,
    /// How many bytes of the file have been indexed.
    pub indexed: i64,
}

/// Where a line with searchable text is in its transcript, and when it was written.
pub struct IndexedLine {
    pub offset: i64,
    pub at_ms: i64,
}

impl TranscriptIndex {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || Connection::open(path).and_then(|db| db.execute_batch(SCHEMA).map(|()| Self(db)));
        open().map_err(|cause| Error::from(cause).hint(format!("`convene reindex` makes {} afresh.", path.display())))
    }

    pub fn size(&self) -> Result<i64> {
        Ok(self.0.query_row("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| {
            row.get(0)
        })?)
    }

    /// The indexed transcripts, the least recently changed first.
    pub fn files(&self) -> Result<Vec<Transcript>> {
        Ok(self
            .0
            .prepare("SELECT * FROM files ORDER BY modified_ms")?
            .query_map([], read)?
            .collect::<rusqlite::Result<_>>()?)
    }

    pub fn file_of(&self, agent: &str, session: &str) -> Result<Option<Transcript>> {
        Ok(self
            .0
            .query_row("SELECT * FROM files WHERE agent = ? AND session = ?", [agent, session], read)
            .optional()?)
    }

    pub fn add(&mut self, file: &Transcript, lines: &[(IndexedLine, String)]) -> Result<()> {
        let tx = self.0.transaction()?;
        let id: i64 = tx.query_row(
            "INSERT INTO files (path, agent, session, cwd, modified_ms, opening, indexed) VALUES (?, ?, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET session = ?3, cwd = ?4, modified_ms = ?5, opening = ?6, indexed = ?7 RETURNING id",
            params![file.path.to_string_lossy(), file.agent, file.session, file.cwd, file.modified_ms, file.opening, file.indexed],
            |row| row.get(0),
        )?;
        for (line, text) in lines {
            tx.prepare_cached("INSERT INTO lines (file, offset, at_ms) VALUES (?, ?, ?)")?.execute([
                id,
                line.offset,
                line.at_ms,
            ])?;
            tx.prepare_cached("INSERT INTO words (rowid, text) VALUES (?, ?)")?
                .execute(params![tx.last_insert_rowid(), text])?;
        }
        Ok(tx.commit()?)
    }

    pub fn forget(&mut self, file: &Path) -> Result<()> {
        let tx = self.0.transaction()?;
        let lines = "FROM lines WHERE file = (SELECT id FROM files WHERE path = ?)";
        for sql in [
            &format!("DELETE FROM words WHERE rowid IN (SELECT id {lines})"),
            &format!("DELETE {lines}"),
            "DELETE FROM files WHERE path = ?",
        ] {
            tx.execute(sql, [file.to_string_lossy()])?;
        }
        Ok(tx.commit()?)
    }

    /// Frees the disk space that forgotten files used.
    pub fn compact(&self) -> Result<()> {
        Ok(self.0.execute_batch("INSERT INTO words (words) VALUES ('optimize')")?)
    }

    /// Gives each matching line to `find` with its rank, best first, until that has returned `limit` results.
    pub fn search<T>(
        &self,
        matching: &str,
        limit: usize,
        find: impl Fn(Transcript, IndexedLine, f64) -> Option<T>,
    ) -> Result<Vec<T>> {
        let sql = "SELECT files.*, offset, at_ms, rank FROM words(?) JOIN lines ON lines.id = words.rowid
                   JOIN files ON files.id = file ORDER BY rank";
        let hit = |row: &Row| {
            Ok(find(read(row)?, IndexedLine { offset: row.get("offset")?, at_ms: row.get("at_ms")? }, row.get("rank")?))
        };
        let mut statement = self.0.prepare(sql)?;
        let hits = statement.query_map([matching], hit)?.filter_map(rusqlite::Result::transpose);
        Ok(hits.take(limit).collect::<rusqlite::Result<_>>()?)
    }
}

fn read(row: &Row) -> rusqlite::Result<Transcript> {
    Ok(Transcript {
        path: row.get::<_, String>("path")?.into(),
        agent: row.get("agent")?,
        session: row.get("session")?,
        cwd: row.get("cwd")?,
        modified_ms: row.get("modified_ms")?,
        opening: row.get("opening")?,
        indexed: row.get("indexed")?,
    })
}
