//! Where each project's folder is, and the stored paths that change when it moves.

use super::{
    Db, Tx,
    sql::{Json, json, optional_json},
};
use crate::{
    host::location::{FolderIdentity, Move},
    model::{
        Error, Result,
        room::{EventKind, Project, Room},
        worktree::Worktree,
    },
    rooms::store::messages::Draft,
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
const STORED_PATHS: [(&str, &str, &[&str]); 11] = [
    ("rooms", "cwd", &[]),
    ("rooms", "agents_dir", &[]),
    ("jobs", "owed_file", &[]),
    ("jobs", "spec", &["cwd", "agents_dir", "out", "job_dir", "debug_dir"]),
    ("manifests", "file", &[]),
    ("manifests", "results_dir", &[]),
    ("councils", "charter", &["cwd", "agents_dir"]),
    ("councils", "course", &["out", "run_dir"]),
    ("deliberations", "venue", &["cwd", "agents_dir", "out", "run_dir"]),
    ("subagents", "record", &["spec.cwd"]),
    ("worktrees", "worktree", &["repo"]),
];

impl Db<'_> {
    pub fn location(&self, project: &str) -> Result<Option<Location>> {
        self.first("SELECT id, root, identity FROM projects WHERE id = ?", [project], read)
    }

    pub fn locations(&self) -> Result<Vec<Location>> {
        self.all("SELECT id, root, identity FROM projects", [], read)
    }

    /// The worktrees that have not been discarded, each after the id of its project.
    pub fn worktrees_by_project(&self) -> Result<Vec<(String, Worktree)>> {
        let sql = "SELECT turns.project, worktrees.worktree
                   FROM worktrees JOIN jobs ON jobs.worktree = worktrees.id JOIN turns ON turns.id = jobs.id
                   WHERE worktrees.worktree ->> 'discarded' IS NULL GROUP BY worktrees.id";
        self.all(sql, [], |row| Ok((row.get("project")?, json(row, "worktree")?)))
    }
}

impl Tx<'_> {
    pub fn set_folder_identity(&self, project: &str, identity: &FolderIdentity) -> Result<()> {
        self.run("UPDATE projects SET identity = ? WHERE id = ?", params![Json(identity), project]).map(drop)
    }

    /// `project` has its old id, and its new name and root.
    pub fn move_project(&self, project: &Project, moved: &Move) -> Result<()> {
        let sql = "UPDATE projects SET name = ?, root = ? WHERE id = ?";
        self.run(sql, params![project.name, project.root.to_string_lossy(), project.id])?;
        self.set_folder_identity(&project.id, &FolderIdentity::of(&project.root))?;
        if moved.from == moved.to {
            return Ok(());
        }
        self.end_sessions_of_moved_rooms(&project.id, moved)?;
        for (table, column, keys) in STORED_PATHS {
            if keys.is_empty() {
                self.follow_paths(&project.id, table, column, &format!("{column} = ?1"), moved)?;
            }
            for key in keys {
                let assignment = format!("{column} = json_set({column}, '$.{key}', ?1)");
                self.follow_paths(&project.id, table, &format!("{column} ->> '$.{key}'"), &assignment, moved)?;
            }
        }
        self.record(EventKind::ProjectOpened, None, None)
    }

    /// Puts a room in another project, which must not have a room of that name.
    pub fn move_room(&self, room: &Room, project: &Project) -> Result<()> {
        if self.room_named(&project.id, &room.name)?.is_some() {
            return Err(Error::conflict(format!("{} has a room named `{}` already.", project.name, room.name))
                .hint("Delete that one in the atlas, or choose another folder."));
        }
        self.run("UPDATE rooms SET project = ? WHERE id = ?", [&project.id, &room.id])?;
        self.run("UPDATE participants SET session = NULL WHERE room = ?", [&room.id]).map(drop)
    }

    /// A vendor's session is full of the old paths, and some CLIs can resume one only in the folder where it began.
    fn end_sessions_of_moved_rooms(&self, project: &str, moved: &Move) -> Result<()> {
        for summary in self.rooms(Some(project), u32::MAX)? {
            let room = summary.room;
            let Some(folder) = moved.follow(&room.cwd) else { continue };
            let sql = "UPDATE participants SET session = NULL WHERE room = ? AND session IS NOT NULL";
            if self.run(sql, [&room.id])? > 0 {
                let text = format!(
                    "This room's folder is now {}. Its agents go on there in fresh sessions, fed from the transcript.",
                    folder.display()
                );
                self.post(&room.id, &Draft::Notice { text: &text }, None)?;
            }
        }
        Ok(())
    }

    /// `path` is the SQL that reads a path from a row, and `assignment` the SQL that sets it to `?1`.
    fn follow_paths(&self, project: &str, table: &str, path: &str, assignment: &str, moved: &Move) -> Result<()> {
        let in_project = match table {
            "jobs" => "id IN (SELECT id FROM turns WHERE project = ?)",
            // Those that are not discarded have been relinked already, with their files.
            "worktrees" => {
                "worktree ->> 'discarded' IS NOT NULL
                 AND id IN (SELECT jobs.worktree FROM jobs JOIN turns ON turns.id = jobs.id WHERE turns.project = ?)"
            }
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
