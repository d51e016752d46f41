//! The SQL that says where each project's folder is, and that rewrites the stored paths when a project moves.

use crate::{
    host::location::{FolderIdentity, Move},
    model::{Result, event::EventKind, id::ProjectId, project::Project, worktree::Worktree},
    runs,
    store::{
        Db, Tx,
        sql::{json, optional_json},
    },
};
use rusqlite::{Row, params};
use std::path::PathBuf;

/// A project's folder, as it was last seen.
#[derive(Clone)]
pub struct Location {
    pub project: ProjectId,
    pub root: PathBuf,
    pub identity: FolderIdentity,
}

impl Db<'_> {
    pub(super) fn location(&self, project: &ProjectId) -> Result<Option<Location>> {
        self.first("SELECT id, root, identity FROM projects WHERE id = ?", [project], read)
    }

    pub(super) fn locations(&self) -> Result<Vec<Location>> {
        self.all("SELECT id, root, identity FROM projects", [], read)
    }

    /// The worktree of every job, each after the id of its project.
    pub(super) fn worktrees_by_project(&self) -> Result<Vec<(ProjectId, Worktree)>> {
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
        self.move_jobs(&project.id, moved)?;
        runs::follow_move(self, &project.id, moved)?;
        self.move_manifest_runs(&project.id, moved)?;
        self.move_subagents(&project.id, moved)?;
        self.move_discarded_worktrees(&project.id, moved)?;
        self.record(EventKind::ProjectOpened, None, None)
    }

    fn move_subagents(&self, project: &ProjectId, moved: &Move) -> Result<()> {
        for mut subagent in self.subagents(None, u32::MAX)? {
            if subagent.project == *project
                && let Some(cwd) = moved.follow(&subagent.spec.cwd)
            {
                subagent.spec.cwd = cwd;
                self.save_subagent(&subagent)?;
            }
        }
        Ok(())
    }

    /// The worktrees that are not discarded have been relinked already, together with their files.
    fn move_discarded_worktrees(&self, project: &ProjectId, moved: &Move) -> Result<()> {
        for (owner, mut worktree) in self.worktrees_by_project()? {
            if owner == *project
                && worktree.discarded.is_some()
                && let Some(repo) = moved.follow(&worktree.repo)
            {
                worktree.repo = repo;
                self.update_worktree(&worktree)?;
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
