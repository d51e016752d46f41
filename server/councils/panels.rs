//! Panels: choices of members and chair that the owner has saved under a name.

use super::{model::CouncilConfig, request};
use crate::{
    model::{Error, ErrorKind, Result, text},
    store::{
        Db, Store, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;
use serde::{Deserialize, Serialize};

/// This is stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Panel {
    pub name: String,
    pub members: Vec<String>,
    pub chairman: String,
    pub rounds: u8,
}

pub fn all(db: &Db) -> Result<Vec<Panel>> {
    db.all("SELECT panel FROM panels ORDER BY name", [], |row| json(row, "panel"))
}

pub fn find(db: &Db, name: &str) -> Result<Panel> {
    let found = db.first("SELECT panel FROM panels WHERE name = ?", [name], |row| json(row, "panel"))?;
    found.ok_or_else(|| unknown(name).suggest(name, all(db).unwrap_or_default().iter().map(|panel| &*panel.name)))
}

pub fn unknown(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("There is no panel `{name}`."))
        .hint("The council form in the atlas saves panels.")
}

/// Replaces any panel of the same name. Returns the panel with its name as it was stored.
pub async fn save(store: &Store, mut panel: Panel) -> Result<Panel> {
    panel.name = text::label(Some(&panel.name), 60).ok_or(Error::invalid("A panel needs a name."))?;
    request::check(&CouncilConfig {
        members: panel.members.clone(),
        rounds: panel.rounds,
        ..CouncilConfig::default()
    })?;
    let save = move |tx: &Tx| {
        tx.run("INSERT OR REPLACE INTO panels (name, panel) VALUES (?, ?)", params![panel.name, Json(&panel)])?;
        Ok(panel)
    };
    store.write(save).await
}

pub async fn forget(store: &Store, name: String) -> Result<()> {
    store.write(move |tx| tx.run("DELETE FROM panels WHERE name = ?", [name]).map(drop)).await
}
