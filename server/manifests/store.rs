//! Runs of manifests.

use super::model::{Entry, Outcome, Run, Trees};
use crate::{
    model::{Error, ErrorKind, Result, event::EventKind, id::TurnId, now_ms, project::Project},
    store::{
        Db, Tx,
        sql::{Json, json, optional_json},
    },
};
use rusqlite::{Params, params};

impl Db<'_> {
    pub fn manifest(&self, id: &str) -> Result<Run> {
        let missing = || Error::new(ErrorKind::NotFound, format!("There is no manifest run `{id}`."));
        self.select_manifests("id = ?", [id])?.pop().ok_or_else(missing)
    }

    /// Newest first.
    pub fn manifests_before(&self, ms: i64, limit: u32) -> Result<Vec<Run>> {
        self.select_manifests("started_ms < ? ORDER BY seq DESC LIMIT ?", params![ms, limit])
    }

    /// Whether it has ended, or more than `seen` of its jobs have.
    pub fn manifest_has_moved(&self, id: &str, seen: usize) -> Result<bool> {
        self.value(
            "SELECT NOT EXISTS (SELECT 1 FROM manifests WHERE id = ?1 AND ended_ms IS NULL)
                 OR (SELECT count(outcome) FROM manifest_entries WHERE manifest = ?1) > ?2",
            params![id, i64::try_from(seen).unwrap_or(i64::MAX)],
        )
    }

    pub fn unfinished_manifests(&self) -> Result<Vec<Run>> {
        self.select_manifests("ended_ms IS NULL", [])
    }

    /// Of the last run of the same file into the same folder: its digests, and those it left if it ran to its end.
    pub fn last_trees(&self, run: &Run) -> Result<Option<(Trees, Option<Trees>)>> {
        self.first(
            "SELECT trees, trees_after FROM manifests WHERE file = ? AND results_dir = ? ORDER BY seq DESC LIMIT 1",
            [run.file.to_string_lossy(), run.results_dir.to_string_lossy()],
            |row| Ok((json(row, "trees")?, optional_json(row, "trees_after")?)),
        )
    }

    fn select_manifests(&self, filter: &str, params: impl Params) -> Result<Vec<Run>> {
        let mut runs = self.all(&format!("SELECT * FROM manifests WHERE {filter}"), params, |row| {
            Ok(Run {
                id: row.get("id")?,
                project: row.get("project")?,
                file: row.get::<_, String>("file")?.into(),
                results_dir: row.get::<_, String>("results_dir")?.into(),
                started_ms: row.get("started_ms")?,
                ended_ms: row.get("ended_ms")?,
                entries: Vec::new(),
            })
        })?;
        for run in &mut runs {
            run.entries =
                self.all("SELECT * FROM manifest_entries WHERE manifest = ? ORDER BY position", [&run.id], |row| {
                    Ok(Entry {
                        id: row.get("id")?,
                        agent: row.get("agent")?,
                        backend: row.get("backend")?,
                        job: row.get("job")?,
                        outcome: optional_json(row, "outcome")?,
                    })
                })?;
        }
        Ok(runs)
    }
}

impl Tx<'_> {
    pub fn start_manifest(&self, run: &Run, project: &Project, trees: &Trees) -> Result<()> {
        self.note_project(project)?;
        let [file, results_dir] = [&run.file, &run.results_dir].map(|path| path.to_string_lossy());
        self.run(
            "INSERT INTO manifests (id, project, file, results_dir, started_ms, trees) VALUES (?, ?, ?, ?, ?, ?)",
            params![run.id, run.project, file, results_dir, run.started_ms, Json(trees)],
        )?;
        for (position, entry) in (0_i64..).zip(&run.entries) {
            self.run(
                "INSERT INTO manifest_entries (manifest, position, id, agent, backend) VALUES (?, ?, ?, ?, ?)",
                params![run.id, position, entry.id, entry.agent, entry.backend],
            )?;
        }
        self.record(EventKind::ManifestChanged, None, None)
    }

    pub fn note_entry(&self, run: &str, entry: &str, job: Option<&TurnId>, outcome: Option<&Outcome>) -> Result<()> {
        let sql = "UPDATE manifest_entries SET job = coalesce(?, job), outcome = ? WHERE manifest = ? AND id = ?";
        self.run(sql, params![job, outcome.map(Json), run, entry])?;
        self.record(EventKind::ManifestChanged, None, None)
    }

    pub fn end_manifest(&self, run: &str, trees_after: Option<&Trees>) -> Result<()> {
        let sql = "UPDATE manifests SET ended_ms = ?, trees_after = ? WHERE id = ?";
        self.run(sql, params![now_ms(), trees_after.map(Json), run])?;
        self.record(EventKind::ManifestChanged, None, None)
    }
}
