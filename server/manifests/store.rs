//! The SQL of the `manifest_runs` table, which finds the earlier runs of a manifest file.

use super::model::{ManifestConfig, ManifestRun};
use crate::{
    host::location::Move,
    model::{
        Result,
        id::{ProjectId, RunId},
    },
    store::{Db, Tx},
};
use rusqlite::params;
use std::path::Path;

impl Db<'_> {
    /// Finds the last run of the same file into the same results folder.
    pub(super) fn latest_manifest_run(&self, config: &ManifestConfig) -> Result<Option<RunId>> {
        let sql = "SELECT id FROM manifest_runs JOIN runs ON id = run
                   WHERE file = ? AND results_dir = ? ORDER BY seq DESC LIMIT 1";
        self.first(sql, [config.file.to_string_lossy(), config.results_dir.to_string_lossy()], |row| row.get(0))
    }
}

impl Tx<'_> {
    /// Records the run's file and results folder, unless they are on record already.
    pub(super) fn note_manifest_run(&self, run: &ManifestRun) -> Result<()> {
        let ManifestConfig { file, results_dir, .. } = &run.config;
        let sql = "INSERT INTO manifest_runs (run, file, results_dir) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        self.run(sql, params![run.id, file.to_string_lossy(), results_dir.to_string_lossy()]).map(drop)
    }

    /// Rewrites the paths of a project's manifest runs, after the project has moved.
    pub fn move_manifest_runs(&self, project: &ProjectId, moved: &Move) -> Result<()> {
        let follow = |old: String| moved.follow(Path::new(&old)).map_or(old, |new| new.to_string_lossy().into_owned());
        let sql = "SELECT run, file, results_dir FROM manifest_runs JOIN runs ON id = run WHERE project = ?";
        let rows: Vec<(RunId, String, String)> = self.all(sql, [project], |row| row.try_into())?;
        for (run, file, results_dir) in rows {
            let sql = "UPDATE manifest_runs SET file = ?, results_dir = ? WHERE run = ?";
            self.run(sql, params![follow(file), follow(results_dir), run])?;
        }
        Ok(())
    }
}
