//! The SQL of projects, and of the few settings that the server keeps in the database.

use super::{Db, Tx, sql::Json};
use crate::{
    host::location::FolderIdentity,
    model::{Error, ErrorKind, Result, event::EventKind, id::ProjectId, now_ms, project::Project},
};
use rusqlite::{Row, params};

impl Db<'_> {
    pub fn project(&self, id: &ProjectId) -> Result<Project> {
        self.first("SELECT * FROM projects WHERE id = ?", [id], read)?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "Convene has not been opened in that project.")
                .hint("Run `convene` in its folder.")
        })
    }

    /// All known projects, the one that was opened last coming first.
    pub fn projects(&self) -> Result<Vec<Project>> {
        self.all("SELECT * FROM projects ORDER BY opened_ms DESC", [], read)
    }

    /// The ids of the projects that have a room with this label. There are none if `label` is itself a project's id.
    pub fn projects_labelled(&self, label: &str) -> Result<Vec<ProjectId>> {
        let sql = "SELECT DISTINCT project FROM rooms WHERE ?1 NOT IN (SELECT id FROM projects) AND project_label = ?1";
        self.all(sql, [label], |row| row.get(0))
    }

    pub fn last_opened_project(&self) -> Result<Option<Project>> {
        self.first("SELECT * FROM projects ORDER BY opened_ms DESC LIMIT 1", [], read)
    }

    pub fn remembered_port(&self) -> Result<Option<u16>> {
        Ok(self.setting("port")?.and_then(|port| port.parse().ok()))
    }

    /// The argon2id hash of the owner's passphrase, if one is set.
    pub fn passphrase(&self) -> Result<Option<String>> {
        self.setting("passphrase")
    }

    pub fn setting(&self, name: &str) -> Result<Option<String>> {
        self.first("SELECT value FROM settings WHERE name = ?", [name], |row| row.get(0))
    }
}

impl Tx<'_> {
    /// Makes sure that the project is known.
    pub fn note_project(&self, project: &Project) -> Result<()> {
        let sql = "INSERT INTO projects (id, name, root, opened_ms) VALUES (?, ?, ?, 0) ON CONFLICT DO NOTHING";
        if self.run(sql, params![project.id, project.name, project.root.to_string_lossy()])? > 0 {
            self.set_folder_identity(&project.id, &FolderIdentity::of(&project.root))?;
        }
        Ok(())
    }

    pub fn open_project(&self, project: &Project) -> Result<()> {
        self.note_project(project)?;
        self.run("UPDATE projects SET opened_ms = ? WHERE id = ?", params![now_ms(), project.id])?;
        self.record(EventKind::ProjectOpened, None, None)
    }

    pub fn set_passphrase(&self, hash: Option<&str>) -> Result<()> {
        self.run("DELETE FROM settings WHERE name = 'passphrase'", [])?;
        let sql = "INSERT INTO settings (name, value) VALUES ('passphrase', ?)";
        if let Some(hash) = hash {
            self.run(sql, [hash])?;
        }
        Ok(())
    }

    /// Records what the file system knows of a project's folder, by which the project is recognised after a move.
    pub fn set_folder_identity(&self, project: &ProjectId, identity: &FolderIdentity) -> Result<()> {
        self.run("UPDATE projects SET identity = ? WHERE id = ?", params![Json(identity), project]).map(drop)
    }

    pub fn remember_port(&self, port: u16) -> Result<()> {
        self.run("INSERT OR REPLACE INTO settings (name, value) VALUES ('port', ?)", [port.to_string()]).map(drop)
    }
}

fn read(row: &Row) -> rusqlite::Result<Project> {
    Ok(Project { id: row.get("id")?, name: row.get("name")?, root: row.get::<_, String>("root")?.into() })
}
