//! The list of rooms, runs and swarms that the rail shows, without their contents.

use super::{Db, sql::json};
use crate::model::{Result, author::Initiator, id::ProjectId, now_ms};
use rusqlite::params;
use serde::Deserialize;

pub struct Listed {
    /// `room`, `swarm`, or the name of a kind of run.
    pub kind: String,
    pub id: String,
    pub title: String,
    pub project: ProjectId,
    pub project_label: String,
    pub folder: String,
    pub initiator: Initiator,
    pub created_ms: i64,
    /// Whether an agent is working in this room or run.
    pub is_busy: bool,
    /// The note on the "Waiting for you" page, if this entry cannot continue without the owner.
    pub waiting_note: Option<String>,
    /// A number that rises when there is news for the owner. The browser compares it with the one that it saw last.
    pub mark: i64,
}

/// The one field of a stored swarm that the list needs.
#[derive(Deserialize)]
struct SwarmName {
    run_id: String,
}

impl Db<'_> {
    /// Lists the newest `limit` entries, of one project or one kind if those are given. A child run is reached
    /// through its parent, unless it waits for the owner itself.
    pub fn listing(&self, project: Option<&ProjectId>, kind: Option<&str>, limit: u32) -> Result<Vec<Listed>> {
        let sql = "
            SELECT * FROM (
                SELECT 'room' AS kind, id, title, project, project_label, cwd, initiator_host, initiator_agent,
                       created_ms, EXISTS (SELECT 1 FROM messages WHERE room = rooms.id AND posted IS NULL) AS busy,
                       NULL AS waiting,
                       (SELECT posted FROM messages WHERE room = rooms.id AND posted > 0 AND kind IN ('answer', 'agent')
                        ORDER BY posted DESC LIMIT 1) AS mark
                FROM rooms WHERE NOT archived
                UNION ALL
                SELECT kind, runs.id, title, project, name, root, host, author, created_ms,
                       state = 'running', iif(state IN ('paused', 'interrupted'), waiting_note, NULL),
                       iif(state = 'running', 0, (SELECT count(*) FROM steps WHERE run = runs.id))
                FROM runs JOIN projects ON projects.id = project WHERE is_listed AND (parent IS NULL OR state = 'paused')
                UNION ALL
                SELECT 'swarm', swarms.id, record, project, name, root, 'terminal', 'human', created_ms,
                       0, (SELECT 'swarm with tasks to settle' FROM swarm_tasks WHERE swarm = swarms.id AND uncertain_ms <= ?4), 0
                FROM swarms JOIN projects ON projects.id = project
            ) WHERE project = coalesce(?1, project) AND kind = coalesce(?2, kind) ORDER BY created_ms DESC LIMIT ?3";
        self.all(sql, params![project, kind, limit, now_ms()], |row| {
            let kind: String = row.get("kind")?;
            let title = if kind == "swarm" { json::<SwarmName>(row, "title")?.run_id } else { row.get("title")? };
            Ok(Listed {
                kind,
                id: row.get("id")?,
                title,
                project: row.get("project")?,
                project_label: row.get("project_label")?,
                folder: row.get("cwd")?,
                initiator: Initiator { host: row.get("initiator_host")?, agent: row.get("initiator_agent")? },
                created_ms: row.get("created_ms")?,
                is_busy: row.get("busy")?,
                waiting_note: row.get("waiting")?,
                mark: row.get::<_, Option<_>>("mark")?.unwrap_or(0),
            })
        })
    }
}
