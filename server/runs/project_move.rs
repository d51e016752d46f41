//! Rewrites the paths that runs have stored, when their project's folder moves.
//!
//! It works on the stored JSON and not on each workflow's types, so that a new kind of run follows a move with no code
//! of its own, and a run that its workflow cannot read does not hold the move up.

use crate::{
    host::location::Move,
    model::{
        Result,
        id::{ProjectId, RunId},
    },
    store::{Tx, sql::Json},
};
use rusqlite::params;
use serde_json::Value;
use std::path::Path;

/// The JSON pointers at which a run of any kind keeps paths, in its config and in its data.
const PATH_POINTERS: [&str; 9] = [
    "/cwd",
    "/agents_dir",
    "/author_options/search/agents_dir",
    "/out",
    "/run_dir",
    "/file",
    "/results_dir",
    "/selection/cwd",
    "/selection/target/document",
];

pub fn follow_move(tx: &Tx, project: &ProjectId, moved: &Move) -> Result<()> {
    let sql = "SELECT id, config, data FROM runs JOIN run_configs ON run = id WHERE project = ?";
    let runs: Vec<(RunId, Json<Value>, Json<Value>)> = tx.all(sql, [project], |row| row.try_into())?;
    for (id, Json(mut config), Json(mut data)) in runs {
        if rewrite_paths(&mut config, moved) {
            tx.run("UPDATE run_configs SET config = ? WHERE run = ?", params![Json(config), id])?;
        }
        if rewrite_paths(&mut data, moved) {
            tx.run("UPDATE runs SET data = ? WHERE id = ?", params![Json(data), id])?;
        }
    }
    Ok(())
}

/// Returns whether any path has changed.
fn rewrite_paths(stored: &mut Value, moved: &Move) -> bool {
    let mut has_changed = false;
    for pointer in PATH_POINTERS {
        if let Some(Value::String(path)) = stored.pointer_mut(pointer)
            && let Some(new) = moved.follow(Path::new(path.as_str()))
        {
            *path = new.to_string_lossy().into_owned();
            has_changed = true;
        }
    }
    has_changed
}
