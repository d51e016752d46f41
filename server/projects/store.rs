//! The SQL that says where each project's folder is, and that rewrites the stored paths when a project moves.

use crate::{
    host::location::{FolderIdentity, Move},
    model::{Result, event::EventKind, project::Project, worktree::Worktree},
    store::{
        Db, Tx,
        sql::{json, optional_json},
    },
};
use rusqlite::{Row, params};
use std::path::{Path, PathBuf};

/// A project's folder, as it was last seen.
#[derive(Clone)]
pub struct Location {
    pub project: String,
    pub root: PathBuf,
    pub identity: FolderIdentity,
}

/// The stored paths that are used again later: a table, a column, and the keys in it if it holds JSON.
/// Receipts are left as they are, since they say where a turn did run.
const STORED_PATHS: [(&str, &str, &[&str]); 4] = [
    ("jobs", "owed_file", &[]),
    ("jobs", "spec", &["cwd", "agents_dir", "out", "job_dir", "debug_dir"]),
    ("run_configs", "config", &RUN_PATHS),
    ("runs", "data", &RUN_PATHS),
];

/// The keys under which a run of any kind keeps paths.
const RUN_PATHS: [&str; 6] = ["cwd", "agents_dir", "out", "run_dir", "file", "results_dir"];

impl Db<'_> {
    pub(super) fn location(&self, project: &str) -> Result<Option<Location>> {
        self.first("SELECT id, root, identity FROM projects WHERE id = ?", [project], read)
    }

    pub(super) fn locations(&self) -> Result<Vec<Location>> {
        self.all("SELECT id, root, identity FROM projects", [], read)
    }

    /// The worktree of every job, each after the id of its project.
    pub(super) fn worktrees_by_project(&self) -> Result<Vec<(String, Worktree)>> {
        let sql = "SELECT turns.project, worktrees.worktree
                   FROM worktrees JOIN jobs ON jobs.worktree = worktrees.id JOIN turns ON turns.id = jobs.id
                   GROUP BY worktrees.id";
        self.all(sql, [], |row| Ok((row.get("project")?, json(row, "worktree")?)))
    }
}

impl Tx<'_> {
    /// Gives a project its new name and root under its old id, and rewrites the stored paths that lie in it.
    pub(super) fn move_project(&self, project: &Project, moved: &Move) -> Result<()> {
        let sql = "UPDATE projects SET name = ?, root = ? WHERE id = ?";
        self.run(sql, params![project.name, project.root.to_string_lossy(), project.id])?;
        self.set_folder_identity(&project.id, &FolderIdentity::of(&project.root))?;
        if moved.from == moved.to {
            return Ok(());
        }
        self.move_rooms(&project.id, moved)?;
        for (table, column, keys) in STORED_PATHS {
            if keys.is_empty() {
                self.follow_paths(&project.id, table, column, &format!("{column} = ?1"), moved)?;
            }
            for key in keys {
                let assignment = format!("{column} = json_set({column}, '$.{key}', ?1)");
                self.follow_paths(&project.id, table, &format!("{column} ->> '$.{key}'"), &assignment, moved)?;
            }
        }
        self.move_subagents(&project.id, moved)?;
        self.move_discarded_worktrees(&project.id, moved)?;
        self.record(EventKind::ProjectOpened, None, None)
    }

    fn move_subagents(&self, project: &str, moved: &Move) -> Result<()> {
        for mut subagent in self.subagents(None, u32::MAX)? {
            if subagent.project == project
                && let Some(cwd) = moved.follow(&subagent.spec.cwd)
            {
                subagent.spec.cwd = cwd;
                self.save_subagent(&subagent)?;
            }
        }
        Ok(())
    }

    /// The worktrees that are not discarded have been relinked already, together with their files.
    fn move_discarded_worktrees(&self, project: &str, moved: &Move) -> Result<()> {
        for (owner, mut worktree) in self.worktrees_by_project()? {
            if owner == project
                && worktree.discarded.is_some()
                && let Some(repo) = moved.follow(&worktree.repo)
            {
                worktree.repo = repo;
                self.update_worktree(&worktree)?;
            }
        }
        Ok(())
    }

    /// `path` is the SQL that reads a path from a row, and `assignment` the SQL that sets it to `?1`.
    fn follow_paths(&self, project: &str, table: &str, path: &str, assignment: &str, moved: &Move) -> Result<()> {
        let in_project = match table {
            "jobs" => "id IN (SELECT id FROM turns WHERE project = ?)",

            "run_configs" => "run IN (SELECT id FROM runs WHERE project = ?)",
            _ => "project = ?",
        };
        let select = format!("SELECT rowid, {path} FROM {table} WHERE {in_project} AND {path} IS NOT NULL");
        let rows: Vec<(i64, String)> = self.all(&select, [project], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let update = format!("UPDATE {table} SET {assignment} WHERE rowid = ?2");
        for (row, old) in rows {
            if let Some(new) = moved.follow(Path::new(&old)) {
                self.run(&update, params![new.to_string_lossy(), row])?;
            }
        }
        Ok(())
    }
}

fn read(row: &Row) -> rusqlite::Result<Location> {
    Ok(Location {
        project: row.get("id")?,
        root: row.get::<_, String>("root")?.into(),
        identity: optional_json(row, "identity")?.unwrap_or_default(),
    })
}
