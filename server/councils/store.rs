//! Councils, their turns, and saved panels.

use super::model::{Council, CouncilStep, Panel};
use crate::{
    model::{Error, ErrorKind, Result, author::Initiator, event::EventKind, id::TurnId, project::Project},
    store::{
        Db, Tx,
        sql::{Json, Named, json},
        turns,
    },
};
use rusqlite::{Params, params};

impl Db<'_> {
    /// By id, by a unique prefix of one, or by its last four digits.
    pub fn council(&self, key: &str) -> Result<Council> {
        let sql = "SELECT id FROM councils WHERE ?1 != '' AND (instr(id, ?1) = 1 OR substr(id, -4) = ?1) LIMIT 3";
        let ids: Vec<String> = self.all(sql, [key], |row| row.get(0))?;
        if ids.len() > 1 {
            return Err(Error::invalid(format!("`{key}` could mean {}.", ids.join(" or "))));
        }
        self.select_councils("id = ?", [ids.first()])?.pop().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("There is no council `{key}`."))
                .hint("`convene council list` shows this project's councils.")
        })
    }

    /// Newest first.
    pub fn councils(&self, project: &str, limit: u32) -> Result<Vec<Council>> {
        self.select_councils("project = ? ORDER BY seq DESC LIMIT ?", params![project, limit])
    }

    /// Those that are running or paused.
    pub fn open_councils(&self) -> Result<Vec<Council>> {
        self.select_councils("state IN ('running', 'paused')", [])
    }

    pub fn council_sent_with(&self, request_key: &str) -> Result<Option<Council>> {
        Ok(self.select_councils("request_key = ?", [request_key])?.pop())
    }

    pub fn panels(&self) -> Result<Vec<Panel>> {
        self.all("SELECT panel FROM panels ORDER BY name", [], |row| json(row, "panel"))
    }

    pub fn panel(&self, name: &str) -> Result<Panel> {
        let found = self.first("SELECT panel FROM panels WHERE name = ?", [name], |row| json(row, "panel"))?;
        found.ok_or_else(|| {
            Panel::unknown(name).suggest(name, self.panels().unwrap_or_default().iter().map(|panel| &*panel.name))
        })
    }

    fn select_councils(&self, filter: &str, params: impl Params) -> Result<Vec<Council>> {
        let mut councils = self.all(&format!("SELECT * FROM councils WHERE {filter}"), params, |row| {
            Ok(Council {
                id: row.get("id")?,
                project: row.get("project")?,
                title: row.get("title")?,
                initiator: Initiator { host: row.get("host")?, agent: row.get("author")? },
                created_ms: row.get("created_ms")?,
                state: row.get::<_, Named<_>>("state")?.0,
                charter: json(row, "charter")?,
                course: json(row, "course")?,
                sittings: Vec::new(),
            })
        })?;
        for council in &mut councils {
            let sql = "SELECT * FROM sittings JOIN turns ON id = turn WHERE council = ? ORDER BY number";
            council.sittings = self.all(sql, [&council.id], |row| {
                Ok(CouncilStep {
                    number: row.get("number")?,
                    generation: row.get("generation")?,
                    brief: json(row, "brief")?,
                    released: row.get("released")?,
                    turn: turns::read(row)?,
                })
            })?;
        }
        Ok(councils)
    }
}

impl Tx<'_> {
    pub fn create_council(&self, council: &Council, project: &Project, request_key: Option<&str>) -> Result<()> {
        self.note_project(project)?;
        self.run(
            "INSERT INTO councils (id, project, title, host, author, created_ms, request_key, state, course, charter)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                council.id,
                council.project,
                council.title,
                council.initiator.host,
                council.initiator.agent,
                council.created_ms,
                request_key,
                council.state.to_string(),
                Json(&council.course),
                Json(&council.charter),
            ],
        )?;
        self.record_about(EventKind::CouncilChanged, &council.id)
    }

    /// Of its turns, this saves only which are set aside.
    pub fn update_council(&self, council: &Council) -> Result<()> {
        let sql = "UPDATE councils SET state = ?, course = ?, charter = ? WHERE id = ?";
        self.run(sql, params![council.state.to_string(), Json(&council.course), Json(&council.charter), council.id])?;
        for sitting in council.sittings.iter().filter(|sitting| sitting.released.is_some()) {
            self.run("UPDATE sittings SET released = ? WHERE turn = ?", params![sitting.released, sitting.turn.id])?;
        }
        self.record_about(EventKind::CouncilChanged, &council.id)
    }

    pub fn add_sitting(&self, council: &Council, sitting: &CouncilStep, parent: Option<&TurnId>) -> Result<()> {
        self.insert_turn(&sitting.turn, &council.project, parent, "")?;
        self.run(
            "INSERT INTO sittings (council, number, turn, generation, brief) VALUES (?, ?, ?, ?, ?)",
            params![council.id, sitting.number, sitting.turn.id, sitting.generation, Json(&sitting.brief)],
        )
        .map(drop)
    }

    pub fn save_panel(&self, panel: &Panel) -> Result<()> {
        self.run("INSERT OR REPLACE INTO panels (name, panel) VALUES (?, ?)", params![panel.name, Json(panel)])
            .map(drop)
    }

    pub fn forget_panel(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM panels WHERE name = ?", [name]).map(drop)
    }
}
